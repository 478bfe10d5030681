package checkpoint

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestBeginKeepsItsFirstCheckpointAndEndItsLast(t *testing.T) {
	s := newScene(t, usual)
	first := s.Begin(t.Context(), s.ref, "name", s.top)
	require.Equal(t, s.sh("git rev-parse HEAD"), first.Before.Head)
	s.sh("echo 1 >new")
	require.Equal(t, first, s.Begin(t.Context(), s.ref, "name", s.top))
	s.End(t.Context(), s.ref, "name")
	s.sh("echo 2 >>new")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	last := s.End(cancelled, s.ref, "name")
	require.Equal(t, []string{"added new +2 -0"}, summary(s.diff(*last, 10)))
	require.Equal(t, last, s.Find(t.Context(), s.ref, "name"))
	require.Nil(t, s.End(t.Context(), s.ref, "other"))

	// A run of the same id in another namespace shares nothing.
	other := &Recorder{Values: blob.Values{Store: blob.Dir(t.TempDir())}}
	require.Equal(t, last.After.Tree, other.Begin(t.Context(), s.ref, "name", s.top).Before.Tree)
	require.NoError(t, other.Delete(t.Context(), s.ref.Run))
	require.Equal(t, last, s.Find(t.Context(), s.ref, "name"))
}

func TestAChangeSaysWhereTheWorkspaceIs(t *testing.T) {
	s := newScene(t, usual+`ln -s repo/dir ../link; git worktree add -q dir/inner`)
	for workspace, want := range map[string]string{".": "true ", "dir": "true dir", "../link": "true dir", "dir/inner": "false ", "..": "false "} {
		s.ref.Workspace = filepath.Join(s.top, workspace)
		c := s.Begin(t.Context(), s.ref, workspace, filepath.Join(s.top, "..", "link"))
		require.Equal(t, s.top, c.Top)
		require.Equal(t, want, fmt.Sprint(c.Workspace, " ", c.Prefix), workspace)
	}
}

func TestNoCheckpointFailsNothing(t *testing.T) {
	s := newScene(t, `true`)
	require.Nil(t, s.Begin(t.Context(), s.ref, "name", s.top))
	require.Empty(t, s.logged())

	s.sh(usual + `mkdir x.log; touch .git/trellis`)
	require.Nil(t, s.Begin(t.Context(), s.ref, "name", s.top))
	require.Contains(t, s.logged()[0], "no checkpoint of "+s.top)
	s.sh(`rm .git/trellis`)
	require.Nil(t, s.Begin(t.Context(), s.ref, "name", filepath.Join(s.top, "x.log")))
	require.Contains(t, s.logged()[1], "ignores that directory")

	for _, r := range []*Recorder{nil, {Values: s.Values, Off: true}} {
		require.Nil(t, r.Begin(t.Context(), s.ref, "name", s.top))
		require.Nil(t, r.End(t.Context(), s.ref, "name"))
		require.NoError(t, r.Keep(t.Context(), "fork", []wire.Change{{Repository: s.top}}))
		require.NoError(t, r.Delete(t.Context(), "run"))
	}
	require.NoDirExists(t, filepath.Join(s.top, ".git", "trellis"))
}

func TestADamagedIndexIsMadeAgain(t *testing.T) {
	s := newScene(t, usual)
	change := s.change(`cd .git/trellis/checkpoints/checkouts/*; echo junk >index; touch index.lock; cd -; echo 1 >new`)
	require.Equal(t, []string{"added new +1 -0"}, summary(s.diff(change, 10)))
}

func TestACheckpointOutlivesTheHistoryThatItWasTakenOn(t *testing.T) {
	s := newScene(t, usual+`echo secret >dir/b.txt; git commit -qam doomed; echo staged >>a.txt; git add a.txt`)
	files, change := filesIn(t, s.top), s.change(`true`)
	s.sh(`git stash -q; git stash drop -q; git reset -q --hard HEAD~; rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now`)
	s.sh("! git cat-file -e " + change.Before.Head + "; git fsck --strict; git clone -q --mirror . ../clone")
	require.NoDirExists(t, filepath.Join(s.top, "..", "clone", "trellis"))
	require.Equal(t, s.sh("git rev-parse HEAD"), Base(t.Context(), change.Repository, change.Before))
	require.Equal(t, files, filesIn(t, s.restored(change.Repository, change.Before)))
}

func TestDeleteFreesWhatNoOtherRunHolds(t *testing.T) {
	// So many files go into a pack.
	s := newScene(t, usual+`for i in $(seq 250); do echo $i >f$i; done; echo packed >first`)
	stored := func(content string) bool {
		return s.sh(`git --git-dir=.git/trellis/checkpoints cat-file -e $(echo `+content+` | git hash-object --stdin) && echo yes || true`) == "yes"
	}
	first := s.change(`rm first`)
	require.NotEmpty(t, s.sh(`ls .git/trellis/checkpoints/objects/pack`))
	kept := s.change(`echo kept >second`)
	files := filesIn(t, s.top)
	s.change(`echo loose >third`)
	require.NoError(t, s.Keep(t.Context(), "fork", []wire.Change{kept}))
	require.True(t, stored("packed") && stored("loose"))

	require.NoError(t, s.Delete(t.Context(), "run"))
	require.Equal(t, []bool{false, false, true}, []bool{stored("packed"), stored("loose"), stored("kept")})
	require.Equal(t, files, filesIn(t, s.restored(kept.Repository, kept.After)))
	require.ErrorIs(t, Restore(t.Context(), first.Repository, first.Before, s.top), ErrGone)
	// The index must not vouch for a file whose object went.
	again := s.as("fork").change(`true`)
	require.Equal(t, filesIn(t, s.top), filesIn(t, s.restored(again.Repository, again.After)))

	require.NoError(t, s.Delete(t.Context(), "fork"))
	require.NoDirExists(t, string(storeOf(kept.Repository)))
}

func TestCheckpointsAndDeletionsRunAtOnce(t *testing.T) {
	s := newScene(t, usual)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for round := range 4 {
				ref := wire.TaskRef{Run: fmt.Sprint("run-", worker, "-", round), Workspace: s.top}
				assert.NotNil(t, s.Begin(t.Context(), ref, "name", s.top))
				assert.NoError(t, os.WriteFile(filepath.Join(s.top, ref.Run), []byte(ref.Run+"\n"), 0o600))
				if c := s.End(t.Context(), ref, "name"); assert.NotNil(t, c) {
					d, err := s.Diff(t.Context(), Range{c.Repository, c.Before.Tree, c.After.Tree}, Selection{Path: ref.Run})
					if assert.NoError(t, err) && assert.Len(t, d.Files, 1) {
						assert.Contains(t, d.Files[0].Patch, "+"+ref.Run)
					}
				}
				assert.NoError(t, s.Delete(t.Context(), ref.Run))
			}
		})
	}
	wg.Wait()
	require.NoDirExists(t, filepath.Join(s.top, ".git", "trellis", "checkpoints"))
}
