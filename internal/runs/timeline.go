package runs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/timeline"
	"github.com/trellis-flow/trellis/internal/view"
)

// A timeline covers at most so many tasks and descendants. timelineReaders bounds the runs that are read at once.
const maxTimelineTasks, maxTimelineRuns, timelineReaders = 50_000, 200, 8

// Timeline says where the time of a run and its descendants went.
func (s *Service) Timeline(ctx context.Context, id string) (view.Timeline, error) {
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return view.Timeline{}, err
	}
	if d.Tasks > maxTimelineTasks {
		return view.Timeline{}, view.Errorf(view.CodeTooLarge, "run %s has %d tasks, and a timeline covers at most %d; the list of its tasks has their times", id, d.Tasks, maxTimelineTasks)
	}
	root := &timeline.Run{Detail: d}
	if root.Tasks, err = s.allTasks(ctx, id); err != nil {
		return view.Timeline{}, err
	}
	runs, omitted, err := s.timedDescendants(ctx, root)
	if err != nil {
		return view.Timeline{}, err
	}
	shown := timeline.Of(root, runs, time.Now())
	shown.OmittedRuns = omitted
	return shown, nil
}

// timedDescendants reads a generation at a time, and in each first the children of the tasks that took longest.
func (s *Service) timedDescendants(ctx context.Context, root *timeline.Run) (runs map[string]*timeline.Run, omitted int, _ error) {
	runs, room := map[string]*timeline.Run{}, maxTimelineTasks-len(root.Tasks)
	for parents := []*timeline.Run{root}; len(parents) > 0; {
		ids := childrenByWait(parents)
		read := make([]*timeline.Run, min(len(ids), maxTimelineRuns-len(runs)))
		omitted += len(ids) - len(read)
		err := eachChild(len(read), func(i int) error {
			d, _, err := s.detail(ctx, ids[i])
			if err == nil {
				read[i] = &timeline.Run{Detail: d}
			}
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		parents = nil
		for _, r := range read {
			if r != nil && r.Summary.Tasks > room {
				omitted++
			} else if r != nil {
				room, runs[r.ID], parents = room-r.Summary.Tasks, r, append(parents, r)
			}
		}
		err = eachChild(len(parents), func(i int) (err error) {
			parents[i].Tasks, err = s.allTasks(ctx, parents[i].ID)
			return err
		})
		if err != nil {
			return nil, 0, err
		}
	}
	return runs, omitted, nil
}

// eachChild does n reads. A child that has yet to start, or is gone, is no error.
func eachChild(n int, read func(i int) error) error {
	var g errgroup.Group
	g.SetLimit(timelineReaders)
	for i := range n {
		g.Go(func() error {
			if err := read(i); !missing(err) {
				return err
			}
			return nil
		})
	}
	return g.Wait()
}

func childrenByWait(parents []*timeline.Run) (ids []string) {
	var callers []*machine.Task
	for _, r := range parents {
		for _, t := range r.Tasks {
			if len(t.Children) > 0 {
				callers = append(callers, t)
			}
		}
	}
	now := time.Now()
	took := func(t *machine.Task) time.Duration { return cmp.Or(t.Ended, now).Sub(t.Started) }
	slices.SortStableFunc(callers, func(a, b *machine.Task) int { return cmp.Compare(took(b), took(a)) })
	for _, t := range callers {
		ids = append(ids, t.Children...)
	}
	return ids
}

// allTasks reads a page at a time, which keeps each reply to a query small.
func (s *Service) allTasks(ctx context.Context, id string) (all []*machine.Task, _ error) {
	for q := (machine.TaskQuery{Limit: maxPage}); ; q.After = all[len(all)-1].N {
		tasks, _, err := s.tasks(ctx, id, q)
		if all = append(all, tasks...); err != nil || len(tasks) < q.Limit {
			return all, err
		}
	}
}
