package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// ErrGone is wrapped by the error for a checkpoint that its repository no longer has.
var ErrGone = errors.New("the checkpoint is no longer in its repository")

// Base returns the commit on which to restore c: its Head or, if git has pruned that, the one that the repository is on now.
// The files are the same on either.
func Base(ctx context.Context, repository string, c wire.Checkpoint) string {
	if c.Head == "" {
		return ""
	}
	for _, rev := range []string{c.Head, "HEAD"} {
		if id, err := git.RunBare(ctx, repository, "rev-parse", "--quiet", "--verify", "--end-of-options", rev+"^{commit}"); err == nil {
			return id
		}
	}
	return ""
}

// LeftOut returns the paths that c knows of and does not hold, or none if it cannot be read.
func LeftOut(ctx context.Context, repository string, c wire.Checkpoint) (paths []string) {
	out, _ := storeOf(repository).git(ctx, "ls-tree", "-r", "-z", c.Tree)
	for _, line := range items(out) {
		if about, name, _ := strings.Cut(line, "\t"); strings.HasPrefix(about, placeholderMode) {
			paths = append(paths, name)
		}
	}
	return paths
}

// Restore gives top, a new checkout of any commit, the files of c. It leaves alone HEAD, the index, and the paths that c left out.
func Restore(ctx context.Context, repository string, c wire.Checkpoint, top string) error {
	s := storeOf(repository)
	unlock, err := s.share(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if held, err := s.held(); err != nil {
		return err
	} else if !held[c.Tree] {
		return fmt.Errorf("%w, %s", ErrGone, repository)
	}
	target, err := locate(ctx, top)
	if err == nil && !git.SameFile(target.top, top) {
		err = errors.New("it is not the top of a checkout")
	}
	if err != nil {
		return fmt.Errorf("restoring a checkpoint in %s: %w", top, err)
	}
	now, err := s.snapshot(ctx, target)
	if err != nil {
		return err
	}
	pairs, err := s.pairs(ctx, now.Tree, c.Tree)
	if err != nil {
		return err
	}
	var write []string
	leftOut := map[string]bool{}
	for _, p := range pairs {
		if p.to.mode == placeholderMode {
			leftOut[p.to.path] = true
		} else if p.to.exists() {
			write = append(write, p.to.path)
		}
	}
	for _, p := range pairs {
		if !p.to.exists() && p.from.mode != placeholderMode && !under(leftOut, p.from.path) {
			if err := removeFile(target.top, p.from.path); err != nil {
				return err
			}
		}
	}
	return s.withIndex(ctx, c.Tree, target.top, func(x index) error {
		_, err := x.git(ctx, write, "checkout-index", "--force", "-z", "--stdin")
		return err
	})
}

func under(dirs map[string]bool, name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if dirs[name] {
			return true
		}
	}
	return false
}

// removeFile also removes the directories that it leaves empty.
func removeFile(top, name string) error {
	if err := os.Remove(filepath.Join(top, name)); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "." && os.Remove(filepath.Join(top, dir)) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}
