package session

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

// waits has the agent run its prompt, and then wait to be released.
const waits = `[[reply]]
match = '(?s)^(.*); wait$'
steps = [{run = 'eval "$SCRIPT_1"; touch "$SCRIPT_DIR/waiting"'}, {wait = 'go'}, {run = 'eval "$AFTER"'}]
say = 'It said: {{result}}'
`

// startWaiting returns once a sandboxed agent has run before. It runs after once released.
func (s *site) startWaiting(ctx context.Context, before, after string) (wire.SessionJob, <-chan wire.SessionOutcome) {
	job := s.job(wire.AgentRequest{Prompt: before + "; wait", Sandbox: true, Env: map[string]string{"AFTER": after}})
	done := s.start(ctx, job)
	require.Eventually(s.t, func() bool { _, err := os.Stat(s.agent.Path("waiting")); return err == nil }, 2*time.Minute, 10*time.Millisecond)
	return job, done
}

func (s *site) log() string { return strings.Join(s.logged(), "\n") }

func TestASandboxedAgentCommitsInAnUntidyWorkspace(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	put(t, s.project+"/staged.txt", "the person's")
	s.git("add", "staged.txt")
	put(t, s.project+"/.git/hooks/commit-msg", "#!/bin/sh\necho Checked >> \"$1\"\n")
	s.git("config", "commit.gpgsign", "true")
	s.git("update-index", "--split-index")
	put(t, s.project+"/a.txt", "stashed by the person")
	s.git("stash", "push", "--quiet", "--", "a.txt")

	res := s.sh(`set -e; mkdir 'new dir'; echo b > 'new dir/b'; git add --all; git mv a.txt config/a.txt; git commit -q -m Mine 'new dir' a.txt config; git stash list; cat ~/notes/todo`)
	require.Equal(t, "It said: visible", res.Text)
	require.Equal(t, "Mine\nChecked", s.git("log", "-1", "--format=%B", "main"))
	require.Equal(t, "A  staged.txt", s.git("status", "--porcelain"))
	require.Equal(t, leak, s.git("show", "main:config/keys.txt"), "a hidden file is not committed as empty")
	require.Len(t, strings.Split(s.git("stash", "list"), "\n"), 1)
	require.Empty(t, s.git("for-each-ref", "refs/trellis"))
	s.git("fsck", "--strict")
	left, err := os.ReadDir(s.path("sandboxes"))
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestASandboxedAgentsBranchAndStashOutlastARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, waits)
	start := s.git("rev-parse", "main")
	ctx, stop := context.WithCancel(t.Context())
	job, done := s.startWaiting(ctx, `git checkout -q -b feature; echo b > b; git add b; git commit -q -m B; echo later > a.txt; git stash -q`,
		`set -e; git branch --show-current; git stash pop -q; git commit -q -a -m Later; git checkout -q main; git merge -q feature; git branch -q -d feature 2>/dev/null`)
	stop()
	job.Progress = (<-done).Progress
	require.Equal(t, start, s.git("rev-parse", "main"))
	require.Equal(t, "B", s.git("log", "-1", "--format=%s", "HEAD"))
	require.Contains(t, s.log(), "instead: heads/feature, stash/00")
	require.Contains(t, s.log(), "HEAD is detached")

	s.agent.Release("go")
	require.Equal(t, "It said: feature", s.finish(job).Text)
	require.Equal(t, "Later\nB\nStart", s.git("log", "--format=%s", "main"))
	require.Equal(t, "## main", s.git("status", "--porcelain", "--branch"))
	require.Empty(t, s.git("for-each-ref", "refs/trellis"))
}

func TestASandboxKeepsItsCommitsWhenAPersonHasCommittedMeanwhile(t *testing.T) {
	t.Parallel()
	s := newSite(t, waits)
	_, done := s.startWaiting(t.Context(), `echo b > b; git add b; git commit -q -m Agent`, "")
	s.git("commit", "--quiet", "--allow-empty", "--message=Person")
	s.agent.Release("go")
	require.True(t, s.result(<-done).OK)
	require.Equal(t, "Person\nStart", s.git("log", "--format=%s", "main"))
	require.Equal(t, "?? b", s.git("status", "--porcelain"))
	kept := s.git("for-each-ref", "--format=%(refname)", "refs/trellis/sandbox")
	require.Equal(t, "Agent", s.git("log", "-1", "--format=%s", kept))
	require.Contains(t, s.log(), "its commits are kept as "+kept)
}

func TestASandboxedAgentInAWorktreeWithASubmoduleAndLargeFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", faketest.Repository(t, map[string]string{"lib.txt": "1"}), "deps/lib")
	s.git("lfs", "install", "--local")
	s.git("lfs", "track", "*.bin")
	put(t, s.project+"/old.bin", "old and large")
	s.git("add", "--all")
	s.git("commit", "--quiet", "--message=Untidy")
	const work = `set -e; rm old.bin; git checkout -q old.bin; cat old.bin; echo new > new.bin; (cd deps/lib; echo 2 > lib.txt; git commit -q -a -m Lib)
		git checkout -q -b mine; git add --all; git commit -q -m Mine; echo loose > loose.txt`

	res := s.call(wire.AgentRequest{Prompt: work, Sandbox: true, Isolate: true})
	require.Equal(t, "It said: old and large", res.Text, res.Error)
	require.True(t, res.OK, res.Error)
	require.Equal(t, "Mine", s.git("log", "-1", "--format=%s", res.Branch+"^"))
	require.Equal(t, "deps/lib\nloose.txt\nnew.bin", s.git("diff", "--name-only", "main", res.Branch))
	require.Equal(t, "Lib", faketest.Git(t, s.project+"/deps/lib", "log", "-1", "--format=%s", s.git("rev-parse", res.Branch+":deps/lib")))
	require.Equal(t, "new", s.git("cat-file", "--filters", res.Branch+":new.bin"))

	require.Equal(t, "It said: old and large", s.sh(work).Text)
	require.Equal(t, "?? loose.txt", s.git("status", "--porcelain"))
	require.Equal(t, "Lib", faketest.Git(t, s.project+"/deps/lib", "log", "-1", "--format=%s"))
}

func TestASandboxedAgentConcludesAMergeAndBeginsARepository(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.git("checkout", "--quiet", "-b", "side")
	s.git("commit", "--quiet", "--allow-empty", "--message=Side")
	s.git("checkout", "--quiet", "main")
	s.git("merge", "--quiet", "--no-ff", "--no-commit", "side")
	s.sh("git commit -q -m Merged")
	require.Equal(t, s.git("rev-parse", "side"), s.git("rev-parse", "main^2"))
	require.NoFileExists(t, s.project+"/.git/MERGE_HEAD")

	s.workspace = t.TempDir()
	s.sh("git init -q -b first; git config user.name Ana")
	s.sh("echo a > a; git add a; git commit -q -m First")
	require.Equal(t, "Ana First", faketest.Git(t, s.workspace, "log", "--format=%an %s", "first"))
	require.NotContains(t, s.log(), "set aside")
}

func TestASessionThatWrecksItsGitDirectoryKeepsItsFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.sh(`echo b > b; git add b; git commit -q -m B; rm -rf .git/objects/[0-9a-f]?; true`)
	require.Equal(t, "Start", s.git("log", "--format=%s"))
	require.Equal(t, "?? b", s.git("status", "--porcelain"))
	require.Contains(t, s.log(), "could not all be brought out of the sandbox")
	s.git("fsck", "--strict")
}

func TestAFileThatIsReplacedFromOutsideIsCoveredAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, waits)
	job, done := s.startWaiting(t.Context(), "true", "echo changed >> trellis.toml; cat trellis.toml")
	put(t, s.project+"/saved", "# as an editor saves it")
	require.NoError(t, os.Rename(s.project+"/saved", s.project+"/trellis.toml"))
	o := <-done
	require.Equal(t, wire.SessionInterrupted, o.Kind)
	require.Contains(t, o.Error, "trellis.toml has been replaced")
	job.Progress = o.Progress
	s.agent.Release("go")
	require.Contains(t, s.finish(job).Text, "as an editor saves it")
	require.False(t, has(s.project+"/trellis.toml", "changed"))
}

func TestSettingsAndFlowsThatNoMountCanCoverArePutBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	require.NoError(t, os.Remove(s.project+"/trellis.toml"))
	require.NoError(t, os.Rename(s.project+"/flows", s.project+"/code"))
	require.NoError(t, os.Symlink("code", s.project+"/flows"))
	s.sh("echo changed > flows/hello.go; echo changed > trellis.toml; mkdir mine; ln -sfn mine flows")
	require.NoFileExists(t, s.project+"/trellis.toml")
	require.True(t, has(s.project+"/trellis.toml.untrusted", "changed"))
	require.True(t, has(s.project+"/flows/hello.go", "package main"))
	require.Contains(t, s.shown(wire.ChunkNotice), "what was there is now "+s.project+"/flows.untrusted")
}

func TestDirectoriesThatASandboxRefuses(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", func(s *site, set *settings.Sandbox) { set.Write = append(set.Write, s.home+"/cache") })
	require.NoError(t, os.Symlink(s.home+"/notes", s.project+"/link"))
	for dir, cause := range map[string]string{
		s.home: "holds " + s.home, filepath.Dir(s.home): "holds " + s.home, s.data: "which a sandbox keeps from it", s.home + "/.ssh": "which a sandbox keeps from it",
		s.project + "/flows": "which a sandbox keeps from it", s.project + "/.git/hooks": "which a sandbox keeps from it", s.project + "/link": "a symbolic link out of",
	} {
		res := s.call(wire.AgentRequest{Sandbox: true, Dir: dir})
		require.Equal(t, wire.StopSetup, res.StopReason, dir)
		require.Contains(t, res.Error, cause)
	}
	require.Empty(t, s.agent.Seen())
}

func TestARepositoryThatCouldRunAProgramIsNotStaged(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	require.NoError(t, os.Rename(faketest.Repository(t, map[string]string{"a": "a"}), s.project+"/inner"))
	faketest.Git(t, s.project+"/inner", "config", "filter.f.clean", "cat")
	s.sh("echo b > b; git add --all")
	require.Equal(t, "A  b\n?? inner/", s.git("status", "--porcelain"))
	require.Equal(t, "cat", faketest.Git(t, s.project+"/inner", "config", "filter.f.clean"), "it may be a person's")
}
