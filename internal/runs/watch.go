package runs

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// pollInterval is how often Temporal is asked for runs that its tools have ended.
	pollInterval = 2 * time.Second
	// reportInterval is the least time between two rounds of events.
	reportInterval = 50 * time.Millisecond
	// maxSnapshots bounds the runs whose last snapshot is remembered. One that is forgotten gives extra events.
	maxSnapshots = 20_000
)

// Watcher turns changes into events, by comparing each run or pool with its last snapshot.
type Watcher struct {
	runs      *Service
	hub       *events.Hub
	seed      maphash.Seed
	snapshots *lru.Cache[string, snapshot]
	// terminated holds the terminated executions that the last poll found.
	terminated map[string]bool
	polled     time.Time
}

// snapshot is what a run or a pool was like, in digests.
type snapshot struct {
	summary  uint64
	nodes    map[string]uint64
	requests []string
}

// NewWatcher returns a Watcher of the service's runs and pools.
func NewWatcher(s *Service) *Watcher {
	return &Watcher{runs: s, hub: s.o.Events, seed: maphash.MakeSeed(), polled: time.Now(), snapshots: newCache[string, snapshot](maxSnapshots)}
}

// Run publishes events about runs, tasks, requests and pools until ctx ends.
// It reads only what has Changed, and while nobody reads events it asks Temporal nothing.
func (w *Watcher) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := w.poll(ctx); err != nil && ctx.Err() == nil {
				w.runs.o.Log.Debug().Err(err).Msg("cannot poll for changes")
			}
		case <-w.runs.changes.wake:
			began := time.Now()
			_, _ = each(ctx, w.runs.changes.take(), w.report)
			// Resting as long as the round took leaves most of a busy host to its runs.
			_ = clock.Sleep(ctx, min(max(reportInterval, time.Since(began)), pollInterval))
		}
	}
}

func (w *Watcher) digest(value any) uint64 {
	raw, _ := json.Marshal(value) //nolint:errchkjson // it was decoded from JSON
	return maphash.Bytes(w.seed, raw)
}

// poll finds what no interpreter reports: the runs and pools that were terminated, and the runs that other hosts deleted.
func (w *Watcher) poll(ctx context.Context) error {
	now := time.Now()
	if !w.hub.HasReaders() {
		w.snapshots.Purge()
		w.polled, w.terminated = now, nil
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	w.runs.tombstones.refresh(ctx)

	terminated := map[string]bool{}
	for row, err := range w.runs.rows(ctx, "("+isRun+" OR "+isPool+") AND ("+isTerminated+") AND CloseTime > "+timeLiteral(w.polled.Add(-visibilityLag)), maxPage) {
		if err != nil {
			return err
		}
		if terminated[row.id] = true; !w.terminated[row.id] {
			w.runs.changes.flag(row.run)
		}
	}
	w.polled, w.terminated = now, terminated
	return nil
}

// report publishes what has changed in a run or a pool.
func (w *Watcher) report(ctx context.Context, id string) (none struct{}, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if name, ok := protocol.PoolName(id); ok {
		w.reportPool(ctx, id, name)
	} else if err := w.reportRun(ctx, id); err != nil && !missing(err) {
		w.snapshots.Remove(id)
		w.hub.Publish(view.Event{Type: view.EventRun, RunID: id})
		if transient(err) || errors.Is(err, blob.ErrFault) { // this may have been the run's last change
			time.AfterFunc(pollInterval, func() { w.runs.Changed(id) })
		}
	}
	return none, nil
}

func (w *Watcher) reportPool(ctx context.Context, id, name string) {
	status, _ := w.runs.Pools.status(ctx, name) // one that cannot be read snapshots empty
	now := snapshot{summary: w.digest(status)}
	if last, _ := w.snapshots.Get(id); last.summary != now.summary {
		w.hub.Publish(view.Event{Type: view.EventPool, Pool: name})
	}
	w.snapshots.Add(id, now)
}

func (w *Watcher) reportRun(ctx context.Context, id string) error {
	d, e, err := w.runs.detail(ctx, id)
	if err != nil {
		return err
	}
	now := snapshot{summary: w.digest(d.Summary), nodes: map[string]uint64{}}
	if d.Requests > 0 {
		requests, err := w.runs.openRequests(ctx, e, machine.RequestQuery{Limit: maxPage}) // the run's own event tells of the rest
		if err != nil {
			return err
		}
		for _, r := range requests {
			now.requests = append(now.requests, r.ID)
		}
		slices.Sort(now.requests)
	}
	last, _ := w.snapshots.Get(id)
	about := view.Event{RunID: id, Ancestors: strings.Join(ancestors(d.Summary), " ")}
	for _, node := range slices.Sorted(maps.Keys(d.NodeStats)) {
		if now.nodes[node] = w.digest(d.NodeStats[node]); now.nodes[node] != last.nodes[node] {
			w.hub.Publish(view.Event{Type: view.EventTask, RunID: id, Node: node, Ancestors: about.Ancestors})
		}
	}
	w.reportRequests(about, last.requests, now.requests, view.StatusClosed)
	w.reportRequests(about, now.requests, last.requests, view.StatusOpen)
	if now.summary != last.summary || d.Blocked != "" { // no digest shows which tasks are blocked
		w.hub.Publish(view.Event{Type: view.EventRun, RunID: id, Workflow: d.Workflow, Status: string(d.Status), Ancestors: about.Ancestors})
	}
	w.snapshots.Add(id, now)
	return nil
}

// reportRequests publishes the requests that are in these and not in those.
func (w *Watcher) reportRequests(about view.Event, these, those []string, status string) {
	for _, id := range these {
		if _, found := slices.BinarySearch(those, id); !found {
			w.hub.Publish(view.Event{Type: view.EventRequest, RunID: about.RunID, RequestID: id, Status: status, Ancestors: about.Ancestors})
		}
	}
}
