package checkpoint

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "Test", "GIT_AUTHOR_EMAIL": "test@localhost", "GIT_COMMITTER_NAME": "Test", "GIT_COMMITTER_EMAIL": "test@localhost",
	} {
		os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

// scene is a checkout and a run that works in it.
type scene struct {
	*Recorder
	t   *testing.T
	top string
	ref wire.TaskRef
}

// newScene runs a script in an empty directory, and works where the script ends.
func newScene(t *testing.T, script string) *scene {
	t.Helper()
	s := &scene{Recorder: &Recorder{Values: blob.Values{Store: blob.Dir(t.TempDir())}}, t: t, top: t.TempDir()}
	s.top = s.sh("mkdir repo; cd repo; { " + script + "\n} >&2; pwd -P")
	s.ref = wire.TaskRef{Run: "run", Task: "t1", Workspace: s.top}
	return s
}

// usual makes a repository with one commit.
const usual = `git init -q -b main; seq 1 30 >a.txt; mkdir dir; echo b >dir/b.txt; echo '*.log' >.gitignore; git add -A; git commit -qm start; `

func (s *scene) sh(script string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = s.top, &stderr
	out, err := cmd.Output()
	require.NoError(s.t, err, "%s\n%s", script, &stderr)
	return strings.TrimSpace(string(out))
}

func (s *scene) as(run string) *scene {
	other := *s
	other.ref.Run = run
	return &other
}

// around records what work does.
func (s *scene) around(work func()) wire.Change {
	s.t.Helper()
	name := rand.Text()
	require.NotNil(s.t, s.Begin(s.t.Context(), s.ref, name, s.top), s.logged())
	work()
	change := s.End(s.t.Context(), s.ref, name)
	require.NotEmpty(s.t, change.After.Tree, s.logged())
	return *change
}

func (s *scene) change(script string) wire.Change {
	s.t.Helper()
	return s.around(func() { s.sh(script) })
}

func (s *scene) logged() (lines []string) {
	entries, err := blob.ReadJSON[wire.LogEntry](s.t.Context(), s.Values, s.ref.Run, wire.LogStream)
	require.NoError(s.t, err)
	for _, e := range entries {
		lines = append(lines, e.Text)
	}
	return lines
}

// diff reads all pages of a diff.
func (s *scene) diff(change wire.Change, limit int) (all view.Diff) {
	s.t.Helper()
	g, err := s.Range(s.t.Context(), s.ref.Run, change)
	require.NoError(s.t, err)
	for {
		page, err := s.Diff(s.t.Context(), g, Selection{Skip: len(all.Files), Limit: limit})
		require.NoError(s.t, err)
		if all.Files, all.Total, all.Note = append(all.Files, page.Files...), page.Total, page.Note; len(all.Files) == page.Total.Files {
			return all
		}
		require.NotEmpty(s.t, page.Files)
	}
}

func summary(d view.Diff) (lines []string) {
	for _, f := range d.Files {
		lines = append(lines, fmt.Sprintf("%s %s +%d -%d", f.Status, strings.TrimPrefix(f.OldPath+">"+f.Path, ">"), f.Added, f.Removed))
	}
	return lines
}

// apply gives a diff to git apply in a checkout.
func (s *scene) apply(top string, d view.Diff) {
	s.t.Helper()
	var patch []byte
	for _, f := range d.Files {
		require.Empty(s.t, f.Omitted)
		exact, err := base64.StdEncoding.DecodeString(f.PatchBase64)
		require.NoError(s.t, err)
		if patch = append(patch, exact...); len(exact) == 0 {
			patch = append(patch, f.Patch...)
		}
	}
	if len(patch) > 0 {
		file := filepath.Join(s.t.TempDir(), "patch")
		require.NoError(s.t, os.WriteFile(file, patch, 0o600))
		faketest.Git(s.t, top, "apply", file)
	}
}

// restored returns a new checkout with the files of a checkpoint.
func (s *scene) restored(repository string, c wire.Checkpoint) string {
	s.t.Helper()
	top := s.t.TempDir()
	if base := Base(s.t.Context(), repository, c); base != "" {
		faketest.Git(s.t, repository, "worktree", "add", "--quiet", "--detach", top, base)
	} else {
		faketest.Git(s.t, top, "init", "--quiet")
	}
	require.NoError(s.t, Restore(s.t.Context(), repository, c, top))
	return top
}

// filesIn describes every file and link under top, but for git's own and those that the scenes ignore.
func filesIn(t *testing.T, top string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, top+"/")
		switch {
		case err != nil:
		case e.Name() == ".git" && e.IsDir():
			return fs.SkipDir
		case e.Name() == ".git" || strings.HasSuffix(name, ".log"):
		case e.Type() == fs.ModeSymlink:
			files[name], err = os.Readlink(path)
			files[name] = "link to " + files[name]
		case e.Type().IsRegular():
			info, _ := e.Info()
			content, err := os.ReadFile(path)
			files[name] = fmt.Sprintf("executable=%t %s", info.Mode()&0o100 != 0, content)
			return err
		}
		return err
	}))
	return files
}
