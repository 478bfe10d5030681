package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/trellis-flow/trellis/internal/wire"
)

// scope is a body, or the function of a Once inside it. It makes one durable call at a time.
type scope struct {
	attempt *attempt
	path    string // see wire.Record.Scope
	busy    atomic.Bool

	// name is path with the number of each Once's try. It and the counts name child runs, and busy guards them.
	name   string
	counts map[string]int
}

// count returns how often the scope has counted what, this time included.
func (s *scope) count(what string) string {
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	s.counts[what]++
	return "#" + strconv.Itoa(s.counts[what])
}

type scopeKey struct{}

func withScope(ctx context.Context, a *attempt, path, name string) context.Context {
	return context.WithValue(ctx, scopeKey{}, &scope{attempt: a, path: path, name: name})
}

func scopeOf(ctx context.Context, call string) (*scope, error) {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		return s, nil
	}
	return nil, Final(fmt.Errorf("%s needs the context of a node's body, or one derived from it", call))
}

// enter begins a durable call, which leave ends.
func enter(ctx context.Context, call string) (*scope, error) {
	s, err := scopeOf(ctx, call)
	if err != nil {
		return nil, err
	}
	if !s.busy.CompareAndSwap(false, true) {
		return nil, Fault(ctx, "%s was called while another Ask, Await, Call, Sleep, Once or agent call of the same body was under way; "+
			"do things at once with a fan-out or agent.All, and inside Once use the context that it passes", call)
	}
	return s, nil
}

// enterNewer is enter for a call that a host of the first release would misread.
func enterNewer(ctx context.Context, call string) (*scope, error) {
	if err := NeedsNewer(ctx, call); err != nil {
		return nil, err
	}
	return enter(ctx, call)
}

// NeedsNewer fails in a body whose host is of the first release, and would misread or ignore what.
func NeedsNewer(ctx context.Context, what string) error { return NeedsFormat(ctx, what, 2) }

// NeedsFormat fails in a body whose run is held in an earlier format, or whose host passes none on.
func NeedsFormat(ctx context.Context, what string, format int) error {
	if s, err := scopeOf(ctx, what); err == nil && s.attempt.ref.Format < format {
		return Misfit(ctx, "%s", needsNewerHost(what))
	}
	return nil
}

func needsNewerHost(what string) string {
	return what + " needs a newer host than the one that holds this run; upgrade Trellis, and retry"
}

func (s *scope) leave() { s.busy.Store(false) }

// Task identifies the attempt that ctx belongs to. It is zero outside a body.
func Task(ctx context.Context) wire.TaskRef {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		return s.attempt.ref
	}
	return wire.TaskRef{}
}

// Input returns the run's input; nil if it has none.
func Input(ctx context.Context) (json.RawMessage, error) {
	s, err := scopeOf(ctx, "graph.Input")
	if err != nil {
		return nil, err
	}
	a := s.attempt
	if a.replay.Input.Blob == "" {
		return a.replay.Input.JSON, nil
	}
	input, err := a.services.Load(a.ctx, a.ref.Run, a.replay.Input)
	if err != nil && a.ref.Format >= 2 {
		a.cancel(blocked{err}) // whatever the body makes of the error
	}
	return input, err
}

// Log writes to the work log, unless the body is replaying its journal.
func Log(ctx context.Context, source wire.Source, text string) {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok && !s.attempt.replaying() {
		s.attempt.log(source, text)
	}
}
