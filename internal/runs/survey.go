package runs

import (
	"context"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Survey is all that Temporal's lists had of runs at one time. They lag, so it is only a reason to keep something, or to look.
type Survey struct {
	s     *Service
	taken time.Time
	// executions has all of each run's, and last the newest of them.
	executions map[string][]*execution
	last       map[string]*execution
	// removed has the paths of the worktrees that were pruned.
	removed map[string]bool
}

// Survey reads every run's row.
func (s *Service) Survey(ctx context.Context) (*Survey, error) {
	v := &Survey{s: s, taken: time.Now(), executions: map[string][]*execution{}, last: map[string]*execution{}, removed: map[string]bool{}}
	for row, err := range s.rows(ctx, isRun, maxPage) {
		if err != nil {
			return nil, err
		}
		if s.tombstones.has(ctx, row.id) {
			continue
		}
		v.executions[row.run] = append(v.executions[row.run], row)
		if last := v.last[row.run]; last == nil || row.open() || !last.open() && row.closed.After(last.closed) {
			v.last[row.run] = row
		}
	}
	return v, nil
}

// families returns each run that has no ancestor left, followed by its descendants.
func (v *Survey) families() map[string][]*execution {
	families := map[string][]*execution{}
	for _, e := range v.last {
		if root := v.root(e); root == e {
			families[e.run] = append([]*execution{e}, families[e.run]...)
		} else {
			families[root.run] = append(families[root.run], e)
		}
	}
	return families
}

func (v *Survey) root(e *execution) *execution {
	for _, id := range ancestors(e.summary) {
		if above := v.last[id]; above != nil {
			return above
		}
	}
	return e
}

// descendants returns those of some ids that may be below a run, which then may refer to what they have stored.
func (v *Survey) descendants(ids []string) map[string]bool {
	size := len(machine.ChildPrefix(""))
	children := map[string][]string{} // by their parent's prefix
	for _, id := range ids {
		if strings.HasPrefix(id, machine.ChildMark) && len(id) > size && v.last[id] == nil {
			children[id[:size]] = append(children[id[:size]], id)
		}
	}
	below := map[string]bool{}
	var add func(parent string)
	add = func(parent string) {
		for _, id := range children[machine.ChildPrefix(parent)] {
			if !below[id] {
				below[id] = true
				add(id)
			}
		}
	}
	for id := range v.last {
		add(id)
	}
	return below
}

// Has reports whether a run exists, and was not pruned or in a dry run would not be.
func (v *Survey) Has(ctx context.Context, id string) (bool, error) {
	if v.executions[id] != nil {
		return v.last[id] != nil, nil
	}
	e, err := v.s.locateIfAny(ctx, id)
	return e != nil, err
}

// HasWorktree is Has for the worktree at a path.
func (v *Survey) HasWorktree(path string) bool { return !v.removed[path] && git.Exists(path) }

// Oldest returns when the oldest run was created, or with none the time of the survey.
func (v *Survey) Oldest() time.Time {
	oldest := v.taken
	for _, e := range v.last {
		if e.summary.Created.Before(oldest) {
			oldest = e.summary.Created
		}
	}
	return oldest
}

// Inherited returns the ids of the agents' sessions that forks may yet copy.
func (v *Survey) Inherited(ctx context.Context) (map[string]bool, error) {
	ids := map[string]bool{}
	for _, e := range v.last {
		if e.summary.Origin == nil {
			continue
		}
		places, err := blob.ReadJSON[wire.Place](ctx, v.s.o.Values, e.run, wire.PlacesStream)
		if err != nil {
			return nil, err
		}
		for _, p := range places {
			ids[p.SessionID] = true
		}
	}
	return ids, nil
}
