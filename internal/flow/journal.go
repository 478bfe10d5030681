package flow

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// overlapWindow delays a wait long enough for a second goroutine's call to be
// seen as the mistake that it is, before a person is asked or an agent paid.
const overlapWindow = 10 * time.Millisecond

// Ask parks the body until a question is answered. The answer is nil if the time ran out.
func Ask(ctx context.Context, prompt string, q wire.Question) (json.RawMessage, error) {
	s, err := enter(ctx, "graph.Ask")
	if err != nil {
		return nil, err
	}
	defer s.leave()
	within := q.Within
	q.Prompt, q.Within = wire.Text(prompt), 0 // the same question, however long it may take
	call := digest("ask", q)
	q.Within = untilDeadline(ctx, within)
	values, err := s.attempt.effect(ctx, "graph.Ask", &wire.Yield{Call: call, Question: &q})
	if err != nil {
		return nil, err
	}
	if len(values) == 0 {
		Log(ctx, wire.FromEngine, fmt.Sprintf("nobody answered %q in time", clip.Head(prompt, 200)))
		return nil, nil
	}
	Log(ctx, wire.FromPerson, fmt.Sprintf("answered %q with %s", clip.Head(prompt, 200), clip.Head(string(values[0].JSON), 1000)))
	return values[0].JSON, nil
}

// Sleep parks the body for d.
func Sleep(ctx context.Context, d time.Duration) error {
	s, err := enter(ctx, "graph.Sleep")
	if err != nil {
		return err
	}
	defer s.leave()
	wait := untilDeadline(ctx, max(d, 1))
	if _, err = s.attempt.effect(ctx, "graph.Sleep", &wire.Yield{Call: sleepCall + d.String(), Sleep: &wait}); err == nil && wait < d {
		return context.DeadlineExceeded
	}
	return err
}

// Sessions parks the body until every session has ended, and returns a wire.AgentResult for each.
func Sessions(ctx context.Context, calls []wire.SessionCall) ([]json.RawMessage, error) {
	s, err := enter(ctx, "an agent")
	if err != nil {
		return nil, err
	}
	defer s.leave()
	if len(calls) == 0 {
		return nil, nil
	}
	y := &wire.Yield{Call: digest("sessions", calls), Sessions: calls, Timeout: untilDeadline(ctx, 0)}
	values, err := s.attempt.effect(ctx, "an agent call", y)
	if err != nil {
		return nil, err
	}
	results := make([]json.RawMessage, len(values))
	for i, v := range values {
		results[i] = v.JSON
	}
	return results, nil
}

// untilDeadline shortens a limit, zero for none, to a deadline that the author has put on ctx.
// A parked body cannot be woken from inside its process, so the engine has to keep that time.
func untilDeadline(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		if left := max(time.Until(deadline), 1); limit == 0 || left < limit {
			return left
		}
	}
	return limit
}

func digest(kind string, call any) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(call) //nolint:errchkjson // plain wire data
	return kind + ":" + hex.EncodeToString(h.Sum(nil)[:12])
}

const sleepCall = "sleep:"

// serves reports whether a record may be handed to a call. A sleep serves any
// that is no longer, since one until a set time is shorter at each start.
func serves(recorded, call string) bool {
	slept, err := time.ParseDuration(strings.TrimPrefix(recorded, sleepCall))
	wanted, other := time.ParseDuration(strings.TrimPrefix(call, sleepCall))
	return recorded == call || (err == nil && other == nil && wanted <= slept)
}

// effect returns the call's record from the journal, or else parks for a new one.
func (a *attempt) effect(ctx context.Context, name string, y *wire.Yield) ([]wire.Value, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a.mu.Lock()
	ahead, at := a.ahead, a.position
	a.position++
	if len(ahead) > 0 && serves(ahead[0].Call, y.Call) {
		a.ahead = ahead[1:]
		a.mu.Unlock()
		return ahead[0].Values, nil
	}
	a.ahead = nil
	a.mu.Unlock()

	if len(ahead) > 0 {
		y.DropFrom, y.DropTo = at, at+len(ahead)
		a.log(wire.FromEngine, fmt.Sprintf("the body was started again, and its call %d, %s, differs from the one recorded; "+
			"that record and the %d after it are dropped, and the body goes on live", at+1, name, len(ahead)-1))
	}
	time.Sleep(overlapWindow)
	return a.yield(y)
}

// yield ends the current step, and returns what the next one brings.
func (a *attempt) yield(y *wire.Yield) ([]wire.Value, error) {
	if a.ctx.Err() == nil {
		select {
		case a.yields <- y:
			select {
			case values := <-a.wake:
				return values, context.Cause(a.ctx)
			case <-a.ctx.Done():
				return nil, context.Cause(a.ctx)
			}
		case <-a.ctx.Done():
		}
	}
	if y.Once != nil {
		a.mu.Lock()
		a.lateOnce = y
		a.mu.Unlock()
	}
	return nil, context.Cause(a.ctx)
}

func (a *attempt) replaying() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.ahead) > 0
}
