package api

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
)

// A route logs an unknown parameter once in a period, and at most maxUnknown of them.
const (
	unknownPeriod = time.Hour
	maxUnknown    = 10
)

// plainName is a name that may be logged. It is too short for a token that Trellis makes, and has too few digits for most others.
var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z_.\[\]-]{0,21}[0-9]{0,2}$`)

// logUnknown warns of the query parameters that a route does not take, and never of their values.
// It refuses none, since a client may be of another release.
func (s *server) logUnknown(r route) echo.MiddlewareFunc {
	var known []string
	for _, p := range r.parameters {
		if p.In == "query" {
			known = append(known, p.Name)
		}
	}
	var logged recentNames
	warn := func(name string) {
		if !logged.add(name) {
			return
		}
		line := s.Log.Warn().Str("route", r.method+" "+r.path).Str("known", strings.Join(known, ", "))
		if name == "" {
			line.Msg("ignored a query parameter that is malformed, or whose name may be a secret")
		} else {
			line.Str("parameter", name).Msg("ignored an unknown query parameter")
		}
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			given, err := url.ParseQuery(c.Request().URL.RawQuery)
			if err != nil {
				warn("")
			}
			for _, name := range slices.Sorted(maps.Keys(given)) {
				if !slices.Contains(known, name) {
					warn(s.loggable(name))
				}
			}
			return next(c)
		}
	}
}

// loggable returns name, or "" if it must stay out of the log. The log itself masks the host's secrets.
func (s *server) loggable(name string) string {
	if !plainName.MatchString(name) || s.Access.Reveals(name) {
		return ""
	}
	return name
}

// recentNames holds those that a route has logged in this period.
type recentNames struct {
	mu    sync.Mutex
	since time.Time
	names []string
}

// add reports whether name is new, and there was room for it.
func (r *recentNames) add(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > unknownPeriod {
		r.since, r.names = time.Now(), nil
	}
	if len(r.names) == maxUnknown || slices.Contains(r.names, name) {
		return false
	}
	r.names = append(r.names, strings.Clone(name)) // which would keep the whole URL
	return true
}
