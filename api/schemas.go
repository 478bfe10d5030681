package api

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

var (
	runStatus      = enum(machine.Queued, machine.Running, machine.Waiting, machine.Paused, machine.Completed, machine.Failed, machine.Cancelled)
	taskStatus     = enum(machine.TaskReady, machine.TaskRunning, machine.TaskWaiting, machine.TaskDone, machine.TaskDeadLetter, machine.TaskCancelled)
	deliveryStatus = enum(view.DeliveryPending, view.DeliveryHandled, view.DeliveryFailed)
	duration       = &jsonschema.Schema{Type: "string", Pattern: `^(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$`}
)

// scalars holds the schemas that reflection cannot find.
var scalars = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[json.RawMessage]():    {Description: "Any JSON value"},
	reflect.TypeFor[any]():                {Description: "Any JSON value"},
	reflect.TypeFor[time.Time]():          {Type: "string", Format: "date-time"},
	reflect.TypeFor[machine.RunStatus]():  runStatus,
	reflect.TypeFor[machine.TaskStatus](): taskStatus,
	reflect.TypeFor[machine.SessionStatus](): enum(machine.SessionPending, machine.SessionRunning, machine.SessionWaiting,
		machine.SessionOK, machine.SessionFailed, machine.SessionCancelled),
	reflect.TypeFor[machine.PhaseKind]():   enum(machine.PhaseKinds...),
	reflect.TypeFor[view.Role]():           enum(view.Roles...),
	reflect.TypeFor[view.Code]():           enum(view.Codes()...),
	reflect.TypeFor[view.EventType]():      enum(view.EventRun, view.EventTask, view.EventRequest, view.EventPool, view.EventWorkflow, view.EventResync),
	reflect.TypeFor[view.FileStatus]():     enum(view.FileAdded, view.FileModified, view.FileDeleted, view.FileRenamed),
	reflect.TypeFor[view.DeliveryStatus](): deliveryStatus,
	reflect.TypeFor[view.TickOutcome]():    enum(view.TickStarted, view.TickQueued, view.TickSkipped, view.TickMissed, view.TickFailed),
	reflect.TypeFor[wire.Scheme]():         enum(wire.SchemeGitHub, wire.SchemeGitLab, wire.SchemeStandardWebhooks, wire.SchemeBearer),
	reflect.TypeFor[wire.ChunkKind]():      enum(wire.ChunkPrompt, wire.ChunkText, wire.ChunkThought, wire.ChunkToolCall, wire.ChunkToolResult, wire.ChunkMessage, wire.ChunkNotice),
	reflect.TypeFor[wire.Source]():         enum(wire.FromBody, wire.FromAgent, wire.FromPerson, wire.FromEngine),
	reflect.TypeFor[wire.Closure]():        enum(wire.Answered, wire.TimedOut, wire.Withdrawn),
	reflect.TypeFor[wire.Mode]():           enum(wire.ModeText, wire.ModeConfirm, wire.ModeChoice, wire.ModeForm, wire.ModePermission),
	reflect.TypeFor[wire.Scope]():          enum(wire.ScopeRun, wire.ScopeNode, wire.ScopeWorkflow),
	reflect.TypeFor[wire.PanelKind]():      enum(wire.PanelMarkdown, wire.PanelKeyValue, wire.PanelTable, wire.PanelChart, wire.PanelElement),
	reflect.TypeFor[wire.ChartStyle]():     enum(wire.ChartBars, wire.ChartLines),
}

// bounds holds what handlers ask of the fields of a request, by JSON name, or by type and name.
var bounds = map[string]jsonschema.Schema{
	"id":    {Pattern: `^([A-Za-z0-9][A-Za-z0-9._-]{0,127})?$`},
	"title": {MaxLength: new(500)}, "node": {MinLength: new(1)}, "token": {MinLength: new(1)}, "workflow": {MinLength: new(1)},
	"Signal.id": {Description: "At most 500 bytes."}, "Signal.key": {MinLength: new(1), Description: "At most 500 bytes."},
	"Message.text": {Pattern: `\S`, Description: "At most 65,536 bytes."}, "Retry.say": {Pattern: `\S`, Description: "At most 65,536 bytes."},
	"TokenSpec.name":   {Pattern: `^[a-z0-9][a-z0-9._-]{0,63}$`, Description: "Not admin, temporal or trellis."},
	"Prune.older_than": {Pattern: `^(0|(\d+(ms|[ywdhms]))+)$`, Description: "The largest unit first, and not minutes alone."},
	"budget_usd":       {Minimum: new(0.0)}, "capacity": {Minimum: new(0.0)}, "index": {Minimum: new(0.0)},
}

func enum[T ~string](values ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, v := range values {
		s.Enum = append(s.Enum, string(v))
	}
	return s
}

// schemas holds the document's components: one for each struct, under its name.
type schemas map[string]*jsonschema.Schema

// of returns the schema of t, and adds the structs that it refers to.
func (named schemas) of(t reflect.Type, request bool) *jsonschema.Schema {
	switch kind := t.Kind(); {
	case scalars[t] != nil:
		return scalars[t]
	case kind == reflect.Pointer:
		return named.of(t.Elem(), request)
	case kind == reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: named.of(t.Elem(), request)}
	case kind == reflect.Map:
		return &jsonschema.Schema{Type: "object", PropertyNames: scalars[t.Key()], AdditionalProperties: named.of(t.Elem(), request)}
	case kind == reflect.Struct:
		named.add(t, request)
		return &jsonschema.Schema{Ref: "#/components/schemas/" + t.Name()}
	}
	s, _ := jsonschema.ForType(t, nil) // It fails only for what JSON cannot hold.
	return s
}

// add describes a struct. A request may give null for an optional field, but no unknown field.
// A reply leaves out what is absent, and may gain fields in a later version.
func (named schemas) add(t reflect.Type, request bool) {
	if named[t.Name()] != nil {
		return
	}
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	if named[t.Name()] = s; request {
		s.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	for _, f := range reflect.VisibleFields(t) {
		name, _, optional := strings.Cut(f.Tag.Get("json"), ",omit")
		if f.Anonymous || name == "-" {
			continue
		}
		field := *named.of(f.Type, request)
		b, own := bounds[t.Name()+"."+name]
		if own {
			field.Description = b.Description
		} else {
			b = bounds[name]
		}
		if request {
			field.Pattern, field.MinLength, field.MaxLength, field.Minimum = b.Pattern, b.MinLength, b.MaxLength, b.Minimum
		}
		if !optional {
			s.Required = append(s.Required, name)
		} else if request && field.Type != "" {
			field.Type, field.Types = "", []string{field.Type, "null"}
		}
		s.Properties[name], s.PropertyOrder = &field, append(s.PropertyOrder, name)
	}
}
