package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// sessionInfo is what a later call, of any run, needs to know about a session in order to resume or fork it.
type sessionInfo struct {
	Dir      string `json:"dir"`
	Worktree string `json:"worktree,omitempty"`
	// Reported is the agent's running total when the call with Key last drove the session.
	Reported float64 `json:"reported,omitempty"`
	Key      string  `json:"key"`
	// Calls has the last that drove it. Fallback says that its agent stands in for the spec's.
	Calls    []callRef `json:"calls,omitempty"`
	Fallback bool      `json:"fallback,omitempty"`
}

// callRef finds a call's transcript.
type callRef struct {
	Run  string `json:"run"`
	Task string `json:"task"`
	Key  string `json:"key"`
}

const keptCalls = 20

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (r *Runner) infoPath(profile, session string) string {
	return r.path("sessions", digest(profile, session))
}

func (j *job) infoPath(session string) string { return j.runner.infoPath(j.progress.Profile, session) }

func (j *job) readInfo(session string) sessionInfo {
	return j.runner.readInfo(j.progress.Profile, session)
}

// readInfo returns the zero sessionInfo for a session that this host has not seen.
func (r *Runner) readInfo(profile, session string) (info sessionInfo) {
	if raw, err := os.ReadFile(r.infoPath(profile, session) + ".json"); err == nil && json.Unmarshal(raw, &info) != nil {
		return sessionInfo{}
	}
	return info
}

func (j *job) writeInfo() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.progress.SessionID == "" {
		return
	}
	own, calls := callRef{j.Run, j.Task, j.Key}, j.readInfo(j.progress.SessionID).Calls
	if calls == nil && j.req.Fork != "" {
		calls = j.readInfo(j.req.Fork).Calls
	}
	if !slices.Contains(calls, own) {
		calls = append(calls[max(0, len(calls)+1-keptCalls):], own)
	}
	raw := encode(sessionInfo{Dir: j.state.Dir, Worktree: j.state.Worktree, Reported: j.saved.Reported, Key: j.Key, Calls: calls, Fallback: j.state.Profile != ""})
	if err := renameio.WriteFile(j.infoPath(j.progress.SessionID)+".json", raw, 0o600); err != nil {
		j.log.Warn().Err(err).Msg("cannot save the session's directory for a later resume")
	}
}

// lockSession waits until no other job drives the session that this one continues.
// The lock is not held between jobs, since a call that is cancelled then could never give it up.
func (j *job) lockSession(ctx context.Context) error {
	if err := os.MkdirAll(j.runner.path("sessions"), 0o700); err != nil {
		return err
	}
	session := cmp.Or(j.progress.SessionID, j.req.Resume)
	if session == "" {
		return nil
	}
	lock := j.sessionLock(session)
	ok, err := lock.TryLock()
	if err == nil && !ok {
		j.transcript.notice("Waiting for the session %s, which is in use", session)
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	return err
}

func (j *job) sessionLock(session string) *flock.Flock {
	lock := flock.New(j.infoPath(session) + ".lock")
	j.atEnd(func() { _ = lock.Unlock() })
	return lock
}

// enterWorkdir sets the directory in which the session works.
func (j *job) enterWorkdir(ctx context.Context) (err error) {
	s := &j.state
	if s.Dir == "" {
		if err := j.chooseWorkdir(ctx); err != nil {
			return err
		}
	} else if s.Worktree != "" {
		if j.tree, err = j.runner.worktrees().Open(ctx, s.Worktree); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the session's worktree is gone; a retry starts from the branch %s: %w", s.Branch, err)
		} else if errors.Is(err, workspace.ErrCopy) {
			return fmt.Errorf("%w; a retry goes on in a new worktree, or in this one's copy once the original directory has been moved away", err)
		} else if err != nil {
			return err
		}
	}
	if j.tree == nil {
		s.Dir = j.runner.worktrees().Locate(s.Dir)
		return isDir(s.Dir)
	}
	s.Dir, s.Worktree, s.Branch = j.tree.Dir(), j.tree.Path, j.tree.Branch
	release, err := j.tree.Use(ctx)
	j.atEnd(release)
	if err := cmp.Or(isDir(s.Dir), err); err != nil {
		return err
	}
	return j.runner.opts.Worktrees.SetUp(ctx, j.TaskRef, j.tree)
}

// agentEnv returns the environment of an agent in the session's directory.
func (j *job) agentEnv() (env []string) {
	if j.launch.Enter != nil {
		if line := j.launch.Enter(j.state.Dir); line != "" {
			j.transcript.notice("%s", line)
		}
	}
	for name, value := range j.launch.Env {
		env = append(env, name+"="+value)
	}
	if j.tree != nil {
		env = git.Environ(env)
	}
	return append(env, "PWD="+j.state.Dir)
}

// commitWork puts a finished session's work on its branch. Paying for the work again would not cure a failure,
// so that ends the session as StopSetup, which no release of the authoring packages retries.
func (j *job) commitWork(ctx context.Context) error {
	if j.tree == nil && j.sandboxed() { // in its run's worktree, which is committed later
		if err := gitcopy.CheckStale(ctx, j.state.Dir); err != nil {
			return stopf(wire.StopSetup, "the session finished, but %v", err)
		}
	}
	if j.tree == nil {
		return nil
	}
	message := fmt.Sprintf("%s: %s\n\nRun %s, task %s.", j.Agent, headline(j.req.Prompt), j.Run, j.Task)
	err := awaitSpace(ctx, func() error { return j.tree.Finish(ctx, message) })
	if err == nil && j.sandboxed() {
		err = gitcopy.CheckNothingLeft(ctx, j.tree.Path, j.keptRefs())
	}
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return stopf(wire.StopSetup, "the session finished, but not all of its work is on the branch %s; it is kept in %s: %v", j.tree.Branch, j.tree.Path, err)
	}
	commit := git.Resolve(ctx, j.tree.Path, "HEAD")
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state.Commit = commit
	return nil
}

func (j *job) chooseWorkdir(ctx context.Context) error {
	dir, err := j.inheritedWorkdir(ctx)
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil || j.tree != nil {
		return err
	}
	worktrees := j.runner.worktrees()
	dir = worktrees.Locate(dir)
	if origin := cmp.Or(j.req.Resume, j.req.Fork); origin != "" && j.inherited.origin == nil {
		switch info := j.readInfo(origin); {
		case info.Worktree != "" && (j.req.Dir == "" || j.req.Isolate):
			tree, err := worktrees.Open(ctx, info.Worktree)
			if copied := errors.Is(err, workspace.ErrCopy) && j.Continues != nil; copied || errors.Is(err, fs.ErrNotExist) {
				why := "has been removed"
				if copied {
					why = "is the original data directory's"
				}
				_ = j.logf(ctx, wire.FromEngine, "the worktree of session %s %s, so it goes on in a new one", origin, why)
				j.req.Isolate = true
				break
			} else if err != nil {
				return err
			}
			if j.req.Resume != "" {
				j.tree = tree
				return nil
			}
			dir = tree.Dir()
		case j.req.Dir == "" && isDir(worktrees.Locate(info.Dir)) == nil:
			dir = worktrees.Locate(info.Dir)
		case j.req.Dir == "" && info.Dir != "":
			_ = j.logf(ctx, wire.FromEngine, "the directory %s of session %s is gone, so it goes on in %s", info.Dir, origin, dir)
		}
	}
	if err := isDir(dir); err != nil || !j.req.Isolate {
		j.state.Dir = dir
		return err
	}
	return j.isolate(ctx, dir, j.req.From)
}

// isolate gives the session a worktree of the repository around dir, which starts at from or else at HEAD.
func (j *job) isolate(ctx context.Context, dir, from string) (err error) {
	owner := workspace.Owner{Run: j.Run, Task: j.Task, Attempt: j.Attempt, Key: j.Key, Agent: j.Agent, Work: digest(j.req.Prompt)}
	if j.Fork != nil {
		owner.Fork = j.Fork.Run
	}
	if from != "" {
		owner.From = git.Meaning(ctx, dir, j.TaskRef, from)
	}
	j.state.Home = dir
	j.tree, err = j.runner.opts.Worktrees.Acquire(ctx, dir, owner, nil)
	if err != nil {
		return fmt.Errorf("cannot make a git worktree of %s for Isolate: %w", dir, err)
	}
	return nil
}

func isDir(path string) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return fmt.Errorf("the agent's working directory %s does not exist, or is not a directory", path)
	}
	return nil
}
