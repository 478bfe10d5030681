package api

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/view"
)

// The parts of an OpenAPI 3.1 document that this API needs.
type (
	operation struct {
		ID         string                `json:"operationId"`
		Summary    string                `json:"summary"`
		Tags       []string              `json:"tags"`
		Security   []map[string][]string `json:"security"`
		Parameters []parameter           `json:"parameters,omitempty"`
		Body       *message              `json:"requestBody,omitempty"`
		Responses  map[string]*message   `json:"responses"`
	}
	parameter struct {
		Name        string             `json:"name"`
		In          string             `json:"in"`
		Description string             `json:"description,omitempty"`
		Required    bool               `json:"required,omitempty"`
		Schema      *jsonschema.Schema `json:"schema"`
	}
	message struct {
		Description string                                   `json:"description"`
		Required    bool                                     `json:"required,omitempty"`
		Content     map[string]map[string]*jsonschema.Schema `json:"content,omitempty"`
	}
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s *server) openAPI(c echo.Context) error {
	paths, named := map[string]map[string]operation{}, schemas{}
	for _, r := range s.routes() {
		if paths[r.path] == nil {
			paths[r.path] = map[string]operation{}
		}
		paths[r.path][strings.ToLower(r.method)] = describe(r, named)
	}
	type object = map[string]any
	return c.JSON(http.StatusOK, object{
		"openapi": "3.1.0", "info": object{"title": "Trellis", "version": s.Version}, "servers": []object{{"url": prefix}}, "paths": paths,
		"components": object{"schemas": named, "securitySchemes": object{"token": object{
			"type": "http", "scheme": "bearer", "description": "An operation names the lowest role that may call it: viewer, answerer, operator or admin.",
		}}},
	})
}

func describe(r route, named schemas) operation {
	failure := named.of(reflect.TypeFor[view.Error](), false)
	o := operation{
		ID: r.name, Summary: r.summary, Tags: strings.Split(r.path, "/")[1:2], Security: []map[string][]string{},
		Responses: map[string]*message{"default": newMessage("An error", echo.MIMEApplicationJSON, failure)},
	}
	if r.role != public {
		o.Security = append(o.Security, map[string][]string{"token": {string(r.role)}})
	}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		o.Parameters = append(o.Parameters, parameter{Name: match[1], In: "path", Required: true, Schema: &jsonschema.Schema{Type: "string"}})
	}
	o.Parameters = append(o.Parameters, r.parameters...)
	if r.body != nil {
		body := named.of(r.body, true)
		body.AnyOf = r.needs
		o.Body = newMessage(r.body.Name(), echo.MIMEApplicationJSON, body)
		o.Body.Required = len(r.needs)+len(named[r.body.Name()].Required) > 0
	}
	if r.proxied {
		anything := map[string]map[string]*jsonschema.Schema{"*/*": {}}
		o.Responses["default"] = &message{Description: "The plugin's reply, with any status, or else an Error", Content: anything}
		if r.method != http.MethodGet {
			o.Body = &message{Description: "What the plugin takes", Content: anything}
		}
		return o
	}
	for _, status := range r.statuses {
		reply := &message{Description: http.StatusText(status)}
		if r.stream {
			reply = newMessage("Server-sent events. The schema is that of their data, except for the events end, which has {}, and failure, which has an Error",
				"text/event-stream", named.of(r.reply, false))
		} else if r.reply != nil {
			reply = newMessage(reply.Description, echo.MIMEApplicationJSON, named.of(r.reply, false))
		}
		o.Responses[strconv.Itoa(status)] = reply
	}
	return o
}

func newMessage(description, media string, s *jsonschema.Schema) *message {
	return &message{Description: description, Content: map[string]map[string]*jsonschema.Schema{media: {"schema": s}}}
}
