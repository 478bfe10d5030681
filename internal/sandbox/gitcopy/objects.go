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
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// clean leaves only plain data in the program's git directory, and no way to the objects of any repository but its own. The host can then run git there.
func (r record) clean(dir string) error {
	gitDir := filepath.Join(dir, workDir, ".git")
	var failure error
	err := walk(gitDir, func(path string, d fs.DirEntry) {
		if !d.IsDir() && !d.Type().IsRegular() {
			failure = errors.Join(failure, os.Remove(path))
		}
	})
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	if !git.Exists(filepath.Join(dir, leftConfig)) {
		_ = os.Rename(filepath.Join(gitDir, "config"), filepath.Join(dir, leftConfig)) // the program may have deleted it
	}
	for _, name := range append([]string{"config", "hooks", "objects/info"}, redirecting...) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, name)))
	}
	return errors.Join(err, r.secure(gitDir))
}

// takeObjects adds those that the program has made to the repository. They travel in a pack, so each is named by what it holds.
func (r record) takeObjects(ctx context.Context, work string) error {
	gitDir := filepath.Join(work, ".git")
	if err := os.Remove(filepath.Join(gitDir, alternatesFile)); err != nil {
		return err
	}
	// This fails if it is no git directory any more, where a later command would look for one above it.
	made, err := git.RunBare(ctx, gitDir, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
	if err = errors.Join(err, r.secure(gitDir)); err != nil || made == "" {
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

// takeShallow lets a shallow repository do without the parents of commits that the program has fetched. It hides no history that is there.
func (r record) takeShallow(ctx context.Context, dir string) error {
	had, absent := os.ReadFile(filepath.Join(r.Common, "shallow"))
	theirs, _ := os.ReadFile(filepath.Join(dir, workDir, ".git/shallow")) // it may have fetched the rest
	wanted := string(had)
	for commit := range strings.FieldsSeq(string(theirs)) {
		if absent == nil && !strings.Contains(wanted, commit) && git.Resolve(ctx, r.Top, commit+"^{commit}") == commit && git.Resolve(ctx, r.Top, commit+"^^{commit}") == "" {
			wanted += commit + "\n"
		}
	}
	if wanted == string(had) {
		return nil
	}
	return errors.Join(renameio.WriteFile(filepath.Join(r.Common, "shallow"), []byte(wanted), 0o644), save(filepath.Join(dir, startDir, ".git"), "shallow", wanted))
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
