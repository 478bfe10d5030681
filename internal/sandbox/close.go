package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// The parts of a sandbox's directory.
const (
	recordFile = "sandbox.json"
	filesDir   = "files"
	copiesDir  = "git"
	// keptSuffix marks the directory of one whose commits could not be brought out.
	keptSuffix = ".kept"
)

// record is what it takes to close a sandbox. It outlives a host that dies, so its JSON names are stored.
type record struct {
	Task wire.TaskRef `json:"task"`
	// Dir is the sandbox's own directory, and Root the program's.
	Dir  string `json:"dir"`
	Root string `json:"root"`
	// Repositories has each .git that Root held, and Hidden each path there that was covered. The program has changed none.
	Repositories []string `json:"repositories"`
	Hidden       []string `json:"hidden"`
	// Links has the links that already led out of Workbench, each with its end.
	Workbench string      `json:"workbench"`
	Links     [][2]string `json:"links"`
}

func (r record) write(dir string) error {
	raw, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, recordFile), raw, 0o600)
}

// trusts reports whether a .git was there before, or is that of a worktree which someone outside has added to a repository that was.
func (r record) trusts(dotGit string) bool {
	if info, err := os.Lstat(dotGit); err != nil || !info.Mode().IsRegular() || slices.Contains(r.Repositories, dotGit) {
		return slices.Contains(r.Repositories, dotGit)
	}
	gitDir := git.ReadLink(dotGit)
	return realPath(gitDir) == gitDir && slices.Contains(r.Repositories, filepath.Dir(filepath.Dir(gitDir))) && git.Registered(gitDir) == filepath.Dir(dotGit)
}

// lockOf returns the lock that a sandbox's host holds for as long as it is open.
func lockOf(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// Close takes the program's commits into the repository, and removes the sandbox. It returns what people should know.
// After an error it can be called again, or else Keep must be.
func (b *Box) Close(ctx context.Context) (notes []string, err error) {
	// This frees space first, in case the disk is full.
	_ = git.RemoveAll(filepath.Join(b.dir, filesDir)) // remove tries again
	notes, err = b.record.checkWorkbench()
	for _, path := range surveyDir(b.record.Root, append([]string{}, b.record.Hidden...)).repositories {
		if !b.record.trusts(path) {
			note, failure := gitcopy.Disarm(ctx, path)
			if err = errors.Join(err, failure); note != "" {
				notes = append(notes, note)
			}
		}
	}
	if err != nil { // the host's git would be led into a repository that is not safe
		return notes, err
	}
	copies, _ := os.ReadDir(filepath.Join(b.dir, copiesDir)) // there are none outside a repository
	for _, c := range copies {
		more, failure := gitcopy.Collect(ctx, filepath.Join(b.dir, copiesDir, c.Name()))
		notes, err = append(notes, more...), errors.Join(err, failure)
	}
	if err == nil {
		_ = b.remove() // what is left has no record, and goes with the next Sweep
	}
	return notes, err
}

func (b *Box) remove() error {
	_ = os.Remove(filepath.Join(b.dir, recordFile)) // one that never started has none
	return errors.Join(git.RemoveAll(b.dir), b.lock.Unlock())
}

// Keep leaves a sandbox that Close has failed on for a person, and says so.
func (b *Box) Keep(cause error) string {
	defer b.lock.Unlock() //nolint:errcheck // closing the file frees it
	kept := b.dir + keptSuffix
	if os.Rename(b.dir, kept) != nil {
		kept = b.dir
	}
	return fmt.Sprintf("the agent's files are in %s, but its commits could not all be brought out of the sandbox, and can be fetched from %s: %v",
		b.record.Root, filepath.Join(kept, copiesDir, "0/work"), cause)
}

// Sweep closes the sandboxes in dir whose host has died, and whose processes have been ended. It tells report what people should know.
func Sweep(ctx context.Context, dir string, report func(task wire.TaskRef, note string)) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		b := &Box{dir: filepath.Join(dir, e.Name())}
		b.lock = lockOf(b.dir)
		if strings.HasSuffix(b.dir, keptSuffix) {
			continue
		} else if free, _ := b.lock.TryLock(); !free {
			continue
		}
		raw, failure := os.ReadFile(filepath.Join(b.dir, recordFile))
		if failure == nil {
			failure = json.Unmarshal(raw, &b.record)
		}
		// One in a copy of a data directory is left to the original.
		if errors.Is(failure, fs.ErrNotExist) || git.Exists(b.record.Dir) && !git.SameFile(b.record.Dir, b.dir) {
			err = errors.Join(err, b.remove())
			continue
		}
		var notes []string
		if failure == nil {
			notes, failure = b.Close(ctx)
		}
		if failure != nil {
			notes = append(notes, b.Keep(failure))
		}
		for _, note := range notes {
			report(b.record.Task, note)
		}
	}
	return err
}
