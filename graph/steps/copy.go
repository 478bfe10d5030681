package steps

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// temporaryCopy copies a directory as it is, uncommitted files too, to a new temporary one.
// It leaves out what would lead back to the original: Trellis's data, and a worktree's link to its repository.
func temporaryCopy(dir string) (string, error) {
	from, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	to, err := os.MkdirTemp("", "trellis-judge-")
	if err != nil {
		return "", err
	}
	err = filepath.WalkDir(from, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == from {
			return err
		}
		rel, _ := filepath.Rel(from, path) // it is inside
		switch target := filepath.Join(to, rel); {
		case d.IsDir() && (d.Name() == ".trellis" || d.Name() == ".trellis-work" || d.Name() == filepath.Base(to) || rel == filepath.Join(".git", "worktrees")):
			return fs.SkipDir
		case d.IsDir():
			return os.Mkdir(target, 0o777)
		case rel == ".git" || d.Name() == ".git" && leadsOut(path, rel):
		case d.Type() == fs.ModeSymlink:
			return copyLink(path, target, to, from, dir)
		case d.Type().IsRegular():
			return copyFile(path, target)
		}
		return nil
	})
	if err != nil {
		return "", errors.Join(fmt.Errorf("copying %s for the judge: %w", dir, err), os.RemoveAll(to))
	}
	return to, nil
}

// leadsOut reports whether the .git file at path, which is rel in the copy, names a git directory outside that.
func leadsOut(path, rel string) bool {
	raw, _ := os.ReadFile(path)
	gitDir, ok := strings.CutPrefix(strings.TrimSpace(string(raw)), "gitdir: ")
	return ok && (filepath.IsAbs(gitDir) || !filepath.IsLocal(filepath.Join(filepath.Dir(rel), gitDir)))
}

// copyLink points a link into one of the original's roots at the copy's root.
func copyLink(path, target, root string, originals ...string) error {
	link, err := os.Readlink(path)
	if err != nil {
		return err
	}
	for _, original := range originals {
		if rel, err := filepath.Rel(original, link); err == nil && filepath.IsLocal(rel) {
			return os.Symlink(filepath.Join(root, rel), target)
		}
	}
	return os.Symlink(link, target)
}

// copyFile keeps the mode, and the time, which build tools go by.
func copyFile(path, target string) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(target, os.O_CREATE|os.O_EXCL|os.O_WRONLY, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), os.Chtimes(target, info.ModTime(), info.ModTime()))
}
