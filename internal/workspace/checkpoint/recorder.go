// Package checkpoint records the files of a git checkout, in a store inside its git directory that no ref reaches.
//
// A checkpoint is a tree of the files as they are on disk, those of submodules included: no filter or conversion of line ends applies.
package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Recorder takes the checkpoints of a host's runs. A nil one takes none.
type Recorder struct {
	// Values takes the work log, and the list of the repositories in which a run has checkpoints.
	Values blob.Values
	// Off stops new checkpoints. Those that exist are still read and deleted.
	Off bool
	Log zerolog.Logger

	makeCache sync.Once
	listings  *lru.Cache[Range, *listing]
}

// TaskName is the name of the change of a task whose node has graph.Checkpoint.
func TaskName(task string) string { return "task/" + task }

// Enabled reports whether new checkpoints are taken.
func (r *Recorder) Enabled() bool { return r != nil && !r.Off }

// holdersStream has a holder for each repository in which a run has checkpoints. The first for a repository counts.
const holdersStream = "checkpoints"

// holder is a run's name in one store. It is random, since two namespaces can use one repository and the same id.
type holder struct {
	Repository string `json:"repository"`
	Name       string `json:"name"`
}

func (h holder) store() store { return storeOf(h.Repository) }

func (r *Recorder) holders(ctx context.Context, run string) ([]holder, error) {
	return blob.ReadJSON[holder](ctx, r.Values, run, holdersStream)
}

// holder returns a run's holder in a repository, which it makes if need be.
func (r *Recorder) holder(ctx context.Context, run, repository string) (holder, error) {
	for added := false; ; added = true {
		all, err := r.holders(ctx, run)
		if err != nil {
			return holder{}, err
		}
		if i := slices.IndexFunc(all, func(h holder) bool { return h.Repository == repository }); i >= 0 {
			return all[i], nil
		} else if added {
			return holder{}, fmt.Errorf("run %s is being deleted", run)
		}
		if err := blob.AppendJSON(ctx, r.Values, run, holdersStream, holder{repository, rand.Text()}); err != nil {
			return holder{}, err
		}
	}
}

func (h holder) load(name string) *wire.Change {
	var c wire.Change
	if raw, err := os.ReadFile(h.store().path("holders", h.Name, digest(name)+".json")); err != nil || json.Unmarshal(raw, &c) != nil {
		return nil
	}
	return &c
}

func (h holder) save(name string, c *wire.Change) error {
	raw, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return h.store().write(raw, "holders", h.Name, digest(name)+".json")
}

// Begin records the checkout around dir, or finds the checkpoint that the run already has under name.
// It returns nil if there can be none, and has then logged why, unless dir is in no repository.
func (r *Recorder) Begin(ctx context.Context, ref wire.TaskRef, name, dir string) *wire.Change {
	if !r.Enabled() {
		return nil
	}
	change, err := r.begin(ctx, ref, name, dir)
	if err != nil {
		if !errors.Is(err, errNoRepository) && ctx.Err() == nil {
			r.failed(ctx, ref, dir, err)
		}
		return nil
	}
	return change
}

func (r *Recorder) begin(ctx context.Context, ref wire.TaskRef, name, dir string) (*wire.Change, error) {
	c, err := locate(ctx, dir)
	if err != nil {
		return nil, err
	}
	h, err := r.holder(ctx, ref.Run, c.repository)
	if err != nil {
		return nil, err
	}
	if change := h.load(name); change != nil && change.Top == c.top {
		return change, nil
	}
	if prefix, _ := c.prefix(dir); c.ignores(ctx, prefix) {
		return nil, fmt.Errorf("the repository at %s ignores that directory", c.top)
	}
	change := &wire.Change{Repository: c.repository, Top: c.top}
	change.Prefix, change.Workspace = c.prefix(ref.Workspace)
	if change.Before, err = r.take(ctx, ref, h, c); err != nil {
		return nil, err
	}
	return change, h.save(name, change)
}

// endLimit bounds a checkpoint that nothing can cancel.
const endLimit = 5 * time.Minute

// End records the files again, as the After of the change that Begin gave a name, even if ctx has ended.
// It returns nil if there is no such change. If it fails, it logs why, and returns the change as it was.
func (r *Recorder) End(ctx context.Context, ref wire.TaskRef, name string) *wire.Change {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endLimit)
	defer cancel()
	h, change := r.find(ctx, ref, name)
	if change == nil || r.Off {
		return change
	}
	ended := *change
	c, err := checkoutOf(ctx, ended)
	if err == nil {
		ended.After, err = r.take(ctx, ref, h, c)
	}
	if err == nil {
		err = h.save(name, &ended)
	}
	if err != nil {
		r.failed(ctx, ref, change.Top, err)
		return change
	}
	return &ended
}

// Find returns the change that Begin gave a name, as End last left it, or nil.
func (r *Recorder) Find(ctx context.Context, ref wire.TaskRef, name string) *wire.Change {
	_, change := r.find(ctx, ref, name)
	return change
}

func (r *Recorder) find(ctx context.Context, ref wire.TaskRef, name string) (holder, *wire.Change) {
	if r == nil {
		return holder{}, nil
	}
	all, err := r.holders(ctx, ref.Run)
	if err != nil {
		r.failed(ctx, ref, ref.Workspace, err)
	}
	for _, h := range all {
		if change := h.load(name); change != nil {
			return h, change
		}
	}
	return holder{}, nil
}

// checkoutOf returns the checkout of a change, unless it is gone.
func checkoutOf(ctx context.Context, change wire.Change) (checkout, error) {
	c, err := locate(ctx, change.Top)
	if errors.Is(err, errNoRepository) || (err == nil && (c.top != change.Top || c.repository != change.Repository)) {
		err = errors.New("it is no longer a checkout of its repository")
	}
	return c, err
}

// take records a checkout for a holder. A run's log names each file that is left out, once. With no run in ref, it logs nothing.
func (r *Recorder) take(ctx context.Context, ref wire.TaskRef, h holder, c checkout) (wire.Checkpoint, error) {
	s := h.store()
	unlock, err := s.share(ctx)
	if err != nil {
		return wire.Checkpoint{}, err
	}
	defer unlock()
	snap, err := s.snapshot(ctx, c)
	if err == nil {
		err = s.hold(h.Name, snap.Tree)
	}
	if err != nil || ref.Run == "" {
		return snap.Checkpoint, err
	}
	slices.SortFunc(snap.omitted, func(a, b omission) int { return cmp.Compare(a.path, b.path) })
	var news []string
	for _, o := range snap.omitted {
		mark := s.path("holders", h.Name, digest(o.path)+".omitted")
		if os.MkdirAll(s.path("holders", h.Name), 0o777) == nil && os.Mkdir(mark, 0o777) == nil {
			news = append(news, strconv.Quote(o.path)+" ("+o.reason+")")
		}
	}
	for some := range slices.Chunk(news, 20) {
		r.logf(ctx, ref, "checkpoints leave out %s", strings.Join(some, ", "))
	}
	return snap.Checkpoint, nil
}

func (r *Recorder) failed(ctx context.Context, ref wire.TaskRef, dir string, err error) {
	r.Log.Warn().Err(err).Str("run", ref.Run).Str("dir", dir).Msg("cannot take a checkpoint")
	r.logf(ctx, ref, "no checkpoint of %s: %v", dir, err)
}

func (r *Recorder) logf(ctx context.Context, ref wire.TaskRef, format string, args ...any) {
	err := r.Values.Log(context.WithoutCancel(ctx), ref.Run, ref.LogEntry(wire.FromEngine, fmt.Sprintf(format, args...)))
	if err != nil {
		r.Log.Warn().Err(err).Str("run", ref.Run).Msg("cannot write to the work log")
	}
}

// Keep has a run hold the checkpoints of some changes, whatever becomes of the run that took them.
// It passes over those that are gone, or whose repository is.
func (r *Recorder) Keep(ctx context.Context, run string, changes []wire.Change) error {
	if r == nil {
		return nil
	}
	trees := map[string][]string{}
	for _, c := range changes {
		trees[c.Repository] = append(trees[c.Repository], c.Before.Tree, c.Last().Tree)
	}
	for repository, ids := range trees {
		if !git.Exists(string(storeOf(repository))) {
			continue
		}
		h, err := r.holder(ctx, run, repository)
		if err == nil {
			err = h.keep(ctx, ids)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h holder) keep(ctx context.Context, trees []string) error {
	unlock, err := h.store().share(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	held, err := h.store().held()
	for _, tree := range trees {
		if err == nil && held[tree] {
			err = h.store().hold(h.Name, tree)
		}
	}
	return err
}
