package subprocess

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A body that has lost its process isolateAfter times gets one of its own, so that a crash
// hits only its cause. At most maxIsolated such bodies run at once, and as many are kept parked.
const (
	isolateAfter = 2
	maxIsolated  = 16
)

// isolated holds the processes that have one body, or one check, each.
type isolated struct {
	running  chan struct{}
	checking chan struct{}

	mu     sync.Mutex
	all    map[*process]struct{} // nil once closed
	parked []parkedProcess       // oldest first
}

type parkedProcess struct {
	token string
	*process
}

func newIsolated() *isolated {
	return &isolated{running: make(chan struct{}, maxIsolated), checking: make(chan struct{}, 1), all: map[*process]struct{}{}}
}

// stepIsolated runs a step in the process where its body is parked, or with none in a new one.
func (p *Program) stepIsolated(ctx context.Context, own *process, step wire.Step) (outcome wire.Outcome, err error) {
	defer func() {
		if own != nil && outcome.Yield != nil {
			p.isolated.park(outcome.Yield.Token, own)
		} else if own != nil {
			p.isolated.stop(own)
		}
	}()
	select {
	case p.isolated.running <- struct{}{}:
		defer func() { <-p.isolated.running }()
	case <-ctx.Done():
		return wire.Outcome{}, ctx.Err()
	}
	if own == nil {
		if own, err = p.startIsolated(ctx); err != nil {
			return p.notStarted(ctx, err)
		}
	}
	outcome, err = callIn(ctx, own, link.Step, step)
	if errors.Is(err, errDied) && ctx.Err() == nil && p.open.Err() == nil {
		return wire.Outcome{Kind: wire.Lost, Crashed: true, Error: err.Error()}, nil
	}
	return outcome, err
}

// check is call for a method that changes nothing. Any body can end the process that they share,
// so a check that loses it is made again in one of its own.
func check[Arg any](ctx context.Context, p *Program, m link.Method[Arg, string], arg Arg) (problem string, err error) {
	if problem, err = call(ctx, p, m, arg); !errors.Is(err, errDied) || p.open.Err() != nil {
		return problem, err
	}
	select {
	case p.isolated.checking <- struct{}{}:
		defer func() { <-p.isolated.checking }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	own, err := p.startIsolated(ctx)
	if err != nil {
		return "", err
	}
	defer p.isolated.stop(own)
	return callIn(ctx, own, m, arg)
}

// startIsolated starts a process that Close will stop, unless the caller has.
func (p *Program) startIsolated(ctx context.Context) (*process, error) {
	own, err := p.restart(ctx)
	if err == nil && !p.isolated.add(own) {
		own.stop()
		return nil, errClosed
	}
	return own, err
}

func (s *isolated) add(p *process) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all != nil {
		s.all[p] = struct{}{}
	}
	return s.all != nil
}

func (s *isolated) park(token string, p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parked = append(s.parked, parkedProcess{token, p}); len(s.parked) > maxIsolated {
		go s.stop(s.parked[0].process)
		s.parked = s.parked[1:]
	}
}

// holding returns the process in which a body is parked, or nil.
func (s *isolated) holding(token string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.parked, func(p parkedProcess) bool { return p.token == token }); i >= 0 {
		return s.parked[i].process
	}
	return nil
}

// take is holding for a caller that will park or stop the process.
func (s *isolated) take(r *wire.Resume) (own *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parked = slices.DeleteFunc(s.parked, func(p parkedProcess) bool {
		if r != nil && p.token == r.Token {
			own = p.process
		}
		return own == p.process
	})
	return own
}

func (s *isolated) stop(p *process) {
	p.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, p)
}

func (s *isolated) close() {
	s.mu.Lock()
	all := s.all
	s.all = nil
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for p := range all {
		stopping.Go(p.stop)
	}
	stopping.Wait()
}
