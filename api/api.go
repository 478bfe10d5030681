// Package api serves a host's REST API, its server-sent events and its OpenAPI document.
//
// It is a part of the host, and not for other modules: its names may change in any release.
package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/catalog/plugins"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/prune"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/triggers/notify"
	"github.com/trellis-flow/trellis/internal/triggers/schedule"
	"github.com/trellis-flow/trellis/internal/triggers/webhook"
	"github.com/trellis-flow/trellis/internal/view"
)

// prefix is where the API is mounted.
const prefix = "/api"

// Registry holds the workflows of a host. It refuses with a *view.Error.
type Registry interface {
	runs.Catalog
	Source(name string) (view.Source, error)
	Add(ctx context.Context, r view.Registration) (catalog.Workflow, error)
	Replace(ctx context.Context, name string, r view.Registration) (catalog.Workflow, error)
	AddOrReplace(ctx context.Context, r view.Registration) (name string, added bool, err error)
	Remove(ctx context.Context, name string, persist bool) (view.Removed, error)
	DeletePool(ctx context.Context, name string, persist bool) error
	LoadErrors() []view.LoadError
	Plugins() *plugins.Service
}

// Options configure the handler.
type Options struct {
	Runs      *runs.Service
	Registry  Registry
	Events    *events.Hub
	Schedules *schedule.Service
	Webhooks  *webhook.Service
	Notifier  *notify.Service
	Pruner    *prune.Pruner
	Access    *access.Gate
	// Token admits a caller if Access is nil. If it is empty too, nobody is admitted.
	Token string
	// Installation is a few letters and digits that all hosts of a namespace share, and others do not. It names their cookie.
	Installation string
	// PublicURL, if set, is where people reach the dashboard.
	PublicURL string
	Version   string
	Agents    view.Agents
	// Sandbox limits the workspaces that callers may choose.
	Sandbox settings.Sandbox
	// Hosts are the names by which the server may be reached, besides localhost and IP addresses.
	Hosts []string
	// Static, if set, serves every path outside /api and /hooks, to anyone.
	Static http.Handler
	// MaxBody is the largest request in bytes; zero is 64 MiB.
	MaxBody int64
	// Stopping, once closed, ends streams and long polls, which http.Server.Shutdown would wait for.
	Stopping <-chan struct{}
	Log      zerolog.Logger
}

type server struct{ Options }

// New returns the handler for all of a host's paths.
func New(o Options) http.Handler {
	o.MaxBody = cmp.Or(o.MaxBody, 64<<20)
	if o.Access == nil {
		o.Access = access.New(access.Options{Token: o.Token})
	}
	s := &server{o}
	e := echo.New()
	e.HTTPErrorHandler, e.JSONSerializer = s.fail, plainJSON{}
	e.Use(s.observe, s.hooks, s.checkSite)
	for _, r := range s.routes() {
		s.mount(e, r)
	}
	e.Use(s.fallback)
	return e
}

// mount panics for a route that does not say who may call it, so that no host starts with one.
func (s *server) mount(e *echo.Echo, r route) {
	var guards []echo.MiddlewareFunc
	if slices.Contains(view.Roles, r.role) {
		guards = append(guards, s.require(r.role))
	} else if r.role != public {
		panic("api: the route " + r.method + " " + r.path + " has no role")
	}
	if !r.foreignQuery {
		guards = append(guards, s.logUnknown(r))
	}
	if !r.untimed {
		guards = append(guards, limitTime)
	}
	e.Add(r.method, prefix+strings.NewReplacer(restOfPath, "*", "{", ":", "}", "").Replace(r.path), r.handle, guards...)
}

// callTimeout is how long an ordinary call waits for Temporal.
const callTimeout = 30 * time.Second

func limitTime(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx, cancel := context.WithTimeout(c.Request().Context(), callTimeout)
		defer cancel()
		c.SetRequest(c.Request().WithContext(ctx))
		return next(c)
	}
}

// untilStopping returns a context that also ends when the host begins to stop.
func (s *server) untilStopping(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		select {
		case <-s.Stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// fallback serves what no route does.
func (s *server) fallback(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		if !strings.HasPrefix(r.URL.Path+"/", prefix+"/") {
			if s.Static != nil {
				s.Static.ServeHTTP(c.Response(), r)
				return nil
			}
			if r.URL.Path == "/" {
				return c.String(http.StatusOK, "Trellis is serving. Its API is under /api.\n")
			}
			return view.Errorf(view.CodeNotFound, "there is nothing at %q; the API is under /api", r.URL.Path)
		}
		c.Response().Header().Set("Cache-Control", "no-store")
		switch err := next(c); {
		case errors.Is(err, echo.ErrNotFound):
			return s.ifAdmitted(r, view.Errorf(view.CodeNotFound, "there is no route %q; /api/openapi.json lists them", r.URL.Path))
		case errors.Is(err, echo.ErrMethodNotAllowed):
			return s.ifAdmitted(r, view.Errorf(view.CodeBadMethod, "%q takes only the methods %s", r.URL.Path, c.Response().Header().Get("Allow")))
		default:
			return err
		}
	}
}

// ifAdmitted keeps err from a caller who is refused.
func (s *server) ifAdmitted(r *http.Request, err error) error {
	_, refusal := s.admit(r)
	return cmp.Or(refusal, err)
}

// observe logs a call by its route, never by its URL, which may hold the token.
func (s *server) observe(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		began := time.Now()
		defer func() {
			if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http's own test
				panic(cause)
			} else if cause != nil {
				s.Log.Error().Interface("panic", cause).Bytes("stack", debug.Stack()).Msg("a handler panicked")
				c.Error(view.Errorf(view.CodeInternal, "Trellis has a bug: %v; the host's log has the details", cause))
			}
			s.Log.Debug().Str("method", c.Request().Method).Str("route", c.Path()).Int("status", c.Response().Status).
				Dur("took", time.Since(began)).Msg("request")
		}()
		if err := next(c); err != nil {
			c.Error(err)
		}
		return nil
	}
}

func (s *server) fail(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	e := s.Runs.Explain(err)
	status := cmp.Or(e.Status, e.Code.Status())
	if e.Code == view.CodeInternal && c.Request().Context().Err() == nil {
		s.Log.Error().Err(err).Str("route", c.Path()).Msg("request failed")
	}
	e.WriteHeaders(c.Response().Header())
	_ = c.JSON(status, e) // the caller has gone
}
