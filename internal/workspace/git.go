package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// git runs to its end even if ctx is cancelled: cut short, it would leave locks behind.
// It runs none of the repository's hooks, which are meant for people's own commits and checkouts.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "git", append([]string{"-c", "core.hooksPath=/dev/null"}, args...)...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	// A host that was started from a git hook has these pointing at the hook's repository.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

// lockRepository keeps apart changes to a repository's worktrees, which git does not.
// agent.Merge takes the same lock.
func lockRepository(ctx context.Context, dir string) (common string, unlock func(), err error) {
	if common, err = git(ctx, dir, "rev-parse", "--path-format=absolute", "--git-common-dir"); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(common, "trellis.lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return "", nil, err
	}
	return common, func() { _ = lock.Unlock() }, nil
}
