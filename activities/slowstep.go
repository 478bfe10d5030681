package activities

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// unclaimedFor is how long a slow step goes on if no activity comes for it, as when its batch was never recorded.
// It outlasts the wait of a run that is continuing as new.
const unclaimedFor = 30 * time.Second

// startedStep is a step that a batch has begun. If it is slow, an ordinary activity waits for it, so that it is not done twice.
type startedStep struct {
	cancel  context.CancelCauseFunc
	done    chan struct{}
	outcome wire.Outcome // once done
	expiry  *time.Timer

	// fence has the step's process ended should the host freeze. link is set once an activity has the step.
	fence func()
	link  atomic.Pointer[link]

	mu      sync.Mutex
	blocked error // what the step waits out
}

// newStep returns a step, and the function that performs it.
func (h *Host) newStep(ctx, life context.Context, step wire.Step, heartbeat time.Duration) (_ *startedStep, run func()) {
	s := &startedStep{done: make(chan struct{})}
	ctx, s.fence = proc.WithLeaseLater(context.WithoutCancel(ctx), func() time.Duration {
		if l := s.link.Load(); l != nil {
			return l.left()
		}
		return heartbeat / 2
	})
	ctx, s.cancel = context.WithCancelCause(blob.Observe(ctx, s.block))
	return s, func() {
		defer close(s.done)
		defer s.cancel(nil)
		s.outcome = h.step(ctx, life, step, protocol.CallOptions{})
		s.outcome.Change = nil // only a host sets it
	}
}

func (s *startedStep) block(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked = cause
	if l := s.link.Load(); l != nil {
		l.blocked(cause)
	}
}

// keepSlow returns the token under which the task's next activity finds the step.
func (h *Host) keepSlow(s *startedStep) (token string) {
	s.fence()
	token = rand.Text()
	s.expiry = time.AfterFunc(unclaimedFor, func() { h.dropSlow(token) })
	h.slow.Store(token, s)
	return token
}

// claimSlow returns nil unless a slow step is kept under the token.
func (h *Host) claimSlow(token string) *startedStep {
	kept, ok := h.slow.LoadAndDelete(token)
	if !ok {
		return nil
	}
	s := kept.(*startedStep)
	s.expiry.Stop()
	return s
}

// dropSlow cancels the step that is kept under the token, if there is one.
func (h *Host) dropSlow(token string) {
	if s := h.claimSlow(token); s != nil {
		s.cancel(context.Canceled)
		go func() {
			if <-s.done; s.outcome.Yield != nil {
				h.Programs.Release(s.outcome.Yield.Token)
			}
		}()
	}
}

// await makes the step an activity's work, and returns its outcome.
func (s *startedStep) await(l *link) wire.Outcome {
	defer context.AfterFunc(l.work, func() { s.cancel(context.Cause(l.work)) })()
	s.mu.Lock()
	if s.link.Store(l); s.blocked != nil {
		l.blocked(s.blocked)
	}
	s.mu.Unlock()
	<-s.done
	return s.outcome
}
