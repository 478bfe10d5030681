package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// freeLimit is how long a deletion spends on freeing space. What it has not freed by then goes with the next.
const freeLimit = 30 * time.Second

// Delete deletes the checkpoints of a run that no other holds. It comes before the run's blobs go.
func (r *Recorder) Delete(ctx context.Context, run string) error {
	ctx, cancel := context.WithTimeout(ctx, freeLimit)
	defer cancel()
	return r.Release(ctx, run, func(repository string) error { return r.Free(ctx, repository) })
}

// Release is Delete, but leaves freeing the space to then, which is told of each repository.
func (r *Recorder) Release(ctx context.Context, run string, then func(repository string) error) error {
	if r == nil {
		return nil
	}
	all, err := r.holders(ctx, run)
	for _, h := range all {
		s := h.store()
		if h.Name == "" || !git.Exists(string(s)) {
			continue
		}
		failed := errors.Join(os.RemoveAll(s.path("holders", h.Name)), os.RemoveAll(s.path("refs", "holders", h.Name)))
		if failed == nil {
			failed = then(h.Repository)
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("in %s: %w", h.Repository, failed))
		}
	}
	return err
}

// Free deletes the checkpoints in a repository that no run holds.
func (*Recorder) Free(ctx context.Context, repository string) error {
	s := storeOf(repository)
	unlock, err := s.lock(ctx, (*flock.Flock).TryLockContext)
	if err != nil {
		return err
	}
	defer unlock()
	return s.collect(ctx)
}

// held returns the trees that have a holder.
func (s store) held() (map[string]bool, error) {
	trees := map[string]bool{}
	err := fs.WalkDir(os.DirFS(s.path("refs", "holders")), ".", func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			trees[e.Name()] = true
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return trees, err
}

// collect removes all that nothing holds. The caller has the store to itself.
func (s store) collect(ctx context.Context) error {
	held, err := s.held()
	if err != nil {
		return err
	}
	if len(held) == 0 {
		return s.remove()
	}
	// An index would vouch for objects that are about to go.
	checkouts, _ := os.ReadDir(s.path("checkouts"))
	for _, e := range checkouts {
		if tree, _ := os.ReadFile(s.path("checkouts", e.Name(), "tree")); !held[string(tree)] {
			if err := os.RemoveAll(s.path("checkouts", e.Name())); err != nil {
				return err
			}
		}
	}
	if _, err := s.git(ctx, "prune", "--expire=now"); err != nil {
		return err
	}
	if spare, err := s.hasSpareObjects(ctx); err != nil || !spare {
		return err
	}
	_, err = s.git(ctx, "repack", "-a", "-d", "-n", "-q", "--window=0", "--no-write-bitmap-index")
	return err
}

// remove takes the store away in one step, so that a crash leaves no half of it in use.
func (s store) remove() error {
	old := string(s) + ".old"
	if err := os.RemoveAll(old); err != nil {
		return err
	}
	if err := os.Rename(string(s), old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(old)
}

// hasSpareObjects reports whether the store has more objects than its refs reach. Rewriting a pack is dear, and seldom needed.
func (s store) hasSpareObjects(ctx context.Context) (bool, error) {
	counts, err := s.git(ctx, "count-objects", "-v")
	if err != nil {
		return false, err
	}
	var stored int
	for line := range strings.SplitSeq(counts, "\n") {
		if name, value, _ := strings.Cut(line, ": "); name == "count" || name == "in-pack" {
			n, _ := strconv.Atoi(value)
			stored += n
		}
	}
	reached, err := s.git(ctx, "rev-list", "--objects", "--all", "--count")
	return reached != strconv.Itoa(stored), err
}
