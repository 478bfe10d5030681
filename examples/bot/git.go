package bot

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/trellis-flow/trellis/graph"
)

// git runs in the run's worktree, without hooks, which the agent could have written.
func git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=/dev/null"}, args...)...)
	cmd.Dir, cmd.Env = graph.Task(ctx).Workspace, append(cmd.Environ(), "GIT_TERMINAL_PROMPT=0")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // on which git removes its locks
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, &problems)
	}
	return strings.TrimSpace(string(out)), nil
}

// commit makes one even if nothing has changed, since CI runs only for a new commit.
func commit(ctx context.Context, message string) (string, error) {
	if _, err := git(ctx, "add", "--all"); err != nil {
		return "", err
	}
	if _, err := git(ctx, "-c", "user.name=Trellis bot", "-c", "user.email=bot@example.com", "commit", "--allow-empty", "--no-gpg-sign", "--message", message); err != nil {
		return "", err
	}
	return git(ctx, "rev-parse", "HEAD")
}
