package plugins

import (
	"context"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// backlog bounds the events that wait for one workflow's handlers.
	backlog = 4096
	// maxDelivered bounds the runs and requests whose last event is known. One that is forgotten may be delivered again.
	maxDelivered = 20_000
)

// Listener turns the hub's hints into calls of handlers. It reads the hub only
// while some workflow has a handler, since a reader makes the host poll Temporal.
type Listener struct {
	Service *Service
	Hub     *events.Hub

	mu   sync.Mutex
	stop context.CancelFunc // nil unless it is reading
	done sync.WaitGroup
}

// Update starts or stops listening to suit the registered workflows. Listening also stops when ctx ends.
func (l *Listener) Update(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := l.Service.anyHandles(wire.CallRun) || l.Service.anyHandles(wire.CallRequest)
	switch {
	case wanted && l.stop == nil && ctx.Err() == nil:
		ctx, l.stop = context.WithCancel(ctx)
		d := &delivery{Service: l.Service, since: time.Now(), queues: map[string]chan func(){}}
		d.delivered, _ = lru.New[string, lastEvent](maxDelivered) // fails only for a size below 1
		hints := l.Hub.Subscribe("")
		l.done.Go(func() { d.listen(ctx, hints) })
	case !wanted && l.stop != nil:
		l.stop()
		l.stop = nil
	}
}

// Wait returns when no handler is being called. The context given to Update must have ended.
func (l *Listener) Wait() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.done.Wait()
}

func handles(w registry.Workflow, kind wire.CallKind) bool {
	return w.Description.Plugin != nil && slices.Contains(w.Description.Plugin.Events, kind)
}

func (s *Service) anyHandles(kind wire.CallKind) bool {
	return slices.ContainsFunc(s.Registry.Workflows(), func(w registry.Workflow) bool { return handles(w, kind) })
}

// delivery is one stretch of listening. Each workflow has a queue, so that a slow handler holds up no other's.
type delivery struct {
	*Service
	// since tells what has just happened from what a hint merely brings up again.
	since     time.Time
	delivered *lru.Cache[string, lastEvent]
	queues    map[string]chan func()
	workers   sync.WaitGroup
}

// lastEvent is what handlers last got for a run. A reopened run may end as it did before, but not at the same time.
type lastEvent struct {
	status machine.RunStatus
	ended  int64
}

func (d *delivery) listen(ctx context.Context, hints *events.Subscription) {
	defer d.workers.Wait()
	defer hints.Close()
	for {
		hint, err := hints.Next(ctx)
		switch {
		case err != nil:
			return
		case hint.Type == view.EventResync:
			d.Log.Warn().Msg("plugins have missed events, since too many came at once")
		case hint.Type == view.EventRun && hint.Status != view.StatusDeleted:
			d.enqueue(ctx, hint.Workflow, wire.CallRun, func() { d.deliverStatus(ctx, hint) })
		case hint.Type == view.EventRequest && hint.Status == view.StatusOpen && d.anyHandles(wire.CallRequest):
			reading, cancel := context.WithTimeout(ctx, readTimeout)
			request, err := d.Runs.Request(reading, hint.RequestID)
			cancel()
			if d.readable(ctx, hint.RunID, err) {
				d.enqueue(ctx, request.Workflow, wire.CallRequest, func() { d.deliverQuestion(ctx, request) })
			}
		}
	}
}

func (d *delivery) enqueue(ctx context.Context, workflow string, kind wire.CallKind, deliver func()) {
	wanted := func() bool {
		w, ok := d.Registry.Workflow(workflow)
		return ok && handles(w, kind)
	}
	if !wanted() {
		return
	}
	queue := d.queues[workflow]
	if queue == nil {
		queue = make(chan func(), backlog)
		d.queues[workflow] = queue
		d.workers.Go(func() {
			for {
				select {
				case next := <-queue:
					next()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	select {
	case queue <- func() {
		if wanted() { // the workflow may have been replaced meanwhile
			deliver()
		}
	}:
	default:
		d.Log.Warn().Str("workflow", workflow).Msg("a plugin has missed an event, since its handlers are too far behind")
	}
}

// readable reports whether err is nil, and logs it unless the run or the request is simply gone.
func (d *delivery) readable(ctx context.Context, run string, err error) bool {
	if err != nil && ctx.Err() == nil && view.CodeOf(err) != view.CodeNotFound {
		d.Log.Warn().Str("run", run).Err(err).Msg("a plugin has missed an event, since its run cannot be read")
	}
	return err == nil
}

func (d *delivery) deliverStatus(ctx context.Context, hint view.Event) {
	last, _ := d.delivered.Get(hint.RunID)
	if string(last.status) == hint.Status && !last.status.Ended() {
		return
	}
	run, err := d.run(ctx, hint.Workflow, hint.RunID)
	if !d.readable(ctx, hint.RunID, err) {
		return
	}
	now := lastEvent{run.Status, run.Ended.UnixMicro()}
	if now == last || !run.Ended.IsZero() && run.Ended.Before(d.since) {
		return
	}
	d.delivered.Add(run.ID, now)
	_, _ = d.call(ctx, run.Workflow, wire.PluginCall{Kind: wire.CallRun, Run: runInfo(run)}) // call logs a failure
}

func (d *delivery) deliverQuestion(ctx context.Context, r view.Request) {
	if known, _ := d.delivered.ContainsOrAdd("?"+r.ID, lastEvent{}); known || r.Created.Before(d.since) {
		return
	}
	run, err := d.run(ctx, r.Workflow, r.RunID)
	if d.readable(ctx, r.RunID, err) {
		question := wire.QuestionInfo{ID: r.ID, Node: r.Node, Prompt: r.Prompt, Options: r.Options}
		_, _ = d.call(ctx, r.Workflow, wire.PluginCall{Kind: wire.CallRequest, Run: runInfo(run), Question: question}) // call logs a failure
	}
}
