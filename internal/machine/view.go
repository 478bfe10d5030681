package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// RunStatus is the state of a run.
type RunStatus string

// The states of a run.
const (
	Queued    RunStatus = "queued"
	Running   RunStatus = "running"
	Waiting   RunStatus = "waiting"
	Paused    RunStatus = "paused"
	Completed RunStatus = "completed"
	Failed    RunStatus = "failed"
	Cancelled RunStatus = "cancelled"
)

// Ended reports whether a run in this state moves only if an operator reopens it.
func (s RunStatus) Ended() bool { return s == Completed || s == Failed || s == Cancelled }

// The codes of a Failure.
const (
	CodeDeadLetter     = "dead_letter"
	CodeTaskCancelled  = "task_cancelled"
	CodeJoinIncomplete = "join_incomplete"
)

// Failure says why a run failed.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Task is the task to retry, if one is to blame.
	Task string `json:"task,omitempty"`
}

// Summary is a run at a glance, small enough for a Temporal memo.
type Summary struct {
	ID        string    `json:"id"`
	Workflow  string    `json:"workflow"`
	Version   string    `json:"version"`
	Title     string    `json:"title,omitempty"`
	Workspace string    `json:"workspace,omitempty"`
	Status    RunStatus `json:"status"`
	Error     *Failure  `json:"error,omitempty"`
	Created   time.Time `json:"created"`
	Ended     time.Time `json:"ended,omitzero"`
	Pool      string    `json:"pool,omitempty"`
	Position  float64   `json:"position"`
	Spend
	BudgetUSD *float64 `json:"budget_usd,omitempty"`
	// OverBudget says that the run is paused until its budget is raised.
	OverBudget bool `json:"over_budget,omitempty"`
	// Blocked says why some of the run's work cannot go on, for a fault that is not its own.
	Blocked string `json:"blocked,omitempty"`
	// LimitedUntil is the first end of a usage limit that a session waits for.
	LimitedUntil time.Time `json:"limited_until,omitzero"`
	// Nodes names up to eight nodes that have live tasks.
	Nodes    []string `json:"nodes,omitempty"`
	Requests int      `json:"requests,omitempty"`
	Tasks    int      `json:"tasks"`

	// Parent is set for a child run, and HeldBy while an ancestor is paused or over its budget.
	Parent *Caller `json:"parent,omitempty"`
	HeldBy string  `json:"held_by,omitempty"`
	// Children counts the runs that this one has called, and ChildRequests the open requests of all its descendants.
	Children      int `json:"children,omitempty"`
	ChildRequests int `json:"child_requests,omitempty"`
	// Signals counts those that no task has taken.
	Signals int `json:"signals,omitempty"`
	// Ending is how the run will end once its Finally node is done.
	Ending       RunStatus `json:"ending,omitempty"`
	FinallyError string    `json:"finally_error,omitempty"`
	// Branch is set for a run in a worktree of its own, and Origin for a fork.
	Branch  string       `json:"branch,omitempty"`
	Origin  *Origin      `json:"origin,omitempty"`
	Trigger wire.Trigger `json:"trigger,omitzero"`
	By      string       `json:"by,omitempty"`
	// Entered lets a reader that has seen the newest entry do without a query.
	Entered EntryRange `json:"entered,omitzero"`
}

// Detail is a run without its tasks.
type Detail struct {
	Summary
	Input wire.Value `json:"input,omitzero"`
	// Output is set once the run has completed. One element is the output itself; any other number, an array.
	Output    []wire.Value          `json:"output,omitempty"`
	Graph     wire.Graph            `json:"graph"`
	NodeStats map[string]*NodeStats `json:"node_stats"`
	Joins     []JoinProgress        `json:"joins,omitempty"`
	// ChildSpend is the part of Spend that is the descendants'.
	ChildSpend Spend `json:"child_spend,omitzero"`
	// Tolerated counts the tasks that died in a branch without which a join has gone on.
	Tolerated int `json:"tolerated,omitempty"`
	// Excused has the dead letters that are no longer failures, by node.
	Excused map[string]Excused `json:"excused,omitempty"`
	// Change, Phases and Timed are as in State.
	Change *wire.Change `json:"change,omitempty"`
	Phases Phases       `json:"phases,omitempty"`
	Timed  time.Time    `json:"timed,omitzero"`
	// Jobs has the sessions that have a job under way, by key, as far as the run has heard from them.
	Jobs map[string]Heard `json:"jobs,omitempty"`
}

// Excused counts a node's dead letters that a join has tolerated, and those whose branch has been done again from a new task.
type Excused struct {
	Tolerated int `json:"tolerated,omitempty"`
	Replaced  int `json:"replaced,omitempty"`
}

// Heard is a session's last checkpoint, as it concerns the run's totals.
type Heard struct {
	Node string `json:"node"`
	Seq  int    `json:"seq"`
	Spend
}

// Update adds to the totals what a running job has spent since the run last heard from it. It is for an open run's Detail, which is a copy.
func (d *Detail) Update(key string, p wire.Progress) {
	if heard, ok := d.Jobs[key]; ok && p.Seq > heard.Seq {
		d.add(heard.Spend, spendOf(p))
		d.NodeStats[heard.Node].Spend.add(heard.Spend, spendOf(p))
	}
}

// JoinProgress says how full a join is, over all the open frames that have reached it.
type JoinProgress struct {
	Node    string `json:"node"`
	Arrived int    `json:"arrived"`
	Of      int    `json:"of"`
}

// TaskID spells a task's number.
func TaskID(n int) string { return "t" + strconv.Itoa(n) }

// ParseTaskID reverses TaskID. It returns 0 for anything else.
func ParseTaskID(id string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "t"))
	if n <= 0 || TaskID(n) != id {
		return 0
	}
	return n
}

// ReviewTask returns the task whose changes a question follows, or "" if they are the whole run's. It is false if it follows none.
func (r *Request) ReviewTask() (string, bool) {
	if r.Review > 0 {
		return TaskID(r.Review), true
	}
	return "", r.Review == wholeRun
}

// RunOfRequest returns the id of the run that a request id belongs to, or "".
func RunOfRequest(id string) string {
	return id[:max(0, strings.LastIndexByte(id, '.'))]
}

// Status returns the run's state.
func (m *Machine) Status() RunStatus {
	switch {
	case m.ending():
		return Running
	case m.live.len() == 0:
		return m.outcome()
	case m.held():
		return Paused
	case len(m.Requests)+m.childRequests() > 0 && m.waitsOnlyForPeople():
		return Waiting
	case m.Pool != "" && !m.Started:
		return Queued
	}
	return Running
}

// outcome is how a run that has no more work ends.
func (m *Machine) outcome() RunStatus {
	switch {
	case m.Cancelled:
		return Cancelled
	case m.failure() != nil:
		return Failed
	}
	return Completed
}

func (m *Machine) waitsOnlyForPeople() bool {
	underWay := m.underWay()
	for t := range m.live.all() {
		if t.limited() && underWay[t.Node] >= t.limit {
			continue
		}
		if t.Status != TaskWaiting || !t.Wait.effect().asks(m, t) {
			return false
		}
	}
	return true
}

// Summary returns the run at a glance.
func (m *Machine) Summary() Summary {
	s := Summary{
		ID: m.ID, Workflow: m.Graph.Name, Version: m.Graph.Version, Title: m.Title, Workspace: m.Workspace, Trigger: m.Trigger, By: m.By,
		Status: m.Status(), Created: m.Created, Ended: m.Ended, Pool: m.Pool, Position: m.Position,
		Spend: m.Spend, BudgetUSD: m.BudgetUSD, Requests: len(m.Requests), Tasks: m.LastTask,
		Children: len(m.Children), ChildRequests: m.childRequests(), Signals: len(m.Signals), FinallyError: clip.Head(m.finallyError(), 1000),
	}
	if s.Branch, s.Origin = m.Branch, m.Origin; m.Origin != nil {
		s.Tasks -= m.Origin.Gaps
	}
	if m.Format > 2 {
		s.Entered = m.Entered
	}
	if m.Parent != nil {
		s.Parent = new(m.Parent.Caller)
	}
	if s.Status == Paused {
		s.HeldBy = m.inherited().HeldBy
	}
	if m.ending() {
		s.Ending = m.outcome()
	}
	s.OverBudget = s.Status == Paused && m.OverBudget()
	s.Blocked, s.LimitedUntil = m.blocked(), m.limitedUntil()
	if s.Status == Failed {
		s.Error = m.failure()
	}
	for _, node := range sortedKeys(m.NodeStats) {
		n := m.NodeStats[node].Tasks
		if n[TaskReady]+n[TaskRunning]+n[TaskWaiting] > 0 && len(s.Nodes) < 8 {
			s.Nodes = append(s.Nodes, node)
		}
	}
	return s
}

// Detail returns the run without its tasks.
func (m *Machine) Detail() Detail {
	d := Detail{
		Summary: m.Summary(), Input: m.Input, Graph: m.Graph, NodeStats: m.NodeStats, Excused: map[string]Excused{},
		Change: m.Change, Phases: m.Phases, Timed: m.Timed,
	}
	if d.Status == Completed {
		d.Output = m.Output()
	}
	for _, a := range m.activities {
		if s := a.session; s != nil {
			if d.Jobs == nil {
				d.Jobs = map[string]Heard{}
			}
			d.Jobs[s.Key] = Heard{a.task.Node, s.Progress.Seq, spendOf(s.Progress)}
		}
	}
	for _, id := range sortedKeys(m.Children) {
		d.ChildSpend.add(Spend{}, m.Children[id].Spend)
	}
	for _, t := range m.Tasks {
		if t.Tolerated() {
			d.Tolerated++
		}
		// The last Finally task fails no run, but nothing has made up for it.
		if t.Status == TaskDeadLetter && t.Excused && t.N != m.Finally {
			n := d.Excused[t.Node]
			if t.Tolerated() {
				n.Tolerated++
			} else {
				n.Replaced++
			}
			d.Excused[t.Node] = n
		}
	}
	for _, id := range sortedKeys(m.Frames) {
		for _, p := range m.Frames[id].progress() {
			if i := slices.IndexFunc(d.Joins, func(j JoinProgress) bool { return j.Node == p.Node }); i >= 0 {
				d.Joins[i].Arrived += p.Arrived
				d.Joins[i].Of += p.Of
			} else {
				d.Joins = append(d.Joins, p)
			}
		}
	}
	return d
}

// Output returns the values with which branches have ended, in branch order.
func (m *Machine) Output() []wire.Value {
	ends := slices.Clone(m.BranchEnds)
	slices.SortStableFunc(ends, func(a, b BranchEnd) int { return compareBranches(a.Branch, b.Branch) })
	values := make([]wire.Value, len(ends))
	for i, e := range ends {
		values[i] = e.Value
	}
	return values
}

// failure says why a run with no live task has failed, or is nil. It does not
// depend on the order in which tasks ended.
func (m *Machine) failure() *Failure {
	if m.dead.len() > 0 {
		t := slices.MinFunc(slices.Collect(m.dead.all()), blameOrder)
		f := &Failure{Code: CodeDeadLetter, Task: TaskID(t.N), Message: fmt.Sprintf("node %s: %s", t.Node, clip.Head(t.Error, 1000))}
		if t.Status == TaskCancelled {
			f.Code = CodeTaskCancelled
		}
		if others := m.dead.len() - 1; others > 0 {
			f.Message += fmt.Sprintf(" (and %d more)", others)
		}
		return f
	}
	// An inner frame that is stuck leaves the outer ones short too, so name the innermost.
	var stuck *Frame
	for _, id := range sortedKeys(m.Frames) {
		f := m.Frames[id]
		if len(f.progress()) > 0 && (stuck == nil ||
			cmp.Or(len(stuck.Branch)-len(f.Branch), compareBranches(f.Branch, stuck.Branch)) < 0) {
			stuck = f
		}
	}
	if stuck == nil && m.CloseError != "" {
		return &Failure{Code: CodeNotCommitted, Message: clip.Head(m.CloseError, 1000)}
	} else if stuck == nil {
		return nil
	}
	p := stuck.progress()[0]
	return &Failure{Code: CodeJoinIncomplete, Message: fmt.Sprintf(
		"join %s has %d of %d branches; the others ended or went to another join", p.Node, p.Arrived, p.Of)}
}

// blameOrder puts dead letters before cancellations, and then follows branch order.
func blameOrder(a, b *Task) int {
	return cmp.Or(cmp.Compare(b.Status, a.Status), compareBranches(a.Branch, b.Branch))
}

func compareBranches(a, b []BranchIndex) int {
	return slices.CompareFunc(a, b, func(x, y BranchIndex) int { return x.Index - y.Index })
}

// sortedKeys is the only way in which this package walks a map.
//
//workflowcheck:ignore
func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
