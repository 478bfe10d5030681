package graphtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Call is a child run that a body called.
type Call struct {
	Node            string
	Workflow, Title string
	// Input is nil for none.
	Input json.RawMessage
	// Dir is the child's workspace.
	Dir string
	// Result is how the child went. It is nil in the function of [Children].
	Result *Result
}

// Outcome is what a scripted child does.
type Outcome struct {
	// Output travels as JSON.
	Output any
	// Error makes the child fail. It is the Message of the caller's graph.CallError, whose Code is dead_letter.
	Error string
	// After is the simulated time that the child takes.
	After time.Duration
}

// Workflows registers workflows that really run when they are called, under
// the same options. The workflow under test is always registered.
func Workflows(workflows ...*graph.Workflow) Option {
	return Option{func(d *driver) { d.workflows = append(d.workflows, workflows...) }}
}

// Child scripts one call of the workflow with this name, even if it is registered. They are tried in the order given.
func Child(workflow string, outcome Outcome) Option {
	return Option{func(d *driver) { d.script.children = append(d.script.children, entry[Outcome]{workflow, outcome}) }}
}

// Children scripts every call that no [Child] does, and whose workflow is not registered.
func Children(outcome func(Call) Outcome) Option {
	return Option{func(d *driver) { d.script.child = outcome }}
}

// sync starts a child, or brings it its parent's orders.
func (d *driver) sync(parent *run, s *machine.Sync) (machine.Synced, error) {
	child := d.runs[s.Child]
	switch {
	case child == nil && s.Call != nil:
		return d.startChild(parent, s)
	case child == nil:
		return machine.Gone(s.Child), nil
	}
	if child.m.Obey(s.Parent, machine.Command{}, d.now); !child.open && child.m.Finished() {
		return machine.Synced{Report: new(child.asScripted(child.m.Report()))}, nil
	}
	d.touch(child)
	return machine.Synced{}, nil
}

func (d *driver) startChild(parent *run, s *machine.Sync) (_ machine.Synced, err error) {
	if parent != d.root {
		if receipt := d.root.m.Apply(machine.Command{Verb: machine.Enlist, Run: s.Child}, d.now); receipt.Refusal != "" {
			return refuse(machine.CodeLimit, "%s", receipt.Message), nil
		}
	}
	call := Call{Node: parent.m.Children[s.Child].Node, Workflow: s.Call.Workflow, Title: s.Call.Title, Input: s.Call.Input.JSON, Dir: s.Call.Dir}
	runtime := d.registered[call.Workflow]
	outcome, scripted := take(&d.script.children, call.Workflow, "")
	if !scripted && runtime == nil && d.script.child != nil {
		outcome, scripted = d.script.child(call), true
	}
	switch {
	case scripted:
		if runtime, err = d.standIn(outcome); err != nil {
			return machine.Synced{}, fmt.Errorf("the output for the call of %s cannot be encoded: %w", call.Workflow, err)
		}
	case runtime == nil && (parent.m.Children[s.Child].Cancel || parent.m.GiveUp(s.Parent.Task, d.now)):
		return machine.Gone(s.Child), nil
	case runtime == nil:
		return machine.Synced{}, fmt.Errorf("%s calls the workflow %q; register it with graphtest.Workflows, or script it with graphtest.Child",
			parent.describe(call.Node), call.Workflow)
	default:
		if info, err := os.Stat(call.Dir); err != nil || !info.IsDir() {
			return refuse("invalid", "workspace %s is not a directory", call.Dir), nil //nolint:nilerr // the caller's fault, as on a server
		}
		if problem, _ := runtime.CheckInput(d.tb.Context(), call.Input); problem != "" {
			return refuse("invalid_input", "the input does not fit workflow %s: %s", call.Workflow, problem), nil
		}
	}
	child := d.start(runtime, machine.Submission{
		ID: s.Child, Title: call.Title, Workspace: call.Dir, Fresh: s.Fresh, Input: s.Call.Input, Limits: d.submission.Limits, Parent: new(s.Parent),
	})
	child.parent, child.scriptedError, call.Result = parent, outcome.Error, &child.result
	parent.result.Calls = append(parent.result.Calls, call)
	return machine.Synced{}, nil
}

func refuse(code, format string, args ...any) machine.Synced {
	return machine.Synced{Refused: &wire.ChildResult{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// standIn makes a workflow of a script, so that a scripted child takes time and is cancelled as a real one is.
func (d *driver) standIn(o Outcome) (*flow.Runtime, error) {
	output, err := schema.Encode(o.Output)
	if err != nil {
		return nil, err
	}
	return d.newRuntime(graph.New("script", graph.Node(func(ctx context.Context) (json.RawMessage, error) {
		if o.After > 0 {
			if err := graph.Sleep(ctx, o.After); err != nil {
				return nil, err
			}
		}
		if o.Error != "" {
			return nil, graph.NonRetryable(errors.New(o.Error))
		}
		return output, nil
	}, graph.Name("script"), graph.Start())))
}

// report queues a child's news for its parent.
func (d *driver) report(child *run) {
	if child.reporting {
		return
	}
	var news machine.Report
	if news, child.reporting = child.m.News(); child.reporting {
		d.queue = append(d.queue, work{run: child.parent, do: func() error {
			child.parent.m.Hear(child.asScripted(news))
			child.reporting = false
			d.touch(child)
			return nil
		}})
	}
}

// asScripted leaves the stand-in's node out of a scripted failure.
func (r *run) asScripted(news machine.Report) machine.Report {
	if news.Status == machine.Failed && r.scriptedError != "" {
		news.Message = r.scriptedError
	}
	return news
}
