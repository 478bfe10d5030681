// Package workspace gives isolated sessions a git worktree and a branch each.
package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const metadataSuffix = ".json"

// Store is the directory that holds worktrees, in a subdirectory for each run.
type Store string

// Owner is the session that a worktree is for. Its JSON names are stored.
type Owner struct {
	Run     string `json:"run"`
	Task    string `json:"task"`
	Attempt int    `json:"attempt"`
	// Key is the session's. Work is the same for sessions that are given the same thing to do.
	Key   string `json:"key"`
	Agent string `json:"agent"`
	Work  string `json:"work"`
}

// Tree is a worktree. It is described in a file beside its directory, so its JSON names are stored.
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

	// recorded is the Path in that file, which is another if the data directory has been moved or copied.
	recorded string
}

// Dir is where the session works.
func (t *Tree) Dir() string { return filepath.Join(t.Path, t.Prefix) }

// Open returns the worktree that was made at path, in this store before it was moved or in another host's.
// The error wraps fs.ErrNotExist if it has been removed.
func (s Store) Open(ctx context.Context, path string) (*Tree, error) {
	t, err := readMetadata(filepath.Join(string(s), tail(path)))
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

// readMetadata returns the description of the worktree at path.
func readMetadata(path string) (*Tree, error) {
	raw, err := os.ReadFile(path + metadataSuffix)
	if err != nil {
		return nil, err
	}
	t := &Tree{}
	if err := json.Unmarshal(raw, t); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path+metadataSuffix, err)
	}
	t.recorded, t.Path = t.Path, path
	return t, nil
}

func (t *Tree) writeMetadata() error {
	raw, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return renameio.WriteFile(t.Path+metadataSuffix, raw, 0o600)
}

// trees returns those worktrees in a run's directory that can be read and whose names begin with prefix.
func trees(dir, prefix string) (all []*Tree, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if name, ok := strings.CutSuffix(e.Name(), metadataSuffix); ok && strings.HasPrefix(name, prefix) {
			t, failure := readMetadata(filepath.Join(dir, name))
			if err = errors.Join(err, failure); failure == nil {
				all = append(all, t)
			}
		}
	}
	return all, err
}

func (s Store) runDir(run string) string { return filepath.Join(string(s), slug(run)) }

var unsafeInRef = regexp.MustCompile(`[^a-z0-9_-]`)

// slug makes an id safe in a branch's name and on a disk that ignores case, and keeps different ids apart.
func slug(id string) string {
	if safe := unsafeInRef.ReplaceAllString(strings.ToLower(id), "_"); safe != id || id == "" {
		sum := sha256.Sum256([]byte(id))
		return fmt.Sprintf("%s-%x", safe, sum[:4])
	}
	return id
}

// Acquire returns a worktree of the repository around dir, branched from its HEAD.
// A session that is continued gets its own again. One that repeats the work of
// an earlier attempt gets that attempt's, as it was left.
func (s Store) Acquire(ctx context.Context, dir string, o Owner) (*Tree, error) {
	prefix, err := checkWorkspace(ctx, dir)
	if err != nil {
		return nil, err
	}
	repository, unlock, err := git.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	all, err := trees(s.runDir(o.Run), slug(o.Task)+"-")
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(t *Tree) bool {
		failure := t.claim()
		if !errors.Is(failure, errCopy) {
			err = errors.Join(err, failure)
		}
		return failure != nil
	})
	if err != nil {
		return nil, err
	}
	t := reusable(all, repository, o)
	if t == nil {
		t = &Tree{Repository: repository}
		if err := s.name(ctx, t, o); err != nil {
			return nil, err
		}
	}
	t.Owner, t.Prefix, t.Finished = o, prefix, false
	if _, err = os.Stat(t.Path); !t.Created || errors.Is(err, fs.ErrNotExist) {
		err = t.create(ctx, dir)
	} else if err == nil {
		err = t.checkLink(ctx)
	}
	if err != nil {
		return nil, err
	}
	return t, errors.Join(os.MkdirAll(t.Dir(), 0o777), t.writeMetadata())
}

// checkWorkspace refuses a directory from which no work could reach a branch. It returns its place in the repository.
func checkWorkspace(ctx context.Context, dir string) (prefix string, err error) {
	if prefix, err = git.Run(ctx, dir, "rev-parse", "--show-prefix"); err != nil {
		return "", fmt.Errorf("it must be in a repository with at least one commit: %w", err)
	}
	if git.Resolve(ctx, dir, "HEAD") == "" {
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
func reusable(all []*Tree, repository string, o Owner) *Tree {
	var repeated, failed *Tree
	for _, t := range all {
		switch old := t.Owner; {
		case !git.SameFile(t.Repository, repository):
		case old.Key == o.Key:
			return t
		case old.Attempt >= o.Attempt || old.Agent != o.Agent:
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
	// The store is often inside the repository, whose status it must not show in.
	if err := os.WriteFile(filepath.Join(string(s), ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return err
	}
	taken, err := t.branches(ctx)
	if err != nil {
		return err
	}
	folder := taken.folder(slug(o.Run))
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s-%d", slug(o.Task), n)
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
func (t *Tree) create(ctx context.Context, dir string) error {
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
	if git.Resolve(ctx, dir, t.ref()) == "" {
		if _, err := git.Run(ctx, dir, "branch", "--no-track", t.Branch, "HEAD"); err != nil {
			return err
		}
		t.Base = git.Resolve(ctx, dir, t.ref())
	} else if err := t.checkBranchFree(ctx); err != nil {
		return err
	}
	// The reflog shows Finish where the agent has made commits.
	if _, err := git.Run(ctx, dir, "-c", "core.logAllRefUpdates=true", "worktree", "add", "--quiet", t.Path, t.Branch); err != nil {
		return err
	}
	top, err := git.Run(ctx, dir, "rev-parse", "--show-toplevel")
	if err == nil {
		err = t.cloneSubmodules(ctx, top, t.Path)
	}
	t.Created = err == nil
	return err
}
