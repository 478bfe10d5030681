package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// runNode runs a body until it returns or yields. A failure is an error, so that Temporal's
// own tools show it as one, but it is the machine that retries.
func (h *Host) runNode(ctx context.Context, call protocol.StepCall) (protocol.StepResult, error) {
	step := call.Step
	// A retry that the policy of format 1 has begun goes back to the machine, which knows whether the run is paused.
	if repeats := int(activity.GetInfo(ctx).Attempt) - 1; repeats > 0 {
		return protocol.StepResult{Outcome: wire.Outcome{Kind: wire.Interrupted, Attempt: step.Attempt + repeats}}, nil
	}
	life, refusal := h.admit(ctx, step.Workflow, call.CallOptions)
	if life == nil {
		return protocol.StepResult{Outcome: wire.Outcome{Kind: wire.Interrupted, Attempt: step.Attempt}, Refusal: refusal}, nil
	}
	var suspect atomic.Bool
	l := h.newLink(ctx, step.Format)
	defer l.keepAlive(ctx, life, func() any { return suspect.Load() })()
	if step.Losses >= machine.SuspectLosses && h.Programs.InProcess(step.Workflow) {
		defer h.runAsSuspect(l, &suspect)()
	}
	outcome := h.recordStep(l.work, step, func() wire.Outcome {
		if step.Resume != nil {
			if slow := h.claimSlow(step.Resume.Token); slow != nil {
				return slow.await(l)
			}
		}
		return h.step(l.work, life, step, call.CallOptions)
	})
	if outcome.Kind == wire.Blocked && step.Format < 2 { // an older interpreter offers it again at once
		outcome.Kind = wire.Interrupted
		_ = clock.Sleep(l.work, 5*time.Second)
	}
	outcome, errorType := h.explain(ctx, step, outcome, call.CallOptions)
	result := protocol.StepResult{Outcome: outcome, Worked: l.worked()}
	if errorType == "" {
		return protocol.StepResult{}, l.complete(result, nil)
	}
	return protocol.StepResult{}, l.complete(result, func(details any) error {
		return temporal.NewApplicationErrorWithOptions(result.Error, errorType, temporal.ApplicationErrorOptions{
			Details: []any{details}, Category: temporal.ApplicationErrorCategoryBenign, NonRetryable: true,
		})
	})
}

// explain logs what went wrong in a step, if anything did, and returns its outcome as the run is to get it, with the type of its error.
func (h *Host) explain(ctx context.Context, step wire.Step, o wire.Outcome, options protocol.CallOptions) (_ wire.Outcome, errorType string) {
	text := strings.ToValidUTF8(h.Values.Secrets.Mask(o.Error), "\uFFFD") // or Temporal could not be told of the failure
	o.Attempt, o.Error, o.Graph = step.Attempt, text, nil
	if options.Compact {
		o.Error = clip.Head(text, compactError)
	}
	var node *wire.Node
	if g, _, ok := h.Programs.Serving(step.Workflow); ok {
		if node = g.Node(step.Node); g.Version != step.GraphVersion {
			o.Graph = g
		}
	}

	if step.Unsaid && o.Kind == wire.Returned {
		h.report(ctx, step.TaskRef, "the task started no agent session, so what was said at the fork or the retry has reached no agent")
	}
	var line string
	switch {
	case o.Kind == wire.Lost:
		errorType, line = protocol.ErrorLost, "the body's process was lost, which spends no retry"
	case o.Kind != wire.Failed:
		return o, ""
	case machine.WillRetry(node, step.Retried, o.Final):
		errorType, line = protocol.ErrorFailed, fmt.Sprintf("attempt %d failed, and will be retried", step.Attempt)
	default:
		errorType, line = protocol.ErrorFinal, fmt.Sprintf("attempt %d failed, and will not be retried", step.Attempt)
	}
	h.report(ctx, step.TaskRef, line+": "+text)
	return o, errorType
}

// runAsSuspect waits until no other suspect runs in this process, and has the heartbeats say that this one does.
// A compiled-in body cannot be given a process of its own, but the one that runs when the host dies is the likely cause.
func (h *Host) runAsSuspect(l *link, suspect *atomic.Bool) (done func()) {
	select {
	case h.suspect <- struct{}{}:
	case <-l.work.Done():
		return func() {}
	}
	suspect.Store(true)
	_ = l.retry(l.work, l.heartbeat(l.work, true)) // it fails only when the work has ended
	return func() { <-h.suspect }
}

// compactError is how many bytes of an error a run with many tasks keeps. The work log has the rest.
const compactError = 300

// step fetches the step's values, runs it, and stores the outcome's.
func (h *Host) step(ctx, life context.Context, step wire.Step, options protocol.CallOptions) wire.Outcome {
	stopped := func(kind wire.OutcomeKind, err error) wire.Outcome {
		if errors.Is(context.Cause(ctx), errNoHeartbeat) {
			return wire.Outcome{Kind: wire.Lost, Error: errNoHeartbeat.Error()}
		}
		if ctx.Err() != nil || life.Err() != nil {
			return wire.Outcome{Kind: wire.Interrupted}
		}
		return wire.Outcome{Kind: kind, Error: err.Error()}
	}
	if err := expandStep(ctx, h.Values, &step); err != nil {
		return stopped(wire.Blocked, err)
	}
	if err := h.prepareWorktree(ctx, life, step); err != nil {
		outcome := stopped(wire.Failed, err)
		outcome.Final = outcome.Kind == wire.Failed
		return outcome
	}
	if err := ctx.Err(); err != nil { // the activity reached a host that had been frozen
		return stopped(wire.Lost, err)
	}
	outcome, err := h.Programs.Step(ctx, step)
	if err != nil {
		return stopped(wire.Lost, err)
	}
	accepted := h.accept(ctx, &step, outcome, options)
	if accepted.Yield != nil {
		accepted.Yield.Host = h.ID
	} else if outcome.Yield != nil {
		h.Programs.Release(outcome.Yield.Token)
	}
	return accepted
}

// report tells both the run's readers and the host's operator.
func (h *Host) report(ctx context.Context, ref wire.TaskRef, text string) {
	log := h.logger(ref)
	log.Info().Msg(text)
	if err := h.Values.Log(context.WithoutCancel(ctx), ref.Run, ref.LogEntry(wire.FromEngine, text)); err != nil {
		log.Error().Err(err).Msg("cannot write the work log")
	}
}
