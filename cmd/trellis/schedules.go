package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/view"
)

// tickTime shows a time in the zone that it came with.
const tickTime = "Mon 2006-01-02 15:04:05 -07:00"

func (a *app) newSchedulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedules [NAME]",
		Short: "List schedules with their next starts, or show one's last ticks",
		Long:  "List schedules with their next three starts, in each one's time zone, or show one with its last ticks.\nSchedules come from the [schedules.NAME] tables of trellis.toml, or from the API.",
		Example: `  trellis schedules
  trellis schedules nightly
  trellis schedules run nightly
  trellis schedules pause nightly`,
		Args: takes("[NAME]"), ValidArgsFunction: a.complete(scheduleNames),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			if len(args) == 1 && args[0] != "ls" {
				s, err := c.Schedule(ctx, args[0])
				if err != nil {
					return err
				}
				return a.result(s, describeSchedule(s))
			}
			all, err := c.Schedules(ctx)
			if err != nil {
				return err
			}
			return a.result(view.ScheduleList{Schedules: all}, scheduleTable(all...))
		}),
	}
	verb := func(name, short string, do func(context.Context, *apiclient.Client, string) error) {
		cmd.AddCommand(a.withJSON(&cobra.Command{
			Use: name + " NAME", Short: short, Example: "  trellis schedules " + name + " nightly", Args: takes("NAME"), ValidArgsFunction: a.complete(scheduleNames),
			RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error { return do(ctx, c, args[0]) }),
		}))
	}
	show := func(change func(*apiclient.Client, context.Context, string) (view.Schedule, error)) func(context.Context, *apiclient.Client, string) error {
		return func(ctx context.Context, c *apiclient.Client, name string) error {
			s, err := change(c, ctx, name)
			if err != nil {
				return err
			}
			return a.result(s, scheduleTable(s))
		}
	}
	verb("run", "Start a schedule's run now, as its overlap setting allows", a.runSchedule)
	verb("pause", "Pause a schedule; its runs go on", show((*apiclient.Client).PauseSchedule))
	verb("resume", "Resume a schedule, without the ticks that fell in the pause", show((*apiclient.Client).ResumeSchedule))
	verb("rm", "Delete a schedule; its runs go on", a.removeSchedule)
	return a.withJSON(cmd)
}

func (a *app) runSchedule(ctx context.Context, c *apiclient.Client, name string) error {
	t, err := c.RunSchedule(ctx, name)
	switch {
	case err != nil:
		return err
	case t.Outcome == view.TickStarted:
		return a.result(t, t.RunID+"\n")
	case t.Outcome == view.TickQueued:
		return a.result(t, describeTick(t)+"\n")
	}
	return cmp.Or(a.result(t, ""), fmt.Errorf("schedule %s started no run: %s", name, describeTick(t)))
}

func (a *app) removeSchedule(ctx context.Context, c *apiclient.Client, name string) error {
	s, _ := c.Schedule(ctx, name) // one that cannot be read can still be deleted
	if err := c.DeleteSchedule(ctx, name); err != nil {
		return err
	}
	if s.FromFile {
		a.Console.Print(console.Yellow.Of("It is in a host's trellis.toml, and comes back at that host's next start unless you remove it there."))
	}
	return a.result(map[string]string{"deleted": name}, "deleted "+name+"\n")
}

func when(s view.Schedule) string {
	if s.Cron == "" {
		return "every " + s.Every
	}
	return s.Cron + " (" + s.Timezone + ")"
}

func nextStarts(s view.Schedule) (lines []string) {
	for _, at := range s.Next {
		lines = append(lines, at.Format(tickTime))
	}
	if s.Paused {
		return []string{"paused"}
	}
	return lines
}

func scheduleTable(schedules ...view.Schedule) string {
	t := table{{"SCHEDULE", "WORKFLOW", "WHEN", "NEXT", "LAST"}}
	for _, s := range schedules {
		last := "-"
		if len(s.Runs) > 0 {
			last = clip(describeTick(s.Runs[0]), 70)
		}
		for i, next := range nextStarts(s) {
			if i == 0 {
				t.add(s.Name, s.Workflow, when(s), next, last)
			} else {
				t.add("", "", "", next)
			}
		}
	}
	return t.String()
}

func describeSchedule(s view.Schedule) string {
	var budget, worktree string
	if s.BudgetUSD != nil {
		budget = follow.Dollars(s.BudgetUSD)
	}
	if s.Worktree {
		worktree = "one for each run"
	}
	text := keyValues("Schedule", s.Name, "Workflow", s.Workflow, "When", when(s), "Next", strings.Join(nextStarts(s), "\n"),
		"Overlap", s.Overlap, "Catch up", s.CatchUp, "Workspace", s.Workspace, "Worktree", worktree, "Budget", budget, "Input", clip(string(s.Input), 300))
	if len(s.Runs) == 0 {
		return text
	}
	ticks := table{{"TICK", "OUTCOME"}}
	for _, t := range s.Runs {
		ticks.add(t.At.Format(tickTime), describeTick(t))
	}
	return text + "\n" + ticks.String()
}

func describeTick(t view.Tick) string {
	outcome := string(t.Outcome)
	if t.Earlier > 0 {
		outcome += ", with " + english.Plural(t.Earlier, "earlier tick", "")
	}
	switch {
	case t.RunID != "":
		return fmt.Sprintf("run %s, %s", t.RunID, cmp.Or(string(t.Status), "deleted"))
	case t.Outcome == view.TickQueued:
		return "queued until run " + t.Overlaps + " has ended"
	case t.Overlaps != "":
		return outcome + ": run " + t.Overlaps + " had not ended"
	}
	return outcome + ": " + t.Reason
}

func scheduleNames(ctx context.Context, c *apiclient.Client, _ []string) []string {
	all, _ := c.Schedules(ctx)
	return offer(all, func(s view.Schedule) (string, string) { return s.Name, s.Workflow + ", " + when(s) })
}
