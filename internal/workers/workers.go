// Package workers polls the task queues of one host: the shared one, the
// host's own, one for each workflow that it serves, and those of triggers.
package workers

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/trellis-flow/trellis/activities"
	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
	"github.com/trellis-flow/trellis/workflows"
)

const (
	// stickyTimeout is how long a workflow waits for a host that has died.
	stickyTimeout = 2 * time.Second
	// maxSending bounds a host's requests to one channel.
	maxSending = 4
)

// Options configures Workers.
type Options struct {
	Client client.Client
	// HostID names the host's own queue. It should survive a restart.
	HostID      string
	Programs    activities.Programs
	Sessions    activities.Sessions
	Runs        *runs.Service
	Triggers    triggers.Services
	Values      blob.Values
	Checkpoints *checkpoint.Recorder
	Worktrees   *workspace.Worktrees
	// MaxPayload bounds, in bytes, each value that a body hands over. Zero is no bound.
	MaxPayload int64
	// Changed is told of each change to a run or a pool that is interpreted here. It must not block.
	Changed func(workflowID string)
	// Tracer is nil for a host that does not trace.
	Tracer protocol.Tracer
	// Interceptors see the interpreter and the pool.
	Interceptors []interceptor.WorkerInterceptor
	Log          zerolog.Logger
}

// Workers is the running workers of a host.
type Workers struct {
	client     client.Client
	activities *activities.Host

	mu       sync.Mutex
	byQueue  map[string]worker.Worker // nil once stopped
	stopping sync.WaitGroup
}

// Start starts polling the shared queue and the host's.
func Start(o Options) (*Workers, error) {
	w := &Workers{client: o.Client, byQueue: map[string]worker.Worker{}, activities: &activities.Host{
		ID: o.HostID, Programs: o.Programs, Sessions: o.Sessions, Runs: o.Runs, Values: o.Values, MaxPayload: o.MaxPayload, Log: o.Log,
		Checkpoints: o.Checkpoints, Worktrees: o.Worktrees, Triggers: o.Triggers,
	}}
	options := activityOptions()
	options.DisableWorkflowWorker, options.Interceptors = false, o.Interceptors
	options.MaxConcurrentWorkflowTaskPollers = 8
	options.MaxConcurrentActivityTaskPollers = 8
	options.MaxEagerActivityReservationsPerWorkflowTask = new(protocol.Window)
	options.StickyScheduleToStartTimeout = stickyTimeout
	options.DeadlockDetectionTimeout = time.Minute // encoding a large state on a busy machine takes seconds
	shared := worker.New(o.Client, protocol.SharedQueue, options)
	workflows.RegisterTraced(shared, o.Changed, o.Tracer)

	if err := errors.Join(w.start(protocol.SharedQueue, shared), w.poll(protocol.HostQueue(o.HostID))); err != nil {
		w.Stop()
		return nil, err
	}
	return w, nil
}

func activityOptions() worker.Options {
	return worker.Options{
		DisableWorkflowWorker: true,
		// Pools and max_agents do the limiting. A full worker would look like a dead host.
		MaxConcurrentActivityExecutionSize: 10_000,
		// Long enough for cancelled bodies and agents to end, and for their work to be handed back.
		WorkerStopTimeout: 10 * time.Second,
	}
}

func (w *Workers) poll(queue string) error {
	return w.start(queue, worker.New(w.client, queue, activityOptions()))
}

func (w *Workers) start(queue string, next worker.Worker) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byQueue == nil {
		return errors.New("the host is stopping")
	}
	if w.byQueue[queue] != nil {
		return nil
	}
	w.activities.Register(next)
	if err := next.Start(); err != nil {
		return fmt.Errorf("polling Temporal's task queue %s: %w", queue, err)
	}
	w.byQueue[queue] = next
	return nil
}

// Serve starts taking the work of a workflow that other hosts do not serve. It may be called again.
func (w *Workers) Serve(workflow string) error { return w.poll(protocol.WorkflowQueue(workflow)) }

// ServeTriggers starts acting on schedules and deliveries, and sending the notifications of these channels.
func (w *Workers) ServeTriggers(channels []string) error {
	options := activityOptions()
	options.DisableWorkflowWorker, options.StickyScheduleToStartTimeout = false, stickyTimeout
	options.DeadlockDetectionTimeout = time.Minute
	acting := worker.New(w.client, protocol.TriggerQueue, options)
	workflows.Register(acting, nil)
	err := w.start(protocol.TriggerQueue, acting)
	for _, name := range channels {
		options := activityOptions()
		options.MaxConcurrentActivityExecutionSize = maxSending
		err = errors.Join(err, w.start(protocol.ChannelQueue(name), worker.New(w.client, protocol.ChannelQueue(name), options)))
	}
	return err
}

// Unserve reverses Serve. It does not wait for work under way to be handed back.
func (w *Workers) Unserve(workflow string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := protocol.WorkflowQueue(workflow)
	if old := w.byQueue[queue]; old != nil {
		delete(w.byQueue, queue)
		w.stopping.Go(old.Stop)
	}
}

// Stop interrupts all work, and returns once it has been handed back.
func (w *Workers) Stop() {
	w.mu.Lock()
	for _, old := range w.byQueue {
		w.stopping.Go(old.Stop)
	}
	w.byQueue = nil
	w.mu.Unlock()
	w.stopping.Wait()
}
