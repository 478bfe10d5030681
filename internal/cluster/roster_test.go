package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// serving is a host with one version of the workflow w, or none.
type serving struct {
	Local
	version string
}

func (s serving) Workflow(string) (catalog.Workflow, bool) {
	return catalog.Workflow{Description: &wire.Description{Graph: wire.Graph{Name: "w", Version: s.version}}, ReloadError: "after " + s.version}, s.version != ""
}

func (s serving) Workflows() []catalog.Workflow {
	if w, ok := s.Workflow("w"); ok {
		return []catalog.Workflow{w}
	}
	return nil
}

func (s serving) Source(string) (view.Source, error) {
	return view.Source{Files: []view.SourceFile{{Text: s.version}}}, nil
}

func (serving) ConfiguredPools() []string { return nil }

func roster(store blob.Store, id, version string) *Roster {
	return NewRoster(Options{ID: id, Store: store, Local: serving{version: version}, Heartbeat: time.Hour})
}

func edit(t *testing.T, store blob.Store, id string, change func(*note)) {
	texts, err := store.Notes(t.Context())
	notes := readNotes(texts)
	require.NoError(t, err)
	n := notes[id]
	change(&n)
	text, err := json.Marshal(n)
	require.NoError(t, err)
	require.NoError(t, store.SetNote(t.Context(), id, text))
}

func TestWhichHostsWorkflowIsListed(t *testing.T) {
	store := blob.Dir(t.TempDir())
	seenBy := func(version string) (versions []string) {
		r := roster(store, "reader", version)
		for _, w := range r.Workflows() {
			source, err := r.Source("w")
			require.NoError(t, err)
			assert.Equal(t, w.Description.Graph.Version, source.Files[0].Text)
			assert.Equal(t, version == "", w.Remote)
			assert.Equal(t, "after "+w.Description.Graph.Version, w.ReloadError)
			versions = append(versions, w.Description.Graph.Version)
		}
		return versions
	}
	for _, id := range []string{"old", "new"} {
		roster(store, id, id).Announcer().Announce(t.Context())
	}
	require.NoError(t, store.SetNote(t.Context(), "damaged", []byte("{")))
	assert.Equal(t, []string{"new"}, seenBy(""))
	assert.Equal(t, []string{"mine"}, seenBy("mine"))

	edit(t, store, "new", func(n *note) { n.Until = time.Now().Add(-2 * pruneAfter) })
	assert.Equal(t, []string{"old"}, seenBy(""), "a killed host's note runs out")
	edit(t, store, "old", func(n *note) { n.StoreID = "another namespace's" })
	assert.Empty(t, seenBy(""))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	last := roster(store, "last", "last").Announcer()
	last.Announce(t.Context())
	last.Run(stopped)
	texts, err := store.Notes(t.Context())
	notes := readNotes(texts)
	require.NoError(t, err)
	assert.Len(t, notes, 1, "a host removes its own note and abandoned ones")
	assert.NoDirExists(t, string(store)+"/"+hostDir("new"))
}

func TestChangesAreReportedOnceOrSaidToBeMissed(t *testing.T) {
	store := blob.Dir(t.TempDir())
	reader := roster(store, "reader", "")
	reader.Announcer().Announce(t.Context())
	a := roster(store, "a", "").Announcer()
	var before map[string]note
	after := func(ids ...string) (heard []string, whole bool) {
		for _, id := range ids {
			a.Changed(id)
		}
		a.Announce(t.Context())
		now := reader.others(0).notes
		whole, before = reportChanges(before, now, func(id string) { heard = append(heard, id) }), now
		slices.Sort(heard)
		return heard, whole
	}
	for _, ids := range [][]string{{"x", "y"}, nil, {"x"}} {
		heard, whole := after(ids...)
		assert.Equal(t, ids, heard)
		assert.True(t, whole)
	}
	flood := make([]string, maxChanged+1)
	for i := range flood {
		flood[i] = strconv.Itoa(i)
	}
	heard, whole := after(flood...)
	assert.Len(t, heard, maxChanged)
	assert.False(t, whole)

	a = roster(store, "a", "").Announcer()
	heard, whole = after("z")
	assert.Equal(t, []string{"z"}, heard)
	assert.False(t, whole, "a host that was restarted may have left changes untold")
}
