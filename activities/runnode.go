package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// runNode runs a body until it returns or yields. A failure is an error, so that Temporal's
// own tools show it as one, but it is the machine that retries.
func (h *Host) runNode(ctx context.Context, call protocol.StepCall) (protocol.StepResult, error) {
	step := call.Step
	if repeats := int(activity.GetInfo(ctx).Attempt) - 1; repeats > 0 { // by the retry policy of format 1
		step.Attempt, step.Retried, step.Spent = step.Attempt+repeats, step.Retried+repeats, 0
	}
	result := protocol.StepResult{Outcome: wire.Outcome{Kind: wire.Interrupted}}
	var life context.Context
	if life, result.Refusal = h.admit(ctx, step.Workflow, call.CallOptions); life != nil {
		work, stop := keepAlive(ctx, life, func() any { return nil })
		defer stop()
		result.Outcome = h.step(work, life, step, call.CallOptions)
	}
	text := strings.ToValidUTF8(result.Error, "\uFFFD") // or Temporal could not be told of the failure
	result.Attempt, result.Error, result.Graph = step.Attempt, text, nil
	if call.Compact {
		result.Error = clip.Head(text, compactError)
	}
	var node *wire.Node
	if g, _, ok := h.Programs.Serving(step.Workflow); ok {
		if node = g.Node(step.Node); g.Version != step.GraphVersion {
			result.Graph = g
		}
	}

	var errorType, line string
	switch {
	case result.Kind == wire.Lost:
		errorType, line = protocol.ErrorLost, "the body's process was lost, which spends no retry"
	case result.Kind != wire.Failed:
		return result, nil
	case machine.WillRetry(node, step.Retried, result.Final):
		errorType, line = protocol.ErrorFailed, fmt.Sprintf("attempt %d failed, and will be retried", step.Attempt)
	default:
		errorType, line = protocol.ErrorFinal, fmt.Sprintf("attempt %d failed, and will not be retried", step.Attempt)
	}
	h.report(ctx, step.TaskRef, line+": "+text)
	return result, temporal.NewApplicationErrorWithOptions(result.Error, errorType, temporal.ApplicationErrorOptions{
		Details: []any{result}, Category: temporal.ApplicationErrorCategoryBenign, NonRetryable: true,
	})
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
		return stopped(wire.Failed, err)
	}
	if err := ctx.Err(); err != nil { // the activity reached a host that had been frozen
		return stopped(wire.Lost, err)
	}
	outcome, err := h.Programs.Step(ctx, step)
	if err != nil {
		return stopped(wire.Lost, err)
	}
	// Work that is done is worth storing even if the host is stopping.
	accepted := h.accept(context.WithoutCancel(ctx), &step, outcome, options)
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
	entry := wire.LogEntry{Time: time.Now(), Task: ref.Task, Node: ref.Node, Attempt: ref.Attempt, Source: wire.FromEngine, Text: text}
	log.Info().Msg(text)
	if err := h.Values.Log(context.WithoutCancel(ctx), ref.Run, entry); err != nil {
		log.Error().Err(err).Msg("cannot write the work log")
	}
}
