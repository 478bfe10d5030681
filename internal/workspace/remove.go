package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Obstacle says what keeps a worktree from being removed. It is zero if nothing does.
type Obstacle struct {
	// Holds names what would be lost with it. InUse says why not even force removes it.
	Holds, InUse string
}

const atWork = "a session is at work in it"

// Inspect returns what would keep Remove from the worktree just now.
func (t *Tree) Inspect(ctx context.Context) (o Obstacle) {
	if !git.Exists(t.Repository) {
		return t.withoutRepository()
	}
	release, err := t.exclude()
	if release == nil && err == nil {
		o.InUse = atWork
	} else if release != nil {
		release()
		o.InUse, _ = t.worktree().Claimed(ctx) // the next command says what is wrong
	}
	tip, err := t.worktree().Tip(ctx)
	if o.Holds = unchecked(err); err == nil {
		o.Holds = t.holds(ctx, tip)
	}
	return o
}

func (t *Tree) withoutRepository() Obstacle {
	if !git.Exists(t.Path) {
		return Obstacle{}
	}
	return Obstacle{Holds: "files whose repository is no longer at " + t.Repository}
}

// TouchedSince reports whether a file in the worktree, or its HEAD, has been written after a time, or whether that cannot be told.
func (t *Tree) TouchedSince(since time.Time) bool {
	later := func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := d.Info(); err != nil || !d.IsDir() && info.ModTime().After(since) {
			return fmt.Errorf("%s is newer", path)
		}
		return nil
	}
	if !git.Exists(t.Path) {
		return false
	}
	log, err := os.Stat(filepath.Join(t.gitDir(), "logs", "HEAD"))
	return err == nil && log.ModTime().After(since) || filepath.WalkDir(t.Path, later) != nil
}

// exclude keeps sessions out until release is called. That is nil if one is at work.
func (t *Tree) exclude() (release func(), _ error) {
	lock := t.useLock()
	if free, err := lock.TryLock(); !free && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// Remove deletes the worktree and its branch, unless it is in use or, without force, holds anything that it cannot show
// to exist elsewhere. A call that was interrupted can be repeated.
func (t *Tree) Remove(ctx context.Context, force bool) (o Obstacle, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("removing %s: %w", t.Path, err)
		}
	}()
	if err := t.claim(); err != nil {
		return o, err
	}
	if !git.Exists(t.Repository) {
		if o = t.withoutRepository(); o.Holds != "" && !force {
			return o, nil
		}
		return Obstacle{}, cmp.Or(t.worktree().Erase(ctx, ""), t.forget())
	}
	unlock, err := git.LockBare(ctx, t.Repository)
	if err != nil {
		return o, err
	}
	defer unlock()
	if now, err := readTree(t.metadataFile()); errors.Is(err, fs.ErrNotExist) || err == nil && !now.Time.Equal(t.Time) {
		return o, nil // it is gone, and its name may be another's
	} else if err != nil {
		return o, err
	} else if now.Created {
		t.Created = true
	}
	release, err := t.exclude()
	if release == nil {
		return Obstacle{InUse: atWork}, err
	}
	defer release()
	if o.InUse, err = t.worktree().Claimed(ctx); o.InUse != "" || err != nil {
		return o, err
	}
	tip, err := t.worktree().Tip(ctx)
	if err != nil {
		return o, err
	}
	if !force {
		if o.Holds = t.holds(ctx, tip); o.Holds != "" {
			return o, nil
		}
	}
	if err := t.worktree().Erase(ctx, tip); err != nil {
		return o, err
	}
	return o, t.forget()
}

// erase is Remove for a worktree in which nothing has worked, under the repository's lock.
func (t *Tree) erase(ctx context.Context) error {
	tip, err := t.worktree().Tip(ctx)
	if err == nil {
		err = t.worktree().Erase(ctx, tip)
	}
	if err != nil {
		return err
	}
	return t.forget()
}

func (t *Tree) forget() error {
	err := os.RemoveAll(t.metadataFile())
	if !t.own {
		_ = os.Remove(filepath.Dir(t.Path)) // stays unless it is empty
	}
	return err
}

// MarkDeleted records that the worktree has outlived its run, so that no later run of that id is given it.
func (t *Tree) MarkDeleted(ancestors []string) error {
	if !git.Exists(t.metadataFile()) {
		return nil
	}
	t.Deleted, t.Ancestors = true, ancestors
	return t.writeMetadata()
}
