// Package schedule keeps schedules as Temporal Schedules, and turns their firings into runs.
//
// A firing only wakes the schedule's own workflow, which works out what is due. So an outage
// leaves one firing waiting, however long it lasts, and overlap is judged by runs.
package schedule

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	schedulepb "go.temporal.io/api/schedule/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

// Service reads and changes the schedules of one namespace. It is safe for concurrent use, once Declare has returned.
type Service struct {
	triggers.Host
	// Up returns since when some host has been running.
	Up func() time.Time
	// Announce is told of a tick that could not start its run.
	Announce func(context.Context, []machine.Notice) error

	// rows is nil until Declare.
	rows map[string]view.ScheduleSpec
	// written holds the names that this host has written, since Temporal's list lags.
	written sync.Map
}

// stored is a schedule as Temporal has it.
type stored struct {
	protocol.Schedule
	rules
	state *schedulepb.ScheduleState
	token []byte
}

func (s stored) spec() view.ScheduleSpec { return view.ScheduleSpec(s.Spec) }

func errNoSchedule(name string) error {
	return view.Errorf(view.CodeNotFound, "there is no schedule %q; `trellis schedules` lists them", name)
}

func missing(err error) bool { return view.CodeOf(err) == view.CodeNotFound }

// describeTimeout bounds a read, which would wait for ever on a server that runs no schedules.
const describeTimeout = time.Minute

// describe waits its turn, since a schedule that is busy takes one reader at a time.
func (s *Service) describe(ctx context.Context, name string) (*workflowservice.DescribeScheduleResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	for {
		reply, err := s.Client.WorkflowService().DescribeSchedule(ctx, &workflowservice.DescribeScheduleRequest{Namespace: s.Namespace, ScheduleId: protocol.SchedulePrefix + name})
		if !triggers.Is[*serviceerror.ResourceExhausted](err) || clock.Sleep(ctx, 50*time.Millisecond) != nil {
			return reply, err
		}
	}
}

// load reads a schedule. One whose row has gone from this host's file is removed here, since a list may not show it yet.
func (s *Service) load(ctx context.Context, name string) (found stored, _ error) {
	if !triggers.ValidName(name) {
		return found, errNoSchedule(name)
	}
	reply, err := s.describe(ctx, name)
	if triggers.Gone(err) {
		return found, errNoSchedule(name)
	} else if err != nil {
		return found, fmt.Errorf("reading schedule %s: %w", name, err)
	}
	found.state, found.token = reply.GetSchedule().GetState(), reply.GetConflictToken()
	err = protocol.Converter().FromPayloads(reply.GetSchedule().GetAction().GetStartWorkflow().GetInput(), &found.Schedule)
	var problems triggers.Problems
	if found.rules, problems = read(found.spec()); err != nil || len(problems) > 0 {
		return found, view.Errorf(view.CodeConflict, "schedule %s has been edited outside Trellis, and cannot be read; write it again, or delete it", name)
	}
	if _, kept := s.rows[name]; s.rows != nil && found.Owner == s.ID && !kept {
		s.Log.Info().Str("schedule", name).Msg("a schedule is removed, since its row has gone from the settings file")
		if err := s.Delete(ctx, name); err != nil {
			return found, err
		}
		return found, errNoSchedule(name)
	}
	return found, nil
}

// Declare writes the rows of this host's settings file, which must have been checked.
func (s *Service) Declare(ctx context.Context, rows map[string]view.ScheduleSpec) error {
	s.rows = map[string]view.ScheduleSpec{}
	maps.Copy(s.rows, rows)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if err := s.write(ctx, name, rows[name], s.ID); err != nil {
			return err
		}
	}
	return nil
}

// Starts reports whether a schedule exists that starts a workflow.
func (s *Service) Starts(ctx context.Context, name, workflow string) bool {
	found, err := s.load(ctx, name)
	return err == nil && found.Spec.Workflow == workflow
}

// Put creates or replaces a schedule. One that is paused stays so.
func (s *Service) Put(ctx context.Context, name string, spec view.ScheduleSpec) (view.Schedule, error) {
	problems, err := s.Check(ctx, name, spec)
	if err == nil && len(problems) > 0 {
		err = refusal(name, problems)
	}
	if err == nil {
		err = s.write(ctx, name, spec, "")
	}
	if err != nil {
		return view.Schedule{}, err
	}
	s.Log.Info().Str("schedule", name).Str("by", view.CallerOf(ctx).Name).Msg("schedule written")
	return s.Get(ctx, name)
}

func refusal(name string, problems triggers.Problems) error {
	var texts []string
	var shown []view.Problem
	for _, p := range problems {
		texts = append(texts, strings.TrimPrefix(p.Key+": "+p.Text, ": "))
		shown = append(shown, view.Problem{Path: strings.TrimSuffix("/"+p.Key, "/"), Message: p.Text})
	}
	e := view.Errorf(view.CodeInvalid, "schedule %s is invalid: %s", clip.Head(name, 100), strings.Join(texts, "; "))
	e.Problems = shown
	return e
}

// maxWrites bounds the tries at a schedule that others keep changing.
const maxWrites = 10

// write goes on until it reads what it wrote, since Temporal drops, without a word, an update that follows a stale read.
func (s *Service) write(ctx context.Context, name string, spec view.ScheduleSpec, owner string) (err error) {
	if spec, err = settle(spec); err != nil {
		return err
	}
	now := time.Now().UTC()
	want := protocol.Schedule{Name: name, Spec: protocol.ScheduleSpec(spec), Owner: owner, Since: now}
	for try := range maxWrites {
		old, err := s.load(ctx, name)
		if err != nil && !missing(err) && view.CodeOf(err) != view.CodeConflict {
			return err
		}
		if err == nil && try > 0 && sameSpec(old.Spec, want.Spec) && (old.Owner == "") == (owner == "") {
			s.written.Store(name, true)
			return s.Wake(ctx, protocol.Wake{Schedule: name, Written: now})
		}
		if was := old.Spec; err == nil && was.Cron == spec.Cron && was.Every == spec.Every && was.Timezone == spec.Timezone {
			want.Since = old.Since
		}
		if err == nil && owner != "" && old.Owner == "" {
			s.Log.Warn().Str("schedule", name).Msg("the settings file replaces a schedule that was written through the API")
		}
		if missing(err) {
			old = stored{}
		}
		if err := s.send(ctx, want, old); err != nil {
			return fmt.Errorf("writing schedule %s: %w", name, err)
		}
	}
	return view.Errorf(view.CodeConflict, "schedule %s keeps being changed by someone else; try again", name)
}

func sameSpec(a, b protocol.ScheduleSpec) bool {
	codec := protocol.Converter()
	first, _ := codec.ToPayload(a) // both have been encoded before
	second, _ := codec.ToPayload(b)
	return first.Equal(second)
}

// send creates a schedule, unless there is an old one to update. It is no error if another has created it first.
func (s *Service) send(ctx context.Context, want protocol.Schedule, old stored) error {
	input, err := protocol.Converter().ToPayloads(want)
	if err != nil {
		return err
	}
	r, _ := read(view.ScheduleSpec(want.Spec)) // it has been checked
	schedule := &schedulepb.Schedule{
		Spec: r.temporalSpec(clip.Head(want.Spec.Cron, 190)), State: old.state,
		Policies: &schedulepb.SchedulePolicies{OverlapPolicy: enums.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE},
		Action: &schedulepb.ScheduleAction{Action: &schedulepb.ScheduleAction_StartWorkflow{StartWorkflow: &workflowpb.NewWorkflowExecutionInfo{
			WorkflowId: protocol.TickPrefix + want.Name, WorkflowType: &commonpb.WorkflowType{Name: protocol.TickWorkflow},
			TaskQueue: &taskqueuepb.TaskQueue{Name: protocol.TriggerQueue, Kind: enums.TASK_QUEUE_KIND_NORMAL}, Input: input,
		}}},
	}
	id := protocol.SchedulePrefix + want.Name
	if old.token != nil {
		_, err = s.Client.WorkflowService().UpdateSchedule(ctx, &workflowservice.UpdateScheduleRequest{
			Namespace: s.Namespace, ScheduleId: id, Schedule: schedule, ConflictToken: old.token, RequestId: rand.Text(),
		})
	} else {
		_, err = s.Client.WorkflowService().CreateSchedule(ctx, &workflowservice.CreateScheduleRequest{
			Namespace: s.Namespace, ScheduleId: id, Schedule: schedule, RequestId: rand.Text(),
		})
	}
	if triggers.Is[*serviceerror.WorkflowExecutionAlreadyStarted](err) || triggers.Is[*serviceerror.AlreadyExists](err) || triggers.Gone(err) {
		return nil
	}
	return err
}

// Delete removes a schedule, with a tick that is queued. Its runs go on.
func (s *Service) Delete(ctx context.Context, name string) error {
	if !triggers.ValidName(name) {
		return errNoSchedule(name)
	}
	id := protocol.SchedulePrefix + name
	err := s.Client.ScheduleClient().GetHandle(ctx, id).Delete(ctx)
	if triggers.Gone(err) {
		return errNoSchedule(name)
	} else if err != nil {
		return fmt.Errorf("deleting schedule %s: %w", name, err)
	}
	s.Log.Info().Str("schedule", name).Str("by", view.CallerOf(ctx).Name).Msg("schedule deleted")
	if err := s.Client.TerminateWorkflow(ctx, id, "", "the schedule was deleted"); !triggers.Gone(err) {
		return err
	}
	return nil
}

// SetPaused pauses or resumes a schedule. The ticks in between are not made up.
func (s *Service) SetPaused(ctx context.Context, name string, paused bool) (view.Schedule, error) {
	_, err := s.load(ctx, name)
	if err != nil {
		return view.Schedule{}, err
	}
	if handle := s.Client.ScheduleClient().GetHandle(ctx, protocol.SchedulePrefix+name); paused {
		err = handle.Pause(ctx, client.SchedulePauseOptions{Note: "Paused through Trellis"})
	} else {
		err = handle.Unpause(ctx, client.ScheduleUnpauseOptions{Note: "Resumed through Trellis"})
	}
	if err != nil {
		return view.Schedule{}, err
	}
	s.Log.Info().Str("schedule", name).Bool("paused", paused).Str("by", view.CallerOf(ctx).Name).Msg("schedule paused or resumed")
	return s.Get(ctx, name)
}
