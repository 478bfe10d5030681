package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// checkout is a person's files. Git is only ever asked to read there.
type checkout struct {
	top, repository, objectFormat string
}

var errNoRepository = errors.New("it is in no git repository")

// nearestTop returns dir without its symbolic links, and the nearest directory around it that has a .git, or "".
func nearestTop(dir string) (resolved, top string) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || !filepath.IsAbs(resolved) {
		return "", ""
	}
	for top = resolved; !git.Exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return resolved, ""
		}
	}
	return resolved, top
}

// locate returns the checkout around dir. It starts no process where there is none.
func locate(ctx context.Context, dir string) (checkout, error) {
	if _, top := nearestTop(dir); top == "" {
		return checkout{}, errNoRepository
	}
	out, err := git.Run(ctx, dir, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-object-format")
	if err != nil && strings.Contains(err.Error(), "not a git repository (or any") {
		return checkout{}, errNoRepository
	} else if err != nil {
		return checkout{}, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 3 {
		return checkout{}, errors.New("the path of its repository has a line break in it")
	}
	return checkout{lines[0], lines[1], lines[2]}, nil
}

// prefix returns where dir is in the checkout. It is false if dir is elsewhere, or in a checkout inside this one.
func (c checkout) prefix(dir string) (string, bool) {
	resolved, top := nearestTop(dir)
	if top == "" || !git.SameFile(top, c.top) {
		return "", false
	}
	return strings.Trim(strings.TrimPrefix(resolved, top), "/"), true
}

// ignores reports whether git ignores a directory below the top, and tracks nothing in it.
func (c checkout) ignores(ctx context.Context, prefix string) bool {
	if prefix == "" {
		return false
	}
	_, err := git.Run(ctx, c.top, "check-ignore", "--quiet", "--", "./"+prefix)
	return err == nil
}

// kind is what a checkout's own git says of a path.
type kind uint8

const (
	unlisted kind = iota // ignored, or gone
	untracked
	tracked
	sparse  // tracked, and allowed to be absent
	foreign // a submodule that is not checked out, or another worktree
)

// list adds the paths of the repository at dir, which is "" or ends in a slash, and of the repositories inside it.
// All in a repository that is no submodule counts as untracked.
func (c checkout) list(ctx context.Context, dir string, trackedAs kind, paths map[string]kind) error {
	lines, err := git.ListOffline(ctx, filepath.Join(c.top, dir), "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	inner := map[string]kind{}
	for _, line := range lines {
		tag, name := line[0], line[2:]
		if tag == '?' {
			if name, isRepository := strings.CutSuffix(name, "/"); isRepository {
				inner[dir+name] = untracked
			} else {
				paths[dir+name] = untracked
			}
			continue
		}
		switch about, name, _ := strings.Cut(name, "\t"); {
		case strings.HasPrefix(about, git.GitlinkMode):
			inner[dir+name] = trackedAs
		case tag == 'S':
			paths[dir+name] = sparse
		default:
			paths[dir+name] = trackedAs
		}
	}
	for name, as := range inner {
		top := filepath.Join(c.top, name)
		dotGit, _ := os.Lstat(filepath.Join(top, ".git"))
		switch info := (&walker{top: c.top}).lstat(name); {
		case info == nil || !info.IsDir():
			paths[name] = as
		case dotGit == nil || (as == untracked && !dotGit.IsDir()) || !git.IsCheckout(ctx, top):
			paths[name] = foreign
		default:
			if err := c.list(ctx, name+"/", as, paths); err != nil {
				return fmt.Errorf("in %s: %w", name, err)
			}
		}
	}
	return nil
}

// walker looks at paths as git does, to which nothing lies beyond a symbolic link.
type walker struct {
	top  string
	dirs map[string]bool
}

// lstat returns nil if nothing can be seen at a path.
func (w *walker) lstat(name string) fs.FileInfo {
	if !w.isDir(path.Dir(name)) {
		return nil
	}
	info, _ := os.Lstat(filepath.Join(w.top, name))
	return info
}

func (w *walker) isDir(name string) bool {
	is, known := w.dirs[name]
	if name == "." || known {
		return is || !known
	}
	if w.dirs == nil {
		w.dirs = map[string]bool{}
	}
	info := w.lstat(name)
	w.dirs[name] = info != nil && info.IsDir()
	return w.dirs[name]
}

// forbidden reports whether this user is kept from reading a path, which is not the same as its absence.
func (w *walker) forbidden(name string) bool {
	const read = 4
	return errors.Is(syscall.Access(filepath.Join(w.top, name), read), fs.ErrPermission)
}
