package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// shownTasks bounds the tasks of a run that show lists without --tasks.
const shownTasks = 40

func (a *app) newShowCommand() *cobra.Command {
	var tasks, manifest bool
	cmd := &cobra.Command{
		Use:   "show RUN [TASK]",
		Short: "Show a run, or one of its tasks",
		Example: `  trellis show 4f2a
  trellis show 4f2a t3
  trellis show 4f2a --json | jq .output`,
		Args: takes("RUN", "[TASK]"), ValidArgsFunction: a.complete(runIDs, taskIDs),
		RunE: a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
			switch id := args[0]; {
			case len(args) == 2:
				return a.showTask(ctx, c, id, args[1])
			case tasks:
				all, err := c.AllTasks(ctx, id, "", 0)
				if err != nil {
					return err
				}
				return a.result(view.TaskList{Tasks: all}, taskTable(all))
			case manifest:
				m, err := c.Manifest(ctx, id)
				if err != nil {
					return err
				}
				return a.result(m, sessionTable(m.Sessions)+a.childrenCost(m))
			default:
				return a.showRun(ctx, c, id)
			}
		}),
	}
	cmd.Flags().BoolVar(&tasks, "tasks", false, "list every task instead")
	cmd.Flags().BoolVar(&manifest, "manifest", false, "list the agent sessions instead")
	return a.withJSON(cmd)
}

// keyValues tabulates pairs of a name and a value, except those whose value is empty.
func keyValues(pairs ...string) string {
	var t table
	for ; len(pairs) > 0; pairs = pairs[2:] {
		name := pairs[0]
		for line := range strings.Lines(pairs[1]) {
			t.add(name, line)
			name = ""
		}
	}
	return t.String()
}

func (a *app) showRun(ctx context.Context, c *apiclient.Client, id string) error {
	run, err := c.Run(ctx, id)
	if err != nil {
		return err
	}
	if a.json {
		return a.result(run, "")
	}
	var failure, cost, budget, parent, signals string
	if run.Error != nil {
		failure = run.Error.Message
	}
	if run.BudgetUSD != nil {
		budget = follow.Dollars(run.BudgetUSD)
	}
	if run.CostUSD != nil {
		cost = follow.Dollars(run.CostUSD)
	}
	if run.CostUSD != nil && run.Children > 0 {
		m, err := c.Manifest(ctx, id)
		if err != nil {
			return err
		}
		cost = splitCost(m.CostUSD, m.Children.CostUSD)
	}
	if run.Parent != nil {
		parent = run.Parent.RunID + ", task " + run.Parent.TaskID
	}
	if run.UnreadSignals > 0 {
		signals = fmt.Sprintf("%d unread", run.UnreadSignals)
	}
	text := keyValues("Run", run.ID, "Title", run.Title, "Workflow", run.Workflow, "Parent", parent, "Started by", run.StartedBy(), "Status", status(run), "Error", failure,
		"Finally error", run.FinallyError, "Blocked", run.Blocked, "Signals", signals,
		"Started", run.Created.Local().Format(time.DateTime), "Duration", span(run.Created, run.Ended), "Workspace", run.Workspace, "Branch", run.Branch,
		"Pool", run.Pool, "Cost", cost, "Budget", budget, "Input", clip(string(run.Input), 300), "Output", clip(string(run.Output), 300), "Temporal", run.TemporalURL)

	// Of a long run, the tasks that matter are those that have not simply finished.
	states := []machine.TaskStatus{""}
	if run.Tasks > shownTasks {
		states = []machine.TaskStatus{machine.TaskDeadLetter, machine.TaskWaiting, machine.TaskRunning}
	}
	var tasks []view.Task
	for _, state := range states {
		some, err := c.AllTasks(ctx, id, state, uint(shownTasks/len(states)))
		if err != nil {
			return err
		}
		tasks = append(tasks, some...)
	}
	if len(tasks) > 0 {
		text += "\n" + taskTable(tasks)
	}
	if len(tasks) < run.Tasks {
		text += fmt.Sprintf("\nAll %d tasks: %s show %s --tasks\n", run.Tasks, a.Command(), id)
	}
	open, err := a.describeOpen(ctx, c, run)
	if err != nil {
		return err
	}
	text += open
	if run.Children > 0 {
		children, err := a.describeChildren(ctx, c, run)
		if err != nil {
			return err
		}
		text += "\n" + children
	}
	forks, err := describeForks(ctx, c, run)
	if err != nil {
		return err
	}
	text += forks
	if signals := a.describeAwaits(id, tasks); signals != "" {
		text += "\n" + signals
	}
	if run.Requests > 0 {
		requests, err := c.AllRequests(ctx, id)
		if err != nil {
			return err
		}
		text += "\n" + a.describeRequests(requests)
	}
	if reason := follow.HoldReason(run); reason != "" {
		text += "\n" + reason + "\n"
	}
	if run.Ending != "" {
		if run.Children > 0 {
			text += fmt.Sprintf("\nIts Finally node begins once its children have ended, which may wait in their own: %s ls --parent %s", a.Command(), id)
		}
		text += fmt.Sprintf("\nThe run ends once its Finally node is done. To cut that short: %s cancel %s --force\n", a.Command(), id)
	}
	if hint := a.toleratedHint(run); hint != "" {
		text += "\n" + hint + "\n"
	}
	if (run.Error != nil && run.Error.TaskID != "") || run.FinallyError != "" {
		text += fmt.Sprintf("\nOnce the cause is fixed: %s retry %s\n", a.Command(), id)
	}
	return a.printf("%s", text)
}

// toleratedHint says how to retry the branches without which a run has completed, or is empty.
func (a *app) toleratedHint(run view.Run) string {
	if run.Status != machine.Completed || run.Tolerated == 0 {
		return ""
	}
	return fmt.Sprintf("The run has tolerated %s. Once the cause is fixed: %s retry %s --tolerated", english.Plural(run.Tolerated, "failed task", ""), a.Command(), run.ID)
}

func (a *app) showTask(ctx context.Context, c *apiclient.Client, run, id string) error {
	t, err := c.Task(ctx, run, id)
	if err != nil {
		return err
	}
	var cost string
	if t.CostUSD != nil && len(t.Children) > 0 {
		cost = follow.Dollars(t.CostUSD) + ", its children included"
	}
	text := keyValues(append([]string{"Task", t.ID, "Node", t.Node, "Status", taskState(t), "Attempt", fmt.Sprint(t.Attempt), "Error", t.Error,
		"Blocked", t.Blocked, "Children", strings.Join(t.Children, "\n"), "Cost", cost, "Branch", branch(t), "Previous task", t.ParentID, "Next nodes", strings.Join(t.Next, ", "), "Duration", worked(t),
	}, taskValues(t)...)...)
	if t.Changed {
		text += fmt.Sprintf("\nIt has changed files: %s diff %s %s\n", a.Command(), run, t.ID)
	}
	if len(t.Sessions) > 0 {
		text += "\n" + sessionTable(t.Sessions) + describeMessages(t.Sessions)
	}
	if signals := a.describeAwaits(run, []view.Task{t}); signals != "" {
		text += "\n" + signals
	}
	return a.result(t, text)
}

// worked formats a task's duration, without the time in which it waited to be retried.
func worked(t view.Task) string {
	return span(t.Started.Add(time.Duration(t.DeadMS)*time.Millisecond), t.Ended)
}

func branch(t view.Task) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Branch), "[]"), " ", ".")
}

func taskState(t view.Task) string {
	var note string
	switch {
	case t.Blocked != "":
		note = "blocked"
	case !t.LimitedUntil.IsZero():
		note = "usage limit until " + follow.Moment(t.LimitedUntil)
	case t.Awaits != "":
		note = "awaits " + clip(t.Awaits, 40)
	case t.Calls != "":
		note = "calls " + t.Calls
	case t.Lost:
		note = "lost: its join went ahead"
	case t.Tolerated:
		note = "tolerated"
	case t.Carried:
		note = "from the original"
	case t.Late: // only in a run of the first release
		note = "arrived after its join ran"
	case t.Excused:
		note = "does not fail the run"
	default:
		return string(t.Status)
	}
	return fmt.Sprintf("%s (%s)", t.Status, note)
}

func taskTable(tasks []view.Task) string {
	t := table{{"TASK", "NODE", "BRANCH", "STATUS", "ATTEMPT", "TIME", "ERROR"}}
	for _, task := range tasks {
		t.add(task.ID, task.Node, cmp.Or(branch(task), "-"), taskState(task), task.Attempt, worked(task), clip(cmp.Or(task.Blocked, task.Error), 80))
	}
	return t.String()
}

func sessionTable(sessions []view.Session) string {
	t := table{{"TASK", "NODE", "ATTEMPT", "AGENT", "SESSION", "OUTCOME", "TURNS", "COST", "TIME", "LABEL", "CONTEXT"}}
	for _, s := range sessions {
		t.add(s.TaskID, s.Node, s.Attempt, s.Agent, cmp.Or(s.SessionID, "-"), sessionState(s), s.Turns, follow.Dollars(s.CostUSD), time.Duration(s.DurationMS)*time.Millisecond,
			cmp.Or(s.Label, "-"), contextUsed(s.Context))
	}
	return t.String()
}
