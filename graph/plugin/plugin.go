// Package plugin lets a workflow extend its host: with panels and actions in the
// dashboard, HTTP routes, webhooks, and handlers of events. Each declaration is a part of the workflow:
//
//	var Workflow = graph.New("audit",
//		graph.Node(list, graph.Start()),
//		graph.Node(check),
//		plugin.Table("findings", findings),
//		plugin.Action("audit-again", again),
//	)
//
// Declarations are checked when the workflow is loaded, and are replaced and removed with it.
// Their functions run in the process that runs the nodes, any number at once. Nothing
// retries them, except a [Webhook]'s. One that panics or overruns its [Timeout] fails alone.
//
// A panel or an action is about a run, unless [ForNode] or [ForWorkflow] says otherwise.
// Its name is its id in URLs, and is made of letters, digits, dashes and underscores.
package plugin

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

const defaultTimeout = 30 * time.Second

// declaration is any part from this package. It does not change once it is made.
type declaration struct {
	// kind is empty for assets.
	kind wire.CallKind
	// subject names the declaration in errors.
	subject string
	file    string
	line    int
	// problems are the defects that show without the rest of the workflow.
	problems []string

	wire.Placement
	timeout time.Duration
	// run serves a panel, an action, a webhook or an event.
	run func(context.Context, wire.PluginCall) (wire.PluginReply, error)

	panel       wire.PanelKind
	script      string
	confirm     string
	inputSchema []byte
	handler     http.Handler
	assets      fs.FS
	verifier    Verifier
}

// declare begins a declaration. Only exported functions call it, so that it finds the author's line.
func declare(kind wire.CallKind, subject string, hasCode bool, options []Option) *declaration {
	d := &declaration{kind: kind, subject: subject, timeout: defaultTimeout}
	_, d.file, d.line, _ = runtime.Caller(2)
	d.Scope = wire.ScopeRun
	if !hasCode {
		d.report("its function is nil")
	}
	for _, o := range options {
		switch {
		case o.apply == nil:
		case o.kinds != nil && !slices.Contains(o.kinds, kind):
			d.report("the option %s does not apply to it", o.name)
		default:
			o.apply(d)
		}
	}
	return d
}

func (d *declaration) report(format string, args ...any) {
	d.problems = append(d.problems, fmt.Sprintf(format, args...))
}

// name names a panel, an action or a webhook, and gives it the title that goes with that name if it has none.
func (d *declaration) name(name string) {
	d.Name = name
	if name == "" || strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && r != '-' && r != '_'
	}) {
		d.report("%q is not a valid name; use letters, digits, dashes and underscores, and plugin.Title for what people see", name)
	}
	if d.Title == "" {
		first, size := utf8.DecodeRuneInString(name)
		d.Title = string(unicode.ToTitle(first)) + strings.NewReplacer("-", " ", "_", " ").Replace(name[size:])
	}
}

func (d *declaration) part() graph.Part { return graph.Part(flow.NewPart(d)) }

// Option configures a declaration. One that does not apply to it is a defect.
type Option struct {
	name string
	// kinds is nil for an option that applies to all.
	kinds []wire.CallKind
	apply func(*declaration)
}

func placementOption(name string, apply func(*declaration)) Option {
	return Option{name, []wire.CallKind{wire.CallPanel, wire.CallAction}, apply}
}

// Title sets what people see of a panel or an action. By default "audit-again" reads "Audit again".
func Title(text string) Option {
	return placementOption("Title", func(d *declaration) { d.Title = text })
}

// Description tells people what a panel shows or an action does.
func Description(text string) Option {
	return placementOption("Description", func(d *declaration) { d.Description = text })
}

// ForNode shows a panel or an action with one node of a run.
func ForNode(node string) Option {
	return placementOption("ForNode", func(d *declaration) { d.place(wire.ScopeNode, node) })
}

// ForWorkflow shows a panel or an action on the workflow's own page. Its function gets the zero [Run].
func ForWorkflow() Option {
	return placementOption("ForWorkflow", func(d *declaration) { d.place(wire.ScopeWorkflow, "") })
}

func (d *declaration) place(scope wire.Scope, node string) {
	if d.Scope != wire.ScopeRun {
		d.report("it has more than one ForNode or ForWorkflow; declare it once for each place")
	}
	d.Scope, d.Node = scope, node
}

// Confirm has the dashboard put a question to the person before it does an action.
func Confirm(question string) Option {
	return Option{"Confirm", []wire.CallKind{wire.CallAction}, func(d *declaration) { d.confirm = question }}
}

// Timeout caps one call, and then cancels its context. The default is 30 seconds.
func Timeout(limit time.Duration) Option {
	return Option{"Timeout", nil, func(d *declaration) {
		if d.timeout = limit; limit <= 0 {
			d.report("its timeout is %s; it must be above zero", limit)
		}
	}}
}
