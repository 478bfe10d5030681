package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// workflowWait is how long a tick waits for a workflow whose host may be restarting.
	workflowWait = 15 * time.Second
	// maxReason bounds a tick's reason, in bytes.
	maxReason = 400
)

// Wake implements triggers.Schedules.
func (s *Service) Wake(ctx context.Context, w protocol.Wake) error {
	options := client.StartWorkflowOptions{ID: protocol.SchedulePrefix + w.Schedule, TaskQueue: protocol.TriggerQueue, StaticSummary: "schedule " + w.Schedule}
	_, err := s.Client.SignalWithStartWorkflow(ctx, options.ID, protocol.SignalWake, w, options,
		protocol.ScheduleWorkflow, protocol.ScheduleState{Name: w.Schedule, Tuning: s.Tuning})
	return err
}

// Plan implements triggers.Schedules.
func (s *Service) Plan(ctx context.Context, call protocol.PlanCall) (protocol.Plan, error) {
	found, err := s.load(ctx, call.Schedule)
	if missing(err) {
		return protocol.Plan{Deleted: true}, nil
	} else if err != nil {
		return protocol.Plan{}, err
	}
	plan := found.plan(call, time.Now(), s.Up())
	if len(plan.Ticks) > 0 && plan.Ticks[0].Outcome == protocol.TickMissed {
		s.Log.Warn().Str("schedule", call.Schedule).Int("ticks", plan.Ticks[0].Earlier+1).Msg("missed: " + plan.Ticks[0].Reason)
	}
	return plan, nil
}

// Start implements triggers.Schedules.
func (s *Service) Start(ctx context.Context, call protocol.TickCall) (protocol.Tick, error) {
	t := call.Tick
	found, err := s.load(ctx, call.Schedule)
	if missing(err) {
		t.Outcome, t.Reason = protocol.TickSkipped, "the schedule was deleted"
		return t, nil
	} else if err != nil {
		return t, err
	}
	if found.Spec.Overlap == allow {
		call.Runs = nil
	}
	statuses, err := s.Runs.Statuses(ctx, append(call.Runs, t.ID))
	if err != nil {
		return t, err
	}
	open := slices.IndexFunc(call.Runs, func(id string) bool { return statuses[id] != "" && !statuses[id].Ended() })
	switch {
	case statuses[t.ID] != "": // by an earlier try
		t.Outcome = protocol.TickStarted
	case found.state.GetPaused() && !t.Manual:
		t.Outcome, t.Reason = protocol.TickSkipped, "the schedule was paused"
	case open >= 0 && found.Spec.Overlap == queue && !call.Holding:
		t.Outcome, t.Overlaps = protocol.TickQueued, call.Runs[open]
	case open >= 0:
		t.Outcome, t.Overlaps = protocol.TickSkipped, call.Runs[open]
		s.Log.Info().Str("schedule", call.Schedule).Str("run", t.Overlaps).Msg("a tick is skipped, since a run has not ended")
	default:
		return s.submit(ctx, found, t)
	}
	return t, nil
}

func (s *Service) submit(ctx context.Context, found stored, t protocol.Tick) (protocol.Tick, error) {
	by := wire.Trigger{Schedule: found.Name}
	caller := view.Caller{Name: cmp.Or(t.By, "schedule:"+found.Name), Role: view.RoleOperator}
	_, _, err := s.Runs.SubmitFor(view.WithCaller(ctx, caller), by, found.Spec.Workflow, submission(found.spec(), t.ID))
	if err == nil {
		t.Outcome = protocol.TickStarted
		return t, nil
	}
	cause := s.Runs.Explain(err)
	if ctx.Err() != nil || cause.Code == view.CodeUnavailable || (missing(cause) && !t.Manual && time.Since(latest(t.At, s.Up())) < workflowWait) {
		return t, err
	}
	s.Log.Warn().Str("schedule", found.Name).Err(err).Msg("a tick cannot start its run")
	text := s.Values.Secrets.Mask(cause.Error())
	t.Outcome, t.Reason = protocol.TickFailed, clip.Head(text, maxReason)
	return t, s.Announce(ctx, []machine.Notice{{Type: machine.NoticeFailed, Key: t.ID, Workflow: found.Spec.Workflow, Title: found.Spec.Title, Trigger: by, Error: text}})
}

// AwaitRun implements triggers.Schedules.
func (s *Service) AwaitRun(ctx context.Context, id string) error {
	_, err := s.Runs.Wait(ctx, id)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if statuses, problem := s.Runs.Statuses(ctx, []string{id}); problem == nil && (statuses[id] == "" || statuses[id].Ended()) {
		return nil // it has been deleted, or only its output cannot be read
	}
	return err
}

// RunNow makes a tick, even while the schedule is paused, and returns what has come of it.
func (s *Service) RunNow(ctx context.Context, name string) (view.Tick, error) {
	found, err := s.load(ctx, name)
	if err == nil {
		err = s.CheckActs()
	}
	nonce := strings.ToLower(rand.Text()[:6])
	if err == nil {
		err = s.Wake(ctx, protocol.Wake{Schedule: name, Nonce: nonce, By: view.CallerOf(ctx).Name})
	}
	if err != nil {
		return view.Tick{}, err
	}
	for clock.Sleep(ctx, 25*time.Millisecond) == nil {
		ticks, _ := s.ticks(ctx, name) // it is read again
		if i := slices.IndexFunc(ticks, func(t protocol.Tick) bool { return strings.HasSuffix(t.ID, "-"+nonce) }); i >= 0 {
			shown, _ := s.present(ctx, found.zone, ticks[i]) // the run's status is a mere extra
			return shown[0], nil
		}
	}
	return view.Tick{}, view.Errorf(view.CodeUnavailable, "schedule %s has been asked for a run, and has yet to start it; do not ask again, but see `trellis schedules %[1]s`", name)
}
