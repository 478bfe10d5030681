package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// What a schedule remembers. Its ticks must fit in a memo.
const (
	maxTicks = 20
	maxRuns  = 20
)

// scheduleEvents is the length at which a schedule starts a new history, which is then quick to replay.
const scheduleEvents = 1000

var scheduledStart = temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime")

// tick passes a Temporal Schedule's firing on to the one workflow that sees them all in order.
func tick(ctx workflow.Context, s protocol.Schedule) error {
	at, ok := workflow.GetTypedSearchAttributes(ctx).GetTime(scheduledStart)
	if !ok {
		at = workflow.GetInfo(ctx).WorkflowStartTime
	}
	l := newLoop(ctx)
	return l.housekeeping(protocol.WakeSchedule, s.Name, protocol.Wake{Schedule: s.Name, At: at}).Get(ctx, nil)
}

// scheduler is one execution of a schedule's workflow.
type scheduler struct {
	loop
	protocol.ScheduleState
	wakes []protocol.Wake
	// awaiting says that the held tick's run is being waited for, and released that it has ended.
	awaiting, released bool
}

// schedule turns wakes into runs, one at a time, so that each knows of the runs before it.
func schedule(ctx workflow.Context, state protocol.ScheduleState) error {
	s := &scheduler{loop: newLoop(ctx), ScheduleState: state}
	onSignal(&s.loop, protocol.SignalWake, func(w protocol.Wake) { s.wakes = append(s.wakes, w) })
	for {
		s.receive()
		if now := workflow.Now(ctx); !s.Alarm.IsZero() && !now.Before(s.Alarm) {
			s.wakes = append(s.wakes, protocol.Wake{At: s.Alarm, Alarm: true})
		}
		deleted, err := s.act()
		switch {
		case err != nil:
			return err
		case s.hasEvents():
			continue
		case deleted:
			return nil
		case workflow.GetInfo(ctx).GetCurrentHistoryLength() >= scheduleEvents:
			return workflow.NewContinueAsNewError(ctx, protocol.ScheduleWorkflow, s.ScheduleState)
		}
		s.awaitHeld()
		s.wakeAt(s.Alarm)
		if err := s.await(); err != nil {
			return err
		}
	}
}

func (s *scheduler) act() (deleted bool, _ error) {
	var plan protocol.Plan
	if len(s.wakes) > 0 {
		call := protocol.PlanCall{Schedule: s.Name, Through: s.Through, Wakes: s.wakes, Alarm: s.Alarm}
		if err := s.housekeeping(protocol.PlanTicks, s.Name, call).Get(s.ctx, &plan); err != nil || plan.Deleted {
			s.wakes, s.Alarm = nil, time.Time{}
			return plan.Deleted, err
		}
		s.wakes, s.Through, s.Alarm = nil, plan.Through, plan.Alarm
	}
	if s.released {
		held := *s.Held
		held.Outcome, held.Overlaps = "", ""
		plan.Ticks, s.Held, s.released = slices.Insert(plan.Ticks, 0, held), nil, false
	}
	for _, t := range plan.Ticks {
		if t.Outcome == "" {
			call := protocol.TickCall{Schedule: s.Name, Tick: t, Runs: s.Runs, Holding: s.Held != nil}
			if err := s.lasting(protocol.StartTick, t.ID, call).Get(s.ctx, &t); err != nil {
				return false, err
			}
		}
		s.note(t)
		if err := workflow.UpsertMemo(s.ctx, map[string]any{protocol.MemoRecord: s.Ticks}); err != nil {
			return false, err
		}
	}
	return false, nil
}

// lasting is housekeeping that may take long.
func (s *scheduler) lasting(activity, summary string, arg any) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(s.ctx, workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    s.Tuning.Heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 5 * time.Second},
	}), activity, arg)
}

func (s *scheduler) awaitHeld() {
	if s.Held != nil && !s.awaiting {
		s.awaiting = true
		s.onReady(s.lasting(protocol.AwaitRun, s.Held.Overlaps, s.Held.Overlaps), func() { s.awaiting, s.released = false, true })
	}
}

// note remembers what came of a tick. Ticks that start nothing for the same reason share an entry, so that they do not crowd the runs out.
func (s *scheduler) note(t protocol.Tick) {
	s.Ticks = slices.DeleteFunc(s.Ticks, func(old protocol.Tick) bool { return old.ID == t.ID })
	switch {
	case t.Outcome == protocol.TickStarted:
		s.Runs = slices.Insert(s.Runs[:min(len(s.Runs), maxRuns-1)], 0, t.ID)
	case t.Outcome == protocol.TickQueued:
		s.Held = &t
	case len(s.Ticks) > 0 && !t.Manual:
		if last := s.Ticks[0]; !last.Manual && last.Outcome == t.Outcome && last.Overlaps == t.Overlaps && last.Reason == t.Reason {
			t.Earlier, s.Ticks = t.Earlier+last.Earlier+1, s.Ticks[1:]
		}
	}
	s.Ticks = slices.Insert(s.Ticks[:min(len(s.Ticks), maxTicks-1)], 0, t)
}
