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
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const (
	branchPrefix   = "trellis/"
	metadataSuffix = ".json"
)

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
	// Created says that git finished making it; Finished, that its session ended well.
	Created  bool `json:"made"`
	Finished bool `json:"finished"`
}

// Dir is where the session works.
func (t *Tree) Dir() string { return filepath.Join(t.Path, t.Prefix) }

// Open returns the worktree at path, or an error that wraps fs.ErrNotExist if it has been removed.
func Open(path string) (*Tree, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	return readMetadata(path + metadataSuffix)
}

func readMetadata(path string) (*Tree, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t := &Tree{}
	return t, json.Unmarshal(raw, t)
}

func (t *Tree) writeMetadata() error {
	raw, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return renameio.WriteFile(t.Path+metadataSuffix, raw, 0o600)
}

// trees returns the worktrees of a run whose names begin with prefix.
func (s Store) trees(run, prefix string) ([]*Tree, error) {
	dir := filepath.Join(string(s), slug(run))
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var all []*Tree
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) && strings.HasSuffix(e.Name(), metadataSuffix) {
			t, err := readMetadata(filepath.Join(dir, e.Name()))
			if err != nil {
				return nil, err
			}
			all = append(all, t)
		}
	}
	return all, err
}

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
	repository, unlock, err := git.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	all, err := s.trees(o.Run, slug(o.Task)+"-")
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
	t.Owner, t.Finished = o, false
	if t.Prefix, err = git.Run(ctx, dir, "rev-parse", "--show-prefix"); err != nil {
		return nil, err
	}
	if _, err := os.Stat(t.Path); !t.Created || err != nil {
		if err := t.create(ctx, dir); err != nil {
			return nil, err
		}
	}
	return t, errors.Join(os.MkdirAll(t.Dir(), 0o777), t.writeMetadata())
}

// reusable returns the worktree that o already has, or else one that an earlier attempt left to it, or nil.
func reusable(all []*Tree, repository string, o Owner) *Tree {
	var repeated, failed *Tree
	for _, t := range all {
		switch old := t.Owner; {
		case t.Repository != repository:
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
	if err := os.MkdirAll(filepath.Join(string(s), slug(o.Run)), 0o700); err != nil {
		return err
	}
	// The store is often inside the repository, whose status it must not show in.
	if err := os.WriteFile(filepath.Join(string(s), ".gitignore"), []byte("*\n"), 0o600); err != nil {
		return err
	}
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s/%s-%d", slug(o.Run), slug(o.Task), n)
		t.Path, t.Branch = filepath.Join(string(s), name), branchPrefix+name
		if t.hasBranch(ctx) {
			continue
		}
		if err := os.Mkdir(t.Path, 0o777); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

func (t *Tree) hasBranch(ctx context.Context) bool {
	_, err := git.Run(ctx, t.Repository, "show-ref", "--verify", "--quiet", "refs/heads/"+t.Branch)
	return err == nil
}

// create starts from whatever an interrupted call left, in which no session has worked.
func (t *Tree) create(ctx context.Context, dir string) error {
	t.Created = false
	if err := errors.Join(t.writeMetadata(), os.RemoveAll(t.Path)); err != nil {
		return err
	}
	if !t.hasBranch(ctx) {
		if _, err := git.Run(ctx, dir, "branch", "--no-track", t.Branch, "HEAD"); err != nil {
			return err
		}
	}
	// Twice, it takes over a path that is registered but missing.
	_, err := git.Run(ctx, dir, "worktree", "add", "--quiet", "--force", "--force", t.Path, t.Branch)
	t.Created = err == nil
	return err
}

// Finish commits what the session left uncommitted, so that the branch holds all of its work.
func (t *Tree) Finish(ctx context.Context, message string) error {
	if on, _ := git.Run(ctx, t.Path, "symbolic-ref", "--quiet", "HEAD"); on != "refs/heads/"+t.Branch {
		// The agent has moved to a branch of its own, or to none. Ours follows, if that loses nothing.
		if _, err := git.Run(ctx, t.Path, "merge-base", "--is-ancestor", t.Branch, "HEAD"); err != nil {
			return fmt.Errorf("the agent checked out a commit that does not contain the branch %s; its work is in %s", t.Branch, t.Path)
		}
		if _, err := git.Run(ctx, t.Path, "checkout", "--quiet", "-B", t.Branch); err != nil {
			return err
		}
	}
	if _, err := git.Run(ctx, t.Path, "add", "--all"); err != nil {
		return err
	}
	if _, err := git.Run(ctx, t.Path, "diff", "--cached", "--quiet"); err != nil {
		args := git.WithIdentity(ctx, t.Path, "commit", "--quiet", "--no-gpg-sign", "--message", message)
		if _, err := git.Run(ctx, t.Path, args...); err != nil {
			return err
		}
	}
	t.Finished = true
	return t.writeMetadata()
}
