package flow

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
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

// effect returns the call's record from the journal, or else parks for a new one.
// alsoServes, if set, accepts the digests of other calls whose records would do.
func (a *attempt) effect(ctx context.Context, name string, y *wire.Yield, alsoServes func(recorded string) bool) ([]wire.Value, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a.mu.Lock()
	ahead, at := a.ahead, a.position
	a.position++
	if len(ahead) > 0 && (ahead[0].Call == y.Call || (alsoServes != nil && alsoServes(ahead[0].Call))) {
		a.ahead = ahead[1:]
		a.mu.Unlock()
		return ahead[0].Values, nil
	}
	a.ahead = nil
	a.mu.Unlock()

	if len(ahead) > 0 {
		y.DropFrom, y.DropTo = at, at+len(ahead)
		a.log(wire.FromEngine, fmt.Sprintf("the body was started again, and its call %d, %s, differs from the one recorded; "+
			"that record and the %d after it are dropped, so those calls are made again", at+1, name, len(ahead)-1))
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
