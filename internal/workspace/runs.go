package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const (
	// RunsDir holds the runs' worktrees, at the top of a repository's main checkout.
	RunsDir = ".trellis-work"
	// runsMetadataDir describes them. It is in the git directory, since git clean -x spares only the checkouts in RunsDir.
	runsMetadataDir = "trellis-work"
	// runBranch is the last part of the name of a run's branch, whose folder it shares with its sessions'.
	runBranch = "work"
	// madeStream has the path of each worktree that was made for a run. It goes with the run, so a later one of that id has none.
	madeStream = "worktrees"
)

// Worktrees looks after the worktrees of a host's runs, and those of their sessions.
type Worktrees struct {
	// Host is the data directory's id, and Sessions holds the sessions' worktrees in it.
	Host     string
	Sessions Store
	// Settings says what a new worktree is given.
	Settings settings.Worktrees
	Values   blob.Values
	Log      zerolog.Logger

	mu    sync.Mutex
	noted []site
}

// Start is what a run's worktree is made from.
type Start struct {
	// Dir is the workspace. For a fork it may be gone, and Repository and Prefix stand in for it.
	Dir                string
	Repository, Prefix string
	// Commit is what a fork starts from; empty if its branch was unborn.
	Commit string
	// Fill, if set, is given the new checkout, before it counts as made. Files tells one Fill from another.
	Fill  func(top string) error
	Files string
}

// Create returns the worktree of a run, which it makes unless it exists from the same Start. What the caller can mend is a *view.Error.
func (w *Worktrees) Create(ctx context.Context, run string, from Start) (*Tree, error) {
	source, err := from.resolve(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.note(ctx, from.Repository); err != nil {
		return nil, err
	}
	unlock, err := git.LockBare(ctx, from.Repository)
	if err != nil {
		return nil, unusable(from.Dir, err)
	}
	defer unlock()
	made, err := blob.ReadJSON[string](ctx, w.Values, run, madeStream)
	if err != nil {
		return nil, err
	}
	t := &Tree{
		Owner:      Owner{Run: run, Key: strings.Join([]string{from.Commit, from.Files, from.Prefix}, ":")},
		Repository: from.Repository, Prefix: from.Prefix, Maker: w.maker(), Time: time.Now().UTC(), own: true,
	}
	earlier, _ := runTrees(from.Repository, run) // one that cannot be read keeps its name
	for _, old := range earlier {
		if !slices.Contains(made, old.Path) || old.Deleted {
			continue
		}
		if !old.Created { // its maker was interrupted, or would hold the lock
			if err := old.erase(ctx); err != nil {
				return nil, err
			}
		} else if old.Owner == t.Owner && old.checkLink(ctx) == nil {
			return old, nil
		}
	}
	if err := t.nameForRun(ctx, mainCheckout(ctx, from.Repository, source)); err != nil {
		return nil, unusable(from.Dir, err)
	}
	if err = blob.AppendJSON(ctx, w.Values, run, madeStream, t.Path); err == nil {
		err = w.checkOut(ctx, t, source, from)
	}
	if err != nil {
		return nil, errors.Join(err, t.erase(ctx))
	}
	return t, nil
}

func unusable(dir string, cause error) error {
	return view.Errorf(view.CodeInvalid, "cannot make a git worktree of %s for the run: %v", dir, cause)
}

// resolve completes s, and returns the top of the checkout from which submodules and ignored files come.
func (s *Start) resolve(ctx context.Context) (source string, err error) {
	if s.Repository == "" {
		if s.Prefix, err = checkWorkspace(ctx, s.Dir, ""); err == nil {
			s.Repository, err = git.CommonDir(ctx, s.Dir)
		}
		if err != nil {
			return "", unusable(s.Dir, err)
		}
		s.Commit = git.Resolve(ctx, s.Dir, "HEAD")
	} else if _, err := git.RunBare(ctx, s.Repository, "cat-file", "-e", s.Commit+"^{commit}"); s.Commit != "" && err != nil {
		return "", view.Errorf(view.CodeConflict, "the repository %s no longer has the commit %s, which was checked out then; fetch it, or fork in place", s.Repository, s.Commit)
	}
	if repository, err := git.CommonDir(ctx, s.Dir); err == nil && git.SameFile(repository, s.Repository) {
		source, _ = git.Run(ctx, s.Dir, "rev-parse", "--show-toplevel")
	}
	return cmp.Or(source, mainCheckout(ctx, s.Repository, "")), nil
}

// mainCheckout returns the top of the checkout that is no linked worktree, which may be the one at top.
// For a bare repository, or one that does not say where its files are, it returns the git directory.
func mainCheckout(ctx context.Context, repository, top string) string {
	configured, _ := git.RunBare(ctx, repository, "config", "--local", "core.worktree") // a submodule's
	if !filepath.IsAbs(configured) {
		configured = filepath.Join(repository, configured)
	}
	for _, dir := range []string{filepath.Dir(repository), configured, top} {
		if link := filepath.Join(dir, ".git"); dir != "" && (git.SameFile(link, repository) || git.SameFile(git.ReadLink(link), repository)) {
			return dir
		}
	}
	return repository
}

// nameForRun finds a path and a branch that are both free. No slug has a dot, so a numbered path is no other run's.
func (t *Tree) nameForRun(ctx context.Context, main string) error {
	home, run := filepath.Join(main, RunsDir), git.Slug(t.Owner.Run)
	if err := cmp.Or(os.MkdirAll(home, 0o777), hide(home), os.MkdirAll(filepath.Join(t.Repository, runsMetadataDir), 0o777)); err != nil {
		return err
	}
	taken, err := t.branches(ctx)
	if err != nil {
		return err
	}
	for n := 1; ; n++ {
		t.Path, t.Branch = filepath.Join(home, run), taken.folder(run)+"/"+runBranch
		if n > 1 {
			t.Path, t.Branch = fmt.Sprintf("%s.%d", t.Path, n), fmt.Sprintf("%s-%d", t.Branch, n)
		}
		if !taken.holds(t.Branch) && !git.Exists(t.metadataFile()) && !git.Exists(t.Path) && t.gitDir() == "" {
			t.recorded = t.Path
			return nil
		}
	}
}

// hide keeps a directory of worktrees out of the status of a repository around it.
func hide(dir string) error {
	file := filepath.Join(dir, ".gitignore")
	if info, err := os.Stat(file); err == nil && info.Size() > 0 {
		return nil
	}
	return os.WriteFile(file, []byte("*\n"), 0o666)
}

func (w *Worktrees) checkOut(ctx context.Context, t *Tree, source string, from Start) (err error) {
	// Its existence shows a copy of the data directory that this one is still there.
	if err := os.MkdirAll(string(w.Sessions), 0o700); err != nil {
		return err
	}
	if from.Commit == "" { // before 2.42, git makes no worktree on an unborn branch
		if from.Commit, err = emptyCommit(ctx, t.Repository); err != nil {
			return err
		}
	}
	if err := t.create(ctx, source, from.Commit); err != nil {
		return err
	}
	if err := cmp.Or(w.furnish(ctx, t, source, from.Fill), os.MkdirAll(t.Dir(), 0o777)); err != nil {
		return err
	}
	t.Created = true
	return t.writeMetadata()
}

func emptyCommit(ctx context.Context, repository string) (string, error) {
	tree, err := git.RunBare(ctx, repository, "mktree")
	if err != nil {
		return "", err
	}
	return git.RunBare(ctx, repository, git.WithIdentity(ctx, repository, "commit-tree", "--no-gpg-sign", "-m", "Start with no files", tree)...)
}

// runTrees returns the worktrees of a run in a repository, or with no run those of all.
func runTrees(repository, run string) ([]*Tree, error) {
	prefix := ""
	if run != "" {
		prefix = git.Slug(run) + "."
	}
	return readAll(filepath.Join(repository, runsMetadataDir), prefix, func(file string) (*Tree, error) {
		t, err := readTree(file)
		if err != nil {
			return nil, err
		}
		if rel, err := filepath.Rel(t.Repository, t.Path); err == nil && !git.SameFile(t.Repository, repository) { // it was moved or copied
			t.Path, t.Repository = filepath.Join(repository, rel), repository
		}
		if t.recorded, t.own = t.Path, true; filepath.Base(filepath.Dir(t.Path)) != RunsDir || t.metadataFile() != file && !git.SameFile(t.metadataFile(), file) {
			return nil, fmt.Errorf("%s names %s, which is no worktree of a run", file, t.Path)
		}
		return t, nil
	})
}

// Removed returns the top of the run's worktree that a workspace was in, if this host can see that it is gone; or "".
func Removed(workspace string) string {
	main, rest, _ := strings.Cut(workspace, "/"+RunsDir+"/")
	name, _, _ := strings.Cut(rest, "/")
	if top := filepath.Join(main, RunsDir, name); name != "" && git.Exists(main) && !git.Exists(top) {
		return top
	}
	return ""
}

// Home returns the directory of the main checkout for which a directory in a run's worktree stands, or "".
func Home(workspace string) string {
	main, rest, ok := strings.Cut(workspace, "/"+RunsDir+"/")
	if _, below, _ := strings.Cut(rest, "/"); ok {
		return filepath.Join(main, below)
	}
	return ""
}

// ownGitDir returns the git directory of a run's worktree, without running git.
func ownGitDir(top string) (string, error) {
	if !git.Exists(top) {
		return "", fmt.Errorf("the run's worktree %s is gone, or this host cannot see it; put it back, or fork the run", top)
	}
	gitDir := git.ReadLink(filepath.Join(top, ".git"))
	if gitDir == "" || !git.SameFile(git.Registered(gitDir), top) {
		return "", fmt.Errorf("%s is no longer a git worktree; run git worktree repair on it, or fork the run", top)
	}
	return gitDir, nil
}

// Commit puts what is uncommitted in a run's worktree on its branch. It may be repeated.
func (w *Worktrees) Commit(ctx context.Context, ref wire.TaskRef, message string) error {
	gitDir, err := ownGitDir(ref.Worktree)
	if err != nil {
		return err
	}
	repository := filepath.Dir(filepath.Dir(gitDir))
	all, err := runTrees(repository, ref.Run)
	for _, t := range all {
		if git.SameFile(t.Path, ref.Worktree) {
			return t.Finish(ctx, message)
		}
	}
	if err != nil {
		return err
	}
	// It was removed, and a person has put it back.
	t := &Tree{
		Owner: Owner{Run: ref.Run}, Path: ref.Worktree, recorded: ref.Worktree, Branch: ref.Branch, Repository: repository,
		Created: true, Maker: w.maker(), Time: time.Now().UTC(), own: true,
	}
	return t.Finish(ctx, message)
}

// Pin makes a branch's name mean a commit to the Merge and From of a run and, if that is a fork, of its descendants, until the run is deleted.
func (w *Worktrees) Pin(ctx context.Context, run, repository, branch, commit string) error {
	if err := w.note(ctx, repository); err != nil {
		return err
	}
	return git.Pin(ctx, repository, run, branch, commit)
}

// Abandon removes the worktree and the pins of a run that could not be started.
func (w *Worktrees) Abandon(ctx context.Context, run string) error {
	return errors.Join(w.Settle(ctx, run, ""), w.Unpin(ctx, run))
}

// Settle removes the worktrees that rival requests have made for a run, which has started in workspace. None in which a step has run is removed.
func (w *Worktrees) Settle(ctx context.Context, run, workspace string) error {
	made, err := blob.ReadJSON[string](ctx, w.Values, run, madeStream)
	if err != nil || len(made) == 0 {
		return err
	}
	all, err := w.List(ctx, run)
	for _, t := range all {
		if t.own && slices.Contains(made, t.Path) && !t.Contains(workspace) && !t.Deleted && (!t.Created || t.isNew()) {
			_, failure := t.Remove(ctx, true)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Unpin deletes a run's pins.
func (w *Worktrees) Unpin(ctx context.Context, run string) error {
	sites, err := w.sites(ctx)
	for _, repository := range sites.repositories {
		err = errors.Join(err, git.Unpin(ctx, repository, run))
	}
	return err
}

// List returns the worktrees of a run that this host can see, or with no run all: the sessions', and then the runs' own.
// With an error, it still returns those that it could read.
func (w *Worktrees) List(ctx context.Context, run string) (all []*Tree, _ error) {
	sites, err := w.sites(ctx)
	for _, s := range sites.stores {
		found, failure := s.list(run)
		all, err = append(all, found...), errors.Join(err, failure)
	}
	for _, repository := range sites.repositories {
		found, failure := runTrees(repository, run)
		found = slices.DeleteFunc(found, func(t *Tree) bool { return !slices.Contains(sites.makers, t.Maker) })
		all, err = append(all, found...), errors.Join(err, failure)
	}
	return all, err
}

// Acquire is Store.Acquire, for a worktree that every host can find and that gets the ignored files of the settings.
// fill, if set, is given the top of a new one before those.
func (w *Worktrees) Acquire(ctx context.Context, dir string, o Owner, fill func(top string) error) (*Tree, error) {
	if repository, err := git.CommonDir(ctx, dir); err == nil {
		if err := w.note(ctx, repository); err != nil {
			w.Log.Warn().Err(err).Str("run", o.Run).Msg("other hosts may not list a session's worktree")
		}
	}
	return w.Sessions.acquire(ctx, dir, o, func(ctx context.Context, t *Tree, source string) error { return w.furnish(ctx, t, source, fill) })
}

// CheckStart says why no worktree can be made from a directory's HEAD.
func CheckStart(ctx context.Context, dir string) error {
	_, err := (&Start{Dir: dir}).resolve(ctx)
	return err
}
