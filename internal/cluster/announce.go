package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// pollInterval is how soon a change is announced, and how soon that is seen.
	pollInterval = 250 * time.Millisecond
	// maxChanged bounds the changes in a note.
	maxChanged = 1000
	// expiryMargin is what a note allows, beyond the heartbeat, for a slow store and for clocks that differ.
	expiryMargin = 10 * time.Second
	// pruneAfter is the time past its end after which the note of a killed host is removed.
	pruneAfter = 24 * time.Hour
)

// note is what a host keeps in the blob store, under its id, while it lives.
type note struct {
	// StoreID tells this namespace's hosts from those of one that had the store before.
	StoreID   string                  `json:"bond"`
	Until     time.Time               `json:"until"`
	Workflows map[string]workflowInfo `json:"workflows"`
	// Pools are those of the host's settings file.
	Pools []string `json:"pools,omitempty"`
	// Changed holds the runs and pools that changed last, and Changes counts all since the host Began.
	Changed []string `json:"changed,omitempty"`
	Changes int      `json:"changes,omitempty"`
	Began   int64    `json:"began"`
	// URL is that of the host's dashboard, if it has one.
	URL string `json:"url,omitempty"`
}

// workflowInfo is a workflow in a note. Its large parts are blobs, so that renewing the note is cheap.
type workflowInfo struct {
	Version     string `json:"version"`
	Target      string `json:"target,omitempty"`
	Pool        string `json:"pool,omitempty"`
	ReloadError string `json:"reload_error,omitempty"`
	// Since is when the host took on this version.
	Since       time.Time `json:"since"`
	Description blobRef   `json:"description"`
	Source      blobRef   `json:"source"`
}

type blobRef struct {
	Blob string `json:"blob"`
	Size int64  `json:"size"`
}

func hostDir(id string) string { return ".host-" + id }

// Announcer tells the other hosts which workflows this one serves, and which runs change here.
type Announcer struct {
	o      Options
	roster *Roster
	// note was last written at renewed, when its Changes was published.
	note      note
	published int
	renewed   time.Time
	failing   bool
	// channels is nil for a host that does not act on notifications.
	channels        []protocol.Channel
	channelsRenewed time.Time

	mu      sync.Mutex
	changed map[string]bool
}

// Announcer returns this host's Announcer. It does no I/O.
func (r *Roster) Announcer() *Announcer {
	return &Announcer{o: r.o, roster: r, note: note{StoreID: r.o.StoreID.Blob, Began: r.began.UnixNano(), URL: r.o.URL}, changed: map[string]bool{}}
}

// Changed notes that a run or a pool has changed on this host. It does not block.
func (a *Announcer) Changed(workflowID string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changed[workflowID] = true
}

// Run keeps the announcement current until ctx ends, and then withdraws it.
func (a *Announcer) Run(ctx context.Context) {
	a.prune(ctx)
	for clock.Sleep(ctx, pollInterval) == nil {
		a.Announce(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := a.remove(ctx, a.o.ID); err != nil {
		a.o.Log.Warn().Err(err).Msg("cannot tell other hosts that this one is stopping")
	}
}

// Announce writes the host's note if it has changed or is due. A host that cannot is still
// useful, so a failure is only logged. It must not be called during Run.
func (a *Announcer) Announce(ctx context.Context) {
	a.mu.Lock()
	changed := slices.Collect(maps.Keys(a.changed))
	clear(a.changed)
	a.mu.Unlock()
	all := slices.Concat(a.note.Changed, changed)
	a.note.Changed, a.note.Changes = all[max(len(all)-maxChanged, 0):], a.note.Changes+len(changed)

	// A write that was cut short might still land after the withdrawal.
	write, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	err := errors.Join(a.renew(write), a.renewChannels(write))
	if err != nil && !a.failing {
		a.o.Log.Warn().Err(err).Msg("cannot tell other hosts what this one serves")
	}
	a.failing = err != nil
}

func (a *Announcer) renew(ctx context.Context) error {
	workflows := map[string]workflowInfo{}
	for _, w := range a.o.Local.Workflows() {
		name := w.Description.Graph.Name
		o := a.note.Workflows[name]
		if o.Version != w.Description.Graph.Version {
			var err error
			if o, err = a.publish(ctx, w.Description); err != nil {
				return err
			}
		}
		o.Target, o.Pool, o.ReloadError = w.Target, w.Pool, w.ReloadError
		workflows[name] = o
	}
	now, pools := time.Now(), a.o.Local.ConfiguredPools()
	dirty := !maps.Equal(workflows, a.note.Workflows) || !slices.Equal(pools, a.note.Pools) || a.published < a.note.Changes && a.roster.HasPeers()
	if !dirty && !a.failing && now.Sub(a.renewed) < a.o.Heartbeat/2 {
		return nil
	}
	a.note.Until, a.note.Workflows, a.note.Pools = now.Add(a.o.Heartbeat+expiryMargin), workflows, pools
	a.renewed, a.published = now, a.note.Changes
	text, err := json.Marshal(a.note)
	if err != nil {
		return err
	}
	return a.o.Store.SetNote(ctx, a.o.ID, text)
}

func (a *Announcer) publish(ctx context.Context, d *wire.Description) (o workflowInfo, err error) {
	o = workflowInfo{Version: d.Graph.Version, Since: time.Now()}
	if o.Description, err = a.put(ctx, d); err != nil {
		return o, err
	}
	source, _ := a.o.Local.Source(d.Graph.Name) // it fails for a workflow that has just gone, which the next round sees
	o.Source, err = a.put(ctx, source)
	return o, err
}

func (a *Announcer) put(ctx context.Context, v any) (blobRef, error) {
	text, err := json.Marshal(v)
	if err != nil {
		return blobRef{}, err
	}
	hash, err := a.o.Store.Put(ctx, hostDir(a.o.ID), text)
	return blobRef{Blob: hash, Size: int64(len(text))}, err
}

func (a *Announcer) remove(ctx context.Context, id string) error {
	return errors.Join(a.o.Store.SetNote(ctx, id, nil), a.o.Store.Delete(ctx, hostDir(id)))
}

// prune removes what killed hosts have left, or leaves that to the next host that starts.
func (a *Announcer) prune(ctx context.Context) {
	texts, _ := a.o.Store.Notes(ctx)
	for id, n := range readNotes(texts) {
		if id != a.o.ID && time.Since(n.Until) > pruneAfter {
			_ = a.remove(ctx, id)
		}
	}
	for id, channels := range readChannels(texts) {
		if time.Now().After(channels[0].Until) {
			_ = a.o.Store.SetNote(ctx, channelsPrefix+id, nil)
		}
	}
}

func readNotes(texts map[string][]byte) map[string]note {
	notes := map[string]note{}
	for id, text := range texts {
		var n note
		if json.Unmarshal(text, &n) == nil {
			notes[id] = n
		}
	}
	return notes
}
