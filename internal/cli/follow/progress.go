package follow

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// progress shows a run by its nodes, so that a fan-out of thousands is still one line.
type progress struct {
	console *console.Console
	shown   map[string]counts
	notice  string
	summary string
	// blocked is when the run was last seen to be blocked, or zero once its end has been reported.
	blocked time.Time
}

// counts counts a node's tasks.
type counts struct{ live, done, dead, cancelled int }

func countsOf(n view.RunNode) counts {
	return counts{
		live: n.Tasks[machine.TaskReady] + n.Tasks[machine.TaskRunning] + n.Tasks[machine.TaskWaiting],
		done: n.Tasks[machine.TaskDone], dead: n.Tasks[machine.TaskDeadLetter], cancelled: n.Tasks[machine.TaskCancelled],
	}
}

func (p *progress) update(run view.Run, graph view.RunGraph) {
	slices.SortStableFunc(graph.Nodes, func(a, b view.RunNode) int {
		return cmp.Compare(machine.ParseTaskID(a.LastTaskID), machine.ParseTaskID(b.LastTaskID))
	})
	var busy, begun []string
	for _, n := range graph.Nodes {
		now, was := countsOf(n), p.shown[n.Name]
		switch {
		case now.live > 0:
			if was.live == 0 && !p.console.Live() {
				begun = append(begun, n.Name)
			}
			was.live = now.live
			if p.shown[n.Name] = was; now.live+now.done > 1 {
				busy = append(busy, fmt.Sprintf("%s %d/%d", n.Name, now.done, now.live+now.done+now.dead+now.cancelled))
			} else {
				busy = append(busy, n.Name)
			}
		case now != was:
			p.shown[n.Name] = now
			p.printEnded(n.Name, now)
		}
	}
	for _, node := range begun {
		p.console.Print(console.Faint.Of("… %s", node))
	}
	p.summary = strings.Join(busy, ", ")
	if run.Status != machine.Running {
		p.summary = string(run.Status) + " " + p.summary
	}
	if run.Ending != "" {
		p.summary += " · ending as " + string(run.Ending)
	}
	if !p.blocked.IsZero() {
		p.summary += " · blocked"
	}
	if run.CostUSD != nil {
		p.summary += " · " + Dollars(run.CostUSD)
	}
	if notice := HoldReason(run); notice != p.notice {
		if p.notice = notice; notice != "" {
			p.console.Print(console.Yellow.Of("%s", notice))
		}
	}
}

// unblockedAfter is how long a run must go on to count as no longer blocked. It is not blocked during each try.
const unblockedAfter = 5 * time.Second

// noteBlocked says once that a run is blocked, and once that it no longer is.
func (p *progress) noteBlocked(run view.Run, now time.Time) {
	switch {
	case run.Blocked != "":
		if p.blocked.IsZero() {
			p.console.Print(console.Yellow.Of("The run is blocked, and waits: %s", singleLine(run.Blocked)))
		}
		p.blocked = now
	case !p.blocked.IsZero() && (run.Status.Ended() || now.Sub(p.blocked) >= unblockedAfter):
		p.console.Print(console.Green.Of("The run is no longer blocked."))
		p.blocked = time.Time{}
	}
}

func (p *progress) printEnded(node string, t counts) {
	switch all := t.done + t.dead + t.cancelled; {
	case all == 0:
	case t.dead > 0 && all > 1:
		p.console.Print(console.Red.Of("✗ "), console.Plain.Of("%s", node), console.Faint.Of(" %d of %d failed", t.dead, all))
	case t.dead > 0:
		p.console.Print(console.Red.Of("✗ "), console.Plain.Of("%s", node))
	case t.cancelled > 0:
		p.console.Print(console.Yellow.Of("- "), console.Plain.Of("%s", node), console.Faint.Of(" %d of %d cancelled", t.cancelled, all))
	case all > 1:
		p.console.Print(console.Green.Of("✓ "), console.Plain.Of("%s", node), console.Faint.Of(" ×%d", all))
	default:
		p.console.Print(console.Green.Of("✓ "), console.Plain.Of("%s", node))
	}
}

func (p *progress) tick(run view.Run, hint string) {
	p.console.Status(console.Cyan.Of("● "), console.Plain.Of("%s", p.summary), console.Faint.Of(" · %s%s", time.Since(run.Created).Round(time.Second), hint))
}

// HoldReason says what keeps a run from continuing and what to do about it, or is empty.
func HoldReason(run view.Run) string {
	switch {
	case run.Status.Ended():
		return ""
	case run.Unregistered:
		return fmt.Sprintf("No host serves workflow %s. The run continues once you add it: trellis workflows add TARGET", run.Workflow)
	case run.Ending != "":
		return ""
	case run.HeldBy != "":
		return fmt.Sprintf("The run is held while run %s is paused or over its budget. Resume that one, or raise its budget: trellis edit %[1]s --budget USD", run.HeldBy)
	case run.OverBudget:
		return fmt.Sprintf("The run has spent its budget of %s. Raise it with: trellis edit %s --budget USD", Dollars(run.BudgetUSD), run.ID)
	case run.Status == machine.Paused:
		return "The run is paused. Continue it with: trellis resume " + run.ID
	case !run.LimitedUntil.IsZero():
		return fmt.Sprintf("An agent has met a usage limit, and goes on at %s. To try sooner: trellis retry %s", Moment(run.LimitedUntil), run.ID)
	}
	return ""
}

// Moment formats a time for a person here.
func Moment(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// Dollars formats a cost. One that no agent reported is a dash, never zero.
// It rounds a half up, with the same arithmetic as the dashboard's dollars.
func Dollars(usd *float64) string {
	switch {
	case usd == nil:
		return "-"
	case *usd > 0 && *usd < 0.0001:
		return "<$0.0001"
	case *usd > 0 && *usd < 0.01:
		return fmt.Sprintf("$%.4f", math.Round(*usd*1e4)/1e4)
	}
	return fmt.Sprintf("$%.2f", math.Round(*usd*100)/100)
}
