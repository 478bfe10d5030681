package runs

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// maxNamed bounds the checkouts and the tasks that a diff names.
const maxNamed = 100

// diffCursor pins the trees of a diff, so that all its pages are of one moment.
type diffCursor struct {
	Dir  string `json:"dir"`
	From string `json:"from"`
	To   string `json:"to"`
	Live bool   `json:"live,omitempty"`
	Skip int    `json:"skip"`
}

// work is what was done in one checkout. If it is live, its After may be out of date, unless it is fresh.
type work struct {
	wire.Change
	live, fresh bool
}

// Diff returns a page of what a run or a task has changed.
func (s *Service) Diff(ctx context.Context, id string, q view.DiffQuery) (view.Diff, error) {
	at, err := readToken[diffCursor](q.Token)
	if err != nil || at.Skip < 0 {
		return view.Diff{}, errBadToken()
	}
	tasks, err := s.tasksWithChanges(ctx, id)
	if err != nil {
		return view.Diff{}, err
	}
	var all []*work
	if q.Task != "" {
		all, err = s.workOfTask(ctx, id, q.Task)
	} else {
		all, err = s.workOfRun(ctx, id, tasks)
	}
	if err != nil || len(all) == 0 {
		return view.Diff{Files: []view.FileDiff{}, Note: s.whyNoCheckpoint(id, q.Task)}, err
	}
	if q.Token != "" {
		q.Dir = at.Dir
	}
	w, err := s.chooseWork(ctx, id, all, q)
	if err != nil {
		return view.Diff{}, err
	}
	if _, err := os.Stat(w.Repository); err != nil {
		return view.Diff{}, view.Errorf(view.CodeConflict,
			"this host cannot see the repository %s, which has the checkpoints of run %s; ask a host that can", w.Repository, id)
	}
	trees := checkpoint.Range{Repository: w.Repository, From: at.From, To: at.To}
	if q.Token == "" {
		s.refresh(ctx, id, w)
		trees, err = s.o.Checkpoints.Range(ctx, id, w.Change)
		at = diffCursor{Dir: w.Top, From: trees.From, To: trees.To, Live: w.fresh}
	}
	var d view.Diff
	if err == nil {
		d, err = s.o.Checkpoints.Diff(ctx, trees, checkpoint.Selection{Skip: at.Skip, Limit: pageSize(q.Page, 100), Path: q.Path, Stat: q.Stat})
	}
	switch {
	case errors.Is(err, checkpoint.ErrGone) && q.Token != "":
		return d, errBadToken()
	case errors.Is(err, checkpoint.ErrGone):
		return d, view.Errorf(view.CodeConflict, "the repository %s, as this host sees it, does not have the checkpoints of run %s; "+
			"ask the host that took them, unless they were removed", w.Repository, id)
	case err != nil && ctx.Err() == nil:
		return d, view.Errorf(view.CodeConflict, "cannot compare the checkpoints of run %s in %s: %v", id, w.Top, err)
	case err != nil:
		return d, err
	}
	d.Dir, d.Live, d.Dirs = w.Top, at.Live, changedDirs(all, w)
	d.Note = strings.Join(slices.DeleteFunc([]string{d.Note, gaps(tasks, q.Task, w, at.Live), s.maskDiff(d.Files)}, func(s string) bool { return s == "" }), "; ")
	if q.Task != "" {
		d.SharedWith = sharedWith(tasks, q.Task, w)
	}
	if at.Skip += len(d.Files); q.Path == "" && at.Skip < d.Total.Files {
		d.NextPageToken = writeToken(at)
	}
	return d, nil
}

// maskDiff masks secrets in patches, and returns a note if there were any.
func (s *Service) maskDiff(files []view.FileDiff) (note string) {
	secrets := s.o.Values.Secrets
	for i := range files {
		f := &files[i]
		exact, _ := base64.StdEncoding.DecodeString(f.PatchBase64) // it was encoded here
		patch, maskedBytes := secrets.Mask(f.Patch), secrets.Mask(string(exact))
		if f.Masked = patch != f.Patch || maskedBytes != string(exact); f.Masked {
			f.Patch, f.PatchBase64 = patch, base64.StdEncoding.EncodeToString([]byte(maskedBytes))
			note = view.MaskedNote
		}
	}
	return note
}

// gaps says what a diff lacks for want of a checkpoint, or returns "".
func gaps(tasks []*machine.Task, task string, w *work, live bool) string {
	const why = "it may be about to be taken; otherwise the run's log says why, unless its host was lost"
	if live {
		return ""
	} else if w.After.Tree == "" {
		return "there is a checkpoint from before the work, but none from after it; " + why
	}
	for _, t := range tasks {
		unfinished := func(c wire.Change) bool {
			return !c.Aside && c.Top == w.Top && c.After.Tree == "" && !c.Before.At.Before(w.After.At)
		}
		if task == "" && slices.ContainsFunc(t.Changes, unfinished) {
			return fmt.Sprintf("there is no checkpoint from after task %s; %s", machine.TaskID(t.N), why)
		}
	}
	return ""
}

func (s *Service) whyNoCheckpoint(id, task string) string {
	what := "run " + id
	if task != "" {
		what = "task " + task
	}
	if !s.o.Checkpoints.Enabled() {
		return what + " has no checkpoint, and the setting checkpoints is false"
	}
	return what + " has no checkpoint; they are taken around agent sessions and nodes with graph.Checkpoint(), " +
		"in a git repository, and the run's log names any that failed; a child run has a diff of its own"
}

func (s *Service) tasksWithChanges(ctx context.Context, id string) (all []*machine.Task, _ error) {
	for q := (machine.TaskQuery{WithChanges: true, Limit: maxPage}); ; q.After = all[len(all)-1].N {
		tasks, _, err := s.tasks(ctx, id, q)
		if all = append(all, tasks...); err != nil || len(tasks) < q.Limit {
			return all, err
		}
	}
}

func (s *Service) workOfTask(ctx context.Context, id, task string) (all []*work, _ error) {
	t, _, err := s.task(ctx, id, task, false)
	if err != nil {
		return nil, err
	}
	for _, c := range t.Changes {
		if !c.Aside {
			all = append(all, &work{Change: c, live: t.Status.Live()})
		}
	}
	if len(all) == 0 { // the run hears of a node's checkpoint only when its first step ends
		if c := s.o.Checkpoints.Find(ctx, wire.TaskRef{Run: id}, checkpoint.TaskName(task)); c != nil {
			all = append(all, &work{Change: *c, live: t.Status.Live()})
		}
	}
	return all, nil
}

// workOfRun returns the workspace's first, and spans the work of all tasks in each other checkout.
func (s *Service) workOfRun(ctx context.Context, id string, tasks []*machine.Task) (all []*work, _ error) {
	d, _, err := s.detail(ctx, id)
	if err != nil {
		return nil, err
	}
	if d.Change != nil {
		all = append(all, &work{Change: *d.Change, live: !d.Status.Ended()})
	}
	byTop := map[string]*work{}
	for _, t := range tasks {
		for _, c := range t.Changes {
			if c.Workspace || (d.Change != nil && c.Top == d.Change.Top) {
				continue
			}
			w := byTop[c.Top]
			if w == nil {
				w = &work{Change: c}
				all, byTop[c.Top] = append(all, w), w
			}
			w.Change, w.live = w.Span(c), w.live || t.Status.Live()
		}
	}
	return all, nil
}

// refresh gives live work the files as they are now, if it can. Otherwise its last checkpoint has to do.
func (s *Service) refresh(ctx context.Context, id string, w *work) {
	if !w.live || w.fresh {
		return
	}
	var err error
	if w.Change, err = s.o.Checkpoints.Now(ctx, id, w.Change); err != nil {
		s.o.Log.Debug().Err(err).Str("run", id).Str("dir", w.Top).Msg("cannot read the files of work that is under way")
	}
	w.live, w.fresh = err == nil, err == nil
}

// mayHaveChanged is true of live work that has not been looked at.
func (w *work) mayHaveChanged() bool { return w.Changed() || (w.live && !w.fresh) }

// chooseWork returns the checkout that q names, or the workspace's if it has changed, or else the last that has.
func (s *Service) chooseWork(ctx context.Context, id string, all []*work, q view.DiffQuery) (*work, error) {
	if q.Dir != "" {
		var tops []string
		for _, w := range all {
			if tops = append(tops, w.Top); w.Top == q.Dir {
				return w, nil
			}
		}
		if q.Token != "" {
			return nil, errBadToken()
		}
		if len(tops) > 5 {
			tops = append(tops[:5], fmt.Sprintf("and %d more", len(tops)-5))
		}
		return nil, view.Errorf(view.CodeNotFound, "there is no checkpoint of %q; there are some of %s", q.Dir, strings.Join(tops, ", "))
	}
	usual := all[len(all)-1]
	if i := slices.IndexFunc(all, func(w *work) bool { return w.Workspace }); i >= 0 {
		usual = all[i]
		if s.refresh(ctx, id, usual); usual.Changed() {
			return usual, nil
		}
	}
	for _, w := range slices.Backward(all) {
		if w.mayHaveChanged() {
			return w, nil
		}
	}
	return usual, nil
}

func changedDirs(all []*work, shown *work) (dirs []string) {
	others := false
	for _, w := range all {
		if w.mayHaveChanged() && len(dirs) < maxNamed {
			dirs, others = append(dirs, w.Top), others || w != shown
		}
	}
	if !others {
		return nil
	}
	return dirs
}

// sharedWith returns the other tasks whose work in a checkout overlapped with w.
func sharedWith(tasks []*machine.Task, task string, w *work) (ids []string) {
	until := func(c wire.Change, live bool) time.Time {
		if live {
			return time.Now()
		}
		return c.Last().At
	}
	for _, t := range tasks {
		overlaps := func(c wire.Change) bool {
			return !c.Aside && c.Top == w.Top && c.Before.At.Before(until(w.Change, w.live)) && w.Before.At.Before(until(c, t.Status.Live()))
		}
		if id := machine.TaskID(t.N); id != task && len(ids) < maxNamed && slices.ContainsFunc(t.Changes, overlaps) {
			ids = append(ids, id)
		}
	}
	return ids
}
