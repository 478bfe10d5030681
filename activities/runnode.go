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

// runNode runs a body until it returns or yields. A failure is an error, so that the retry policy applies.
func (h *Host) runNode(ctx context.Context, call protocol.StepCall) (protocol.StepResult, error) {
	step := call.Step
	if repeats := int(activity.GetInfo(ctx).Attempt) - 1; repeats > 0 {
		step.Attempt, step.Retried, step.Spent = step.Attempt+repeats, step.Retried+repeats, 0
	}
	result := protocol.StepResult{Outcome: wire.Outcome{Kind: wire.Interrupted}}
	var life context.Context
	if life, result.Refusal = h.admit(ctx, step.Workflow, call.CallOptions); life != nil && !pausedSince(ctx) {
		work, stop := keepAlive(ctx, life, func() any { return step.Attempt })
		defer stop()
		result.Outcome = h.step(work, life, step, call.CallOptions)
	}
	text := strings.ToValidUTF8(result.Error, "\uFFFD") // or Temporal could not be told of the failure
	result.Attempt, result.Error = step.Attempt, text
	if call.Compact {
		result.Error = clip.Head(text, compactError)
	}

	retries := 0
	if g, _, ok := h.Programs.Serving(step.Workflow); ok {
		if g.Version != step.GraphVersion {
			result.Graph = g
		}
		if node := g.Node(step.Node); node != nil {
			retries = node.Retries
		}
	}
	options := temporal.ApplicationErrorOptions{
		Details: []any{result}, Category: temporal.ApplicationErrorCategoryBenign,
		NonRetryable: result.LateOnce != nil, // Temporal's retry would not have the record, so the machine makes it
	}
	switch {
	case result.Kind == wire.Lost:
		h.report(ctx, step.TaskRef, "the body's process was lost, which spends no retry: "+text)
		return result, temporal.NewApplicationErrorWithOptions(result.Error, protocol.ErrorLost, options)
	case result.Kind == wire.Failed && (result.Final || step.Retried >= retries):
		h.report(ctx, step.TaskRef, fmt.Sprintf("attempt %d failed, and will not be retried: %s", step.Attempt, text))
		return result, temporal.NewApplicationErrorWithOptions(result.Error, protocol.ErrorFinal, options)
	case result.Kind == wire.Failed:
		h.report(ctx, step.TaskRef, fmt.Sprintf("attempt %d failed, and will be retried: %s", step.Attempt, text))
		return result, temporal.NewApplicationErrorWithOptions(result.Error, protocol.ErrorFailed, options)
	}
	return result, nil
}

// compactError is how many bytes of an error a crowded run keeps. The work log has the rest.
const compactError = 300

// pausedSince reports whether Temporal is retrying this activity for a run that has been paused meanwhile.
func pausedSince(ctx context.Context) bool {
	info := activity.GetInfo(ctx)
	if info.Attempt == 1 {
		return false
	}
	run, err := activity.GetClient(ctx).DescribeWorkflow(ctx, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)
	if err != nil {
		return false
	}
	status, _ := run.TypedSearchAttributes.GetKeyword(protocol.AttrStatus)
	return status == string(machine.Paused)
}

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
	if err := ctx.Err(); err != nil { // the activity reached a host that had stood still
		return stopped(wire.Lost, err)
	}
	outcome, err := h.Programs.Step(ctx, step)
	if err != nil {
		return stopped(wire.Lost, err)
	}
	if outcome.Yield != nil {
		outcome.Yield.Host = h.ID
	}
	// Work that is done is worth storing even if the host is stopping.
	if final, err := h.shrinkOutcome(context.WithoutCancel(ctx), step.Run, &outcome, options); err != nil {
		if outcome.Yield != nil {
			h.Programs.Release(outcome.Yield.Token)
		}
		return wire.Outcome{Kind: wire.Failed, Error: err.Error(), Final: final}
	}
	return outcome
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
