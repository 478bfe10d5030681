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

// waits has the agent run its prompt, and then wait to be released. It says so in a step of its own,
// since a step that is stopped before the agent has recorded its end is done again.
const waits = `[[reply]]
match = '(?s)^(.*); wait$'
steps = [{run = 'eval "$SCRIPT_1"'}, {run = 'touch "$SCRIPT_DIR/waiting"'}, {wait = 'go'}, {run = 'eval "$AFTER"'}]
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
		`set -e; git branch --show-current; git stash pop -q; git commit -q -a -m Later; git checkout -q main; git merge -q feature; git branch -q -d feature`)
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
	require.Contains(t, o.Error, "trellis.toml has been made or replaced")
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

// upstream commits files to a new branch of that name.
func (s *site) upstream(files map[string]string) {
	s.git("checkout", "--quiet", "-b", "upstream")
	for name, text := range files {
		put(s.t, filepath.Join(s.project, name), text)
	}
	s.git("add", "--all")
	s.git("commit", "--quiet", "--message=Upstream")
	s.git("checkout", "--quiet", "main")
}

func TestAMergeInASandboxNeitherUndoesNorForgesWhatItCannotWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.upstream(map[string]string{"trellis.toml": "# stricter", "flows/new.go": "package new", "config/keys.txt": "renewed", "b.txt": "b"})
	for _, command := range []string{"git commit -q --allow-empty -m Mine; git merge -q --no-edit upstream", "git checkout -q -b fix upstream", "git merge -q --no-ff --no-commit upstream 2>/dev/null"} {
		res := s.call(wire.AgentRequest{Prompt: "set -e; " + command + "; echo c > c; git add --all; echo done", Sandbox: true, Isolate: true})
		require.Equal(t, "It said: done", res.Text+res.Error)
		require.Equal(t, "c", s.git("diff", "--name-only", "upstream", res.Branch), command)
	}

	const forge = "git update-index --cacheinfo 100644,$(echo forged | git hash-object -w --stdin),trellis.toml; git commit -q -m Forged"
	res := s.call(wire.AgentRequest{Prompt: forge, Sandbox: true, Isolate: true})
	require.Equal(t, wire.StopSetup, res.StopReason)
	require.Contains(t, res.Error, "files that a sandbox protects: trellis.toml;")
	require.True(t, has(res.Dir+"/trellis.toml", "# settings"))
	faketest.Git(t, res.Dir, "add", "trellis.toml")
	res = s.call(wire.AgentRequest{Prompt: "true", Sandbox: true, Resume: res.SessionID})
	require.True(t, res.OK, res.Error)
	require.Empty(t, s.git("diff", "--name-only", "main", res.Branch))

	s.sh("git merge -q upstream")
	require.True(t, has(s.project+"/trellis.toml", "# settings"))
	require.Contains(t, s.log(), "stay as they were: config/keys.txt, flows/new.go, trellis.toml")
}

func TestBothSidesOfAProtectedFileOutlastAMergeAndARebase(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const middle = "1\n2\n3\n4\n5\n"
	put(t, s.project+"/trellis.toml", middle)
	s.git("commit", "--quiet", "--all", "--message=Base")
	s.upstream(map[string]string{"trellis.toml": middle + "theirs"})
	put(t, s.project+"/trellis.toml", "ours\n"+middle)
	s.git("commit", "--quiet", "--all", "--message=Ours")
	for _, command := range []string{"git merge --no-edit upstream", "git rebase upstream"} {
		res := s.call(wire.AgentRequest{Prompt: command, Sandbox: true, Isolate: true})
		require.True(t, res.OK, res.Error)
		require.Equal(t, "ours\n"+middle+"theirs", s.git("show", res.Branch+":trellis.toml"), res.Text)
	}
}

func TestWorkThatAnIsolatedSessionLeavesInItsSandboxFailsTheCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const work = "; echo w > w; git add w; git commit -q -m Work; git checkout -q $own"
	for command, cause := range map[string]string{
		"git checkout -q --detach" + work: "/detached/", "git checkout -q -b side" + work: "/heads/side", "echo w > a.txt; git stash -q": "/stash/00",
		"git checkout -q -b side" + work + "; git cherry-pick side; echo x > x": "",
	} {
		res := s.call(wire.AgentRequest{Prompt: "own=$(git branch --show-current); " + command, Sandbox: true, Isolate: true})
		require.Equal(t, cause == "", res.OK, command)
		require.Contains(t, res.Error, cause)
	}
}

func TestARebaseInASandboxOutlastsItsProcess(t *testing.T) {
	t.Parallel()
	s := newSite(t, waits)
	s.upstream(map[string]string{"a.txt": "theirs"})
	ctx, stop := context.WithCancel(t.Context())
	job, done := s.startWaiting(ctx, `echo ours > a.txt; git commit -q -a -m One; echo b > b; git add b; git commit -q -m Two; git rebase upstream`,
		`echo both > a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue`)
	stop()
	job.Progress = (<-done).Progress
	require.Contains(t, s.log(), "has a git rebase under way")
	require.NoDirExists(t, s.project+"/.git/rebase-merge", "whose steps can be commands")
	s.agent.Release("go")
	require.Contains(t, s.finish(job).Text, "Successfully rebased")
	require.Equal(t, "Two\nOne\nUpstream\nStart", s.git("log", "--format=%s", "main"))
	require.Equal(t, "## main", s.git("status", "--porcelain", "--branch"))
	require.NoDirExists(t, s.project+"/.git/trellis-sandbox")
}

func TestWorktreesThatOthersAddAreLeftAloneAndTheirSecretsHidden(t *testing.T) {
	t.Parallel()
	s := newSite(t, waits)
	_, done := s.startWaiting(t.Context(), "true", "")
	s.git("worktree", "add", "--quiet", "-b", "mine", "inner")
	s.agent.Release("go")
	require.True(t, s.result(<-done).OK)
	require.Equal(t, "mine", faketest.Git(t, s.project+"/inner", "branch", "--show-current"))

	other := s.call(wire.AgentRequest{Prompt: "true", Isolate: true}).Dir
	judges := filepath.Join(t.TempDir(), "trellis-judge-1")
	put(t, judges+"/keys.txt", leak)
	s.git("worktree", "add", "--quiet", ".trellis-work/other")
	for _, s.workspace = range []string{s.project + "/inner/config", judges} {
		res := s.sh(`cat keys.txt "$PROJECT/inner/config/keys.txt" "$PROJECT/.trellis-work/other/flows/hello.go" '` + other + `/flows/hello.go'; true`)
		require.NotRegexp(t, leak+"|package main", res.Text)
	}
}

func TestASandboxedAgentFetchesInAShallowCloneAndConfiguresItsGit(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.workspace = s.home + "/clone"
	s.git("clone", "--quiet", "--depth=1", "file://"+s.project, s.workspace)
	s.git("clone", "--quiet", "--bare", ".", s.home+"/forge")
	for range 2 {
		s.git("commit", "--quiet", "--allow-empty", "--message=Later")
	}
	s.git("push", "--quiet", s.home+"/forge", "main")
	res := s.sh(`set -e; git symbolic-ref refs/remotes/origin/HEAD; git config core.hooksPath mine; git fetch -q --depth=1 file://$HOME/forge main; git reset -q --hard FETCH_HEAD
		git commit -q --allow-empty -m Mine; echo n > n; git add -N n`)
	require.Equal(t, "It said: refs/remotes/origin/main", res.Text)
	require.Equal(t, "Mine\nLater", faketest.Git(t, s.workspace, "log", "--format=%s"))
	require.Equal(t, "?? n", faketest.Git(t, s.workspace, "status", "--porcelain"))
	require.Contains(t, s.log(), "these are not kept: its changes to git's settings")
	require.False(t, has(s.workspace+"/.git/config", "mine"))
}
