package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// keyHeader carries a session's key to the page that signs in, and back with each of its requests.
	keyHeader = "Trellis-Session-Key"

	oidcPath     = prefix + "/oidc"
	callbackPath = oidcPath + "/callback"
	// oidcCookie holds what a browser needs to finish single sign-on, for which it has oidcTime.
	oidcCookie = "trellis_oidc"
	oidcTime   = 10 * time.Minute
)

// cookieName differs between installations and between ports, because a browser shares cookies between the ports of a machine.
func (s *server) cookieName(r *http.Request) string {
	return s.cookiePrefix() + (&url.URL{Host: r.Host}).Port()
}

func (s *server) cookiePrefix() string { return "trellis_" + s.Installation + "_" }

// sessionCookie returns the cookie that was set at this port or else, since a proxy may rewrite Host, one of this installation's. It may be nil.
func (s *server) sessionCookie(r *http.Request) *http.Cookie {
	if own, err := r.Cookie(s.cookieName(r)); err == nil {
		return own
	}
	all := r.Cookies()
	if i := slices.IndexFunc(all, func(c *http.Cookie) bool { return strings.HasPrefix(c.Name, s.cookiePrefix()) }); i >= 0 {
		return all[i]
	}
	return nil
}

// setCookie clears the cookie if life is negative.
func setCookie(c echo.Context, name, value, path string, life time.Duration, site http.SameSite) {
	c.SetCookie(&http.Cookie{ //nolint:gosec // Secure wherever the page is served over TLS
		Name: name, Value: value, Path: path, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: site, Secure: c.Scheme() == "https",
	})
}

// handOver gives a browser its session, and ends the one whose cookie that replaces, which it could no longer sign out of.
func (s *server) handOver(c echo.Context, session access.Session) {
	r := c.Request()
	if old, err := r.Cookie(s.cookieName(r)); err == nil {
		_ = s.Access.SignOut(r.Context(), old.Value) // it expires anyway
	}
	setCookie(c, s.cookieName(r), session.ID, prefix, session.Life, http.SameSiteStrictMode)
}

// SignInURL returns the link that signs a browser in to the server at base, such as "http://127.0.0.1:7420".
func SignInURL(base, token string) string {
	return strings.TrimSuffix(base, "/") + prefix + "/sign-in?token=" + url.QueryEscape(token)
}

func (s *server) signIn(c call, in view.SignIn) (nothing, error) {
	session, err := s.Access.SignIn(c.ctx(), c.Request().RemoteAddr, in.Token)
	if err == nil {
		s.handOver(c, session)
		c.Response().Header().Set(keyHeader, session.Key)
	}
	return nothing{}, err
}

func (s *server) signOut(c call, _ nothing) (nothing, error) {
	cookie := s.sessionCookie(c.Request())
	if cookie == nil {
		return nothing{}, nil
	}
	if err := s.Access.SignOut(c.ctx(), cookie.Value); err != nil {
		return nothing{}, err
	}
	setCookie(c, cookie.Name, "", prefix, -time.Second, http.SameSiteStrictMode)
	return nothing{}, nil
}

// followSignInLink redirects, which takes the token out of the address bar.
func (s *server) followSignInLink(c echo.Context) error {
	session, err := s.Access.SignIn(c.Request().Context(), c.Request().RemoteAddr, c.QueryParam("token"))
	return s.toDashboard(c, session, err)
}

// toDashboard ends a sign-in that a browser has navigated through. The key goes in the fragment, which is sent to no server.
// A refusal goes as a code, so that nobody can make a link that puts words of their own on the sign-in screen.
func (s *server) toDashboard(c echo.Context, session access.Session, err error) error {
	if err == nil {
		s.handOver(c, session)
		return c.Redirect(http.StatusSeeOther, "/#key="+session.Key)
	}
	reason, ofOIDC := errors.AsType[access.Reason](err)
	if ofOIDC {
		s.Log.Warn().Err(err).Msg("single sign-on failed")
	}
	return c.Redirect(http.StatusSeeOther, "/?refused="+cmp.Or(string(reason), string(view.CodeOf(err))))
}

// singleSignOn sends a browser to public_url first, since the cookie that it gets there must come back with the callback.
func (s *server) singleSignOn(call, nothing) (sso view.SingleSignOn, _ error) {
	if s.Access.HasOIDC() {
		sso.URL = s.PublicURL + oidcPath + "/start"
	}
	return sso, nil
}

func (s *server) callbackURL(c echo.Context) string {
	return cmp.Or(s.PublicURL, c.Scheme()+"://"+c.Request().Host) + callbackPath
}

func (s *server) startOIDC(c echo.Context) error {
	location, secret, err := s.Access.StartOIDC(c.Request().Context(), s.callbackURL(c))
	if err != nil {
		return s.toDashboard(c, access.Session{}, err)
	}
	setCookie(c, oidcCookie, secret, oidcPath, oidcTime, http.SameSiteLaxMode) // Strict would not come back from the provider's site
	return c.Redirect(http.StatusSeeOther, location)
}

func (s *server) finishOIDC(c echo.Context) error {
	secret := ""
	if cookie, err := c.Cookie(oidcCookie); err == nil {
		secret = cookie.Value
	}
	setCookie(c, oidcCookie, "", oidcPath, -time.Second, http.SameSiteLaxMode)
	session, err := s.Access.FinishOIDC(c.Request().Context(), s.callbackURL(c), secret, c.QueryParams())
	return s.toDashboard(c, session, err)
}
