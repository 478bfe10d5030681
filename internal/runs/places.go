package runs

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// inheritedPlaces returns the sessions of the tasks that a fork carries over, and of the children that those called.
func (s *Service) inheritedPlaces(ctx context.Context, m *machine.Machine, children map[string][]string) ([]wire.Place, error) {
	all, err := blob.ReadJSON[wire.Place](ctx, s.o.Values, m.Origin.Run, wire.PlacesStream)
	if err != nil {
		return nil, err
	}
	carried, called := map[string]bool{}, []string(nil)
	for _, t := range m.Tasks {
		if id := machine.TaskID(t.N); t.Inherited {
			carried[id], called = true, append(called, children[id]...)
		}
	}
	places, err := s.placesBelow(ctx, called)
	if err != nil {
		return nil, err
	}
	continued := map[string]bool{}
	for _, p := range all {
		if p.Inherited || (p.Run == m.Origin.Run && carried[p.Task]) {
			places = append(places, p)
		} else if p.Run == m.Origin.Run {
			continued[p.SessionID] = true
		}
	}
	for i := range places {
		places[i].Inherited, places[i].Continued = true, places[i].Continued || continued[places[i].SessionID]
	}
	catchUp(ctx, places, m.Tasks)
	return places, nil
}

// catchUp gives each place that has a worktree the last state of that, since other sessions may have gone on in it or in a copy.
func catchUp(ctx context.Context, places []wire.Place, carried []*machine.Task) {
	newest := map[string]wire.Checkpoint{}
	for _, t := range carried {
		for _, c := range t.Changes {
			if c.After.At.After(newest[c.Top].At) {
				newest[c.Top] = c.After
			}
		}
	}
	last := map[string]wire.Place{}
	note := func(branch, top, commit string) {
		p := last[branch]
		if resolved, err := filepath.EvalSymlinks(top); err == nil {
			top = resolved
		}
		if p.Commit = commit; newest[top].At.After(p.Files.At) {
			p.Files = newest[top]
		}
		last[branch] = p
	}
	for _, p := range places {
		note(p.Branch, p.Worktree, p.Commit)
		note(p.CopyOf, p.Copy, p.Commit)
	}
	for i, p := range places {
		if p.Branch == "" {
			continue
		}
		now := last[p.Branch]
		if now.Files.Head != now.Commit && !git.IsAncestor(ctx, p.Repository, now.Commit, now.Files.Head) {
			places[i].Commit, places[i].Files = now.Commit, wire.Checkpoint{}
		} else {
			places[i].Commit, places[i].Files = now.Files.Head, now.Files
		}
	}
}

// placesBelow returns the sessions of some runs and all their descendants.
func (s *Service) placesBelow(ctx context.Context, runs []string) ([]wire.Place, error) {
	found, err := each(ctx, runs, func(ctx context.Context, id string) ([]wire.Place, error) {
		own, err := blob.ReadJSON[wire.Place](ctx, s.o.Values, id, wire.PlacesStream)
		if err != nil {
			return nil, err
		}
		if e, err := s.locate(ctx, id); missing(err) || (err == nil && e.summary.Children == 0) {
			return own, nil
		}
		state, err := s.wholeState(ctx, id)
		if err != nil {
			return nil, err
		}
		below, err := s.placesBelow(ctx, slices.Sorted(maps.Keys(state.Children)))
		return append(below, own...), err
	})
	return slices.Concat(found...), err
}

// keepPlaces stores a fork's inherited sessions, and holds their branches where they then were.
func (s *Service) keepPlaces(ctx context.Context, id string, places []wire.Place) error {
	for _, p := range places {
		if _, err := os.Stat(p.Repository); p.Branch == "" || p.Commit == "" || err != nil {
			continue // a repository that is gone has no branch to merge either
		}
		if err := s.o.Worktrees.Pin(ctx, id, p.Repository, p.Branch, p.Commit); err != nil {
			s.o.Log.Warn().Err(err).Str("run", id).Str("branch", p.Branch).Msg("a fork cannot keep a branch of its original")
		}
	}
	return blob.AppendJSON(ctx, s.o.Values, id, wire.PlacesStream, places...)
}
