package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// visitorsFile is in a worktree's git directory, and so goes with it. It has a run's id on each line.
const visitorsFile = "trellis-visitors"

// Visit records that a task's session works in dir, in each worktree of another run's session or workspace around that.
func Visit(ref wire.TaskRef, dir string) error {
	workspace := realPath(ref.Workspace)
	for top := realPath(dir); top != filepath.Dir(top) && !within(top, workspace); top = filepath.Dir(top) {
		t, err := readMetadata(top)
		if err == nil && t.Owner.Run == ref.Run && !t.Deleted || err != nil && filepath.Base(filepath.Dir(top)) != RunsDir {
			continue
		}
		gitDir, err := ownGitDir(top)
		if err != nil || slices.Contains(visitors(gitDir), ref.Run) {
			continue
		}
		f, err := os.OpenFile(filepath.Join(gitDir, visitorsFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		_, err = f.WriteString(ref.Run + "\n")
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Visitors returns the other runs whose sessions have worked in the worktree.
func (t *Tree) Visitors() []string {
	if gitDir := t.gitDir(); gitDir != "" {
		return visitors(gitDir)
	}
	return nil
}

func visitors(gitDir string) []string {
	raw, _ := os.ReadFile(filepath.Join(gitDir, visitorsFile)) // most have none
	return strings.Fields(string(raw))
}
