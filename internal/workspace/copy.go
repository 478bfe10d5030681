package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const workbenchName = ".workbench"

// bookkeeping reports whether a file is one that a chain keeps for itself in a workbench.
func bookkeeping(name string) bool {
	_, inside, ok := strings.Cut("/"+name, "/"+workbenchName+"/")
	return ok && (inside == ".gitignore" || strings.HasPrefix(inside, ".chains/") && !strings.Contains(inside, "/archive-"))
}

// HasWorkbench reports whether a workspace has a .workbench.
func HasWorkbench(dir string) bool { return git.Exists(filepath.Join(dir, workbenchName)) }

// CopyWorkbench copies the .workbench of one workspace, if it has one, into another. Files that are there already stay.
func CopyWorkbench(from, to string) error {
	if !HasWorkbench(from) {
		return nil
	}
	if err := os.MkdirAll(to, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	return filepath.WalkDir(filepath.Join(from, workbenchName), func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			name, _ := filepath.Rel(from, path) // it is under from
			err = copyFile(from, root, name)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) { // the original may be at work
			return nil
		}
		return err
	})
}

// copyFile copies a file, a link or a directory without its files. It passes over sockets and the like, and replaces nothing.
func copyFile(from string, to *os.Root, name string) error {
	path := filepath.Join(from, name)
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if err := to.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	switch {
	case info.IsDir():
		return to.Mkdir(name, info.Mode().Perm()|0o700)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return to.Symlink(target, name)
	case !info.Mode().IsRegular():
		return nil
	}
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Close(), to.Chtimes(name, time.Time{}, info.ModTime()))
}

// furnish gives a new worktree the files of fill, if that is set, and the ignored files that the settings name,
// from the checkout source. It leaves it due for setup.
func (w *Worktrees) furnish(ctx context.Context, t *Tree, source string, fill func(top string) error) error {
	if fill != nil {
		if err := fill(t.Path); err != nil {
			return err
		}
		if err := recordIgnored(ctx, t.Path, t.gitDir()); err != nil {
			return err
		}
	}
	if len(w.Settings.Copy) > 0 && git.IsCheckout(ctx, source) {
		if err := w.copyIgnored(ctx, t, source); err != nil {
			return fmt.Errorf("copying the files of worktrees.copy from %s: %w", source, err)
		}
	}
	return os.WriteFile(filepath.Join(t.gitDir(), newMark), nil, 0o666)
}

func (w *Worktrees) copyIgnored(ctx context.Context, t *Tree, source string) error {
	args := []string{"ls-files", "--others", "-z", "--"}
	for _, pattern := range w.Settings.Copy {
		args = append(args, ":(glob)"+pattern)
	}
	names, err := git.List(ctx, source, args...)
	if err != nil {
		return err
	}
	data, _ := filepath.EvalSymlinks(filepath.Dir(string(w.Sessions)))
	names = slices.DeleteFunc(names, func(name string) bool { // a repository ends in a slash
		return strings.HasSuffix(name, "/") || strings.HasPrefix(name, RunsDir+"/") || git.Exists(filepath.Join(t.Path, name)) ||
			within(data, filepath.Join(source, name)) && !within(data, source)
	})
	// Any other would be committed with the work. The command fails if there is none.
	out, _ := git.Pipe(ctx, t.Path, strings.Join(names, "\x00"), "check-ignore", "--stdin", "-z")
	ignored := strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
	slices.Sort(ignored)
	if i := slices.IndexFunc(names, func(name string) bool { _, ok := slices.BinarySearch(ignored, name); return !ok }); i >= 0 {
		w.say(ctx, wire.TaskRef{Run: t.Owner.Run, Task: t.Owner.Task}, fmt.Sprintf(
			"worktrees.copy leaves out %s and any other file that git would not ignore in %s; commit a .gitignore that names it", names[i], t.Path))
	}
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	copied := readBrought(t.gitDir())
	for _, name := range ignored {
		if err := copyFile(source, root, name); err != nil {
			return err
		}
		copied[name] = fingerprint(filepath.Join(t.Path, name))
	}
	return copied.write(t.gitDir())
}

// say adds a line to a run's log.
func (w *Worktrees) say(ctx context.Context, ref wire.TaskRef, text string) {
	if err := w.Values.Log(context.WithoutCancel(ctx), ref.Run, ref.LogEntry(wire.FromEngine, text)); err != nil {
		w.Log.Warn().Err(err).Str("run", ref.Run).Msg("cannot write the work log")
	}
}
