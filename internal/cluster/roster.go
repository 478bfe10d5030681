package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// storeTimeout bounds a read or a write of notes.
const storeTimeout = 5 * time.Second

// Local is the workflows of this host.
type Local interface {
	runs.Catalog
	Source(name string) (view.Source, error)
	ConfiguredPools() []string
}

// Options say who this host is.
type Options struct {
	ID      string
	StoreID StoreID
	Store   blob.Store
	Local   Local
	// URL is that of the host's dashboard, if it has one.
	URL string
	// Heartbeat is how long a silent host is taken to be alive.
	Heartbeat time.Duration
	Log       zerolog.Logger
}

// Roster is the workflows of all live hosts, and implements runs.Catalog. Where several serve a
// name, this host's wins, or else the newest. It reads the store only when it is asked something.
type Roster struct {
	o     Options
	began time.Time

	mu   sync.Mutex
	read time.Time
	last snapshot
}

// snapshot is one reading of the other live hosts. It is shared, so it is only read.
type snapshot struct {
	notes     map[string]note
	workflows map[string]remote
	channels  map[string][]channelNote // of all hosts
}

// remote is a workflow of another host.
type remote struct {
	workflowInfo
	host        string
	description *wire.Description
}

func (w remote) present() catalog.Workflow {
	return catalog.Workflow{Description: w.description, Target: w.Target, Pool: w.Pool, Remote: true, ReloadError: w.ReloadError}
}

// NewRoster does no I/O.
func NewRoster(o Options) *Roster { return &Roster{o: o, began: time.Now()} }

// others returns a snapshot that is at most maxAge old. If the store fails, the last notes are used until they expire.
func (r *Roster) others(maxAge time.Duration) snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) < maxAge {
		return r.last
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	texts, err := r.o.Store.Notes(ctx)
	notes, channels := readNotes(texts), readChannels(texts)
	if r.read = time.Now(); err != nil {
		r.o.Log.Debug().Err(err).Msg("cannot read what other hosts serve")
		notes, channels, r.read = maps.Clone(r.last.notes), r.last.channels, r.read.Add(storeTimeout) // so that callers do not queue up behind a dead store
	}
	maps.DeleteFunc(notes, func(id string, n note) bool {
		return id == r.o.ID || n.StoreID != r.o.StoreID.Blob || time.Now().After(n.Until)
	})

	workflows := map[string]remote{}
	for id, n := range notes {
		for name, o := range n.Workflows {
			if !o.Since.After(workflows[name].Since) {
				continue
			}
			w := remote{workflowInfo: o, host: id}
			if known := r.last.workflows[name]; known.Description == o.Description {
				w.description = known.description
			} else if r.load(ctx, id, o.Description, &w.description) != nil {
				continue // its host has just left
			}
			workflows[name] = w
		}
	}
	r.last = snapshot{notes, workflows, channels}
	return r.last
}

// HasPeers reports whether there is another host.
func (r *Roster) HasPeers() bool { return len(r.others(time.Second).notes) > 0 }

// CheckPoolUnused refuses a pool that another live host has a workflow in, or would create again when it starts.
func (r *Roster) CheckPoolUnused(pool string) error {
	notes := r.others(0).notes
	for _, id := range slices.Sorted(maps.Keys(notes)) {
		n := notes[id]
		for _, name := range slices.Sorted(maps.Keys(n.Workflows)) {
			if n.Workflows[name].Pool == pool {
				return view.Errorf(view.CodeConflict, "another host (%s) has workflow %s in pool %s; take it out of the pool there first", cmp.Or(n.URL, id), name, pool)
			}
		}
		if slices.Contains(n.Pools, pool) {
			return view.Errorf(view.CodeConflict, "another host (%s) has pool %s in its settings file, and would bring it back; delete the row there, and restart that host", cmp.Or(n.URL, id), pool)
		}
	}
	return nil
}

func (r *Roster) load(ctx context.Context, host string, s blobRef, into any) error {
	text, err := r.o.Store.Get(ctx, hostDir(host), s.Blob, 0, s.Size)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// remote returns a workflow that only other hosts serve.
func (r *Roster) remote(name string) (remote, bool) {
	if _, local := r.o.Local.Workflow(name); local {
		return remote{}, false
	}
	w, ok := r.others(pollInterval).workflows[name]
	return w, ok
}

// Workflows implements runs.Catalog.
func (r *Roster) Workflows() []catalog.Workflow {
	all := r.o.Local.Workflows()
	for _, w := range r.others(pollInterval).workflows {
		all = append(all, w.present())
	}
	slices.SortStableFunc(all, func(a, b catalog.Workflow) int {
		return strings.Compare(a.Description.Graph.Name, b.Description.Graph.Name)
	})
	return slices.CompactFunc(all, func(a, b catalog.Workflow) bool { return a.Description.Graph.Name == b.Description.Graph.Name })
}

// Workflow implements runs.Catalog.
func (r *Roster) Workflow(name string) (catalog.Workflow, bool) {
	if w, ok := r.remote(name); ok {
		return w.present(), true
	}
	return r.o.Local.Workflow(name)
}

// CheckInput implements runs.Catalog.
func (r *Roster) CheckInput(ctx context.Context, name string, input json.RawMessage) (string, error) {
	if w, ok := r.remote(name); ok {
		return checkInput(w.description, input), nil
	}
	return r.o.Local.CheckInput(ctx, name, input)
}

// CheckPayload implements runs.Catalog. It cannot ask code that is on another host.
func (r *Roster) CheckPayload(ctx context.Context, name string, d wire.Delivery) (string, error) {
	if _, ok := r.remote(name); ok {
		return "", nil
	}
	return r.o.Local.CheckPayload(ctx, name, d)
}

// Source returns a workflow's files.
func (r *Roster) Source(name string) (source view.Source, err error) {
	w, ok := r.remote(name)
	if !ok {
		return r.o.Local.Source(name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err = r.load(ctx, w.host, w.Source, &source)
	return source, err
}
