package session

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Runs are those that stay, and may still need the records of their sessions.
type Runs interface {
	Has(ctx context.Context, id string) (bool, error)
	// HasWorktree reports whether there is one at a path.
	HasWorktree(path string) bool
	// Oldest is when the first of them was created.
	Oldest() time.Time
	// Inherited returns the ids of the sessions that they have from runs which they were forked from.
	Inherited(ctx context.Context) (map[string]bool, error)
}

// Prune deletes the records of the sessions that were last driven before a time, and that no run or worktree needs. It counts them.
func (r *Runner) Prune(ctx context.Context, runs Runs, before time.Time, dryRun bool) (count int, _ error) {
	records, err := datadir.WrittenBefore(r.path("sessions"), ".json", before)
	if err != nil || len(records) == 0 {
		return 0, err
	}
	ids, err := runs.Inherited(ctx)
	if err != nil {
		return 0, err
	}
	inherited, oldest := map[string]bool{}, runs.Oldest()
	for id := range ids {
		for _, name := range Profiles(r.opts.Agents) {
			inherited[r.infoPath(name, id)+".json"] = true
		}
	}
	for path, written := range records {
		var info sessionInfo
		if raw, err := os.ReadFile(path); err == nil {
			_ = json.Unmarshal(raw, &info) // one that cannot be read is of no use
		}
		needed := inherited[path] || info.Worktree != "" && runs.HasWorktree(r.worktrees().Locate(info.Worktree)) ||
			len(info.Calls) == 0 && written.After(oldest) // the first release did not name the run
		for _, call := range info.Calls {
			if !needed {
				if needed, err = runs.Has(ctx, call.Run); err != nil {
					return count, err
				}
			}
		}
		if !needed && (dryRun || removeRecord(path, before)) {
			count++
		}
	}
	if dryRun {
		return count, nil
	}
	return count, r.pruneDemoSessions(before)
}

// removeRecord leaves that of a session which has just been resumed.
func removeRecord(path string, before time.Time) bool {
	lock := flock.New(strings.TrimSuffix(path, ".json") + ".lock")
	if free, _ := lock.TryLock(); !free {
		return false
	}
	defer lock.Close()
	info, err := os.Stat(path)
	return err == nil && info.ModTime().Before(before) && errors.Join(os.Remove(lock.Path()), os.Remove(path)) == nil
}

func (r *Runner) pruneDemoSessions(before time.Time) error {
	sessions, err := datadir.WrittenBefore(r.path(profile.DemoSessions), ".json", before)
	for path := range sessions {
		if id, _ := url.PathUnescape(strings.TrimSuffix(filepath.Base(path), ".json")); !git.Exists(r.infoPath(profile.Demo, id) + ".json") {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}
