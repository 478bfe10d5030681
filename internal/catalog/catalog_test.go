package catalog_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

func echo(name string) *graph.Workflow {
	return graph.New(name, graph.Node(func(_ context.Context, s string) (string, error) { return s, nil }, graph.Name("echo"), graph.Start()))
}

func compiled(name string) catalog.Change { return catalog.Change{Compiled: echo(name)} }

func inPool(name, pool string, capacity int) catalog.Change {
	return catalog.Change{Compiled: echo(name), Registration: view.Registration{Pool: &pool}, Capacity: &capacity}
}

// newCatalog returns a catalog whose settings file has the given text.
func newCatalog(t *testing.T, text string) *catalog.Catalog {
	file := filepath.Join(t.TempDir(), "trellis.toml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	set, err := settings.Load(settings.Sources{File: file, Env: func(string) string { return "" }})
	require.NoError(t, err)
	c := catalog.New(catalog.Options{
		Registry: registry.New(0), Settings: set, Events: events.NewHub(), Starter: func() *graph.Workflow { return echo("starter") },
	})
	t.Cleanup(c.Registry.Close)
	t.Cleanup(c.Close)
	return c
}

func settingsText(t *testing.T, c *catalog.Catalog) string {
	text, err := os.ReadFile(c.Settings.File)
	require.NoError(t, err)
	return string(text)
}

// engine records what the catalog asks of a host. It can fail where a real one cannot be made to.
type engine struct {
	served            map[string]bool
	pools             map[string]int
	serveErr, poolErr error
}

func attach(t *testing.T, c *catalog.Catalog) *engine {
	e := &engine{served: map[string]bool{}, pools: map[string]int{}}
	require.NoError(t, c.Attach(t.Context(), catalog.Engine{Workers: e, Pools: e}))
	return e
}

func (e *engine) Serve(name string) error {
	e.served[name] = true
	return e.serveErr
}

func (e *engine) Unserve(name string) { delete(e.served, name) }

func (e *engine) Declare(_ context.Context, name string, capacity int) error {
	e.pools[name] = capacity
	return e.poolErr
}

func (e *engine) Exists(_ context.Context, name string) (bool, error) {
	_, ok := e.pools[name]
	return ok, nil
}

func (e *engine) Capacity(_ context.Context, name string) (int, error) { return e.pools[name], nil }

func (e *engine) Delete(_ context.Context, name string) (int, error) {
	defer delete(e.pools, name)
	return e.pools[name], nil
}

func TestAWorkflowIsAddedReplacedAndRemoved(t *testing.T) {
	ctx, c := t.Context(), newCatalog(t, "")
	e, changes := attach(t, c), c.Events.Subscribe("")
	defer changes.Close()

	first, err := c.Insert(ctx, inPool("w", "gpu", 2))
	require.NoError(t, err)
	assert.Equal(t, map[string]bool{"w": true}, e.served)
	_, err = c.Insert(ctx, compiled("w"))
	assert.Equal(t, view.CodeConflict, view.CodeOf(err))
	for input, fits := range map[string]bool{`"text"`: true, `1`: false} {
		problem, err := c.CheckInput(ctx, "w", json.RawMessage(input))
		require.NoError(t, err)
		assert.Equal(t, fits, problem == "", input)
	}

	second, err := c.Update(ctx, "w", compiled("w"))
	require.NoError(t, err)
	assert.Equal(t, "gpu", second.Pool)
	assert.NotEqual(t, first.Description.Graph.Version, second.Description.Graph.Version, "the same shape may be other code")

	_, err = c.Remove(ctx, "w", false)
	require.NoError(t, err)
	assert.Empty(t, e.served)
	_, err = c.CheckInput(ctx, "w", nil)
	assert.Equal(t, view.CodeNotFound, view.CodeOf(err))

	for _, status := range []string{view.StatusAdded, view.StatusReplaced, view.StatusRemoved} {
		event, err := changes.Next(ctx)
		require.NoError(t, err)
		assert.Equal(t, view.Event{ID: event.ID, Type: view.EventWorkflow, Workflow: "w", Status: status}, event)
	}
}

func TestRefusedChanges(t *testing.T) {
	c := newCatalog(t, "[pools.gpu]\ncapacity = 1\n")
	_, err := c.Insert(t.Context(), inPool("first", "cpu", 1))
	require.NoError(t, err)
	for want, change := range map[string]catalog.Change{
		"reserved for the command `trellis serve`": compiled("serve"),
		"gpu is the name of a pool":                compiled("gpu"),
		"same is the name of a pool":               inPool("same", "same", 1),
		"first is the name of a workflow":          inPool("w", "first", 1),
		"a pool needs a name":                      inPool("w", "", 1),
		"cannot be negative":                       inPool("w", "p", -1),
		"two capacities, 1 and 2":                  inPool("w", "cpu", 2),
	} {
		_, err := c.Insert(t.Context(), change)
		assert.ErrorContains(t, err, want)
	}

	_, err = c.Update(t.Context(), "first", compiled("other"))
	failure, ok := errors.AsType[*loader.Error](err)
	require.True(t, ok, "%v", err)
	assert.Equal(t, link.StageRegister, failure.Stage)
	_, err = c.Replace(t.Context(), "first", view.Registration{})
	assert.ErrorContains(t, err, "cannot be reloaded")

	attach(t, c)
	_, err = c.Insert(t.Context(), catalog.Change{Compiled: echo("w"), Registration: view.Registration{Pool: new("gup")}})
	assert.ErrorContains(t, err, `unknown pool "gup"`)
	c.Close()
	_, err = c.Insert(t.Context(), compiled("late"))
	assert.Equal(t, view.CodeUnavailable, view.CodeOf(err))
	assert.Equal(t, []string{"first"}, c.Names())
}

func TestTheSettingsFileGivesPoolsTheirCapacityAndWorkflowsTheirPool(t *testing.T) {
	c := newCatalog(t, "[pools.gpu]\ncapacity = 1\n[workflows.capped]\ntarget = \"a.go\"\npool = \"gpu\"\n")
	for _, change := range []catalog.Change{inPool("a", "gpu", 9), inPool("b", "cpu", 4), compiled("capped")} {
		_, err := c.Insert(t.Context(), change)
		require.NoError(t, err)
	}
	e := attach(t, c)
	assert.Equal(t, map[string]int{"gpu": 1, "cpu": 4}, e.pools)
	assert.Len(t, e.served, 3)
	w, _ := c.Workflow("capped")
	assert.Equal(t, "gpu", w.Pool)
}

func TestARowIsTakenBackWhenTheHostFails(t *testing.T) {
	const text = "# Mine.\n"
	c := newCatalog(t, text)
	e, down := attach(t, c), errors.New("Temporal is down")
	change := inPool("w", "gpu", 1)
	change.Persist, change.Target = true, filepath.Join(filepath.Dir(c.Settings.File), "flows", "w.go:Workflow")

	for _, failing := range []*error{&e.poolErr, &e.serveErr} {
		*failing = down
		_, err := c.Insert(t.Context(), change)
		require.ErrorIs(t, err, down)
		assert.Empty(t, c.Names())
		assert.Equal(t, text, settingsText(t, c))
		*failing = nil
	}
	_, err := c.Insert(t.Context(), change)
	require.NoError(t, err)
	assert.Contains(t, settingsText(t, c), `target = "flows/w.go:Workflow"`, "a target below the file is relative to it")
	assert.NotContains(t, settingsText(t, c), "[pools.", "a row would override the capacity in the program")
}

func TestAPoolsRowIsTakenBackWithItsWorkflows(t *testing.T) {
	const text = "# Mine.\n"
	c := newCatalog(t, text)
	e := attach(t, c)
	e.pools["gpu"], e.serveErr = 2, errors.New("Temporal is down")
	_, err := c.Insert(t.Context(), catalog.Change{Compiled: echo("w"), Registration: view.Registration{Target: "w.go", Pool: new("gpu"), Persist: true}})
	require.ErrorIs(t, err, e.serveErr)
	assert.Equal(t, text, settingsText(t, c))
}

func TestAPoolComesBackIfItsRowCannotBeDeleted(t *testing.T) {
	c := newCatalog(t, "pools = { gpu = { capacity = 1 } }\n")
	e := attach(t, c)
	e.pools["gpu"] = 2
	require.ErrorContains(t, c.DeletePool(t.Context(), "gpu", true), "nothing has changed")
	assert.Equal(t, map[string]int{"gpu": 2}, e.pools)
}

// The catalog has no loader, so a build would panic.
func TestTheStarterIsNotBuilt(t *testing.T) {
	w, err := newCatalog(t, "").Add(t.Context(), view.Registration{Target: catalog.StarterTarget})
	require.NoError(t, err)
	assert.Equal(t, "starter", w.Description.Graph.Name)
}
