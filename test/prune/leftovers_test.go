package prune

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (s *site) transcript(id string) (text string) {
	for _, c := range must(blob.ReadJSON[wire.Chunk](s.t.Context(), blob.Dir(s.blobs), id, wire.TranscriptStream("t1")))(s.t) {
		text += c.Text
	}
	return text
}

func TestANewRunInheritsNothingFromADroppedOneOfItsID(t *testing.T) {
	s := newDroppingSite(t)
	s.finish("PR-7", "old call old-child")
	child := s.children("PR-7")[0]
	s.drop("PR-7")

	var g errgroup.Group
	for range 3 {
		g.Go(func() error {
			_, err := s.API.Submit(t.Context(), "work", view.Submission{ID: "PR-7", Input: []byte(`"large new call old-child"`), Workspace: s.repository})
			return err
		})
	}
	require.NoError(t, g.Wait())
	assert.Len(t, s.Output("PR-7"), 100_002)
	assert.Equal(t, []string{child}, s.children("PR-7"))
	assert.Contains(t, s.transcript("PR-7"), "Wrote new.")
	assert.NotContains(t, s.transcript("PR-7"), "Wrote old.")
	assert.Equal(t, 1, strings.Count(s.transcript(child), "Wrote old-child."))
	assert.Equal(t, 4, must(s.API.Costs(t.Context(), view.CostQuery{}))(t).Total.Sessions)

	outlived := 0
	for _, w := range must(s.API.Worktrees(t.Context(), ""))(t).Worktrees {
		if w.RunDeleted {
			outlived++
		}
	}
	assert.Equal(t, 2, outlived)
}

func TestLeftoversArePrunedAndOtherFilesAreNot(t *testing.T) {
	s := newDroppingSite(t)
	s.finish("Dropped", "read call read")
	child := s.children("Dropped")[0]
	s.drop(child)
	s.drop("Dropped")
	others := []string{"notes/todo.txt", "dataset/train.jsonl", "second-store/run/log.jsonl"}
	for _, name := range others {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(s.blobs, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(s.blobs, name), []byte("{}\n"), 0o600))
	}
	must(blob.Dir(s.blobs).Put(t.Context(), "never-started", []byte("its input")))(t)
	assert.Empty(t, s.prune(view.Prune{OlderThan: "1d"}).Leftovers)
	age(t, s.blobs)
	must(blob.Dir(s.blobs).Put(t.Context(), "about-to-start", []byte("its input")))(t)

	foretold := s.prune(view.Prune{OlderThan: "0", DryRun: true})
	done := s.prune(everything)
	assert.ElementsMatch(t, []string{"Dropped", child, "never-started"}, done.Leftovers)
	assert.Equal(t, foretold.Leftovers, done.Leftovers)
	assert.Len(t, done.Worktrees.Removed, 2)
	assert.Equal(t, 2, done.Files)
	assert.NoDirExists(t, filepath.Join(s.repository, ".git", "trellis", "checkpoints"))
	assert.Empty(t, s.transcript("Dropped"))
	assert.DirExists(t, filepath.Join(s.blobs, "about-to-start"))
	for _, name := range others {
		assert.FileExists(t, filepath.Join(s.blobs, name))
	}
}

func TestTheRunsOfAnotherNamespaceInTheStoreAreNoLeftovers(t *testing.T) {
	s := newSite(t)
	s.finish("theirs", "a")
	age(t, s.blobs)
	stranger := hosttest.Start(t, s.settings, work)
	done := must(stranger.API.Prune(t.Context(), view.Prune{OlderThan: "0", Force: true}))(t)
	require.Len(t, done.Problems, 1)
	assert.Contains(t, done.Problems[0], "another namespace has used this blob store")
	assert.Empty(t, done.Leftovers)
	assert.Empty(t, done.Worktrees.Removed)
	assert.Contains(t, s.transcript("theirs"), "Wrote a.")
}
