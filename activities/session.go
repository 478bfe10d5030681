package activities

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"go.temporal.io/sdk/activity"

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
	l := &jobLink{link: h.newLink(ctx, job.Format), host: h, job: &job, progress: job.Progress, told: costOf(job.Progress), nudged: make(chan struct{}, 1)}
	defer l.keepAlive(ctx, life, func() any { return protocol.JobBeat{Progress: l.latest(), Key: job.Key} })()
	_, l.asked = l.current()
	h.listeners.Store(job.Key, l.nudged)
	defer h.listeners.CompareAndDelete(job.Key, l.nudged)

	result := protocol.JobResult{SessionOutcome: h.runJob(l, job, call.CallOptions)}
	if (result.Kind == wire.SessionBlocked && job.Format < 2) || (!result.Until.IsZero() && job.Format < 3) { // which its interpreter may not know
		result.Kind = wire.SessionInterrupted
	}
	if stopping(ctx) {
		result.UnservedBy = h.ID // or the task would wait for this host, where the body is parked
	}
	result.Worked = l.worked()
	return protocol.JobResult{}, l.complete(result, nil)
}

// runJob fetches the job's values, runs it, and stores the outcome's.
func (h *Host) runJob(l *jobLink, job wire.SessionJob, options protocol.CallOptions) wire.SessionOutcome {
	values := []*wire.Value{&job.Request, &job.Say}
	if job.Reply != nil {
		values = append(values, &job.Reply.Value)
	}
	for i := range job.Messages {
		values = append(values, &job.Messages[i].Text)
	}
	if err := h.Values.Expand(context.WithoutCancel(l.work), job.Run, values...); err != nil {
		return wire.SessionOutcome{Kind: wire.SessionBlocked, Progress: job.Progress, Error: err.Error()}
	}
	if job.Cause == protocol.LostHost { // which could not say so itself
		h.report(l.work, job.TaskRef, "the session goes on after its host was lost; a permission that its agent was waiting for is asked for again, even if it was answered meanwhile")
	}
	outcome := h.Sessions.Run(l.work, job, l)

	values = []*wire.Value{&outcome.Result}
	if outcome.Question != nil {
		outcome.Nonce = nonce()
		values = append(values, &outcome.Question.Prompt)
	}
	_ = h.shrink(l.work, job.Run, inlineBudget(options), values...) // a result has been paid for, so what is left goes inline
	return outcome
}

// jobLink implements session.Host.
type jobLink struct {
	*link
	host *Host
	job  *wire.SessionJob

	// nudged says that there are new messages. asked is closed once the execution that was last asked for them has continued as new.
	nudged chan struct{}
	asked  <-chan struct{}

	mu       sync.Mutex
	progress wire.Progress
	// told is the cost that the run knows of. It is told again at each step more, if it has a budget, and at most tells times.
	told, step float64
	tells      int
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

func (l *jobLink) latest() wire.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

func (l *jobLink) Note(p wire.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Seq >= l.progress.Seq {
		l.progress = p
	}
	if cost := costOf(l.progress); l.tells > 0 && cost >= l.told+l.step {
		l.told, l.tells = cost, l.tells-1
		go l.tell(l.work, l.progress) //nolint:errcheck // the job's outcome has the cost too
	}
}

func (l *jobLink) Save(ctx context.Context, p wire.Progress) error {
	l.mu.Lock()
	l.told = max(l.told, costOf(p))
	l.mu.Unlock()
	l.Note(p)
	return l.tell(ctx, p)
}

func (l *jobLink) tell(ctx context.Context, p wire.Progress) error {
	return l.signal(ctx, protocol.SignalSession, protocol.SessionSignal{Key: l.job.Key, Progress: p, Host: l.host.ID})
}
