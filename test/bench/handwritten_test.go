package bench

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

func noop(_ context.Context, n int) (int, error) { return n, nil }

func callNoop(ctx workflow.Context, n int) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), noop, n)
}

func chainByHand(ctx workflow.Context, n int) error {
	for i := range n {
		if err := callNoop(ctx, i).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// fanByHand has an activity before and after its branches, as the graph has a node.
func fanByHand(ctx workflow.Context, n int) error {
	if err := callNoop(ctx, n).Get(ctx, nil); err != nil {
		return err
	}
	branches := make([]workflow.Future, n)
	for i := range branches {
		branches[i] = callNoop(ctx, i)
	}
	for _, branch := range branches {
		if err := branch.Get(ctx, nil); err != nil {
			return err
		}
	}
	return callNoop(ctx, n).Get(ctx, nil)
}

// byHand is a worker with the SDK's default options, which include eager activities.
type byHand struct {
	tb     testing.TB
	client client.Client
}

const handQueue = "by-hand"

func startByHand(tb testing.TB, address string) byHand {
	tb.Helper()
	c, err := client.NewLazyClient(client.Options{HostPort: address, Logger: logging.Temporal(zerolog.Nop())})
	check(tb, err)
	tb.Cleanup(c.Close)
	w := worker.New(c, handQueue, worker.Options{})
	w.RegisterWorkflow(chainByHand)
	w.RegisterWorkflow(fanByHand)
	w.RegisterActivity(noop)
	check(tb, w.Start())
	tb.Cleanup(w.Stop)
	return byHand{tb, c}
}

func (h byHand) run(wf func(workflow.Context, int) error, n int) {
	h.runWith(client.StartWorkflowOptions{TaskQueue: handQueue}, wf, n)
}

// runEmpty runs the cheapest workflow there is: one that starts on this worker and does nothing.
func (h byHand) runEmpty() {
	h.runWith(client.StartWorkflowOptions{TaskQueue: handQueue, EnableEagerStart: true}, chainByHand, 0)
}

func (h byHand) runWith(options client.StartWorkflowOptions, wf func(workflow.Context, int) error, n int) {
	run, err := h.client.ExecuteWorkflow(h.tb.Context(), options, wf, n)
	if err == nil {
		err = run.Get(h.tb.Context(), nil)
	}
	if err != nil {
		h.tb.Error(err)
	}
}

// startStock starts `temporal server start-dev` on a file, with no tuning, and returns once it says that it is up.
func startStock(tb testing.TB, database string) (address string, stop func()) {
	tb.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	port := free.Addr().(*net.TCPAddr).Port
	check(tb, free.Close())
	cmd := exec.Command(temporaltest.CLIPath(tb), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", fmt.Sprint(port), "--db-filename", database)
	banner, err := cmd.StdoutPipe()
	check(tb, err)
	check(tb, cmd.Start())
	stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	tb.Cleanup(stop)
	_, err = banner.Read(make([]byte, 1))
	check(tb, err)
	return free.Addr().String(), stop
}
