// Package plugins is the host's side of package graph/plugin: it calls the code
// that serves a workflow at that moment, answers its queries and tells it of events.
//
// What a caller should see comes back as a *view.Error.
package plugins

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// readTimeout bounds a read of a run on a plugin's behalf.
	readTimeout = 30 * time.Second
	// timeoutMargin is how long after a plugin's own timeout its process must have said so.
	timeoutMargin = 30 * time.Second
)

// Service serves the plugins of a host's workflows. It is safe for concurrent use.
type Service struct {
	Registry *registry.Registry
	Runs     Runs
	Secrets  *secret.Set
	Log      zerolog.Logger

	active activeCalls
}

// List returns the plugins of all workflows that declare one.
func (s *Service) List() view.PluginList {
	list := view.PluginList{Plugins: []view.Plugin{}}
	for _, w := range s.Registry.Workflows() {
		if w.Description.Plugin != nil {
			list.Plugins = append(list.Plugins, Present(w.Description))
		}
	}
	return list
}

// Get returns a workflow's plugin.
func (s *Service) Get(workflow string) (view.Plugin, error) {
	w, ok := s.Registry.Workflow(workflow)
	if err := check(workflow, w, ok); err != nil {
		return view.Plugin{}, err
	}
	return Present(w.Description), nil
}

func check(name string, w registry.Workflow, registered bool) error {
	switch {
	case !registered:
		return view.Errorf(view.CodeNotFound, "no workflow %q is registered on this host", name)
	case w.Description.Plugin == nil:
		return view.Errorf(view.CodeNotFound, "workflow %s declares no plugin", name)
	}
	return nil
}

// Present shows the plugin of a workflow that has one.
func Present(d *wire.Description) view.Plugin {
	p := d.Plugin
	shown := view.Plugin{
		Workflow: d.Graph.Name, Version: d.Graph.Version, AssetsVersion: p.AssetsVersion, Panels: []view.Panel{},
		Actions: []view.Action{}, Routes: append([]string{}, p.Routes...), Events: []string{},
	}
	for _, declared := range p.Panels {
		panel := view.Panel{Placement: view.Placement(declared.Placement), Kind: declared.Kind}
		if declared.Script != "" {
			panel.ScriptURL = (&url.URL{Path: wire.PluginPath(d.Graph.Name) + "/assets/" + p.AssetsVersion + "/" + declared.Script}).EscapedPath()
			// A page can define a name once only, so each script at each version has its own.
			panel.Element = fmt.Sprintf("trellis-plugin-%.6x", sha256.Sum256([]byte(panel.ScriptURL)))
		}
		shown.Panels = append(shown.Panels, panel)
	}
	for _, a := range p.Actions {
		shown.Actions = append(shown.Actions, view.Action{Placement: view.Placement(a.Placement), InputSchema: a.InputSchema, Confirm: a.Confirm})
	}
	for _, kind := range p.Events {
		shown.Events = append(shown.Events, string(kind))
	}
	return shown
}

// Asset returns a file of a plugin, if version is that of its assets.
func (s *Service) Asset(workflow, version, path string) ([]byte, error) {
	w, ok := s.Registry.Workflow(workflow)
	if err := check(workflow, w, ok); err != nil {
		return nil, err
	}
	data, ok := w.Description.Plugin.Assets[path]
	switch {
	case version != w.Description.Plugin.AssetsVersion:
		return nil, view.Errorf(view.CodeNotFound, "the assets of workflow %s are not at version %q; reload the page", workflow, version)
	case !ok:
		return nil, view.Errorf(view.CodeNotFound, "workflow %s has no asset %q", workflow, path)
	}
	return data, nil
}

// Panel returns the JSON of a wire.PanelContent.
func (s *Service) Panel(ctx context.Context, workflow, name, run string) (json.RawMessage, error) {
	reply, err := s.call(ctx, workflow, wire.PluginCall{Kind: wire.CallPanel, Name: name, Run: wire.RunInfo{ID: run}})
	return reply.Content, err
}

// Act does an action, which goes on if ctx ends: half of one is worse than one that nobody waits for.
func (s *Service) Act(ctx context.Context, workflow, name string, in view.Invocation) (view.Invoked, error) {
	if len(in.Input) > wire.MaxPluginBody {
		return view.Invoked{}, view.Errorf(view.CodeTooLarge, "the input is over the limit of %d MiB for an action", wire.MaxPluginBody>>20)
	}
	call := wire.PluginCall{Kind: wire.CallAction, Name: name, Run: wire.RunInfo{ID: in.RunID}, Input: in.Input}
	reply, err := s.call(context.WithoutCancel(ctx), workflow, call)
	if len(reply.Problems) == 0 {
		return view.Invoked{Message: reply.Message}, err
	}
	var shown []view.Problem
	var told []schema.Problem
	for _, p := range reply.Problems {
		shown, told = append(shown, view.Problem(p)), append(told, schema.Problem(p))
	}
	text := schema.Explain(told)
	if len(told) == 1 && told[0].Path == "" {
		text = told[0].Message
	}
	refusal := view.Errorf(view.CodeInvalidInput, "action %s refused its input: %s", name, text)
	refusal.Problems = shown
	return view.Invoked{}, refusal
}

// Route passes a request to a plugin's routes.
func (s *Service) Route(ctx context.Context, workflow string, r wire.HTTPRequest) (wire.HTTPResponse, error) {
	reply, err := s.call(ctx, workflow, wire.PluginCall{Kind: wire.CallRoute, Request: r})
	switch {
	case !reply.Response.Unrouted:
		return reply.Response, err
	case reply.Response.Status == http.StatusMethodNotAllowed:
		return reply.Response, view.Errorf(view.CodeBadMethod, "this route takes %s", http.Header(reply.Response.Header).Get("Allow"))
	}
	return reply.Response, view.Errorf(view.CodeNotFound, "workflow %s has no such route; /api/plugins lists them", workflow)
}

// Deliver calls a webhook's handler, whose submissions and signals pass through wrap. With an error too, the reply has Final and Runs.
func (s *Service) Deliver(ctx context.Context, workflow, webhook string, r wire.WebhookRequest, wrap func(wire.PluginHost) wire.PluginHost) (wire.PluginReply, error) {
	return s.callThrough(ctx, workflow, wire.PluginCall{Kind: wire.CallWebhook, Name: webhook, Delivery: r}, wrap)
}

func (s *Service) call(ctx context.Context, workflow string, call wire.PluginCall) (wire.PluginReply, error) {
	return s.callThrough(ctx, workflow, call, nil)
}

// callThrough runs a declaration of the code that is current, and keeps that code open until it has returned.
func (s *Service) callThrough(ctx context.Context, workflow string, call wire.PluginCall, wrap func(wire.PluginHost) wire.PluginHost) (none wire.PluginReply, _ error) {
	w, life, release, ok := s.Registry.Hold(workflow)
	defer release()
	if err := check(workflow, w, ok); err != nil {
		return none, err
	}
	if call.Kind == wire.CallPanel || call.Kind == wire.CallAction {
		var err error
		if call.Run, err = s.runFor(ctx, w, call); err != nil {
			return none, err
		}
	}
	calling, cancel := context.WithTimeout(ctx, w.Description.Plugin.Timeout+timeoutMargin)
	defer cancel()
	defer context.AfterFunc(life, cancel)()

	call.Caller = callerFor(ctx, workflow, call)
	defer s.active.begin(&activeCall{workflow, call.Caller, wrap})()
	reply, err := w.Plugin.CallPlugin(calling, call, s.onBehalf(workflow, s.host(w)))
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return none, ctx.Err()
	case life.Err() != nil:
		return none, view.Errorf(view.CodeUnavailable, "workflow %s was removed, or its host stopped, before its plugin had replied", workflow)
	case calling.Err() != nil:
		reply.Failure = "the flow program does not respond; reload the workflow"
	default:
		reply.Failure, reply.Stack, _ = strings.Cut(err.Error(), "\n")
	}
	if reply.Failure == "" {
		return reply, nil
	}
	failure := view.Errorf(view.CodePluginFailed, "workflow %s: %s", workflow, s.Secrets.Mask(strings.TrimSuffix(reply.Failure, ":")))
	failure.Detail = s.Secrets.Mask(reply.Stack)
	s.Log.Warn().Str("workflow", workflow).Err(failure).Msg("a plugin failed")
	return wire.PluginReply{Final: reply.Final, Runs: reply.Runs}, failure
}

// runFor finds the panel or the action that call names, and returns the run that it is about.
func (s *Service) runFor(ctx context.Context, w registry.Workflow, call wire.PluginCall) (none wire.RunInfo, _ error) {
	scopes := map[string]wire.Scope{}
	if call.Kind == wire.CallPanel {
		for _, p := range w.Description.Plugin.Panels {
			scopes[p.Name] = p.Scope
		}
	} else {
		for _, a := range w.Description.Plugin.Actions {
			scopes[a.Name] = a.Scope
		}
	}
	switch scope := scopes[call.Name]; {
	case scope == "":
		return none, view.Errorf(view.CodeNotFound, "workflow %s has no %s %q; /api/plugins lists them", w.Name(), call.Kind, call.Name)
	case scope == wire.ScopeWorkflow:
		return none, nil
	case call.Run.ID == "":
		field := map[wire.CallKind]string{wire.CallPanel: "?run=ID", wire.CallAction: "run_id"}[call.Kind]
		return none, view.Errorf(view.CodeInvalid, "%s %s is about a run; name one with %s", call.Kind, call.Name, field)
	}
	run, err := s.run(ctx, w.Name(), call.Run.ID)
	return runInfo(run), err
}
