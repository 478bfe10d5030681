package workspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const (
	// newMark is in a worktree's own git directory until it has been set up.
	newMark = "trellis-new"
	// setupLines bounds what a setup adds to the log, lineBytes each of its lines, and errorLines what its error repeats.
	setupLines, lineBytes, errorLines = 2000, 2000, 5
	setupGrace                        = 2 * time.Second
)

// isNew reports whether nothing has worked in the worktree yet.
func (t *Tree) isNew() bool {
	gitDir := t.gitDir()
	return gitDir != "" && git.Exists(filepath.Join(gitDir, newMark))
}

// NeedsSetup reports whether Prepare may have a program to run.
func (*Worktrees) NeedsSetup(ref wire.TaskRef) bool {
	if ref.Worktree == "" {
		return false
	}
	gitDir, err := ownGitDir(ref.Worktree)
	return err != nil || git.Exists(filepath.Join(gitDir, newMark))
}

// Prepare makes sure that a task's run has its worktree, if it was given one, and that this has been set up. After that it runs no program.
func (w *Worktrees) Prepare(ctx context.Context, ref wire.TaskRef) error {
	if ref.Worktree == "" {
		return nil
	}
	gitDir, err := ownGitDir(ref.Worktree)
	if err != nil {
		return err
	}
	_ = hide(filepath.Dir(ref.Worktree)) // git clean -x takes the file, which the run does not need
	return w.setUp(ctx, ref, ref.Worktree, gitDir)
}

// SetUp runs the setup command in a session's worktree, unless it has succeeded there.
func (w *Worktrees) SetUp(ctx context.Context, ref wire.TaskRef, t *Tree) error {
	return w.setUp(ctx, ref, t.Path, t.gitDir())
}

func (w *Worktrees) setUp(ctx context.Context, ref wire.TaskRef, top, gitDir string) error {
	mark := filepath.Join(gitDir, newMark)
	if !git.Exists(mark) {
		return nil
	}
	lock := flock.New(mark, flock.SetFlag(os.O_RDWR))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	defer func() { _ = lock.Unlock() }()
	if errors.Is(err, fs.ErrNotExist) || !git.Exists(mark) {
		return nil
	} else if err != nil {
		return err
	}
	if len(w.Settings.Setup) > 0 {
		command := strings.Join(w.Settings.Setup, " ")
		w.say(ctx, ref, fmt.Sprintf("setting up %s: %s", top, command))
		if err := recordBrought(ctx, top, gitDir, func() error { return w.runSetup(ctx, ref, top) }); err != nil {
			return fmt.Errorf("the command of worktrees.setup, %s, failed in %s; mend the cause, and retry: %w", command, top, err)
		}
		if names, _ := readBrought(gitDir).untouched(ctx, top); len(names) > 0 { // the commit reports an error
			w.say(ctx, ref, fmt.Sprintf("the setup has changed files that git does not ignore, such as %s; each is committed only if it is changed again", names[0]))
		}
	}
	return os.Remove(mark)
}

// recordBrought records the files that work adds to the checkout top, or is the first to change, even if it fails.
func recordBrought(ctx context.Context, top, gitDir string, work func() error) error {
	before, err := status(ctx, top)
	if err != nil {
		return err
	}
	b := readBrought(gitDir)
	for name := range before {
		if b.covers(top, name) {
			delete(before, name)
		}
	}
	failure := work()
	after, err := status(ctx, top)
	for name, code := range after {
		switch {
		case before[name] != "":
		case code == ignoredCode:
			b[name] = stamp(filepath.Join(top, name))
		default:
			b[name] = fingerprint(filepath.Join(top, name))
		}
	}
	return cmp.Or(failure, err, b.write(gitDir))
}

// runSetup returns once the command and all that it has started are gone.
func (w *Worktrees) runSetup(ctx context.Context, ref wire.TaskRef, top string) error {
	output, input := io.Pipe()
	tail := make(chan []string, 1)
	go func() { tail <- w.logOutput(ctx, ref, output) }()
	cmd := exec.Command(w.Settings.Setup[0], w.Settings.Setup[1:]...) //nolint:noctx // the tree is stopped below
	cmd.Dir, cmd.Stdout, cmd.Stderr = top, input, input
	cmd.Env = slices.DeleteFunc(git.Environ(w.Values.Secrets.Withhold(cmd.Environ())), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return settings.Secret(name)
	})
	tree, err := proc.Start(cmd, filepath.Join(filepath.Dir(string(w.Sessions)), "procs"))
	if err == nil {
		err = tree.Fence(ctx, func() error {
			select {
			case <-tree.Done():
				return tree.Err()
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		err = errors.Join(err, tree.Stop(setupGrace))
	}
	_ = input.Close()
	if last := <-tail; err != nil && len(last) > 0 {
		return fmt.Errorf("%w\n%s", err, strings.Join(last, "\n"))
	}
	return err
}

// logOutput copies lines to the run's log, and returns the last few.
func (w *Worktrees) logOutput(ctx context.Context, ref wire.TaskRef, output io.Reader) (last []string) {
	lines := bufio.NewReaderSize(output, 2*lineBytes)
	for count, skip := 0, false; ; {
		raw, more, err := lines.ReadLine()
		if err != nil {
			return last
		}
		if text := clip.Head(strings.ToValidUTF8(string(raw), "\uFFFD"), lineBytes); !skip && strings.TrimSpace(text) != "" {
			last = append(last[max(0, len(last)-errorLines+1):], text)
			if count++; count <= setupLines {
				w.say(ctx, ref, "setup: "+text)
			} else if count == setupLines+1 {
				w.say(ctx, ref, "setup: the rest of its output is left out")
			}
		}
		skip = more
	}
}
