package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// tasks returns the tasks that q selects, whether the run still holds them or has archived them into pages.
func (s *Service) tasks(ctx context.Context, id string, q machine.TaskQuery) ([]*machine.Task, *execution, error) {
	list, e, err := read(ctx, s, id, func(f *final) machine.TaskList { return f.ListTasks(q) }, protocol.QueryTasks, q)
	if err != nil {
		return nil, nil, err
	}
	tasks := list.Tasks
	s.updateSessions(ctx, e, tasks)
	slices.SortFunc(list.Pages, func(a, b machine.Page) int { return a.First - b.First })
	for _, page := range list.Pages {
		if len(tasks) == q.Limit && tasks[q.Limit-1].N < page.First {
			break
		}
		archived, err := s.archived(ctx, id, page)
		if err != nil {
			return nil, nil, err
		}
		archived = slices.DeleteFunc(archived, func(t *machine.Task) bool { return !q.Matches(t) })
		if q.WithPreviews {
			for _, t := range archived {
				t.Payload = t.Payload.Preview()
			}
		}
		tasks = append(tasks, archived...)
		slices.SortFunc(tasks, func(a, b *machine.Task) int { return a.N - b.N })
		tasks = tasks[:min(len(tasks), q.Limit)]
	}
	return tasks, e, nil
}

func (s *Service) archived(ctx context.Context, id string, page machine.Page) (tasks []*machine.Task, _ error) {
	raw, err := s.o.Values.Load(ctx, id, page.Tasks)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(raw, &tasks); err != nil {
		return nil, fmt.Errorf("reading the tasks of run %s: %w", id, err)
	}
	return tasks, nil
}

// wholeState returns a copy of a run's state, with its archived tasks among the others.
func (s *Service) wholeState(ctx context.Context, id string) (*machine.State, error) {
	shared, _, err := read(ctx, s, id, func(f *final) *machine.State { return f.State }, protocol.QueryState)
	if err != nil {
		return nil, err
	}
	state, err := copyState(shared)
	if err != nil {
		return nil, err
	}
	for _, page := range state.Pages {
		tasks, err := s.archived(ctx, id, page)
		if err != nil {
			return nil, err
		}
		state.Tasks = append(state.Tasks, tasks...)
	}
	state.Pages = nil
	slices.SortFunc(state.Tasks, func(a, b *machine.Task) int { return a.N - b.N })
	return state, nil
}

// taskPage returns one page of what q selects, and the token of the next.
func (s *Service) taskPage(ctx context.Context, id string, q machine.TaskQuery, page view.Page) ([]*machine.Task, string, error) {
	var err error
	if q.After, err = readToken[int](page.Token); err != nil {
		return nil, "", err
	}
	size := pageSize(page, 500)
	q.Limit = size + 1
	tasks, _, err := s.tasks(ctx, id, q)
	if len(tasks) <= size {
		return tasks, "", err
	}
	return tasks[:size], writeToken(tasks[size-1].N), nil
}

// Tasks returns a page of a run's tasks.
func (s *Service) Tasks(ctx context.Context, id string, q view.TaskQuery) (view.TaskList, error) {
	if !q.Status.Live() && !slices.Contains([]machine.TaskStatus{"", machine.TaskDone, machine.TaskDeadLetter, machine.TaskCancelled}, q.Status) {
		return view.TaskList{}, view.Errorf(view.CodeBadRequest,
			"unknown task status %q; use ready, running, waiting, done, dead_letter or cancelled", q.Status)
	}
	tasks, next, err := s.taskPage(ctx, id, machine.TaskQuery{Node: q.Node, Status: q.Status, WithPreviews: true}, q.Page)
	list := view.TaskList{Tasks: make([]view.Task, len(tasks)), NextPageToken: next}
	for i, preview := range previews(ctx, s.o.Values, id, tasks) {
		list.Tasks[i] = presentTask(tasks[i])
		list.Tasks[i].Preview = preview
	}
	return list, err
}

func (s *Service) task(ctx context.Context, id, task string, withValues bool) (*machine.Task, *execution, error) {
	n := machine.ParseTaskID(task)
	tasks, e, err := s.tasks(ctx, id, machine.TaskQuery{After: n - 1, Limit: 1, WithValues: withValues})
	if err != nil {
		return nil, nil, err
	}
	if len(tasks) == 0 || tasks[0].N != n {
		return nil, nil, view.Errorf(view.CodeNotFound, "run %s has no task %q; `trellis show %s` lists its tasks", id, task, id)
	}
	return tasks[0], e, nil
}

// Task returns a task with its payload, result and sessions.
func (s *Service) Task(ctx context.Context, id, task string) (view.Task, error) {
	t, _, err := s.task(ctx, id, task, true)
	if err != nil {
		return view.Task{}, err
	}
	payload, result, arrivals := t.Payload, t.Result, slices.Clone(t.Arrivals)
	values := []*wire.Value{&payload, &result}
	for i := range arrivals {
		values = append(values, &arrivals[i].Key, &arrivals[i].Value)
	}
	if err := s.o.Values.Expand(ctx, id, values...); err != nil {
		return view.Task{}, err
	}
	shown := presentTask(t)
	shown.Payload, shown.Result, shown.Sessions = payload.JSON, result.JSON, presentSessions(t)
	sessions := ownSessions(t)
	for i := range sessions {
		if shown.Sessions[i].Messages, err = s.sentMessages(ctx, id, sessions[i:]); err != nil {
			return view.Task{}, err
		}
	}
	if len(arrivals) > 0 {
		shown.Payload, err = joined(arrivals)
	}
	return shown, err
}

// joined returns the payload of a join.
func joined(arrivals []wire.Arrival) (json.RawMessage, error) {
	shown := make([]view.Arrival, 0, len(arrivals))
	for i, a := range arrivals {
		if !a.Absent {
			shown = append(shown, view.Arrival{Index: i, Key: a.Key.JSON, Value: a.Value.JSON, FromTask: a.From, Error: a.Error})
		}
	}
	return schema.Encode(shown)
}

func presentTask(t *machine.Task) view.Task {
	shown := view.Task{
		ID: machine.TaskID(t.N), Node: t.Node, Status: t.Status, Attempt: t.Attempt, Error: t.Error, Blocked: t.Blocked,
		Branch: make([]int, len(t.Branch)), Next: t.Next, Excused: t.Excused, Late: t.Late, WakesAt: t.NotBefore,
		Tolerated: t.Tolerated(), Lost: t.Lost, Children: t.Children, Changed: t.Changed(), Carried: t.Inherited,
		SessionCount: len(ownSessions(t)), LimitedUntil: t.LimitedUntil(), Created: t.Created, Started: t.Started, Ended: t.Ended, DeadMS: t.Dead.Milliseconds(),
	}
	shown.Replaced = t.Status == machine.TaskDeadLetter && t.Excused && !t.Tolerated() && !t.Finally
	for i, slot := range t.Branch {
		shown.Branch[i] = slot.Index
	}
	if t.Parent > 0 {
		shown.ParentID = machine.TaskID(t.Parent)
	}
	if t.Wait != nil {
		shown.WakesAt, shown.Awaits, shown.Calls = cmp.Or(t.Wait.Until, t.NotBefore), t.Wait.Key, t.Wait.Child
	}
	shown.Spend = view.NewSpend(t.Spend())
	return shown
}

// ownSessions leaves out those that only repeat an earlier attempt's result.
func ownSessions(t *machine.Task) []*machine.Session {
	return slices.DeleteFunc(slices.Clone(t.Sessions), func(s *machine.Session) bool { return s.Replayed })
}

func presentSessions(t *machine.Task) []view.Session {
	sessions := ownSessions(t)
	rows := make([]view.Session, len(sessions))
	for i, s := range sessions {
		p := s.Progress
		rows[i] = view.Session{
			Key: s.Key, TaskID: machine.TaskID(t.N), Node: t.Node, Attempt: s.Attempt, Agent: s.Agent, Label: s.Label,
			Profile: p.Profile, Model: p.Model, SessionID: p.SessionID, Outcome: s.Status, Error: s.Error, Turns: p.Turns, Interruptions: s.Interruptions,
			Spend: view.NewSpend(machine.Spend{CostUSD: p.CostUSD, Usage: p.Usage}), DurationMS: p.Duration.Milliseconds(), Created: s.Created,
			Context: view.Context(p.Context),
		}
		if s.Limited {
			rows[i].LimitedUntil = s.NotBefore
		}
	}
	return rows
}

// Manifest returns a run's totals, and the sessions of one page of the tasks that had any.
func (s *Service) Manifest(ctx context.Context, id string, page view.Page) (view.Manifest, error) {
	tasks, next, err := s.taskPage(ctx, id, machine.TaskQuery{WithSessions: true}, page)
	if err != nil {
		return view.Manifest{}, err
	}
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return view.Manifest{}, err
	}
	m := view.Manifest{
		RunID: id, Workflow: d.Workflow, Sessions: []view.Session{}, Nodes: map[string]view.Spend{},
		Spend: view.NewSpend(d.Spend), Children: view.NewSpend(d.ChildSpend), BudgetUSD: d.BudgetUSD, NextPageToken: next,
	}
	for _, t := range tasks {
		m.Sessions = append(m.Sessions, presentSessions(t)...)
	}
	for node, stats := range d.NodeStats {
		if stats.Spend != (machine.Spend{}) {
			m.Nodes[node] = view.NewSpend(stats.Spend)
		}
	}
	return m, nil
}
