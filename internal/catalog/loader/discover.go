package loader

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// Candidates returns the Go files under dir that may export a workflow whose target
// is not known, and those that are too broken to tell. Like Go, it passes over testdata, vendor, and
// names that begin with a dot or an underscore. A dir that does not exist has none.
func Candidates(dir string, known func(target string) bool) ([]string, error) {
	var paths []string
	// With the separator, a dir that is a symbolic link is followed.
	root := dir + string(filepath.Separator)
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || !d.IsDir():
			return err
		case path != root && Ignored(d.Name()):
			return fs.SkipDir
		}
		files, err := readPackage(path)
		for _, f := range files {
			news := slices.ContainsFunc(f.attrs, func(a attribute) bool { return a.likely && !known(Join(f.path, a.name)) })
			if f.broken != nil || f.looksLikeFlow() && news {
				paths = append(paths, f.path)
			}
		}
		return err
	})
	return paths, err
}

// Ignored reports whether discovery passes over a directory with this name.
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
