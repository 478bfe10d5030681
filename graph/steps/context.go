package steps

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/schema"
)

// Context is a body's context that also holds what the steps of one run have come to.
// A function must use the one that it is given, and from one goroutine.
type Context struct {
	context.Context

	state *state
	// continueSessions says that steps go on with the sessions of the workspace's last run.
	continueSessions bool
	// label is that of the sessions run under this Context.
	label string
	*scope
}

// state passes from node to node. Its JSON names are stored.
type state struct {
	Woke  int              `json:"woke,omitempty"`
	Names map[string]entry `json:"names,omitempty"`
}

// entry is what is known under a name. Both fields are nil for a step that has not run.
type entry struct {
	Value  json.RawMessage `json:"value,omitempty"`
	Result *agent.Result   `json:"result,omitempty"`
}

func (s *state) put(name string, e entry) {
	if s.Names == nil {
		s.Names = map[string]entry{}
	}
	s.Names[name] = e
}

// scope is a body, or a recorded function in it. A replay skips such a
// function, so each scope numbers its own records and notes its own changes.
type scope struct {
	path    string
	records map[string]int
	changes state
	outer   *scope
}

// NewContext returns a Context for [Run] in any node's body. A body makes one, and uses it for all its
// steps. They share nothing with those of other nodes, and do not continue the sessions of earlier runs.
func NewContext(ctx context.Context) *Context {
	if c, ok := ctx.(*Context); ok {
		return c
	}
	// Once outlasts an attempt, but a retry is to do the work again.
	path := "steps/" + strconv.Itoa(graph.Task(ctx).Attempt)
	return &Context{Context: ctx, state: &state{}, scope: &scope{path: path, records: map[string]int{}}}
}

// record calls fn once, and after a crash gives its value and repeats its changes to the state.
func record[T any](c *Context, name string, fn func(*Context) (T, error)) (T, error) {
	type outcome struct {
		Value   T     `json:"value"`
		Changes state `json:"changes,omitzero"`
	}
	c.records[name]++
	path := fmt.Sprintf("%s/%q#%d", c.path, name, c.records[name])
	o, err := graph.Once(c, path, func(ctx context.Context) (outcome, error) {
		inner := *c
		inner.Context, inner.scope = ctx, &scope{path: path, records: map[string]int{}, outer: c.scope}
		v, err := fn(&inner)
		return outcome{v, inner.changes}, err
	})
	for name, e := range o.Changes.Names {
		c.put(name, e)
	}
	if o.Changes.Woke != 0 {
		c.setWoke(o.Changes.Woke)
	}
	return o.Value, err
}

// do is record for a function with no value.
func do(c *Context, name string, fn func(*Context) error) error {
	_, err := record(c, name, func(c *Context) (bool, error) { return true, fn(c) })
	return err
}

// labelled returns c with a further part in the label of its sessions.
func (c *Context) labelled(label string) *Context {
	if c.label != "" {
		label = c.label + " / " + label
	}
	next := *c
	next.Context, next.label = agent.WithLabel(c.Context, label), label
	return &next
}

// change applies fn to the state, and to the changes of each function that is being recorded.
func (c *Context) change(fn func(*state)) {
	fn(c.state)
	for s := c.scope; s != nil; s = s.outer {
		fn(&s.changes)
	}
}

func (c *Context) put(name string, e entry) { c.change(func(s *state) { s.put(name, e) }) }
func (c *Context) setWoke(n int)            { c.change(func(s *state) { s.Woke = n }) }

func (c *Context) logf(format string, args ...any) { graph.Log(c, fmt.Sprintf(format, args...)) }

// fault dead-letters the task with a graph error, whatever becomes of the error that it returns.
func (c *Context) fault(format string, args ...any) error { return graph.Fault(c, format, args...) }

func (c *Context) lookUp(name string) (entry, error) {
	e, ok := c.state.Names[name]
	if !ok {
		return e, c.fault("%q is not the name of a step, or of a value from Set; expected one of %q", name, slices.Sorted(maps.Keys(c.state.Names)))
	}
	return e, nil
}

// Has reports whether name has a value. A step has none if it was passed over, was skipped or has yet to run.
func (c *Context) Has(name string) bool { return c.state.Names[name].Value != nil }

// Text returns a value as text: a string as it is, anything else as JSON, and none as "".
// A name that is neither a step nor set is a graph error, here and in [Value] and [Context.Result].
func (c *Context) Text(name string) string {
	e, _ := c.lookUp(name) // the task has failed
	var text string
	if json.Unmarshal(e.Value, &text) != nil {
		return string(e.Value)
	}
	return text
}

// Value returns a value as a T, or the zero T if there is none. One that does not fit T is a graph error.
func Value[T any](c *Context, name string) (T, error) {
	var v T
	e, err := c.lookUp(name)
	if e.Value != nil {
		if err = schema.Decode(e.Value, &v); err != nil {
			err = c.fault("the value of %q does not fit %T: %v", name, v, err)
		}
	}
	return v, err
}

// Result returns what came of a step's last session, or the zero Result if it has had none.
func (c *Context) Result(name string) agent.Result {
	if e, _ := c.lookUp(name); e.Result != nil { // otherwise the task may have failed
		return *e.Result
	}
	return agent.Result{}
}

// Set keeps a value of your own for the rest of the run. One that JSON cannot carry is a graph error.
func (c *Context) Set(name string, v any) {
	raw, err := schema.Encode(v)
	if err != nil {
		_ = c.fault("the value of %q cannot be encoded: %v", name, err)
		return
	}
	c.put(name, entry{Value: raw, Result: c.state.Names[name].Result})
}

// Input returns the run's input; the zero T if it has none.
func Input[T any](c *Context) (T, error) { return graph.Input[T](c) }

// Woke is 1 in the workflow's first run in this workspace, 2 in the next, and so on.
// A run that was submitted as fresh starts the count again.
func (c *Context) Woke() int {
	if err := c.countOnce(); err != nil && c.Err() == nil {
		_ = c.fault("%v", err)
	}
	return c.state.Woke
}

// countOnce counts the run in its workspace, unless that has been done.
func (c *Context) countOnce() error {
	if c.state.Woke != 0 {
		return nil
	}
	return do(c, "woke", func(c *Context) error {
		n, err := countRun(c)
		c.setWoke(n)
		return err
	})
}
