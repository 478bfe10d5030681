package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Merged is the outcome of a [Merge]. Exactly one of its fields is set.
type Merged struct {
	// Commit is HEAD after the merge.
	Commit string `json:"commit,omitempty"`
	// Conflicts lists the files that git could not merge. Nothing has changed.
	Conflicts []string `json:"conflicts,omitempty"`
}

// Merge merges a branch, such as a [Result]'s, into the one that is checked out
// in dir. That is relative to the run's workspace, so "" is the workspace
// itself. A conflict is no error. Merges into one repository take turns.
//
// The call is not recorded. A body that starts again merges whatever the branch
// holds by then, and may get another outcome. Put it inside [graph.Once] if a
// question or a session comes after it.
func Merge(ctx context.Context, dir, branch string) (Merged, error) {
	if branch == "" {
		return Merged{}, graph.NonRetryable(errors.New("agent.Merge: no branch was given; only a session with Isolate has one"))
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(graph.Task(ctx).Workspace, dir)
	}
	merged, err := checkout(dir).merge(ctx, branch)
	if err != nil {
		return Merged{}, fmt.Errorf("merging %s in %s: %w", branch, dir, err)
	}
	return merged, nil
}

// checkout is a directory in a git working tree.
type checkout string

func (c checkout) merge(ctx context.Context, branch string) (Merged, error) {
	lock, err := c.lock(ctx)
	if err != nil {
		return Merged{}, err
	}
	defer lock.Close()
	if c.merging(ctx) {
		return Merged{}, errors.New("a merge is already under way there; finish it, or run git merge --abort")
	}
	args := []string{"merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--no-gpg-sign", "--", branch}
	if _, err := c.git(ctx, "var", "GIT_COMMITTER_IDENT"); err != nil {
		args = append([]string{"-c", "user.name=Trellis", "-c", "user.email=trellis@localhost"}, args...)
	}
	_, failure := c.git(ctx, args...)
	if failure == nil {
		commit, err := c.git(ctx, "rev-parse", "HEAD")
		return Merged{Commit: commit}, err
	}
	if !c.merging(ctx) {
		return Merged{}, failure
	}
	conflicts, err := c.git(ctx, "diff", "--name-only", "--no-relative", "--diff-filter=U", "-z")
	if _, undo := c.git(ctx, "merge", "--abort"); err != nil || undo != nil || conflicts == "" {
		return Merged{}, errors.Join(failure, err, undo)
	}
	return Merged{Conflicts: strings.Split(strings.TrimSuffix(conflicts, "\x00"), "\x00")}, nil
}

func (c checkout) merging(ctx context.Context) bool {
	_, err := c.git(ctx, "rev-parse", "--quiet", "--verify", "MERGE_HEAD")
	return err == nil
}

// lock takes the lock under which the host, too, changes the repository.
func (c checkout) lock(ctx context.Context) (*os.File, error) {
	path, err := c.git(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(path, "trellis.lock"), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), err, f.Close())
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// git is not cancelled with ctx, which would leave a merge half done.
func (c checkout) git(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "git", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(c), &stdout, &stderr
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_DIR=") || strings.HasPrefix(v, "GIT_WORK_TREE=") || strings.HasPrefix(v, "GIT_INDEX_FILE=")
	})
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("git: %w: %s", err, strings.TrimSpace(stderr.String()+stdout.String()))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}
