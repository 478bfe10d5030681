package gitcopy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// clean leaves only plain data in the program's git directory, and no way to the objects of any other.
func clean(gitDir string) error {
	unsafe := []string{filepath.Join(gitDir, "config"), filepath.Join(gitDir, "objects/info")}
	for _, name := range redirecting {
		unsafe = append(unsafe, filepath.Join(gitDir, name))
	}
	var failure error
	err := walk(gitDir, func(path string, d fs.DirEntry) {
		if !d.IsDir() && !d.Type().IsRegular() {
			failure = errors.Join(failure, os.Remove(path))
		}
	})
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	for _, path := range unsafe {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// takeObjects adds those that the program has made to the repository. They travel in a pack, so each is named by what it holds.
func (r record) takeObjects(ctx context.Context, work string) error {
	gitDir := filepath.Join(work, ".git")
	if err := clean(gitDir); err != nil {
		return err
	}
	if err := errors.Join(save(gitDir, "config", formatOf(r.Format).String()), os.MkdirAll(filepath.Join(gitDir, "objects"), 0o700)); err != nil {
		return err
	}
	// Were it not a git directory any more, git would look for one above it.
	made, err := git.RunBare(ctx, gitDir, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
	if err == nil {
		err = r.secure(gitDir)
	}
	if err != nil || made == "" {
		return err
	}
	name, err := git.Pipe(ctx, work, made+"\n", "-c", "pack.packSizeLimit=0", "pack-objects", "--quiet", filepath.Join(work, "made"))
	if err != nil {
		return err
	}
	pack, err := os.Open(filepath.Join(work, "made-"+name+".pack"))
	if err != nil {
		return err
	}
	defer pack.Close()
	return errors.Join(git.Feed(ctx, r.Top, pack, "unpack-objects", "-q"), r.takeLargeFiles(filepath.Join(gitDir, "lfs/objects")))
}

// takeLargeFiles adds the files that git-lfs has stored in dir to the repository's.
func (r record) takeLargeFiles(dir string) error {
	names, err := fs.Glob(os.DirFS(dir), "??/??/*")
	for _, name := range names {
		if !git.Exists(filepath.Join(r.LFS, name)) {
			err = errors.Join(err, r.takeLargeFile(filepath.Join(dir, name)))
		}
	}
	return err
}

func (r record) takeLargeFile(path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, from); err != nil {
		return err
	}
	id := hex.EncodeToString(sum.Sum(nil))
	dir := filepath.Join(r.LFS, id[:2], id[2:4])
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return err
	} else if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	to, err := renameio.NewPendingFile(filepath.Join(dir, id), renameio.WithTempDir(dir), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer to.Cleanup() //nolint:errcheck // nothing is left once it is in place
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return to.CloseAtomicallyReplace()
}
