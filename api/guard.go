package api

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/view"
)

// checkSite keeps other sites' pages out: by Host, one whose name has been pointed at this machine; by Origin, the rest.
func (s *server) checkSite(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, header := c.Request(), c.Response().Header()
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		header.Set("Referrer-Policy", "same-origin")

		name := (&url.URL{Host: r.Host}).Hostname()
		if _, err := netip.ParseAddr(name); err != nil && !strings.EqualFold(name, "localhost") && !s.listed(name) && !s.listed(r.Host) {
			return view.Errorf(view.CodeForbidden, "the host name %q is not allowed; add it to the setting allowed_hosts", name)
		}
		if origin := r.Header.Get("Origin"); origin != "" {
			if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host) && !s.listed(u.Host) {
				return view.Errorf(view.CodeForbidden, "pages from %q may not call this server; behind a proxy, add its name to allowed_hosts", origin)
			}
		}
		return next(c)
	}
}

func (s *server) listed(host string) bool {
	return slices.ContainsFunc(s.Hosts, func(h string) bool { return strings.EqualFold(h, host) })
}

// require admits callers who have a role, and puts the caller in the request's context.
// That context ends if the caller's token or session does, and with it a stream or a long poll.
func (s *server) require(role view.Role) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			pass, err := s.admit(c.Request())
			if err != nil {
				return err
			} else if !pass.Role.Allows(role) {
				return view.Errorf(view.CodeForbidden, "%s has the role %s, and this needs %s", pass.Name, pass.Role, role)
			}
			ctx, stop := pass.Watch(view.WithCaller(c.Request().Context(), pass.Caller))
			defer stop()
			c.SetRequest(c.Request().WithContext(ctx))
			c.Set(passKey, pass)
			err = next(c)
			if cause := context.Cause(ctx); err != nil && view.CodeOf(cause) != "" {
				return cause
			}
			return err
		}
	}
}

// passKey is where an echo.Context has its access.Pass, unless the route is public.
const passKey = "pass"

// admit finds the caller by a bearer token, or else by a session's cookie.
func (s *server) admit(r *http.Request) (none access.Pass, _ error) {
	if token, ok := access.BearerToken(r); ok {
		return s.Access.Admit(r.Context(), r.RemoteAddr, token)
	}
	cookie := s.sessionCookie(r)
	if cookie == nil {
		return none, access.ErrNoToken()
	}
	// A page sends all the keys that it has, since several installations may take turns at one address.
	keys := strings.Fields(r.Header.Get(keyHeader))
	pass, err := s.Access.Resume(r.Context(), cookie.Value, keys)
	if err != nil {
		return none, err
	}
	// SameSite lets through the pages of other ports on this machine, so the browser must vouch for the caller.
	site, reads := r.Header.Get("Sec-Fetch-Site"), r.Method == http.MethodGet
	if vouched := site == "same-origin" || site == "none" && reads || site == "" && (reads || r.Header.Get("Origin") != ""); !vouched {
		return none, view.Errorf(view.CodeForbidden, "the cookie works only from this server's own pages; send a token instead")
	}
	// The servers of those ports get the cookie, and can write any header, but lack the key.
	if signsOut := r.Method == http.MethodDelete && r.URL.Path == prefix+"/session"; len(keys) == 0 && !reads && !signsOut {
		return none, view.Errorf(view.CodeForbidden, "the cookie alone only reads; a change needs the header %s too, or a token instead", keyHeader)
	}
	return pass, nil
}
