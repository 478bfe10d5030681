package flow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// overlapWindow delays a wait long enough for a second goroutine's call to be
// seen as the mistake that it is, before a person is asked or an agent paid.
const overlapWindow = 10 * time.Millisecond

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

// effect returns the call's record from the journal, or else parks for a new one. The journal comes
// before ctx, whose deadline may have passed since; and ctx's error is recorded, since a timeout may have begun anew.
// alsoServes, if set, accepts the digests of other calls whose records would do.
func (s *scope) effect(ctx context.Context, name string, y *wire.Yield, alsoServes func(recorded string) bool) (wire.Record, error) {
	a, expired := s.attempt, ctx.Err()
	if a.ctx.Err() != nil {
		return wire.Record{}, cmp.Or(expired, a.refuse(nil))
	}
	if r, ok := s.replay(func(call string) bool { return call == y.Call || (alsoServes != nil && alsoServes(call)) }); ok {
		return r, contextErrors[r.End]
	}
	if expired != nil {
		end := wire.EndCancelled
		if errors.Is(expired, context.DeadlineExceeded) {
			end = wire.EndDeadline
		}
		s.recordError(&wire.Yield{Call: y.Call, End: end}, a.here())
		return wire.Record{}, expired
	}

	a.mu.Lock()
	at, dropped := a.position, len(a.ahead)
	a.position, a.ahead = at+1, nil
	a.mu.Unlock()
	if dropped > 0 {
		y.DropFrom, y.DropTo = at, at+dropped
		a.log(wire.FromEngine, fmt.Sprintf("the body was started again, and its call %d, %s, differs from the one recorded; "+
			"that record and the %d after it are dropped, so those calls are made again", at+1, name, dropped-1))
	}
	time.Sleep(overlapWindow)
	y.Scope = s.path
	values, err := a.yield(y)
	return wire.Record{End: y.End, Values: values}, cmp.Or(err, contextErrors[y.End])
}

var contextErrors = map[wire.End]error{wire.EndDeadline: context.DeadlineExceeded, wire.EndCancelled: context.Canceled}

// replay takes the journal's next record, if this scope made it and serves accepts its digest.
func (s *scope) replay(serves func(call string) bool) (wire.Record, bool) {
	a := s.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	// A record of format 1 has no scope, wherever it was made.
	if len(a.ahead) == 0 || (a.ahead[0].Scope != "" && a.ahead[0].Scope != s.path) || !serves(a.ahead[0].Call) {
		return wire.Record{}, false
	}
	r := a.ahead[0]
	a.ahead, a.position = a.ahead[1:], a.position+1
	return r, true
}

// span is a range of places in the journal.
type span struct{ from, to int }

// here is the empty span at the body's place.
func (a *attempt) here() span {
	a.mu.Lock()
	defer a.mu.Unlock()
	return span{a.position, a.position}
}

// yield ends the current step, and returns what the next one brings.
func (a *attempt) yield(y *wire.Yield) ([]wire.Value, error) {
	if a.ctx.Err() == nil {
		select {
		case a.yields <- y:
			select {
			case values := <-a.wake:
				if a.ctx.Err() == nil {
					return values, nil
				}
			case <-a.ctx.Done():
			}
			return nil, a.refuse(nil)
		case <-a.ctx.Done():
		}
	}
	return nil, a.refuse(y)
}

// refuse is the error of a durable call in an attempt that has ended. If y is a Once that has succeeded, the outcome
// still brings its record; unless an earlier call was refused, and its function may have made its value of that.
func (a *attempt) refuse(y *wire.Yield) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if y != nil && y.Once != nil && !a.refused {
		a.lateOnce = y
	}
	a.refused = true
	return context.Cause(a.ctx)
}

func (a *attempt) replaying() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.ahead) > 0
}
