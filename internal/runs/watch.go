package runs

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// pollEvery is how often Temporal is asked what has happened elsewhere.
	pollEvery = 2 * time.Second
	// pollRows bounds what one such question returns.
	pollRows = 250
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
	// listed holds a digest of each execution's row in visibility.
	listed *lru.Cache[string, uint64]
	polled time.Time
	// sweep is the page at which the round of all open runs goes on.
	sweep []byte
}

// look is what a run or a pool was like, in digests.
type look struct {
	summary  uint64
	nodes    map[string]uint64
	requests []string
}

// Watch publishes events about runs, tasks, requests and pools until ctx ends.
// While nobody reads events it asks Temporal nothing.
func (s *Service) Watch(ctx context.Context) {
	w := &watcher{
		Service: s, seed: maphash.MakeSeed(), polled: time.Now(),
		looks: newCache[string, look](watched), listed: newCache[string, uint64](watched),
	}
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
			_ = pause(ctx, min(max(reportEvery, time.Since(began)), pollEvery))
		}
	}
}

func (w *watcher) digest(value any) uint64 {
	raw, _ := json.Marshal(value) //nolint:errchkjson // it was decoded from JSON
	return maphash.Bytes(w.seed, raw)
}

// poll flags what other hosts and Temporal's tools may have changed: the runs that are
// running or have just started or closed, one page of the other open ones, and the pools.
func (w *watcher) poll(ctx context.Context) error {
	now := time.Now()
	if !w.o.Events.Heard() {
		w.looks.Purge()
		w.listed.Purge()
		w.polled, w.sweep = now, nil
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	w.buried(ctx, "") // reads of other hosts' deletions

	since := stamp(w.polled.Add(-visibilityLag))
	running, _ := statusTerm(machine.Running)
	lively, _, err := w.rowPage(ctx, isRun+" AND (StartTime > "+since+" OR CloseTime > "+since+" OR "+running+")", maxPage, nil)
	if err != nil {
		return err
	}
	w.polled = now
	for _, row := range lively {
		_, differs := w.note(row)
		if differs || row.open() && row.summary.Status == machine.Running && !w.changes.since(row.run, now.Add(-pollEvery)) {
			w.changes.flag(row.run)
		}
	}

	var resting []*execution
	if resting, w.sweep, err = w.rowPage(ctx, isRun+" AND "+isOpen, pollRows, w.sweep); err != nil {
		return err
	}
	for _, row := range resting {
		if known, differs := w.note(row); known && differs {
			w.changes.flag(row.run)
		}
	}

	pools, err := w.poolNames(ctx)
	for _, name := range pools {
		w.changes.flag(protocol.PoolID(name))
	}
	return err
}

func (w *watcher) note(row *execution) (known, differs bool) {
	digest := w.digest(row.summary)
	last, known := w.listed.Get(row.id)
	w.listed.Add(row.id, digest)
	return known, last != digest
}

// report publishes what has changed in a run or a pool.
func (w *watcher) report(ctx context.Context, id string) (none struct{}, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if name, ok := protocol.PoolName(id); ok {
		w.reportPool(ctx, id, name)
	} else if err := w.reportRun(ctx, id); err != nil && !missing(err) {
		// A hint needs no more than this.
		w.looks.Remove(id)
		w.o.Events.Publish(view.Event{Type: view.EventRun, RunID: id})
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
		requests, err := w.openRequests(ctx, e)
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
