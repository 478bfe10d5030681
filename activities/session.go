package activities

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// agentSession runs one job of a session. It never fails: the machine decides whether and when the session goes on.
func (h *Host) agentSession(ctx context.Context, call protocol.JobCall) (protocol.JobResult, error) {
	job := call.SessionJob
	life, refusal := h.admit(ctx, job.Workflow, call.CallOptions)
	if life == nil {
		return protocol.JobResult{SessionOutcome: wire.SessionOutcome{Kind: wire.SessionHeld}, Refusal: refusal}, nil
	}
	link := &runLink{
		client: activity.GetClient(ctx), host: h, format: call.Format,
		run: job.Run, execution: activity.GetInfo(ctx).WorkflowExecution.RunID, key: job.Key, progress: job.Progress,
	}
	work, stop := keepAlive(ctx, life, func() any { return link.latest() })
	defer stop()

	values := []*wire.Value{&job.Request}
	if job.Reply != nil {
		values = append(values, &job.Reply.Value)
	}
	if err := h.Values.Expand(ctx, job.Run, values...); err != nil {
		h.report(ctx, job.TaskRef, "the session cannot start: "+err.Error())
		return protocol.JobResult{SessionOutcome: wire.SessionOutcome{Kind: wire.SessionEnded, Error: err.Error()}}, nil
	}
	outcome := h.Sessions.Run(work, job, link)

	values = []*wire.Value{&outcome.Result}
	if outcome.Question != nil {
		outcome.Nonce = nonce()
		values = append(values, &outcome.Question.Prompt)
	}
	// A result has been paid for, so one that cannot be stored still gets its chance inline.
	if err := h.Values.Shrink(context.WithoutCancel(ctx), job.Run, inlineBudget(call.CallOptions), values...); err != nil {
		log := h.logger(job.TaskRef)
		log.Error().Err(err).Msg("cannot store a session's result")
	}
	if stopping(ctx) {
		refusal.UnservedBy = h.ID // or the task would wait for this host, where the body is parked
	}
	return protocol.JobResult{SessionOutcome: outcome, Refusal: refusal}, nil
}

func stopping(ctx context.Context) bool {
	select {
	case <-activity.GetWorkerStopChannel(ctx):
		return true
	default:
		return false
	}
}

func nonce() string { return strings.ToLower(rand.Text()[:12]) }

// runLink connects a job to the execution that started it. It implements session.Host.
type runLink struct {
	client              client.Client
	host                *Host
	format              int
	run, execution, key string

	mu       sync.Mutex
	progress wire.Progress
}

func (l *runLink) latest() wire.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

func (l *runLink) Note(p wire.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Seq >= l.progress.Seq {
		l.progress = p
	}
}

func (l *runLink) Save(ctx context.Context, p wire.Progress) error {
	l.Note(p)
	return l.signal(ctx, protocol.SessionSignal{Key: l.key, Progress: p})
}

func (l *runLink) Admit(ctx context.Context) (bool, error) {
	var s machine.Summary
	err := retry(ctx, func() error { return l.query(ctx, &s, protocol.QuerySummary) })
	return err == nil && s.Status != machine.Paused && !s.Status.Ended(), err
}

func (l *runLink) signal(ctx context.Context, s protocol.SessionSignal) error {
	return retry(ctx, func() error { return l.client.SignalWorkflow(ctx, l.run, l.execution, protocol.SignalSession, s) })
}

func (l *runLink) query(ctx context.Context, into any, name string, args ...any) error {
	value, err := l.client.QueryWorkflow(ctx, l.run, l.execution, name, args...)
	if err != nil {
		return err
	}
	return value.Get(into)
}

// retry outlasts an outage of Temporal, for as long as the job's heartbeats do.
func retry(ctx context.Context, try func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		if err := try(); err == nil || withdrawn(err) {
			return err
		}
		if clock.Sleep(ctx, pause) != nil {
			return context.Cause(ctx)
		}
	}
}
