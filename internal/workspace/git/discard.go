package git

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Metadata is what Discard needs of the file that describes a session's worktree. The host's workspace.Tree has the rest.
type Metadata struct {
	Owner struct {
		Run  string `json:"run"`
		Fork string `json:"fork,omitempty"`
	} `json:"claim"`
	Branch     string `json:"branch"`
	Repository string `json:"repository"`
}

// Discard removes the worktree in which a session worked, at dir, and its branch, which it pins for the task's run.
// It waits for a session that is at work there. If it leaves them alone for a reason that is no error, it says why.
func Discard(ctx context.Context, task wire.TaskRef, dir, branch, commit string) (left string, _ error) {
	top, about := findWorktree(ctx, task.Workspace, dir, branch)
	if top == "" {
		if Resolve(ctx, task.Workspace, "refs/heads/"+branch) != "" {
			return "this host sees no worktree of a session on it", nil
		}
		return "", nil
	}
	if task.Fork != nil && about.Owner.Run != task.Fork.Run && about.Owner.Fork != task.Fork.Run {
		return "it belongs to run " + about.Owner.Run + ", which a fork leaves alone", nil
	}
	release, err := lock(ctx, top, os.O_RDONLY)
	if err == nil {
		defer release()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	unlock, err := LockBare(ctx, about.Repository)
	if err != nil {
		return "", err
	}
	defer unlock()
	w := Worktree{Path: top, Branch: branch, Repository: about.Repository}
	if claim, err := w.Claimed(ctx); err != nil {
		return "", err
	} else if claim != "" {
		return "", errors.New(claim)
	}
	tip, err := w.Tip(ctx)
	if err != nil {
		return "", err
	}
	if tip != "" {
		if commit != "" && !w.wasAt(ctx, tip, commit) {
			return "it is a later branch of the same name", nil
		}
		if err := Pin(ctx, w.Repository, task.Run, branch, tip); err != nil {
			return "", err
		}
	}
	if err := w.Erase(ctx, tip); err != nil {
		return "", fmt.Errorf("removing %s: %w", top, err)
	}
	return "", os.RemoveAll(top + MetadataSuffix)
}

// wasAt reports whether the branch, now at tip, has had a commit.
func (w Worktree) wasAt(ctx context.Context, tip, commit string) bool {
	if _, err := RunBare(ctx, w.Repository, "merge-base", "--is-ancestor", "--", commit, tip); err == nil {
		return true
	}
	log, _ := RunBare(ctx, w.Repository, "log", "--walk-reflogs", "--format=%H", "refs/heads/"+w.Branch, "--")
	return slices.Contains(strings.Fields(log), commit)
}

// findWorktree returns the top of the session's worktree on a branch that is around dir, or was before the data directory moved.
func findWorktree(ctx context.Context, workspace, dir, branch string) (string, Metadata) {
	var around, moved []string
	for top := filepath.Clean(dir); filepath.IsAbs(top) && top != filepath.Dir(top); top = filepath.Dir(top) {
		around = append(around, top)
	}
	if repository, err := CommonDir(ctx, workspace); err == nil && !Exists(dir) {
		moved, _ = checkouts(ctx, repository, branch)
	}
	for _, top := range slices.Concat(around, moved) {
		var about Metadata
		raw, err := os.ReadFile(top + MetadataSuffix)
		if err == nil && json.Unmarshal(raw, &about) == nil && about.Branch == branch && about.Owner.Run != "" && strings.HasSuffix(branch, "/"+Tail(top)) {
			return top, about
		}
	}
	return "", Metadata{}
}
