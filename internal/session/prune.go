package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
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
		if needed {
			continue
		}
		if !dryRun {
			if err := r.keepTotal(path, info.Reported); err != nil {
				return count, err
			}
		}
		if dryRun || removeRecord(path, before) {
			count++
		}
	}
	if dryRun {
		return count, nil
	}
	return count, r.pruneDemoSessions(before)
}

// prunedTotals has a line for each pruned record of a session that had a cost: the record's name, and the agent's running total.
// Agents keep their sessions, so a later run may resume one, and must not be charged for its past.
const prunedTotals = "pruned-totals"

func (r *Runner) keepTotal(record string, total float64) error {
	if total == 0 {
		return nil
	}
	f, err := os.OpenFile(r.path("sessions", prunedTotals), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "\n%s %v", strings.TrimSuffix(filepath.Base(record), ".json"), total)
	return errors.Join(err, f.Close())
}

// prunedTotal returns the running total of a session whose record has been pruned, and 0 for any other.
func (j *job) prunedTotal(session string) (total float64) {
	raw, _ := os.ReadFile(j.runner.path("sessions", prunedTotals)) // there may be none
	name := filepath.Base(j.infoPath(session)) + " "
	for line := range strings.SplitSeq(string(raw), "\n") {
		if figure, found := strings.CutPrefix(line, name); found {
			total, _ = strconv.ParseFloat(figure, 64)
		}
	}
	return total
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
