// Package subprocess is the host's side of a flow program: it starts the
// process, passes calls to it, logs what it prints and starts it again when it has died.
package subprocess

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Options says what to run.
type Options struct {
	// Path is the executable. It must not change while the Program is open.
	Path string
	// Attr chooses the workflow; empty means the executable's only one.
	Attr string
	// Env is the process's environment.
	Env []string
	// Records is the directory in which package proc notes live process trees.
	Records string
	// StartTimeout bounds the time from a process's start to its first answer.
	StartTimeout time.Duration
	Services     wire.Services
	// Secrets are masked in what the process prints.
	Secrets *secret.Set
	Log     zerolog.Logger

	// host answers the plugin's queries. Every call of the plugin brings the same one.
	host *atomic.Pointer[wire.PluginHost]
}

// Program is a wire.Program in another process.
type Program struct {
	options     Options
	description *wire.Description

	open  context.Context // ends with Close
	close context.CancelFunc
	// process holds the newest process. Whoever takes it out may replace it, and puts it back.
	process  chan *process
	isolated *isolated
}

var errClosed = errors.New("the flow program has been stopped")

// Start runs the executable and waits for it to describe its workflow. The
// error is a *link.Refusal if it runs but has no valid workflow by that name.
func Start(ctx context.Context, o Options) (*Program, error) {
	o.host = new(atomic.Pointer[wire.PluginHost])
	first, welcome, err := start(ctx, o)
	if err != nil {
		return nil, err
	}
	o.Attr = welcome.Attr
	p := &Program{options: o, description: welcome.Description, process: make(chan *process, 1), isolated: newIsolated()}
	p.open, p.close = context.WithCancel(context.Background())
	p.process <- first
	return p, nil
}

// Attr is the name under which the executable exports the workflow.
func (p *Program) Attr() string { return p.options.Attr }

// Describe returns the workflow as the first process described it.
func (p *Program) Describe() *wire.Description { return p.description }

// CheckInput implements wire.Program.
func (p *Program) CheckInput(ctx context.Context, input json.RawMessage) (string, error) {
	return check(ctx, p, link.CheckInput, link.Input{Value: input})
}

// CheckPayload implements wire.Program.
func (p *Program) CheckPayload(ctx context.Context, d wire.Delivery) (string, error) {
	return check(ctx, p, link.CheckPayload, d)
}

// Step implements wire.Program. If the process dies, the error holds its exit
// status and the last that it wrote to standard error.
func (p *Program) Step(ctx context.Context, step wire.Step) (wire.Outcome, error) {
	if own := p.isolated.take(step.Resume); own != nil || (step.Losses >= isolateAfter && step.Replay != nil) {
		return p.stepIsolated(ctx, own, step)
	}
	proc, err := p.running(ctx)
	if err != nil {
		return p.notStarted(ctx, err)
	}
	return callIn(ctx, proc, link.Step, step)
}

// notStarted is the end of a step for which no process could be started. That is no fault of its body.
func (p *Program) notStarted(ctx context.Context, err error) (wire.Outcome, error) {
	if ctx.Err() != nil || p.open.Err() != nil {
		return wire.Outcome{}, err
	}
	return wire.Outcome{Kind: wire.Blocked, Error: err.Error()}, nil
}

// CallPlugin implements wire.PluginCode.
func (p *Program) CallPlugin(ctx context.Context, c wire.PluginCall, host wire.PluginHost) (wire.PluginReply, error) {
	p.options.host.Store(&host)
	return call(ctx, p, link.Plugin, c)
}

// Release implements wire.Program. It does not wait for the process.
func (p *Program) Release(token string) {
	go func() {
		if own := p.isolated.take(&wire.Resume{Token: token}); own != nil {
			p.isolated.stop(own)
			return
		}
		proc := p.newest()
		_, _ = link.Release.Call(proc.alive, proc.conn, token) // a dead process holds no body
	}()
}

// Alive returns a context that ends with the process in which a body is parked.
func (p *Program) Alive(token string) context.Context {
	if own := p.isolated.holding(token); own != nil {
		return own.alive
	}
	return p.newest().alive
}

// Close cancels every body and returns once the process and its descendants are gone.
func (p *Program) Close() {
	p.close()
	p.newest().stop()
	p.isolated.close()
}

func (p *Program) newest() *process {
	proc := <-p.process
	p.process <- proc
	return proc
}

func call[Arg, Result any](ctx context.Context, p *Program, m link.Method[Arg, Result], arg Arg) (none Result, _ error) {
	proc, err := p.running(ctx)
	if err != nil {
		return none, err
	}
	return callIn(ctx, proc, m, arg)
}

func callIn[Arg, Result any](ctx context.Context, proc *process, m link.Method[Arg, Result], arg Arg) (none Result, _ error) {
	var result Result
	err := proc.tree.Fence(ctx, func() (err error) {
		result, err = m.Call(ctx, proc.conn, arg)
		return err
	})
	if errors.Is(err, link.ErrClosed) {
		return none, proc.exitError()
	}
	return result, err
}

// running returns a live process, which it starts if the last one has died.
func (p *Program) running(ctx context.Context) (*process, error) {
	var proc *process
	select {
	case proc = <-p.process:
		defer func() { p.process <- proc }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.open.Err() != nil {
		return nil, errClosed
	}
	if proc.alive.Err() == nil {
		return proc, nil
	}
	<-proc.gone // a body must not start again beside the children of its last attempt
	next, err := p.restart(ctx)
	if err == nil {
		proc = next
	}
	return next, err
}

// restart starts another process of the same workflow.
func (p *Program) restart(ctx context.Context) (*process, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	next, welcome, err := start(ctx, p.options)
	if err != nil {
		return nil, fmt.Errorf("restarting the flow program: %w", err)
	}
	if was, is := p.description.Graph, welcome.Description.Graph; was.Name != is.Name || was.Version != is.Version {
		next.stop()
		return nil, fmt.Errorf("the flow program of %s made a different graph when it was restarted; reload the workflow", was.Name)
	}
	return next, nil
}
