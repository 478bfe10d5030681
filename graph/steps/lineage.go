package steps

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/flow"
)

const (
	lineageVersion = 1
	// recentRuns is how many runs are remembered, so that one that is replayed is not counted again.
	recentRuns = 100
)

// lineage is what one workflow keeps in one workspace from run to run. Its JSON names are stored.
type lineage struct {
	Version int `json:"version"`
	// Woke counts the runs, and Recent has the ids of the latest, oldest first.
	Woke   int      `json:"woke"`
	Recent []string `json:"recent"`
	// Sessions is keyed by step.
	Sessions map[string]savedSession `json:"sessions,omitempty"`
	// Requests has, by step, a digest of the latest request that went into its brief.
	Requests map[string]string `json:"requests,omitempty"`
}

type savedSession struct {
	ID  string `json:"id"`
	Run string `json:"run"`
	// Workspace keeps a copy of the directory from resuming a session that works in the original.
	Workspace string `json:"workspace"`
	// Before is what Run found here, from which its retries start too.
	Before *savedSession `json:"before,omitempty"`
}

// lineageDir is out of the way of the workbench's index.
func lineageDir(c *Context) string {
	return filepath.Join(workbenchOf(c).Dir, ".chains", graph.Task(c).Workflow)
}

func lineagePath(c *Context) string { return filepath.Join(lineageDir(c), "lineage.json") }

func readLineage(c *Context) (l lineage, err error) {
	text, err := readText(lineagePath(c))
	if err != nil || text == "" {
		return lineage{Version: lineageVersion}, err
	}
	if err = json.Unmarshal([]byte(text), &l); err == nil && l.Version != lineageVersion {
		err = fmt.Errorf("its format is version %d, and this Trellis reads version %d", l.Version, lineageVersion)
	}
	if err != nil {
		return lineage{}, fmt.Errorf("%s cannot be read: %w; to set it aside and start over, run with --new", lineagePath(c), err)
	}
	return l, nil
}

func (l lineage) write(c *Context) error {
	text, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return writeText(lineagePath(c), string(text)+"\n")
}

// withLineageLock keeps the runs of all processes from changing the lineage at once.
func withLineageLock(c *Context, fn func() error) error {
	if err := workbenchOf(c).create(); err != nil {
		return err
	}
	if err := os.MkdirAll(lineageDir(c), 0o777); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(lineageDir(c), "lock"), os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return fn()
}

func changeLineage(c *Context, change func(*lineage)) error {
	return withLineageLock(c, func() error {
		l, err := readLineage(c)
		if err != nil {
			return err
		}
		change(&l)
		return l.write(c)
	})
}

// countRun returns the run's number in its workspace. A fresh run first archives what earlier ones left.
func countRun(c *Context) (n int, err error) {
	task := graph.Task(c)
	err = withLineageLock(c, func() error {
		l, err := readLineage(c)
		if i := slices.Index(l.Recent, task.RunID); i >= 0 {
			n = l.Woke - (len(l.Recent) - 1 - i)
			return nil
		}
		if task.Fresh {
			l, err = lineage{Version: lineageVersion}, archive(c)
		}
		if err != nil {
			return err
		}
		l.Woke, l.Recent = l.Woke+1, append(l.Recent[max(0, len(l.Recent)-recentRuns+1):], task.RunID)
		n = l.Woke
		return l.write(c)
	})
	return n, err
}

// archive moves the lineage and the workflow's own notes aside.
func archive(c *Context) error {
	var dir string
	for _, path := range []string{notesDir(c), lineagePath(c)} {
		_, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if dir == "" {
			if dir, err = os.MkdirTemp(lineageDir(c), time.Now().UTC().Format("archive-20060102T150405Z-")); err != nil {
				return err
			}
			c.logf("Starting over. What earlier runs left is now in %s.", dir)
		}
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	return nil
}

// inherited returns the session that earlier runs left to run. Its own is from an attempt that is being done again.
func (k savedSession) inherited(run string) *savedSession {
	switch {
	case k.Run == run:
		return k.Before
	case k.ID == "":
		return nil
	}
	k.Before = nil
	return &k
}

// lastSession returns the step's session from an earlier run, or "".
func lastSession(c *Context, step string) (string, error) {
	if flow.Task(c).Fork.InPlace() { // the original has gone on with that session
		return "", nil
	}
	l, err := readLineage(c)
	task := graph.Task(c)
	kept := l.Sessions[step].inherited(task.RunID)
	if err != nil || kept == nil {
		return "", err
	}
	was, _ := os.Stat(kept.Workspace) // nil is the same as no other
	if is, err := os.Stat(task.Workspace); err != nil || !os.SameFile(was, is) {
		c.logf("The last session of step %q worked in %s, so it starts a new one here.", step, kept.Workspace)
		return "", err
	}
	return kept.ID, nil
}

func saveSession(c *Context, step, session string) error {
	if flow.Task(c).Fork.InPlace() { // later runs continue the original's
		return nil
	}
	task := graph.Task(c)
	return changeLineage(c, func(l *lineage) {
		if l.Sessions == nil {
			l.Sessions = map[string]savedSession{}
		}
		l.Sessions[step] = savedSession{ID: session, Run: task.RunID, Workspace: task.Workspace, Before: l.Sessions[step].inherited(task.RunID)}
	})
}
