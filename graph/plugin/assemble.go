package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

// assembly puts a workflow's declarations together.
type assembly struct {
	graph   *wire.Graph
	plugin  wire.Plugin
	code    code
	defects []graph.Defect
	// bare holds the routes without their prefix, so that its errors quote the author.
	bare *http.ServeMux
}

// Assemble implements flow.Declaration. Its error is a *graph.Error with every defect.
func (*declaration) Assemble(spec flow.Spec) (*wire.Plugin, wire.PluginCode, error) {
	a := &assembly{
		graph: &spec.Description.Graph, bare: http.NewServeMux(),
		plugin: wire.Plugin{Assets: map[string][]byte{}},
		code:   code{named: map[key][]*entry{}, mux: http.NewServeMux(), routes: map[string]*entry{}},
	}
	var all []*declaration
	for _, part := range spec.Extras {
		if d, ok := part.(*declaration); ok {
			all = append(all, d)
			a.add(d)
		}
	}
	for _, d := range all {
		if d.panel == wire.PanelElement {
			a.checkScript(d)
		}
	}
	if len(a.defects) > 0 {
		return nil, nil, &graph.Error{Workflow: a.graph.Name, Defects: a.defects}
	}
	a.plugin.AssetsVersion = digest(a.plugin.Assets)
	return &a.plugin, &a.code, nil
}

func (a *assembly) report(d *declaration, format string, args ...any) {
	a.defects = append(a.defects, graph.Defect{File: d.file, Line: d.line, Message: d.subject + ": " + fmt.Sprintf(format, args...)})
}

func (a *assembly) add(d *declaration) {
	for _, problem := range d.problems {
		a.report(d, "%s", problem)
	}
	if d.Scope == wire.ScopeNode && a.graph.Node(d.Node) == nil {
		var names []string
		for _, n := range a.graph.Nodes {
			names = append(names, n.Name)
		}
		a.report(d, "ForNode(%q) names no node; the nodes are %s", d.Node, strings.Join(names, ", "))
	}
	a.plugin.Timeout = max(a.plugin.Timeout, d.timeout)
	switch d.kind {
	case wire.CallPanel:
		a.register(d)
		a.plugin.Panels = append(a.plugin.Panels, wire.Panel{Placement: d.Placement, Kind: d.panel, Script: d.script})
	case wire.CallAction:
		a.register(d)
		a.plugin.Actions = append(a.plugin.Actions, wire.Action{Placement: d.Placement, InputSchema: d.inputSchema, Confirm: d.confirm})
	case wire.CallRun, wire.CallRequest:
		if a.register(d); !slices.Contains(a.plugin.Events, d.kind) {
			a.plugin.Events = append(a.plugin.Events, d.kind)
		}
	case wire.CallWebhook:
		a.register(d)
		a.plugin.Webhooks = append(a.plugin.Webhooks, wire.Webhook{Name: d.Name, Scheme: d.verifier.scheme, Secret: d.verifier.secret})
	case wire.CallRoute:
		if err := a.addRoute(d); err != nil {
			a.report(d, "%v", err)
		}
	default:
		if d.assets == nil {
			break
		}
		if err := readAssets(a.plugin.Assets, d.assets); err != nil {
			a.report(d, "%v", err)
		}
	}
}

// register records a declaration under its kind and name. Only handlers, which have no name, may share those.
func (a *assembly) register(d *declaration) {
	k := key{d.kind, d.Name}
	if others := a.code.named[k]; len(others) > 0 && d.Name != "" {
		a.report(d, "the %s at %s:%d has that name too", d.kind, path.Base(others[0].file), others[0].line)
	}
	a.code.named[k] = append(a.code.named[k], &entry{declaration: d})
}

func (a *assembly) addRoute(d *declaration) error {
	if len(d.problems) > 0 {
		return nil
	}
	if _, err := mount(a.bare, "", d); err != nil {
		return err
	}
	pattern, err := mount(a.code.mux, wire.PluginPath(a.graph.Name)+"/routes", d)
	a.code.routes[pattern] = &entry{declaration: d}
	a.plugin.Routes = append(a.plugin.Routes, d.Name)
	return err
}

func (a *assembly) checkScript(d *declaration) {
	isScript := func(name string) bool { return path.Ext(name) == ".js" || path.Ext(name) == ".mjs" }
	if _, found := a.plugin.Assets[d.script]; found && isScript(d.script) {
		return
	}
	scripts := slices.DeleteFunc(slices.Sorted(maps.Keys(a.plugin.Assets)), func(name string) bool { return !isScript(name) })
	a.report(d, "%q is not a .js or .mjs file in plugin.Assets; the scripts there are: %s", d.script, cmp.Or(strings.Join(scripts[:min(len(scripts), 10)], ", "), "none"))
}
