package graphtest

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

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Repository makes the workspace a new temporary git repository, which [Result].Workspace names. Its branch main has
// one commit, with a copy of the files of [Workspace] if that is given. An agent with Isolate gets a real worktree and
// branch, on which the files of [Reply.Writing] are committed, so agent.Merge, From and Discard work. It needs the git program.
func Repository() Option { return Option{func(d *driver) { d.repository = &repository{} }} }

// repository does for sessions' worktrees what a host would.
type repository struct {
	store string
	trees []*worktree
	// sessions has the worktree of each session that has one, by id.
	sessions map[string]*worktree
}

type worktree struct {
	git.Worktree
	dir, base string
	// job is the last to have been given it, for prompt. finished says that this ended well.
	job      *wire.SessionJob
	prompt   string
	finished bool
}

// create makes the repository in dir, with none of the user's settings that would change what a test sees.
func (r *repository) create(ctx context.Context, dir, store, files string) error {
	r.store, r.sessions = store, map[string]*worktree{}
	if files != "" {
		if err := os.CopyFS(dir, projectFiles{os.DirFS(files)}); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--template=", "--initial-branch=main"},
		{"config", "user.name", "graphtest"}, {"config", "user.email", "graphtest@localhost"},
		{"config", "core.hooksPath", os.DevNull}, {"config", "core.excludesFile", os.DevNull}, {"config", "core.autocrlf", "false"},
		{"add", "--all"}, {"commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message=Start"},
	} {
		if _, err := git.Run(ctx, dir, args...); err != nil {
			return err
		}
	}
	return nil
}

// projectFiles hides git's and Trellis's own directories.
type projectFiles struct{ fs.FS }

func (p projectFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(p.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return name == "." && slices.Contains([]string{".git", ".trellis", ".trellis-work"}, e.Name())
	}), err
}

func (p projectFiles) ReadLink(name string) (string, error)   { return fs.ReadLink(p.FS, name) }
func (p projectFiles) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(p.FS, name) }

// enter returns the worktree in which a session works, or nil, and sets its Dir.
func (r *repository) enter(ctx context.Context, job *wire.SessionJob, request *wire.AgentRequest, s *Session) (t *worktree, err error) {
	if r == nil {
		return nil, nil //nolint:nilnil // no worktree
	}
	isolate := request.Isolate
	switch origin := r.sessions[cmp.Or(s.Resume, s.Fork)]; {
	case origin == nil || (request.Dir != "" && !isolate):
	case !git.Exists(origin.Path):
		isolate = true
	default:
		if s.Dir = origin.dir; s.Resume != "" {
			return origin, nil
		}
	}
	if !isolate {
		return nil, nil //nolint:nilnil // no worktree
	}
	if t, err = r.acquire(ctx, job, s); err != nil {
		return nil, fmt.Errorf("cannot make a git worktree of %s for Isolate: %w", s.Dir, err)
	}
	t.job, t.prompt, t.finished = job, s.Prompt, false
	s.Dir, r.sessions[s.ID] = t.dir, t
	return t, nil
}

// acquire gives a retry the worktree of an earlier attempt that had the same prompt or did not end well, and otherwise makes one.
func (r *repository) acquire(ctx context.Context, job *wire.SessionJob, s *Session) (*worktree, error) {
	prefix, err := git.Run(ctx, s.Dir, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	t := &worktree{}
	if t.Repository, err = git.CommonDir(ctx, s.Dir); err != nil {
		return nil, err
	}
	if s.From != "" {
		if t.base = git.Commit(ctx, s.Dir, git.Meaning(ctx, s.Dir, job.TaskRef, s.From)); t.base == "" {
			return nil, fmt.Errorf("the repository has no branch or commit %q, which was given to agent.From", s.From)
		}
	}
	siblings := slices.DeleteFunc(slices.Clone(r.trees), func(old *worktree) bool { return old.job.Run != job.Run || old.job.Task != job.Task })
	for _, old := range siblings {
		if old.job.Attempt < job.Attempt && old.job.Agent == job.Agent && (old.prompt == s.Prompt || !old.finished) &&
			old.base == t.base && old.Repository == t.Repository && git.Exists(old.Path) {
			return old, nil
		}
	}
	name := fmt.Sprintf("%s/%s-%d", git.Slug(job.Run), job.Task, len(siblings)+1)
	t.Path, t.Branch = filepath.Join(r.store, name), "trellis/"+name
	t.dir = filepath.Join(t.Path, prefix)
	if _, err := git.Run(ctx, s.Dir, "worktree", "add", "--quiet", "--no-track", "-b", t.Branch, t.Path, cmp.Or(t.base, "HEAD")); err != nil {
		return nil, err
	}
	about := git.Metadata{Branch: t.Branch, Repository: t.Repository}
	about.Owner.Run, t.job, r.trees = job.Run, job, append(r.trees, t)
	raw, err := json.Marshal(about)
	return t, errors.Join(err, os.MkdirAll(t.dir, 0o777), os.WriteFile(t.Path+git.MetadataSuffix, raw, 0o600))
}

// finish commits the work of a session that has ended well, and tells its result.
func (t *worktree) finish(ctx context.Context, result *wire.AgentResult) error {
	if t == nil || result.SessionID == "" {
		return nil
	}
	if result.Dir, result.Branch = t.dir, t.Branch; !result.OK {
		return nil
	}
	_, err := git.Run(ctx, t.Path, "add", "--all")
	if err == nil && git.Dirty(ctx, t.Path) {
		_, err = git.Run(ctx, t.Path, "commit", "--quiet", "--no-gpg-sign", "--message", "Work of "+t.job.Agent)
	}
	t.finished, result.Commit = true, git.Resolve(ctx, t.Path, "HEAD")
	return err
}

// writeFiles writes a reply's files under dir.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the file %q is not a relative path inside the session's directory", name)
		}
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
			return err
		}
	}
	return nil
}
