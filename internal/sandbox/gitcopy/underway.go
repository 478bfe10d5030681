package gitcopy

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

var (
	// stateFiles describe a merge or the like that is under way. They hold no commands, so they pass into the repository.
	stateFiles = strings.Fields("MERGE_HEAD MERGE_MSG MERGE_MODE SQUASH_MSG CHERRY_PICK_HEAD REVERT_HEAD")
	// stateDirs describe a rebase or the like, whose steps can be commands. They pass only to the program's next copy.
	stateDirs = strings.Fields("rebase-merge rebase-apply sequencer")
)

// shelf is where stateDirs wait, under the name of the commit that was checked out.
func (r record) shelf() string {
	return filepath.Join(r.GitDir, "trellis-sandbox", url.PathEscape(r.Refs))
}

func copyStateDirs(from, to string) (found bool, err error) {
	for _, name := range stateDirs {
		if info, absent := os.Lstat(filepath.Join(from, name)); absent == nil && info.IsDir() {
			found, err = true, errors.Join(err, os.CopyFS(filepath.Join(to, name), os.DirFS(filepath.Join(from, name))))
		}
	}
	return found, err
}

// takeUnderWay carries over the beginning or the end of a command that stops for conflicts.
func (r record) takeUnderWay(dir, commit string) (note string, err error) {
	work := filepath.Join(dir, workDir, ".git")
	for _, name := range stateFiles {
		was, _ := os.ReadFile(filepath.Join(dir, startDir, ".git", name)) // most are absent
		if is, absent := os.ReadFile(filepath.Join(work, name)); absent != nil && was != nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.GitDir, name)))
		} else if !bytes.Equal(was, is) {
			err = errors.Join(err, save(r.GitDir, name, string(is)))
		}
	}
	err = errors.Join(err, os.RemoveAll(r.shelf()))
	_ = os.Remove(filepath.Dir(r.shelf())) // it stays unless it is empty
	found, failure := copyStateDirs(work, filepath.Join(r.shelf(), commit))
	if found {
		note = fmt.Sprintf("the sandboxed agent has a git %s under way in %s, with which only it can go on; to give that up, run git checkout --force %s",
			git.UnderWay(work), r.Top, strings.TrimPrefix(r.Branch, "refs/heads/"))
	}
	return note, errors.Join(err, failure)
}
