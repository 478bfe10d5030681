package schedule

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

// The values of overlap.
const (
	skip  = "skip"
	queue = "queue"
	allow = "allow"
)

// maxInput bounds a schedule's input, in bytes. Temporal keeps a copy with each tick.
const maxInput = 64 << 10

func withDefaults(spec view.ScheduleSpec) view.ScheduleSpec {
	spec.Timezone, spec.Overlap, spec.CatchUp = cmp.Or(spec.Timezone, "UTC"), cmp.Or(spec.Overlap, skip), cmp.Or(spec.CatchUp, "6h")
	return spec
}

// rules is a spec as it is read.
type rules struct {
	times
	catchUp time.Duration
}

// read returns a spec's rules, which are sound if it has no problems.
func read(spec view.ScheduleSpec) (r rules, problems triggers.Problems) {
	var err error
	switch {
	case (spec.Cron == "") == (spec.Every == ""):
		problems.Add("", `give either cron, such as "0 2 * * *", or every, such as "15m"`)
	case spec.Cron != "":
		if r.cron, err = parseCron(spec.Cron); err != nil {
			problems.Add("cron", "%v", err)
		}
	default:
		if r.every, err = time.ParseDuration(spec.Every); err != nil || r.every < time.Second || r.every%time.Second != 0 {
			problems.Add("every", `must be whole seconds, minutes or hours, such as "15m" or "24h", not %q`, spec.Every)
		}
	}
	if r.zone, err = time.LoadLocation(spec.Timezone); err != nil || spec.Timezone == "Local" { // which may differ between hosts
		problems.Add("timezone", `unknown time zone %q; use a name such as "Europe/Berlin" or "UTC"`, spec.Timezone)
	}
	if !slices.Contains([]string{skip, queue, allow}, spec.Overlap) {
		problems.Add("overlap", "must be skip, queue or allow, not %q", spec.Overlap)
	}
	if r.catchUp, err = time.ParseDuration(spec.CatchUp); err != nil || r.catchUp < 0 {
		problems.Add("catch_up", `must be a duration such as "6h", or "0s" for never, not %q`, spec.CatchUp)
	}
	return r, problems
}

func submission(spec view.ScheduleSpec, id string) view.Submission {
	return view.Submission{ID: id, Input: spec.Input, Title: spec.Title, Workspace: spec.Workspace, BudgetUSD: spec.BudgetUSD, Worktree: spec.Worktree}
}

// Check returns all that is wrong with a schedule. The key of an unknown workflow's problem is "workflow", and of no other.
func (s *Service) Check(ctx context.Context, name string, spec view.ScheduleSpec) (triggers.Problems, error) {
	_, problems := read(withDefaults(spec))
	problems.CheckName(name)
	if len(spec.Input) > maxInput {
		problems.Add("input", "has %d bytes, and the limit is %d; put large data in a file and give its path", len(spec.Input), maxInput)
		return problems, nil
	}
	switch err := s.Runs.Check(ctx, spec.Workflow, submission(spec, "")); view.CodeOf(err) {
	case "", view.CodeUnavailable:
		return problems, err
	case view.CodeNotFound:
		problems.Add("workflow", "%v", err)
	case view.CodeInvalidInput, view.CodeTooLarge:
		problems.Add("input", "%v", err)
	default:
		problems.Add("", "%v", err)
	}
	return problems, nil
}

// settle returns a spec that means the same on every host.
func settle(spec view.ScheduleSpec) (_ view.ScheduleSpec, err error) {
	spec.Workspace, err = filepath.Abs(spec.Workspace)
	return withDefaults(spec), err
}
