package prune

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
)

var many = flag.Int("runs", 8, "how many runs are pruned at once")

// stays holds for the files that outlast all runs. Git's own gc takes the objects of the branches that were given up.
var stays = regexp.MustCompile(`/blobs/\.|/\.git/objects/|/\.git/packed-refs$|/\.git/trellis[^/]*\.lock$|/sessions/pruned-totals$|/checkpoints\.(lock|gate)$|/(\.trellis-work|worktrees)/\.gitignore$`)

func (s *site) finishMany(n int, words string) {
	s.t.Helper()
	const batch = 8
	for i := range n + batch {
		if i < n {
			s.submit("run-"+strconv.Itoa(i), fmt.Sprintf(words, i), true)
		}
		if i >= batch {
			require.Equal(s.t, machine.Completed, s.Ended("run-"+strconv.Itoa(i-batch)).Status)
		}
	}
	s.Until("the lists have every end", func() bool {
		return s.count("WorkflowType = '"+protocol.RunWorkflow+"' AND ExecutionStatus = 'Completed'") >= n
	})
}

func TestPrunedRunsLeaveOnlyTheirCosts(t *testing.T) {
	s := newSite(t)
	data := filepath.Join(s.Dir, "data")
	before := files(t, data, s.blobs, s.repository)
	s.finishMany(*many, "large file-%d")
	require.NoError(t, os.MkdirAll(filepath.Dir(datadir.ManifestFile(data, "run-0")), 0o700))
	require.NoError(t, os.WriteFile(datadir.ManifestFile(data, "run-0"), nil, 0o600))
	assert.Empty(t, s.prune(view.Prune{OlderThan: "1d", Force: true}).Runs)

	foretold := s.prune(view.Prune{OlderThan: "0", Force: true, DryRun: true})
	require.True(t, s.exists("run-0"))
	began := time.Now()
	done := s.prune(view.Prune{OlderThan: "0", Force: true})
	took := time.Since(began)
	assert.Len(t, done.Runs, *many)
	assert.Len(t, done.Worktrees.Removed, 2**many)
	assert.Equal(t, *many+1, done.Files)
	assert.Equal(t, ids(done), ids(foretold))
	assert.Len(t, foretold.Worktrees.Removed, 2**many)
	assert.Equal(t, done.Files, foretold.Files)

	var grown int64
	for path, size := range files(t, data, s.blobs, s.repository) {
		was, existed := before[path]
		assert.True(t, existed || stays.MatchString(path), "%s is left", path)
		grown += size - was
	}
	t.Logf("%d runs were pruned in %s, and have left %d bytes", *many, took, grown)
	assert.Less(t, grown, int64(1000**many+4000))
	assert.Equal(t, "refs/heads/main", faketest.Git(t, s.repository, "for-each-ref", "--format=%(refname)"))
	assert.InDelta(t, 0.25*float64(*many), must(s.API.Costs(t.Context(), view.CostQuery{}))(t).Total.CostUSD, 1e-9)
}

func TestUnmergedWorkIsNamedUntilItIsMergedOrGivenUp(t *testing.T) {
	s := newSite(t)
	s.finish("merged", "a")
	s.finish("unwanted", "call b")
	s.finish("empty", "read")
	foretold := s.prune(view.Prune{OlderThan: "0", DryRun: true})
	done := s.prune(everything)
	assert.Equal(t, []string{"merged", "unwanted", "empty"}, ids(done))
	assert.Equal(t, 1, done.Runs[1].Descendants)
	assert.Equal(t, foretold.Worktrees, done.Worktrees)
	require.Len(t, done.Worktrees.Kept, 2)
	assert.Len(t, done.Worktrees.Removed, 1)
	assert.Equal(t, 1, done.Files, "a session can still be resumed in a worktree that is kept")

	for _, w := range done.Worktrees.Kept {
		assert.Equal(t, "unmerged commits", w.Holds)
		if w.RunID == "merged" {
			faketest.Git(t, s.repository, "merge", w.Branch)
		}
	}
	done = s.prune(everything)
	require.Len(t, done.Worktrees.Kept, 1)
	assert.Equal(t, "merged", done.Worktrees.Removed[0].RunID)

	recent := filepath.Join(done.Worktrees.Kept[0].Path, "b.txt")
	require.NoError(t, os.Chtimes(recent, time.Time{}, time.Now().Add(time.Hour)))
	assert.Contains(t, s.prune(view.Prune{OlderThan: "0", Force: true}).Worktrees.Kept[0].Holds, "more recently")
	age(t, filepath.Dir(recent))
	assert.Len(t, s.prune(view.Prune{OlderThan: "0", Force: true}).Worktrees.Removed, 1)
	assert.NoFileExists(t, recent)
}

func TestWhatAnOpenRunNeedsStays(t *testing.T) {
	s := newDroppingSite(t)
	s.submit("parent", "ask call large read", false)
	question := s.Questions("parent", 1)[0]
	child := s.children("parent")[0]
	s.listed(child)
	s.submit("original", "read", true)
	s.Ended("original")
	s.listed("original")
	s.submit("guest", "fail", false)
	s.Ended("guest")
	inPlace := must(s.API.Fork(t.Context(), "original", "t2", view.Fork{ID: "fork", InPlace: true}))(t)
	s.Ended("fork")
	must(s.API.Submit(t.Context(), "work", view.Submission{ID: "inside", Input: []byte(`"ask"`), Workspace: inPlace.Workspace}))(t)
	s.Questions("inside", 1)
	s.Until("the lists have it", func() bool { return len(s.prune(view.Prune{OlderThan: "0", DryRun: true}).Worktrees.Kept) == 1 })
	s.listed("fork")
	s.listed("guest")

	done := s.prune(everything)
	assert.ElementsMatch(t, []string{"original", "guest", "fork"}, ids(done))
	require.Len(t, done.Worktrees.Kept, 1)
	assert.Equal(t, "run inside is open", done.Worktrees.Kept[0].InUse)
	assert.Equal(t, 1, done.Files)

	s.drop(child)
	age(t, s.blobs)
	assert.Empty(t, s.prune(everything).Leftovers)
	s.Restart(work)
	s.Answer(question, true)
	assert.Len(t, s.Output("parent"), 100_002)
}

func (s *site) session(run string) string {
	return must(s.API.Manifest(s.t.Context(), run))(s.t).Sessions[0].SessionID
}

func TestAWorktreeStaysForAnotherRunThatHasWorkedInIt(t *testing.T) {
	s := newSite(t)
	s.finish("resumed", "read")
	s.finish("entered", "read")
	s.submit("own", "", true)
	s.Ended("own")
	s.listed("own")
	path := func(run string) string { return must(s.API.Worktrees(t.Context(), run))(t).Worktrees[0].Path }
	s.submit("visitor", fmt.Sprintf("resume=%s in=%s in=%s ask fail", s.session("resumed"), path("entered"), path("own")), false)
	question := s.Questions("visitor", 1)[0]

	require.NoError(t, s.API.Delete(t.Context(), "resumed"))
	done := s.prune(view.Prune{OlderThan: "0", Force: true})
	require.Len(t, done.Worktrees.Kept, 3)
	for _, w := range done.Worktrees.Kept {
		assert.Equal(t, "run visitor is open", w.InUse)
	}
	s.Answer(question, true)
	s.Ended("visitor")
	s.listed("visitor")
	assert.Len(t, s.prune(everything).Worktrees.Removed, 3)
}

func TestASessionThatIsResumedAfterPruningIsNotChargedForItsPast(t *testing.T) {
	s := newSite(t)
	s.finish("first", "read")
	session := s.session("first")
	require.Equal(t, 1, s.prune(everything).Files)
	s.finish("second", "resume="+session)
	assert.Equal(t, new(0.25), s.Run("second").CostUSD)
}

func TestAForkKeepsTheRecordsOfTheSessionsThatItInherits(t *testing.T) {
	s := newSite(t)
	s.finish("original", "read")
	must(s.API.Fork(t.Context(), "original", "t2", view.Fork{ID: "fork", Payload: []byte(`"ask"`)}))(t)
	question := s.Questions("fork", 1)[0]
	s.Until("the lists have the fork", func() bool { return s.count("WorkflowId = 'fork'") > 0 })
	done := s.prune(everything)
	assert.Equal(t, []string{"original"}, ids(done))
	assert.Zero(t, done.Files)
	s.Answer(question, "this")
	s.Ended("fork")
	s.listed("fork")
	assert.Equal(t, 1, s.prune(everything).Files)
}

func TestARunThatIsReopenedMeanwhileStaysOrRefuses(t *testing.T) {
	s := newSite(t)
	const n = 12
	for i := range n {
		s.submit("run-"+strconv.Itoa(i), "ask", false)
	}
	for i := range n {
		id := "run-" + strconv.Itoa(i)
		s.Answer(s.Questions(id, 1)[0], true)
		s.Ended(id)
	}
	s.listed("run-" + strconv.Itoa(n-1))
	var g errgroup.Group
	g.Go(func() error {
		_, err := s.API.Prune(t.Context(), everything)
		return err
	})
	reopened := make([]error, n)
	for i := range n {
		g.Go(func() error {
			_, reopened[i] = s.API.Rerun(t.Context(), "run-"+strconv.Itoa(i), "first")
			return nil
		})
	}
	require.NoError(t, g.Wait())
	for i, err := range reopened {
		if id := "run-" + strconv.Itoa(i); err == nil {
			s.Questions(id, 1)
		} else {
			assert.Contains(t, []view.Code{view.CodeNotFound, view.CodeConflict}, view.CodeOf(err), err)
			assert.False(t, s.exists(id), id)
		}
	}
}

func TestTwoHostsFinishWhatAnInterruptedOneBegan(t *testing.T) {
	s := newSite(t)
	const n = 12
	s.finishMany(n, "file-%d")
	ctx, interrupt := context.WithCancel(t.Context())
	var g errgroup.Group
	g.Go(func() error {
		_, _ = s.API.Prune(ctx, view.Prune{OlderThan: "0", Force: true}) // it may get to its end
		return nil
	})
	s.Until("one run has gone", func() bool { return !s.exists("run-0") })
	interrupt()
	s.Restart(work)

	for _, h := range []*site{s, {Host: s.Beside(s.settings, work)}} {
		g.Go(func() error {
			done, err := h.API.Prune(t.Context(), view.Prune{OlderThan: "0", Force: true})
			assert.Empty(t, done.Problems)
			return err
		})
	}
	require.NoError(t, g.Wait())
	assert.Empty(t, must(s.API.Runs(t.Context(), view.RunQuery{}))(t).Runs)
	assert.Empty(t, must(filepath.Glob(filepath.Join(s.blobs, "run-*")))(t))
	assert.Equal(t, "refs/heads/main", faketest.Git(t, s.repository, "for-each-ref", "--format=%(refname)"))
	assert.NoDirExists(t, filepath.Join(s.repository, ".git", "trellis", "checkpoints"))
	assert.InDelta(t, 0.25*n, must(s.API.Costs(t.Context(), view.CostQuery{}))(t).Total.CostUSD, 1e-9)
}

func TestRetentionOnOneHostReachesTheFilesOfAnother(t *testing.T) {
	s := newSite(t)
	s.finish("old", "read")
	records := func() []string { return must(filepath.Glob(filepath.Join(s.Dir, "data", "sessions", "*.json")))(t) }
	require.NotEmpty(t, records())
	s.Beside(s.settings+"[retention]\nruns = '1ms'\n", work)
	s.Until("the other host has pruned", func() bool { return len(files(t, filepath.Join(s.blobs, ".pruned"))) > 0 })
	assert.False(t, s.exists("old"))
	s.Restart(work)
	s.Until("the session's record has gone", func() bool { return len(records()) == 0 })
}

func TestAnAgeThatIsUnclearDeletesNothing(t *testing.T) {
	s := newSite(t)
	s.finish("old", "")
	for age, want := range map[string]string{"": "older_than", "6m": "minutes or months", "30": "not an age", "-1d": "not an age", "1.5d": "not an age", "99999999999y": "not an age"} {
		_, err := s.API.Prune(t.Context(), view.Prune{OlderThan: age})
		require.ErrorContains(t, err, want)
	}
	assert.True(t, s.exists("old"))
}
