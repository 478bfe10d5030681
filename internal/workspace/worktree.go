// Package workspace gives runs and isolated sessions a git worktree and a branch each.
package workspace

import (
	"cmp"
	"context"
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

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const metadataSuffix, removedSuffix = git.MetadataSuffix, git.RemovedSuffix

// Store is the directory that holds worktrees, in a subdirectory for each run.
type Store string

// Owner is the session that a worktree is for, or with no Task the run. Its JSON names are stored.
type Owner struct {
	Run     string `json:"run"`
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
	// Key is the session's. Work is the same for sessions that are given the same thing to do.
	Key   string `json:"key"`
	Agent string `json:"agent"`
	Work  string `json:"work"`
	// Fork is the forked run that Run is, or descends from.
	Fork string `json:"fork,omitempty"`
	// From is the branch or commit from which a new worktree starts; HEAD if empty.
	From string `json:"-"`
}

// Tree is a worktree. It is described in a file, so its JSON names are stored.
type Tree struct {
	Owner  Owner  `json:"claim"`
	Path   string `json:"path"`
	Branch string `json:"branch"`
	// Repository is the git directory, and Prefix the place of the session's directory in its tree.
	Repository string `json:"repository"`
	Prefix     string `json:"prefix"`
	// Base is the commit that it began with. The first release did not record it.
	Base string `json:"base,omitempty"`
	// Created says that git finished making it; Finished, that its session ended well.
	Created  bool `json:"made"`
	Finished bool `json:"finished"`
	// From is the commit that Owner.From named.
	From string    `json:"from,omitempty"`
	Time time.Time `json:"time,omitzero"`
	// Maker is set for a run's own.
	Maker maker `json:"maker,omitzero"`
	// Deleted says that it has outlived its run, whose Ancestors these were.
	Deleted   bool     `json:"deleted,omitempty"`
	Ancestors []string `json:"ancestors,omitempty"`

	// recorded is the Path in that file, which is another if the data directory has been moved or copied.
	recorded string
	// own says that it is a run's.
	own bool
}

// Dir is where the session works.
func (t *Tree) Dir() string { return filepath.Join(t.Path, t.Prefix) }

// Contains reports whether dir is in the worktree.
func (t *Tree) Contains(dir string) bool { return within(realPath(t.Path), realPath(dir)) }

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		return resolved
	}
	return path
}

func within(top, path string) bool {
	rel, err := filepath.Rel(top, path)
	return err == nil && filepath.IsLocal(rel)
}

// Open returns the worktree that was made at path, in this store before it was moved or in another host's.
// The error wraps fs.ErrNotExist if it has been removed.
func (s Store) Open(ctx context.Context, path string) (*Tree, error) {
	t, err := readMetadata(filepath.Join(string(s), git.Tail(path)))
	if err != nil || t.recorded != path && git.Exists(path+metadataSuffix) {
		if t, err = readMetadata(path); err != nil {
			return nil, err
		}
	}
	if _, err := os.Stat(t.Path); err != nil {
		return nil, err
	}
	if err := t.claim(); err != nil {
		return nil, err
	}
	return t, t.checkLink(ctx)
}

// Use keeps Remove from the worktree until release is called. A session of another run may be resumed in it.
func (t *Tree) Use(ctx context.Context) (release func(), err error) {
	lock := t.useLock()
	_, err = lock.TryRLockContext(ctx, 10*time.Millisecond)
	return func() { _ = lock.Unlock() }, err
}

func (t *Tree) useLock() *flock.Flock { return flock.New(t.Path, flock.SetFlag(os.O_RDONLY)) }

// readMetadata returns the description of the session's worktree at path.
func readMetadata(path string) (*Tree, error) {
	t, err := readTree(path + metadataSuffix)
	if err == nil {
		t.recorded, t.Path = t.Path, path
	}
	return t, err
}

func readTree(file string) (*Tree, error) {
	raw, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	t := &Tree{}
	if err := json.Unmarshal(raw, t); err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	return t, nil
}

func (t *Tree) metadataFile() string {
	if t.own {
		return filepath.Join(t.Repository, runsMetadataDir, filepath.Base(t.Path)+metadataSuffix)
	}
	return t.Path + metadataSuffix
}

func (t *Tree) writeMetadata() error {
	raw, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return renameio.WriteFile(t.metadataFile(), raw, 0o644)
}

// trees returns those worktrees in a run's directory that can be read and whose names begin with prefix.
func trees(dir, prefix string) ([]*Tree, error) {
	return readAll(dir, prefix, func(file string) (*Tree, error) { return readMetadata(strings.TrimSuffix(file, metadataSuffix)) })
}

func readAll(dir, prefix string, read func(file string) (*Tree, error)) (all []*Tree, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), metadataSuffix) || !strings.HasPrefix(e.Name(), prefix) {
			continue
		}
		if t, failure := read(filepath.Join(dir, e.Name())); failure == nil {
			all = append(all, t)
		} else if !errors.Is(failure, fs.ErrNotExist) { // it has just been removed
			err = errors.Join(err, failure)
		}
	}
	return all, err
}

func (s Store) runDir(run string) string { return filepath.Join(string(s), git.Slug(run)) }

// Acquire returns a worktree of the repository around dir, branched from o.From or its HEAD.
// A session that is continued gets its own again. One that repeats the work of
// an earlier attempt gets that attempt's, as it was left.
func (s Store) Acquire(ctx context.Context, dir string, o Owner) (*Tree, error) {
	return s.acquire(ctx, dir, o, func(context.Context, *Tree, string) error { return nil })
}

// acquire gives furnish a worktree that it has just made, and the top of the checkout around dir.
func (s Store) acquire(ctx context.Context, dir string, o Owner, furnish func(context.Context, *Tree, string) error) (*Tree, error) {
	prefix, err := checkWorkspace(ctx, dir, o.From)
	if err != nil {
		return nil, err
	}
	repository, unlock, err := git.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	all, err := trees(s.runDir(o.Run), git.Slug(o.Task)+"-")
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(t *Tree) bool {
		failure := t.claim()
		if !errors.Is(failure, ErrCopy) {
			err = errors.Join(err, failure)
		}
		return failure != nil
	})
	if err != nil {
		return nil, err
	}
	var from string
	if o.From != "" {
		from = git.Commit(ctx, dir, o.From)
	}
	t := reusable(all, repository, o, from)
	if o.From != "" && from == "" && (t == nil || t.Owner.Key != o.Key) {
		return nil, fmt.Errorf("the repository has no branch or commit %q, which was given to agent.From", o.From)
	}
	if t == nil {
		t = &Tree{Repository: repository, From: from, Time: time.Now().UTC()}
		if err := s.name(ctx, t, o); err != nil {
			return nil, err
		}
	}
	t.Owner, t.Prefix, t.Finished = o, prefix, false
	if _, err = os.Stat(t.Path); !t.Created || errors.Is(err, fs.ErrNotExist) {
		var top string
		if top, err = git.Run(ctx, dir, "rev-parse", "--show-toplevel"); err == nil {
			err = t.create(ctx, top, cmp.Or(t.From, git.Resolve(ctx, dir, "HEAD")))
		}
		if err == nil {
			err = furnish(ctx, t, top)
		}
		t.Created = err == nil
	} else if err == nil {
		err = t.checkLink(ctx)
	}
	if err != nil {
		return nil, err
	}
	return t, errors.Join(os.MkdirAll(t.Dir(), 0o777), t.writeMetadata())
}

// checkWorkspace refuses a directory from which no work could reach a branch. It returns its place in the repository.
func checkWorkspace(ctx context.Context, dir, from string) (prefix string, err error) {
	if prefix, err = git.Run(ctx, dir, "rev-parse", "--show-prefix"); err != nil {
		return "", fmt.Errorf("it must be in a repository with at least one commit: %w", err)
	}
	if from == "" && git.Resolve(ctx, dir, "HEAD") == "" {
		return "", errors.New("the branch that is checked out there needs at least one commit")
	}
	if prefix == "" {
		return "", nil
	}
	if _, err := git.Run(ctx, dir, "check-ignore", "--quiet", "--", "../"+filepath.Base(prefix)); err == nil {
		return "", errors.New("the repository around it ignores it, so nothing would be committed; run git init there, or stop ignoring it")
	}
	return prefix, nil
}

// reusable returns the worktree that o already has, or else one that an earlier attempt left to it, or nil.
func reusable(all []*Tree, repository string, o Owner, from string) *Tree {
	var repeated, failed *Tree
	for _, t := range all {
		switch old := t.Owner; {
		case t.Deleted || !git.SameFile(t.Repository, repository):
		case old.Key == o.Key:
			return t
		case old.Attempt >= o.Attempt || old.Agent != o.Agent || t.From != from:
		case old.Work == o.Work:
			repeated = cmp.Or(repeated, t)
		case !t.Finished:
			failed = cmp.Or(failed, t)
		}
	}
	return cmp.Or(repeated, failed)
}

// name finds a path and a branch that are both free. Making the directory reserves the path.
func (s Store) name(ctx context.Context, t *Tree, o Owner) error {
	if err := os.MkdirAll(s.runDir(o.Run), 0o700); err != nil {
		return err
	}
	if err := hide(string(s)); err != nil {
		return err
	}
	taken, err := t.branches(ctx)
	if err != nil {
		return err
	}
	folder := taken.folder(git.Slug(o.Run))
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s-%d", git.Slug(o.Task), n)
		t.Path, t.Branch = filepath.Join(s.runDir(o.Run), name), folder+"/"+name
		if taken.holds(t.Branch) || git.Exists(t.Path+metadataSuffix) {
			continue
		}
		if err := os.Mkdir(t.Path, 0o777); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// create starts from a directory that is lost, or from whatever an interrupted call left, in which no session has worked.
// A new branch starts at commit. Submodules come from the checkout source. The caller sets Created.
func (t *Tree) create(ctx context.Context, source, commit string) error {
	gitDir := t.gitDir()
	if t.Created && gitDir != "" && !git.Exists(t.Path+removedSuffix) {
		if only, err := t.onlyInGitDir(ctx, gitDir, t.ref()); err != nil {
			return err
		} else if only != "" {
			return fmt.Errorf("the worktree %s is gone, but git still has %s for it in %s; put the directory back, or run git worktree remove -f -f on it", t.Path, only, gitDir)
		}
	}
	t.Created = false
	if err := t.writeMetadata(); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(t.Path), os.RemoveAll(t.Path+removedSuffix), os.RemoveAll(gitDir)); err != nil {
		return err
	}
	if tip, err := t.worktree().Tip(ctx); err != nil {
		return err
	} else if tip == "" {
		if _, err := git.RunBare(ctx, t.Repository, "-c", "core.logAllRefUpdates=true", "branch", "--no-track", t.Branch, commit); err != nil {
			return err
		}
		t.Base = commit
	} else if err := t.checkBranchFree(ctx); err != nil {
		return err
	}
	// The reflog shows Finish where the agent has made commits.
	if _, err := git.Run(ctx, source, "-c", "core.logAllRefUpdates=true", "worktree", "add", "--quiet", t.Path, t.Branch); err != nil {
		return err
	}
	return t.cloneSubmodules(ctx, source, t.Path)
}
