package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/access"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// maxDepth bounds the nesting of a request's JSON.
	maxDepth = 200
	// maxPublicBody bounds what a caller with no token can make the server read.
	maxPublicBody = 4 << 10
)

// call is a request being served.
type call struct{ echo.Context }

func (c call) ctx() context.Context { return c.Request().Context() }

// path returns a parameter of the path. Echo leaves it escaped when the path has an unbyDefault spelling.
func (c call) path(name string) string {
	if plain, err := url.PathUnescape(c.Param(name)); err == nil && c.Request().URL.RawPath != "" {
		return plain
	}
	return c.Param(name)
}

// paged reads the page that a list's handler is to return.
func paged[Out any](handle func(call, view.Page) (Out, error)) func(call, nothing) (Out, error) {
	return func(c call, _ nothing) (none Out, _ error) {
		text := c.QueryParam("limit")
		limit, err := strconv.Atoi(text)
		if text != "" && (err != nil || limit < 1) {
			return none, view.Errorf(view.CodeBadRequest, "limit is %q; it must be a whole number, 1 or more", text)
		}
		return handle(c, view.Page{Limit: limit, Token: c.QueryParam("page_token")})
	}
}

func (c call) flag(name string, byDefault bool) (bool, error) {
	text := c.QueryParam(name)
	if text == "" {
		return byDefault, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, view.Errorf(view.CodeBadRequest, "%s is %q; it must be true or false", name, text)
	}
	return value, nil
}

func (c call) body(limit int64) ([]byte, error) {
	tooLarge := view.Errorf(view.CodeTooLarge, "the request is over the limit of %d bytes; put large data in a file and send its path", limit)
	if c.Request().ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.Response().Writer, c.Request().Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, view.Errorf(view.CodeBadRequest, "the request's body could not be read to its end: %v", err)
	}
	pass, _ := c.Get(passKey).(access.Pass)
	return body, pass.Check(c.ctx()) // a body that is sent slowly can outlast its sender's token
}

// decode reads the body as a JSON object, whatever its Content-Type. No body is an empty object.
func (c call) decode(into any, limit int64) error {
	body, err := c.body(limit)
	if err != nil {
		return err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return nil
	case !utf8.Valid(body):
		return view.Errorf(view.CodeBadRequest, "the body is not UTF-8; save it in that encoding")
	case nestsDeeper(body, maxDepth):
		return view.Errorf(view.CodeBadRequest, "the body's JSON is nested more than %d deep, which is the limit", maxDepth)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, &struct{}{})); ok {
		line := 1 + bytes.Count(body[:max(0, syntax.Offset-1)], []byte("\n"))
		return view.Errorf(view.CodeBadRequest, "the body is not JSON: line %d: %v", line, syntax)
	}
	if err := schema.DecodeStrict(body, into); err != nil {
		return view.Errorf(view.CodeInvalid, "the body is invalid: %v; this route takes an object with %s", err, fieldNames(into))
	}
	return nil
}

func fieldNames(of any) string {
	var names []string
	for f := range reflect.TypeOf(of).Elem().Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func nestsDeeper(text []byte, limit int) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case quoted && b == '\\':
			i++
		case quoted:
		case b == '[' || b == '{':
			depth++
		case b == ']' || b == '}':
			depth--
		}
	}
	return depth > limit
}

// plainJSON leaves <, > and & as their author wrote them. Replies are marked nosniff, so no browser takes them for markup.
type plainJSON struct{ echo.DefaultJSONSerializer }

func (plainJSON) Serialize(c echo.Context, value any, indent string) error {
	e := json.NewEncoder(c.Response())
	e.SetEscapeHTML(false)
	e.SetIndent("", indent)
	return e.Encode(value)
}

func errMissing(field, example string) error {
	return view.Errorf(view.CodeInvalid, "the body has no %s; send one such as %s", field, example)
}
