package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The parts of an OpenAPI 3.1 document that this API needs.
type (
	document struct {
		OpenAPI    string                          `json:"openapi"`
		Info       map[string]string               `json:"info"`
		Servers    []map[string]string             `json:"servers"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	components struct {
		Schemas         map[string]*jsonschema.Schema `json:"schemas"`
		SecuritySchemes map[string]map[string]string  `json:"securitySchemes"`
	}
	operation struct {
		ID         string                `json:"operationId"`
		Summary    string                `json:"summary"`
		Tags       []string              `json:"tags"`
		Security   []map[string][]string `json:"security"`
		Parameters []argument            `json:"parameters,omitempty"`
		Body       *message              `json:"requestBody,omitempty"`
		Responses  map[string]*message   `json:"responses"`
	}
	argument struct {
		Name        string             `json:"name"`
		In          string             `json:"in"`
		Description string             `json:"description,omitempty"`
		Required    bool               `json:"required,omitempty"`
		Schema      *jsonschema.Schema `json:"schema"`
	}
	message struct {
		Description string                                   `json:"description"`
		Content     map[string]map[string]*jsonschema.Schema `json:"content,omitempty"`
	}
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (s *server) openAPI(c echo.Context) error {
	doc := document{
		OpenAPI: "3.1.0",
		Info:    map[string]string{"title": "Trellis", "version": s.Version},
		Servers: []map[string]string{{"url": prefix}},
		Paths:   map[string]map[string]operation{},
		Components: components{
			Schemas:         map[string]*jsonschema.Schema{},
			SecuritySchemes: map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}},
		},
	}
	named := map[reflect.Type]bool{}
	for _, r := range s.routes() {
		if doc.Paths[r.path] == nil {
			doc.Paths[r.path] = map[string]operation{}
		}
		doc.Paths[r.path][strings.ToLower(r.method)] = describe(r)
		collect(r.body, named)
		collect(r.reply, named)
	}
	collect(reflect.TypeFor[view.Error](), named)
	for t := range named {
		var err error
		if doc.Components.Schemas[t.Name()], err = component(t, named); err != nil {
			return err
		}
	}
	return c.JSON(http.StatusOK, doc)
}

func describe(r route) operation {
	o := operation{
		ID: r.name, Summary: r.summary, Tags: strings.Split(r.path, "/")[1:2], Security: []map[string][]string{},
		Responses: map[string]*message{"default": newMessage("A refusal or a failure", echo.MIMEApplicationJSON, reflect.TypeFor[view.Error]())},
	}
	if !r.public {
		o.Security = append(o.Security, map[string][]string{"token": {}})
	}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		o.Parameters = append(o.Parameters, argument{Name: match[1], In: "path", Required: true, Schema: &jsonschema.Schema{Type: "string"}})
	}
	for _, p := range r.query {
		o.Parameters = append(o.Parameters, argument{Name: p.name, In: "query", Description: p.about, Schema: &jsonschema.Schema{Type: p.kind}})
	}
	if r.body != nil {
		o.Body = newMessage(r.body.Name(), echo.MIMEApplicationJSON, r.body)
	}
	if r.opaque {
		anything := map[string]map[string]*jsonschema.Schema{"*/*": {}}
		o.Responses["2XX"] = &message{Description: "What the plugin gives", Content: anything}
		if r.method != http.MethodGet && r.method != http.MethodDelete {
			o.Body = &message{Description: "What the plugin takes", Content: anything}
		}
		return o
	}
	for _, status := range r.statuses {
		reply := newMessage(http.StatusText(status), echo.MIMEApplicationJSON, r.reply)
		if r.stream {
			reply = newMessage("Server-sent events; the schema is that of their data", "text/event-stream", r.reply)
		}
		o.Responses[strconv.Itoa(status)] = reply
	}
	return o
}

func newMessage(description, media string, t reflect.Type) *message {
	m := &message{Description: description}
	if t != nil {
		m.Content = map[string]map[string]*jsonschema.Schema{media: {"schema": reference(t)}}
	}
	return m
}

func reference(t reflect.Type) *jsonschema.Schema {
	if t.Kind() != reflect.Struct {
		return &jsonschema.Schema{Type: "object"}
	}
	return &jsonschema.Schema{Ref: "#/components/schemas/" + t.Name()}
}

// collect finds the structs that t is made of. Each becomes a component.
func collect(t reflect.Type, named map[reflect.Type]bool) {
	switch {
	case t == nil || t == reflect.TypeFor[time.Time]():
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Slice, t.Kind() == reflect.Map:
		collect(t.Elem(), named)
	case t.Kind() == reflect.Struct:
		named[t] = true
		for _, f := range reflect.VisibleFields(t) {
			if !f.Anonymous {
				collect(f.Type, named)
			}
		}
	}
}

// component returns the schema of a struct, with references to the other named ones.
func component(t reflect.Type, named map[reflect.Type]bool) (*jsonschema.Schema, error) {
	s, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Description: "Any JSON value"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[machine.RunStatus](): oneOf(machine.Queued, machine.Running, machine.Waiting, machine.Paused,
			machine.Completed, machine.Failed, machine.Cancelled),
		reflect.TypeFor[machine.TaskStatus](): oneOf(machine.TaskReady, machine.TaskRunning, machine.TaskWaiting,
			machine.TaskDone, machine.TaskDeadLetter, machine.TaskCancelled),
		reflect.TypeFor[wire.Mode]():       oneOf(wire.ModeText, wire.ModeConfirm, wire.ModeChoice, wire.ModeForm, wire.ModePermission),
		reflect.TypeFor[wire.Scope]():      oneOf(wire.ScopeRun, wire.ScopeNode, wire.ScopeWorkflow),
		reflect.TypeFor[wire.PanelKind]():  oneOf(wire.PanelMarkdown, wire.PanelKeyValue, wire.PanelTable, wire.PanelChart, wire.PanelElement),
		reflect.TypeFor[wire.ChartStyle](): oneOf(wire.ChartBars, wire.ChartLines),
	}})
	if err != nil {
		return nil, err
	}
	s.AdditionalProperties = nil // a later version may add fields
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if property := s.Properties[name]; property != nil {
			s.Properties[name] = link(f.Type, property, named)
		}
	}
	return s, nil
}

// link puts references into the schema of a field. It also drops "null": the API leaves out what is absent.
func link(t reflect.Type, s *jsonschema.Schema, named map[reflect.Type]bool) *jsonschema.Schema {
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type, s.Types = s.Types[1], nil
	}
	switch {
	case named[t]:
		return reference(t)
	case t.Kind() == reflect.Pointer:
		return link(t.Elem(), s, named)
	case s.Items != nil:
		s.Items = link(t.Elem(), s.Items, named)
	case t.Kind() == reflect.Map:
		s.AdditionalProperties = link(t.Elem(), s.AdditionalProperties, named)
	}
	return s
}

func oneOf[T ~string](values ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, v := range values {
		s.Enum = append(s.Enum, string(v))
	}
	return s
}
