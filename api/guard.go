package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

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
func (s *server) require(role view.Role) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if err := s.authorize(c); err != nil {
				return err
			}
			caller := view.Admin
			if !caller.Role.Allows(role) {
				return view.Errorf(view.CodeForbidden, "%s has the role %s, and this needs %s", caller.Name, caller.Role, role)
			}
			c.SetRequest(c.Request().WithContext(view.WithCaller(c.Request().Context(), caller)))
			return next(c)
		}
	}
}

func getCaller(c call, _ nothing) (view.Caller, error) { return view.CallerOf(c.ctx()), nil }

func (s *server) authorize(c echo.Context) error {
	r := c.Request()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return s.checkToken(token)
	}
	if !slices.ContainsFunc(r.CookiesNamed(s.cookieName()), s.validCookie) {
		return view.Errorf(view.CodeUnauthorized, "this needs the header `Authorization: Bearer TOKEN`; "+whereToken)
	}
	// SameSite lets through the pages of other ports on this machine, so the browser must vouch for the caller.
	site := r.Header.Get("Sec-Fetch-Site")
	reads := r.Method == http.MethodGet
	if site == "same-origin" || site == "none" && reads || site == "" && (reads || r.Header.Get("Origin") != "") {
		return nil
	}
	return view.Errorf(view.CodeForbidden, "the cookie works only from this server's own pages; send the token instead")
}

const whereToken = "the token is the host's TRELLIS_TOKEN, or else the file `token` in its data directory"

// checkToken compares digests, so that the time it takes tells nothing of the token, not even its length.
func (s *server) checkToken(token string) error {
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(s.Token))
	if s.Token == "" || !hmac.Equal(given[:], wanted[:]) {
		return view.Errorf(view.CodeUnauthorized, "the token is wrong; "+whereToken)
	}
	return nil
}

// cookieLife is how long a browser stays signed in.
const cookieLife = 30 * 24 * time.Hour

func (s *server) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(s.Token))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// cookieName differs between hosts, because a browser shares cookies between the ports of a machine.
func (s *server) cookieName() string { return "trellis_" + s.sign("name")[:4] }

// validCookie takes an expiry, signed with the token. So a cookie outlives a restart, but not a new token.
func (s *server) validCookie(c *http.Cookie) bool {
	expiry, signature, _ := strings.Cut(c.Value, ".")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	return s.Token != "" && err == nil && hmac.Equal([]byte(signature), []byte(s.sign(expiry))) && time.Now().Unix() < seconds
}

func (s *server) setCookie(c echo.Context, value string, maxAge int) {
	c.SetCookie(&http.Cookie{ //nolint:gosec // Secure wherever the page is served over TLS
		Name: s.cookieName(), Value: value, Path: prefix, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: c.Scheme() == "https",
	})
}

// SignInURL returns the link that signs a browser in to the server at base, such as "http://127.0.0.1:7420".
func SignInURL(base, token string) string {
	return strings.TrimSuffix(base, "/") + prefix + "/sign-in?token=" + url.QueryEscape(token)
}

func (s *server) signIn(c call, in view.SignIn) (nothing, error) {
	if err := s.checkToken(in.Token); err != nil {
		return nothing{}, err
	}
	expiry := strconv.FormatInt(time.Now().Add(cookieLife).Unix(), 10)
	s.setCookie(c, expiry+"."+s.sign(expiry), int(cookieLife.Seconds()))
	return nothing{}, nil
}

// followSignInLink redirects, which takes the token out of the address bar.
func (s *server) followSignInLink(c echo.Context) error {
	if _, err := s.signIn(call{c}, view.SignIn{Token: c.QueryParam("token")}); err != nil {
		return err
	}
	return c.Redirect(http.StatusSeeOther, "/")
}

func (s *server) signOut(c call, _ nothing) (nothing, error) {
	s.setCookie(c, "", -1)
	return nothing{}, nil
}
