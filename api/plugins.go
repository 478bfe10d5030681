package api

import (
	"cmp"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// sandbox is the policy for what a plugin wrote. Opened as a page, it runs no script and
// has an origin of its own, so markup that it took from a run cannot use the operator's cookie.
const sandbox = "sandbox allow-downloads"

func (s *server) listPlugins(call, nothing) (view.PluginList, error) {
	return s.Registry.Plugins().List(), nil
}

func (s *server) getPlugin(c call, _ nothing) (view.Plugin, error) {
	return s.Registry.Plugins().Get(c.path("workflow"))
}

func (s *server) readPanel(ec echo.Context) error {
	c := call{ec}
	content, err := s.Registry.Plugins().Panel(c.ctx(), c.path("workflow"), c.path("name"), c.QueryParam("run"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, content)
}

func (s *server) doAction(c call, in view.Invocation) (view.Invoked, error) {
	return s.Registry.Plugins().Act(c.ctx(), c.path("workflow"), c.path("name"), in)
}

func (s *server) readAsset(ec echo.Context) error {
	c := call{ec}
	name := c.path("*")
	data, err := s.Registry.Plugins().Asset(c.path("workflow"), c.path("version"), name)
	if err != nil {
		return err
	}
	header := c.Response().Header()
	header.Set("Content-Security-Policy", sandbox)
	header.Set("Cache-Control", "private, max-age=31536000, immutable")
	return c.Blob(http.StatusOK, cmp.Or(mime.TypeByExtension(path.Ext(name)), echo.MIMEOctetStream), data)
}

func (s *server) callRoute(ec echo.Context) error {
	c, r := call{ec}, ec.Request()
	body, err := c.body(min(s.MaxBody, wire.MaxPluginBody))
	if err != nil {
		return err
	}
	sent := r.Header.Clone()
	for _, credential := range []string{"Authorization", "Proxy-Authorization", "Cookie", keyHeader} {
		sent.Del(credential)
	}
	reply, err := s.Registry.Plugins().Route(c.ctx(), c.path("workflow"),
		wire.HTTPRequest{Method: r.Method, Host: r.Host, URI: r.URL.RequestURI(), Header: sent, Body: body})
	header := c.Response().Header()
	if err != nil {
		header["Allow"] = reply.Header["Allow"]
		return err
	}
	for name, values := range reply.Header {
		if name = http.CanonicalHeaderKey(name); !reservedHeader(name) {
			header[name] = values
		}
	}
	header.Add("Content-Security-Policy", sandbox)
	c.Response().WriteHeader(reply.Status)
	_, _ = c.Response().Write(reply.Body) // the caller has gone, or the status allows no body
	return nil
}

// reservedHeader reports whether a header is about the connection or the whole site, and so not a plugin's to set.
func reservedHeader(header string) bool {
	return strings.HasPrefix(header, "Access-Control-") || slices.Contains([]string{
		"Set-Cookie", "Clear-Site-Data", "Service-Worker-Allowed", "Strict-Transport-Security", "Alt-Svc",
		"X-Content-Type-Options", "X-Frame-Options", "Referrer-Policy", "Connection", "Content-Length", "Trailer", "Transfer-Encoding",
	}, header)
}
