package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/workspace"
)

// TestMain gives git a scratch home, with no settings and no identity.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "trellis-home-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_GLOBAL": filepath.Join(home, ".gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// prelude has what the scripts of these tests share. They run in the workspace $W or in the worktree $T, whose branch is $B.
const prelude = `
export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@localhost GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@localhost GIT_EDITOR=true
git() { command git -c protocol.file.allow=always -c commit.gpgSign=false "$@"; }
# save FILE [TEXT] commits a file.
save() { mkdir -p "$(dirname "$1")"; echo "${2:-$1}" >"$1"; git add -f "$1"; git commit -qm "$1 $2"; }
repo() { git init -q -b main "$1"; (cd "$1"; save inner); }
submodule() { repo "$W/../$1"; git submodule -q add "$W/../$1" "$1"; git commit -qm "$1"; }
# rival makes a branch that has another f.
rival() { git checkout -qb rival; save f rival; git checkout -q -; }
fails() { if "$@"; then exit 1; fi; }
is() { [ "$1" = "$2" ] || { echo "got '$1', want '$2'"; exit 1; }; }
has() { is "$(git show "refs/heads/$B:$1")" "$2"; }
`

// scene is a repository with the files f and dir/g, which ignores *.log, and a worktree of it.
type scene struct {
	rig
	tree *workspace.Tree
}

// newScene runs setup in the workspace before it makes the worktree.
func newScene(t *testing.T, setup string) *scene {
	s := bareScene(t, setup)
	s.tree = s.acquire("key", 1, "coder", "work")
	return s
}

func bareScene(t *testing.T, setup string) *scene {
	if testing.Short() {
		t.Skip("each case runs git a hundred times")
	}
	repo := filepath.Join(t.TempDir(), "repo")
	require.NoError(t, os.Mkdir(repo, 0o700))
	s := &scene{rig{t, repo, workspace.Store(filepath.Join(repo, "data", "worktrees"))}, &workspace.Tree{}}
	s.sh(repo, "git init -q -b main; mkdir dir; echo f >f; echo g >dir/g; echo '*.log' >.gitignore; git add .; git commit -qm Start\n"+setup)
	return s
}

func (s *scene) sh(dir, script string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", prelude+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "W="+s.repo, "T="+s.tree.Path, "B="+s.tree.Branch)
	out, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s\n%s", script, out)
}

// files returns the hash of each file in dir, but for git's own and the data directory's.
func files(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == "data") {
			return fs.SkipDir
		}
		if err == nil && d.Type().IsRegular() {
			var raw []byte
			raw, err = os.ReadFile(path)
			all[strings.TrimPrefix(path, dir)] = fmt.Sprintf("%.4x", sha256.Sum256(raw))
		}
		return err
	}))
	return all
}
