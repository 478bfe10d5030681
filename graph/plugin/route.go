package plugin

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Route declares an HTTP handler. pattern is as for [http.ServeMux], such as
// "GET /report/{run}", and its path is below /api/plugins/WORKFLOW/routes.
//
// The host admits only callers that have its token, and takes their credentials out of the
// request. The reply is sent when handle returns. It cannot set a cookie, and a browser runs no script in it.
func Route(pattern string, handle http.HandlerFunc, options ...Option) graph.Part {
	d := declare(wire.CallRoute, fmt.Sprintf("route %q", pattern), handle != nil, options)
	d.Name, d.handler = strings.Join(strings.Fields(pattern), " "), handle
	method, _, rooted := strings.Cut(d.Name, "/")
	if !rooted || !slices.Contains([]string{"", "GET ", "POST ", "PUT ", "PATCH ", "DELETE "}, method) {
		d.report(`a pattern is a path that starts with "/", with GET, POST, PUT, PATCH or DELETE before it if it takes only that method`)
	}
	return d.part()
}

// registeredAt matches where a ServeMux says that a pattern was added, which is always here.
var registeredAt = regexp.MustCompile(` \(registered at [^)]*\)`)

// mount adds a route to mux, with prefix before its path.
func mount(mux *http.ServeMux, prefix string, d *declaration) (pattern string, err error) {
	defer func() {
		if p := recover(); p != nil { // how a ServeMux reports a bad pattern
			first, _, _ := strings.Cut(fmt.Sprint(p), ":\n")
			err = fmt.Errorf("%s", registeredAt.ReplaceAllString(first, ""))
		}
	}()
	pattern = strings.Replace(d.Name, "/", prefix+"/", 1)
	mux.Handle(pattern, d.handler)
	return pattern, nil
}

func (c *code) route(ctx context.Context, in wire.HTTPRequest) (wire.PluginReply, error) {
	r, err := http.NewRequestWithContext(ctx, in.Method, in.URI, bytes.NewReader(in.Body))
	if err != nil {
		return wire.PluginReply{}, err
	}
	r.Host, r.Header, r.RequestURI = in.Host, in.Header, in.URI
	serve := func(ctx context.Context) (wire.PluginReply, error) {
		w := &recorder{header: http.Header{}}
		c.mux.ServeHTTP(w, r.WithContext(ctx))
		w.WriteHeader(http.StatusOK)
		return wire.PluginReply{Response: w.response}, w.err
	}
	_, pattern := c.mux.Handler(r)
	if e := c.routes[pattern]; e != nil {
		return e.callSafely(ctx, serve)
	}
	reply, err := serve(ctx) // the ServeMux's own refusal or redirection
	reply.Response.Unrouted = reply.Response.Status >= http.StatusBadRequest
	return reply, err
}

// recorder is the http.ResponseWriter of a route.
type recorder struct {
	header   http.Header
	response wire.HTTPResponse
	err      error
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	switch {
	case r.response.Status != 0:
	case status < 100 || status > 999:
		r.err = fmt.Errorf("%d is not an HTTP status", status)
	case status >= http.StatusOK:
		r.response.Status, r.response.Header = status, r.header.Clone()
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(r.response.Body)+len(p) > wire.MaxPluginBody {
		r.err = errTooLarge
	}
	if r.err != nil {
		return 0, r.err
	}
	r.response.Body = append(r.response.Body, p...)
	return len(p), nil
}
