package api_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// diffs is a host, and a repository in which its runs work.
type diffs struct {
	*hosttest.Host
	t   *testing.T
	top string
}

func startDiffs(t *testing.T, settings string, wf *graph.Workflow) diffs {
	t.Helper()
	top, err := filepath.EvalSymlinks(faketest.Repository(t, map[string]string{"sub/old": "1\n2\n"}))
	require.NoError(t, err)
	return diffs{hosttest.Start(t, settings, wf), t, top}
}

func (h diffs) submit() string {
	h.t.Helper()
	run, err := h.API.Submit(h.t.Context(), "files", view.Submission{Workspace: filepath.Join(h.top, "sub")})
	require.NoError(h.t, err)
	return run.ID
}

func (h diffs) diff(id string, q view.DiffQuery) (d view.Diff, paths []string) {
	h.t.Helper()
	d, err := h.API.Diff(h.t.Context(), id, q)
	require.NoError(h.t, err)
	for _, f := range d.Files {
		paths = append(paths, f.Path)
	}
	return d, paths
}

func (h diffs) refuses(id string, q view.DiffQuery, code view.Code, text string) {
	h.t.Helper()
	_, err := h.API.Diff(h.t.Context(), id, q)
	require.Equal(h.t, code, view.CodeOf(err), "%v", err)
	require.ErrorContains(h.t, err, text)
}

func writeIn(ctx context.Context, name string) error {
	return os.WriteFile(filepath.Join(graph.Task(ctx).Workspace, name), []byte(name+"\n"), 0o600)
}

func TestADiffIsLiveAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	scripted := faketest.New(t, `reply = [{ steps = [{ write = "a", text = "a\n" }, { write = "b", text = "b\n" }, { wait = "go" }, { run = "rm old" }] }]`)
	wf := graph.New("files",
		graph.Node(func(ctx context.Context, _ struct{ Stamp graph.Edge[any] }) (any, error) {
			_, err := agent.Run(ctx, agent.Spec{Name: "writer"}, "Write.")
			return nil, err
		}, graph.Name("write"), graph.Start()),
		graph.Node(func(ctx context.Context, _ struct{ Plain graph.Edge[any] }) (any, error) {
			if _, err := graph.Once(ctx, "stamp", func(ctx context.Context) (int, error) { return 0, writeIn(ctx, "once") }); err != nil {
				return nil, err
			}
			return nil, writeIn(ctx, "stamp")
		}, graph.Name("stamp"), graph.Checkpoint()),
		graph.Node(func(ctx context.Context) error { return writeIn(ctx, "plain") }, graph.Name("plain")))
	h := startDiffs(t, scripted.Settings(), wf)
	id := h.submit()

	q := view.DiffQuery{Task: "t1", Page: view.Page{Limit: 1}}
	var first view.Diff
	scripted.Await(1)
	h.Until("the agent has written", func() bool {
		first, _ = h.diff(id, q)
		return first.Total.Added == 2
	})
	require.True(t, first.Live)
	h.Restart(wf)
	scripted.Release("go")
	h.Output(id)

	q.Token = first.NextPageToken
	second, paths := h.diff(id, q)
	require.Equal(t, []string{"sub/b"}, paths)
	require.Equal(t, first.Total, second.Total, "a token pins the files")
	require.Empty(t, second.NextPageToken)
	for task, want := range map[string][]string{
		"t1": {"sub/a", "sub/b", "sub/old"}, "t2": {"sub/once", "sub/stamp"}, "": {"sub/a", "sub/b", "sub/old", "sub/once", "sub/plain", "sub/stamp"},
	} {
		d, paths := h.diff(id, view.DiffQuery{Task: task})
		require.Equal(t, want, paths, task)
		require.Equal(t, view.Diff{Files: d.Files, Total: d.Total, Dir: h.top}, d)
	}
	require.Contains(t, h.Log(id), "changed 3 files, +2 -2")
	d, _ := h.diff(id, view.DiffQuery{Task: "t3"})
	require.Contains(t, d.Note, "task t3 has no checkpoint")

	h.refuses(id, view.DiffQuery{Task: "t9"}, view.CodeNotFound, "no task")
	h.refuses(id, view.DiffQuery{Dir: "/elsewhere"}, view.CodeNotFound, h.top)
	h.refuses(id, view.DiffQuery{Page: view.Page{Token: "e30"}}, view.CodeBadRequest, "page token")
	require.NoError(t, os.Rename(h.top, h.top+".moved"))
	h.refuses(id, view.DiffQuery{}, view.CodeConflict, "cannot see the repository")
	require.NoError(t, os.Rename(h.top+".moved", h.top))

	store := filepath.Join(h.top, ".git", "trellis", "checkpoints")
	require.DirExists(t, store)
	require.NoError(t, h.API.Delete(t.Context(), id))
	require.NoDirExists(t, store)
}

func TestADiffNamesOtherTasksAndCheckouts(t *testing.T) {
	t.Parallel()
	scripted := faketest.New(t, `reply = [{ steps = [{ wait = "go" }, { write = "{{prompt}}", text = "x\n" }] }]`)
	h := startDiffs(t, scripted.Settings(), graph.New("files",
		graph.Node(func(_ context.Context, to struct{ Write graph.Edge[int] }) (graph.Route, error) {
			return graph.Each([]int{0, 1, 2}, to.Write), nil
		}, graph.Name("split"), graph.Start()),
		graph.Node(func(ctx context.Context, i int) error {
			_, err := agent.Run(ctx, agent.Spec{Name: "writer", Isolate: i == 2}, fmt.Sprint("f", i))
			return err
		}, graph.Name("write"))))
	id := h.submit()
	scripted.Await(3)
	scripted.Release("go")
	h.Output(id)

	shared, _ := h.diff(id, view.DiffQuery{Task: "t2"})
	require.Equal(t, []string{"t3"}, shared.SharedWith)
	isolated, paths := h.diff(id, view.DiffQuery{Task: "t4"})
	require.Equal(t, []string{"sub/f2"}, paths)
	require.Empty(t, append(isolated.SharedWith, isolated.Dirs...))
	whole, paths := h.diff(id, view.DiffQuery{})
	require.Equal(t, []string{"sub/f0", "sub/f1"}, paths)
	require.Equal(t, []string{h.top, isolated.Dir}, whole.Dirs)
	_, paths = h.diff(id, view.DiffQuery{Dir: isolated.Dir, Stat: true})
	require.Equal(t, []string{"sub/f2"}, paths)
}

func TestCheckpointsCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	h := startDiffs(t, "checkpoints = false\n", graph.New("files",
		graph.Node(func(ctx context.Context) error { return writeIn(ctx, "new") }, graph.Name("write"), graph.Start(), graph.Checkpoint())))
	id := h.submit()
	h.Output(id)
	d, _ := h.diff(id, view.DiffQuery{})
	require.Contains(t, d.Note, "the setting checkpoints is false")
	require.NoDirExists(t, filepath.Join(h.top, ".git", "trellis"))
}
