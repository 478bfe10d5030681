package follow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// treeBudget is how long one look at a run's descendants may take. Those that it does not reach are the first in the next.
	treeBudget = 250 * time.Millisecond
	// loadGrace is how long a host gets to build a child's workflow before the child is said to have none.
	loadGrace = 20 * time.Second
)

// tree follows a run's descendants, and the signals that they and the run await.
// It finds children through their parents' tasks, since lists of runs lag.
type tree struct {
	say     func(...console.Span)
	command string
	// since is when the following began. What had ended by then is no news.
	since time.Time

	members map[string]*member
	// open holds the descendants that are not known to have ended, in the order in which they are read.
	open []string
	// rested is when to look again, so that a large tree is not read all the time.
	rested time.Time
}

type member struct {
	// run is zero until it has been read.
	run  view.Run
	seen time.Time
	// settled is the end of the run after which its children were last read again.
	settled  time.Time
	children map[string]bool
	// awaits holds the key that each task was last seen to wait for.
	awaits map[string]string
	notice string
}

func (t *tree) member(id string) *member {
	if t.members[id] == nil {
		t.members[id] = &member{seen: time.Now(), children: map[string]bool{}}
	}
	return t.members[id]
}

func (t *tree) follow(id string) {
	if !slices.Contains(t.open, id) {
		t.open = append(t.open, id)
	}
}

// update reads what it has time for or, once the root has ended, everything.
func (t *tree) update(ctx context.Context, c *apiclient.Client, root view.Run) error {
	start, whole := time.Now(), root.Status.Ended()
	if !whole && start.Before(t.rested) {
		return nil
	}
	defer func() { t.rested = time.Now().Add(min(time.Second, 3*time.Since(start))) }()
	m := t.member(root.ID)
	m.run = root
	if err := t.readTasks(ctx, c, m); err != nil {
		return err
	}
	read := map[string]bool{}
	for {
		i := slices.IndexFunc(t.open, func(id string) bool { return !read[id] })
		if i < 0 || (!whole && len(read) > 0 && time.Since(start) > treeBudget) {
			return nil
		}
		id := t.open[i]
		open, err := t.readChild(ctx, c, id)
		if err != nil {
			return err
		}
		if read[id], t.open = true, slices.Delete(t.open, i, i+1); open {
			t.open = append(t.open, id)
		}
	}
}

// readChild reports whether the child is still to be followed.
func (t *tree) readChild(ctx context.Context, c *apiclient.Client, id string) (open bool, _ error) {
	m := t.member(id)
	run, err := c.Run(ctx, id)
	if err == nil {
		t.report(m, run)
		err = t.readTasks(ctx, c, m)
	}
	if view.CodeOf(err) != view.CodeNotFound {
		return !run.Status.Ended(), err
	}
	// It has yet to start, or its call was refused. Its parent's tasks will tell.
	for _, parent := range t.members {
		delete(parent.children, id)
	}
	return false, nil
}

// readTasks finds a run's children and what it awaits.
func (t *tree) readTasks(ctx context.Context, c *apiclient.Client, m *member) error {
	if m.run.Status.Ended() && !m.run.Ended.Equal(m.settled) {
		m.settled = m.run.Ended
		for _, id := range slices.Sorted(maps.Keys(m.children)) {
			if t.member(id).run.Status != machine.Completed { // a retry may have come and gone between two looks
				t.follow(id)
			}
		}
	}
	status := machine.TaskWaiting
	if m.run.Children > len(m.children) {
		status = ""
	} else if m.run.Status.Ended() {
		return nil
	}
	tasks, err := c.AllTasks(ctx, m.run.ID, status, 0)
	if err != nil {
		return err
	}
	awaits := map[string]string{}
	for _, task := range tasks {
		for _, id := range task.Children {
			// A retry reopens a child that has ended.
			if !m.children[id] || id == task.Calls {
				m.children[id] = true
				t.follow(id)
			}
		}
		if awaits[task.ID] = task.Awaits; task.Awaits != "" && task.Awaits != m.awaits[task.ID] {
			who := task.Node + " " + task.ID
			if m.run.Parent != nil {
				who += " of " + childName(m.run.ID, m.run.Workflow, m.run.Title)
			}
			t.say(console.Yellow.Of("… "), console.Plain.Of("%s awaits a signal", who), console.Faint.Of(": %s", SignalCommand(t.command, m.run.ID, task.Awaits)))
		}
	}
	m.awaits = awaits
	return nil
}

// report says that a child has started, has ended, or waits for something that only an operator can give.
func (t *tree) report(m *member, run view.Run) {
	was, name := m.run, childName(run.ID, run.Workflow, run.Title)
	old := was.ID == "" && run.Ended.Before(t.since) || run.Status == was.Status && run.Ended.Equal(was.Ended)
	if m.run = run; run.Status.Ended() && old {
		return
	}
	if was.ID == "" || was.Status.Ended() {
		t.say(console.Faint.Of("… %s started", name))
	}
	details := " after " + max(0, run.Ended.Sub(run.Created)).Round(100*time.Millisecond).String()
	if run.CostUSD != nil {
		details += " · " + Dollars(run.CostUSD)
	}
	if run.Error != nil {
		details += ": " + ansi.Truncate(singleLine(run.Error.Message), 200, "…")
	}
	notice := ""
	switch run.Status {
	case machine.Completed:
		t.say(console.Green.Of("✓ "), console.Plain.Of("%s completed", name), console.Faint.Of("%s", details))
	case machine.Failed:
		t.say(console.Red.Of("✗ "), console.Plain.Of("%s failed", name), console.Faint.Of("%s", details))
	case machine.Cancelled:
		t.say(console.Yellow.Of("- "), console.Plain.Of("%s was cancelled", name), console.Faint.Of("%s", details))
	default:
		if run.HeldBy == "" && (!run.Unregistered || time.Since(m.seen) > loadGrace) {
			notice = HoldReason(run)
		}
	}
	if run.FinallyError != "" {
		notice = "Its Finally node failed: " + singleLine(run.FinallyError)
	}
	if notice != m.notice && notice != "" {
		t.say(console.Yellow.Of("%s: %s", name, notice))
	}
	m.notice = notice
}

// asks reports whether a descendant has a question. The root does not count those of a child that it has cancelled.
func (t *tree) asks() bool {
	return slices.ContainsFunc(t.open, func(id string) bool { return t.member(id).run.Requests > 0 })
}

func childName(id, workflow, title string) string {
	if title != "" {
		workflow += ": " + ansi.Truncate(singleLine(title), 60, "…")
	}
	return fmt.Sprintf("child %s (%s)", id, workflow)
}

// singleLine keeps a run's text from passing for a line of Trellis's own.
func singleLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Asker names the node that asks, with its run if that is a child other than the one in view.
func Asker(r view.Request, run string) string {
	if r.RunID == run || !strings.HasPrefix(r.RunID, machine.ChildMark) {
		return r.Node
	}
	return r.Node + " of " + childName(r.RunID, r.Workflow, r.RunTitle)
}

// SignalCommand returns the command line that sends a signal. command is how to call trellis.
func SignalCommand(command, run, key string) string {
	if strings.HasPrefix(key, "-") {
		run += " --"
	}
	if strings.ContainsFunc(key, unicode.IsControl) { // which would not be shown
		escaped := strconv.Quote(key)
		return fmt.Sprintf("%s signal %s $'%s' [VALUE]", command, run, strings.ReplaceAll(escaped[1:len(escaped)-1], "'", `\'`))
	}
	return fmt.Sprintf("%s signal %s %s [VALUE]", command, run, console.ShellQuote(key))
}
