// Package git runs git. Flow programs link it, so it needs nothing beyond the standard library.
package git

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

	"github.com/trellis-flow/trellis/internal/clock"
)

// Run runs git in dir, and returns its output without the last newline. It runs to its end even if ctx is cancelled,
// since it would leave locks behind. It runs no hooks, which are meant for people's own commits and checkouts.
func Run(ctx context.Context, dir string, args ...string) (string, error) {
	return runWithHooks(ctx, dir, append([]string{"-c", "core.hooksPath=/dev/null"}, args...)...)
}

func runWithHooks(ctx context.Context, dir string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "git", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &stdout, &stderr, time.Second
	// A host that was started from a git hook has these pointing at the hook's repository.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		for len(args) > 2 && args[0] == "-c" {
			args = args[2:]
		}
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()+stdout.String()))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// WithIdentity returns the arguments of a command that commits, with Trellis as the committer if git knows of no other in dir.
func WithIdentity(ctx context.Context, dir string, args ...string) []string {
	if _, err := Run(ctx, dir, "var", "GIT_COMMITTER_IDENT"); err != nil {
		return append([]string{"-c", "user.name=Trellis", "-c", "user.email=trellis@localhost"}, args...)
	}
	return args
}

// Lock waits for the lock under which hosts and flow programs change the repository around dir,
// since git does not serialize changes to worktrees. It returns the git directory that they share.
func Lock(ctx context.Context, dir string) (gitDir string, unlock func(), err error) {
	if gitDir, err = Run(ctx, dir, "rev-parse", "--path-format=absolute", "--git-common-dir"); err != nil {
		return "", nil, err
	}
	f, err := os.OpenFile(filepath.Join(gitDir, "trellis.lock"), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return "", nil, err
	}
	for err == nil {
		if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return gitDir, func() { _ = f.Close() }, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			err = clock.Sleep(ctx, 10*time.Millisecond)
		}
	}
	return "", nil, errors.Join(err, f.Close())
}
