package graph

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

const defaultRetries = 2

type node struct {
	fn  reflect.Value
	pos position

	name, label, description string
	start, join, tolerate    bool
	retries                  int
	timeout                  time.Duration
	priority                 *int
	first, limit             *int
	deadline                 *time.Duration
	finally, checkpoint      bool
	quick                    bool

	signature
	// inputType is the start node's payload.
	inputType reflect.Type
	// reachedLoosely says that some edge can bring another type than the node's own.
	reachedLoosely bool
}

// Node makes a node of a function, which gives it its name. A closure needs [Name].
func Node(body any, options ...Option) Part {
	n := node{fn: reflect.ValueOf(body), retries: defaultRetries}
	n.name, n.pos = identify(n.fn)
	for _, o := range options {
		if o.apply != nil {
			o.apply(&n)
		}
	}
	return Part(flow.NewPart(n))
}

// Option configures a [Node].
type Option struct{ apply func(*node) }

// Start marks the node at which a run begins, with the run's input as its payload. A workflow has exactly one.
func Start() Option { return Option{func(n *node) { n.start = true }} }

// Join makes a node close the innermost fan-out. It runs once, when every
// branch has arrived, and its payload is a slice of [Arrival].
func Join() Option { return Option{func(n *node) { n.join = true }} }

// Tolerate lets a [Join] run although branches were dead-lettered or cancelled.
// They arrive with Error set, and do not fail the run.
func Tolerate() Option { return Option{func(n *node) { n.tolerate = true }} }

// First lets a [Join] run as soon as n branches have arrived, and cancels the others with all that is in them.
// The join gets the n, or with [Tolerate] all branches. If n can no longer arrive, it is an ordinary join.
func First(n int) Option { return Option{func(o *node) { o.first = &n }} }

// Deadline lets a [Join] run at the latest d after the fan-out, with the branches that have arrived, even none.
// The late ones are cancelled, as with [First]. A dead branch still needs [Tolerate].
func Deadline(d time.Duration) Option { return Option{func(n *node) { n.deadline = &d }} }

// Limit lets at most n tasks of the node be under way in a run, their waits included.
func Limit(n int) Option { return Option{func(o *node) { o.limit = &n }} }

// Finally marks the node that runs each time the run is about to end, however that is. It has no edges, and takes an [Ending]
// or nothing. Pause, pool and budget do not hold it, but over budget its agent calls fail. Its failure changes no outcome.
func Finally() Option { return Option{func(n *node) { n.finally = true }} }

// Checkpoint has the workspace's files recorded before and after each task, as they are around an agent's session,
// so that the task has a diff and a fork can start from it. It is for a node that changes files itself, in a git repository.
func Checkpoint() Option { return Option{func(n *node) { n.checkpoint = true }} }

// Quick declares a node short and safe to repeat, as routing, parsing or a lookup is. Quick tasks that follow each other or share
// a fan-out run one at a time and are recorded together, which is far faster. In return, those of the last fraction of a second may
// run again after a crash. No other node starts before the tasks that led to it are recorded.
//
// It has no effect beside [Limit], [First], [Deadline], [Finally] or [Checkpoint].
func Quick() Option { return Option{func(n *node) { n.quick = true }} }

// Ending tells a [Finally] node how its run ends.
type Ending struct {
	// Status is "completed", "failed" or "cancelled".
	Status string `json:"status"`
	// Code and Message say why the run has failed, and Node where, if one is to blame.
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	Node    string `json:"node,omitempty"`
}

// Retries sets how many more attempts a failed task gets; the default is 2. A lost process spends none.
func Retries(n int) Option { return Option{func(o *node) { o.retries = n }} }

// Timeout caps one attempt, its agent sessions included, and then cancels its context.
// The clock stops while the task waits for a person, a slot or a [Sleep]. By default there is no cap.
func Timeout(d time.Duration) Option { return Option{func(n *node) { n.timeout = d }} }

// Priority orders a run's tasks when they wait for a slot: smaller first, and all before nodes that have none.
func Priority(p int) Option { return Option{func(n *node) { n.priority = &p }} }

// Name names the node, in place of its function's name. It may be any text.
func Name(name string) Option { return Option{func(n *node) { n.name = name }} }

// Label sets what people see in place of the node's name.
func Label(label string) Option { return Option{func(n *node) { n.label = label }} }

// Description tells people what the node does.
func Description(text string) Option { return Option{func(n *node) { n.description = text }} }

func (n *node) describe() wire.Node {
	d := wire.Node{
		Name: n.name, Join: n.join, Tolerate: n.tolerate, Retries: n.retries, Timeout: n.timeout, Priority: n.priority,
		MayFanOut: n.result != nil && reflect.TypeFor[Fanout]().AssignableTo(n.result),
		FansOut:   n.fansOut(),
		First:     *cmp.Or(n.first, new(0)), Deadline: *cmp.Or(n.deadline, new(time.Duration)), Limit: *cmp.Or(n.limit, new(0)), Finally: n.finally,
		Checkpoint: n.checkpoint, Quick: n.quick,
	}
	for _, e := range n.edges {
		if !slices.Contains(d.Edges, e.target.name) {
			d.Edges = append(d.Edges, e.target.name)
		}
	}
	return d
}
