package loader

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// Directories lists root and the directories under it that discovery reads. Like Go, it skips testdata,
// vendor, and names that begin with a dot or an underscore. It lists all that it can, and returns the first error.
func Directories(root string) (dirs []string, first error) {
	root += string(filepath.Separator) // so that a root that is a symbolic link is followed
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			first = cmp.Or(first, err)
		case d.IsDir() && path != root && Ignored(d.Name()):
			return fs.SkipDir
		case d.IsDir():
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs, cmp.Or(first, err)
}

// Candidates returns the Go files under root that may export a workflow whose target
// is not known, and those that are too broken to tell. A root that does not exist has none.
func Candidates(ctx context.Context, root string, known func(target string) bool) (paths []string, _ error) {
	dirs, first := Directories(root)
	if len(dirs) == 0 {
		return nil, first
	}
	constraints := matcher(ctx)
	for _, dir := range dirs {
		files, err := readPackage(constraints, dir)
		first = cmp.Or(first, err)
		for _, f := range files {
			unknown := slices.ContainsFunc(f.attrs, func(a attribute) bool { return a.likely && !known(Join(f.path, a.name)) })
			if f.broken != nil || f.looksLikeFlow() && unknown {
				paths = append(paths, f.path)
			}
		}
	}
	return paths, first
}

// Ignored reports whether discovery skips a directory with this name.
func Ignored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") || slices.Contains([]string{"testdata", "vendor", "node_modules"}, name)
}

// LoadAll loads every workflow that where exports, of which there may be none.
// Of attributes that give the same name, such as a variable and the function
// that makes it, it keeps the first. On an error it returns no program.
func (l *Loader) LoadAll(ctx context.Context, where string) ([]*Program, error) {
	only, err := l.Load(ctx, where)
	e, _ := errors.AsType[*Error](err)
	switch {
	case err == nil:
		return []*Program{only}, nil
	case e != nil && e.empty:
		return nil, nil
	case e == nil || len(e.choices) == 0:
		return nil, err
	}
	var all []*Program
	for _, attr := range e.choices {
		p, err := l.Load(ctx, Join(where, attr))
		switch {
		case err != nil:
			for _, p := range all {
				p.Close()
			}
			return nil, err
		case slices.ContainsFunc(all, func(q *Program) bool { return q.Describe().Graph.Name == p.Describe().Graph.Name }):
			p.Close()
		default:
			all = append(all, p)
		}
	}
	return all, nil
}
