// Package git runs git. Flow programs link it, so it needs nothing beyond the standard library.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
)

// settings override those with which git would miss a changed file, or do more than it was asked to.
var settings = []string{
	"-c", "core.fsmonitor=", "-c", "core.ignoreStat=false", "-c", "core.checkStat=default", "-c", "core.trustctime=true",
	"-c", "submodule.recurse=false", "-c", "rerere.enabled=false", "-c", "log.showSignature=false",
	"-c", "gc.auto=0", "-c", "maintenance.auto=false",
}

// redirections are the variables that point git at other files than its directory's, or change what a path means.
// A host that was started from a git hook has some of them.
var redirections = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE", "GIT_CONFIG",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_REFLOG_ACTION",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// emptyVariable is set to nothing, for --config-env.
const emptyVariable = "TRELLIS_EMPTY"

// Environ returns env without the variables that would lead git away from the directory in which it runs.
func Environ(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(redirections, name)
	})
}

// Run runs git in dir, and returns its output without the last newline. It runs to its end even if ctx is cancelled,
// since it would leave locks behind. It runs no hooks, which are meant for people's own commits and checkouts.
func Run(ctx context.Context, dir string, args ...string) (string, error) {
	return Pipe(ctx, dir, "", args...)
}

// Pipe is Run with a standard input.
func Pipe(ctx context.Context, dir, input string, args ...string) (string, error) {
	return runWithHooks(ctx, dir, input, slices.Concat(noHooks, args)...)
}

var noHooks = []string{"-c", "core.hooksPath=/dev/null"}

// Feed is Pipe for an input of any size.
func Feed(ctx context.Context, dir string, input io.Reader, args ...string) error {
	_, err := run(ctx, dir, input, nil, slices.Concat(noHooks, args))
	return err
}

// RunBare is Run in a git directory, for a command that needs no files. They may be gone.
func RunBare(ctx context.Context, gitDir string, args ...string) (string, error) {
	return Run(ctx, gitDir, append([]string{"--git-dir=.", "--work-tree=."}, args...)...)
}

// List is Run for a command that ends each item with a NUL.
func List(ctx context.Context, dir string, args ...string) ([]string, error) {
	out, err := Run(ctx, dir, args...)
	if err != nil {
		return nil, err
	}
	return items(out), nil
}

func items(out string) []string { return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }) }

// ListOffline is List in a repository that is not trusted, whose settings could name a program with which to fetch a missing object.
func ListOffline(ctx context.Context, dir string, args ...string) ([]string, error) {
	out, err := run(ctx, dir, nil, []string{"GIT_ALLOW_PROTOCOL=none"}, slices.Concat(noHooks, args))
	return items(out), err
}

func runWithHooks(ctx context.Context, dir, input string, args ...string) (string, error) {
	if input == "" {
		return run(ctx, dir, nil, nil, args)
	}
	return run(ctx, dir, strings.NewReader(input), nil, args)
}

func run(ctx context.Context, dir string, input io.Reader, env, args []string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "git", slices.Concat(settings, args)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, input, &stdout, &stderr, time.Second
	// Messages stay in English, since a full disk is known only by its message.
	cmd.Env = slices.Concat(Environ(cmd.Environ()), []string{"LANGUAGE=C", "GIT_TERMINAL_PROMPT=0", emptyVariable + "="}, env)
	err := cmd.Run()
	out := strings.TrimSuffix(stdout.String(), "\n")
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return out, nil
	}
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-c" {
			args = args[1:]
		}
		args = args[1:]
	}
	return out, fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()+out))
}

// WithIdentity returns the arguments of a command that commits, with Trellis as the author or committer if git knows of no other in dir.
func WithIdentity(ctx context.Context, dir string, args ...string) []string {
	for _, role := range []string{"GIT_COMMITTER_IDENT", "GIT_AUTHOR_IDENT"} {
		if _, err := Run(ctx, dir, "var", role); err != nil {
			return append([]string{"-c", "user.name=Trellis", "-c", "user.email=trellis@localhost"}, args...)
		}
	}
	return args
}

// Lock waits for the lock under which hosts and flow programs change the repository around dir,
// since git does not serialize changes to worktrees. It returns the git directory that they share.
func Lock(ctx context.Context, dir string) (gitDir string, unlock func(), err error) {
	if gitDir, err = CommonDir(ctx, dir); err != nil {
		return "", nil, err
	}
	unlock, err = LockBare(ctx, gitDir)
	return gitDir, unlock, err
}

// LockBare is Lock, given the shared git directory.
func LockBare(ctx context.Context, gitDir string) (unlock func(), err error) {
	return lock(ctx, filepath.Join(gitDir, "trellis.lock"), os.O_CREATE|os.O_RDONLY)
}

func lock(ctx context.Context, path string, flag int) (unlock func(), err error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	for err == nil {
		if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return func() { _ = f.Close() }, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			err = clock.Sleep(ctx, 10*time.Millisecond)
		}
	}
	return nil, errors.Join(err, f.Close())
}
