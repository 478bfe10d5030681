package runs

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// pollEvery is how often Temporal is asked for runs that its tools have ended.
	pollEvery = 2 * time.Second
	// reportEvery is the least time between two rounds of events.
	reportEvery = 50 * time.Millisecond
	// watched bounds the runs whose last look is remembered. One that is forgotten gives extra events.
	watched = 20_000
)

// watcher turns changes into events, by comparing each run or pool with its last look.
type watcher struct {
	*Service
	seed  maphash.Seed
	looks *lru.Cache[string, look]
	// forced holds the terminated executions that the last poll found.
	forced map[string]bool
	polled time.Time
}

// look is what a run or a pool was like, in digests.
type look struct {
	summary  uint64
	nodes    map[string]uint64
	requests []string
}

// Watch publishes events about runs, tasks, requests and pools until ctx ends.
// It reads only what has Changed, and while nobody reads events it asks Temporal nothing.
func (s *Service) Watch(ctx context.Context) {
	w := &watcher{Service: s, seed: maphash.MakeSeed(), polled: time.Now(), looks: newCache[string, look](watched)}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := w.poll(ctx); err != nil && ctx.Err() == nil {
				s.o.Log.Debug().Err(err).Msg("cannot poll for changes")
			}
		case <-s.changes.wake:
			began := time.Now()
			_, _ = each(ctx, s.changes.take(), w.report)
			// Resting as long as the round took leaves most of a busy host to its runs.
			_ = clock.Sleep(ctx, min(max(reportEvery, time.Since(began)), pollEvery))
		}
	}
}

func (w *watcher) digest(value any) uint64 {
	raw, _ := json.Marshal(value) //nolint:errchkjson // it was decoded from JSON
	return maphash.Bytes(w.seed, raw)
}

// poll finds what no interpreter reports: the runs that were terminated, and those that other hosts deleted.
func (w *watcher) poll(ctx context.Context) error {
	now := time.Now()
	if !w.o.Events.Heard() {
		w.looks.Purge()
		w.polled, w.forced = now, nil
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	w.buried(ctx, "")

	forced := map[string]bool{}
	for row, err := range w.rows(ctx, isRun+" AND ("+isForced+") AND CloseTime > "+stamp(w.polled.Add(-visibilityLag)), maxPage) {
		if err != nil {
			return err
		}
		if forced[row.id] = true; !w.forced[row.id] {
			w.changes.flag(row.run)
		}
	}
	w.polled, w.forced = now, forced
	return nil
}

// report publishes what has changed in a run or a pool.
func (w *watcher) report(ctx context.Context, id string) (none struct{}, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if name, ok := protocol.PoolName(id); ok {
		w.reportPool(ctx, id, name)
	} else if err := w.reportRun(ctx, id); err != nil && !missing(err) {
		w.looks.Remove(id)
		w.o.Events.Publish(view.Event{Type: view.EventRun, RunID: id})
		if transient(err) || errors.Is(err, blob.ErrFault) { // this may have been the run's last change
			time.AfterFunc(pollEvery, func() { w.Changed(id) })
		}
	}
	return none, nil
}

func (w *watcher) reportPool(ctx context.Context, id, name string) {
	status, _ := w.pool(ctx, name) // one that cannot be read looks empty
	now := look{summary: w.digest(status)}
	if last, _ := w.looks.Get(id); last.summary != now.summary {
		w.o.Events.Publish(view.Event{Type: view.EventPool, Pool: name})
	}
	w.looks.Add(id, now)
}

func (w *watcher) reportRun(ctx context.Context, id string) error {
	d, e, err := w.detail(ctx, id)
	if err != nil {
		return err
	}
	now := look{summary: w.digest(d.Summary), nodes: map[string]uint64{}}
	if d.Requests > 0 {
		requests, err := w.openRequests(ctx, e, machine.RequestQuery{Limit: maxPage}) // the run's own event tells of the rest
		if err != nil {
			return err
		}
		for _, r := range requests {
			now.requests = append(now.requests, r.ID)
		}
		slices.Sort(now.requests)
	}
	last, _ := w.looks.Get(id)
	for _, node := range slices.Sorted(maps.Keys(d.NodeStats)) {
		if now.nodes[node] = w.digest(d.NodeStats[node]); now.nodes[node] != last.nodes[node] {
			w.o.Events.Publish(view.Event{Type: view.EventTask, RunID: id, Node: node})
		}
	}
	w.reportRequests(id, last.requests, now.requests, view.StatusClosed)
	w.reportRequests(id, now.requests, last.requests, view.StatusOpen)
	if now.summary != last.summary {
		w.o.Events.Publish(view.Event{Type: view.EventRun, RunID: id, Workflow: d.Workflow, Status: string(d.Status)})
	}
	w.looks.Add(id, now)
	return nil
}

// reportRequests publishes the requests that are in these and not in those.
func (w *watcher) reportRequests(run string, these, those []string, status string) {
	for _, id := range these {
		if _, found := slices.BinarySearch(those, id); !found {
			w.o.Events.Publish(view.Event{Type: view.EventRequest, RunID: run, RequestID: id, Status: status})
		}
	}
}
