package plugins_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/catalog/plugins"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// storedRuns stands in for Temporal, so that a test can say what state a run is in.
type storedRuns struct {
	plugins.Runs
	byID sync.Map
}

func (s *storedRuns) Get(_ context.Context, id string) (view.Run, error) {
	if run, ok := s.byID.Load(id); ok {
		return run.(view.Run), nil
	}
	return view.Run{}, view.Errorf(view.CodeNotFound, "there is no run %q", id)
}

// List has runs without end, three on a page.
func (s *storedRuns) List(_ context.Context, q view.RunQuery) (view.RunList, error) {
	return view.RunList{Runs: make([]view.Run, min(q.Limit, 3)), NextPageToken: "more"}, nil
}

// serve registers the workflow w with these declarations.
func serve(t *testing.T, parts ...graph.Part) (*plugins.Service, *storedRuns) {
	c := catalog.New(catalog.Options{Registry: registry.New(0), Settings: &settings.Settings{}, Events: events.NewHub()})
	t.Cleanup(c.Registry.Close)
	t.Cleanup(c.Close)
	start := graph.Node(func(context.Context) error { return nil }, graph.Name("a"), graph.Start())
	_, err := c.Insert(t.Context(), catalog.Change{Compiled: graph.New("w", append(parts, start)...)})
	require.NoError(t, err)
	runs := &storedRuns{}
	return &plugins.Service{Registry: c.Registry, Runs: runs}, runs
}

func TestAPanelSeesOnlyItsWorkflowsRuns(t *testing.T) {
	s, runs := serve(t,
		plugin.Markdown("title", func(_ context.Context, r plugin.Run) (string, error) { return r.Title, nil }),
		plugin.Markdown("lookup", func(ctx context.Context, _ plugin.Run) (string, error) {
			_, err := plugin.Lookup(ctx, "theirs")
			return strconv.FormatBool(errors.Is(err, plugin.ErrNoRun)), nil
		}, plugin.ForWorkflow()),
		plugin.Markdown("recent", func(ctx context.Context, _ plugin.Run) (string, error) {
			recent, err := plugin.Recent(ctx, 7)
			return strconv.Itoa(len(recent)), err
		}, plugin.ForWorkflow()),
		plugin.Markdown("broken", func(context.Context, plugin.Run) (string, error) { panic("out of luck") }),
	)
	runs.byID.Store("mine", view.Run{ID: "mine", Workflow: "w", Title: "Mine"})
	runs.byID.Store("theirs", view.Run{ID: "theirs", Workflow: "other"})

	for name, want := range map[string]string{"title": "Mine", "lookup": "true", "recent": "7"} {
		content, err := s.Panel(t.Context(), "w", name, "mine")
		require.NoError(t, err)
		assert.JSONEq(t, `{"kind": "markdown", "markdown": "`+want+`"}`, string(content))
	}
	for _, c := range []struct {
		workflow, panel, run string
		want                 view.Code
	}{
		{"w", "title", "theirs", view.CodeNotFound},
		{"w", "title", "", view.CodeInvalid},
		{"w", "absent", "mine", view.CodeNotFound},
		{"absent", "title", "mine", view.CodeNotFound},
		{"w", "broken", "mine", view.CodePluginFailed},
	} {
		_, err := s.Panel(t.Context(), c.workflow, c.panel, c.run)
		assert.Equal(t, c.want, view.CodeOf(err), "%v: %v", c, err)
	}
}

func TestAnActionOutlivesItsCallerAndMayRejectItsInput(t *testing.T) {
	s, _ := serve(t, plugin.Action("count", func(ctx context.Context, _ plugin.Run, in struct{ N int }) (string, error) {
		if in.N < 0 {
			return "", plugin.Reject("N", "is negative")
		}
		return "done", ctx.Err()
	}, plugin.ForWorkflow()))
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	done, err := s.Act(gone, "w", "count", view.Invocation{Input: json.RawMessage(`{"N": 1}`)})
	require.NoError(t, err)
	assert.Equal(t, "done", done.Message)

	_, err = s.Act(t.Context(), "w", "count", view.Invocation{Input: json.RawMessage(`{"N": -1}`)})
	refusal, ok := errors.AsType[*view.Error](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, []view.Problem{{Path: "/N", Message: "is negative"}}, refusal.Problems)
}

func TestAnAssetIsServedOnlyAtItsVersion(t *testing.T) {
	s, _ := serve(t, plugin.Assets(fstest.MapFS{"a.js": {Data: []byte("1")}}))
	p, err := s.Get("w")
	require.NoError(t, err)
	data, err := s.Asset("w", p.AssetsVersion, "a.js")
	require.NoError(t, err)
	assert.Equal(t, "1", string(data))
	_, err = s.Asset("w", "older", "a.js")
	assert.ErrorContains(t, err, "reload the page")
}

func TestAHandlerGetsEachNewStatusOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses := make(chan string, 10)
		s, runs := serve(t, plugin.OnStatus(func(_ context.Context, r plugin.Run) error {
			statuses <- r.Status
			return nil
		}))
		l := &plugins.Listener{Service: s, Hub: events.NewHub()}
		ctx, stop := context.WithCancel(t.Context())
		l.Update(ctx)
		defer l.Wait()
		defer stop()
		delivered := func(id string, status machine.RunStatus, ended time.Time) bool {
			runs.byID.Store(id, view.Run{ID: id, Workflow: "w", Status: status, Ended: ended})
			l.Hub.Publish(view.Event{Type: view.EventRun, RunID: id, Workflow: "w", Status: string(status)})
			synctest.Wait()
			return len(statuses) == 1 && <-statuses == string(status)
		}

		now := time.Now()
		assert.True(t, delivered("r", machine.Running, time.Time{}))
		assert.False(t, delivered("r", machine.Running, time.Time{}))
		assert.True(t, delivered("r", machine.Completed, now))
		assert.False(t, delivered("r", machine.Completed, now))
		assert.True(t, delivered("r", machine.Completed, now.Add(time.Second)), "it was reopened, and has ended again")
		assert.False(t, delivered("old", machine.Completed, now.Add(-time.Hour)), "it ended before the host listened")
		assert.Empty(t, statuses)
	})
}
