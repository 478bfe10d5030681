package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/workflows"
)

func TestHistoriesReplay(t *testing.T) {
	t.Parallel()
	for _, archive := range recordings(t, "histories.zip") {
		dir := unpack(t, archive)
		paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			assert.NoError(t, replay(t, path), "%s in %s", filepath.Base(path), archive)
		}
	}
}

func TestReplayNoticesAChange(t *testing.T) {
	t.Parallel()
	dir := unpack(t, recordings(t, "histories.zip")[0])
	for _, name := range []string{"ask.1.json", "trellis-pool:lane.1.json"} {
		assert.ErrorContains(t, replay(t, filepath.Join(dir, name), &extraTimer{}), "TMPRL1100", name)
	}

	c := &strict{DataConverter: protocol.Converter()}
	renamed, err := c.ToPayload(map[string]int{"heart_beat": 1})
	require.NoError(t, err)
	require.NoError(t, c.FromPayload(renamed, new(protocol.Tuning)))
	assert.ErrorContains(t, c.lost, "heart_beat")
}

func replay(t *testing.T, path string, interceptors ...interceptor.WorkerInterceptor) error {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	history, err := client.HistoryFromJSON(file, client.HistoryJSONOptions{})
	require.NoError(t, err)

	c := &strict{DataConverter: protocol.Converter()}
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		DataConverter: c, ExternalStorage: blob.Payloads(blob.Dir(filepath.Join(filepath.Dir(path), "blobs"))),
		Interceptors: interceptors, DisableDeadlockDetection: true,
	})
	require.NoError(t, err)
	workflows.Register(replayer, nil)
	id := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowId()
	err = replayer.ReplayWorkflowHistoryWithOptions(logging.Temporal(zerolog.Nop()), history,
		worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: id}})
	return errors.Join(err, c.lost)
}

// strict notes each stored field that today's types have no place for. A replay alone would not miss it.
type strict struct {
	converter.DataConverter
	lost error
}

func (c *strict) FromPayloads(payloads *commonpb.Payloads, values ...any) error {
	for i, p := range payloads.GetPayloads()[:min(len(values), len(payloads.GetPayloads()))] {
		if err := c.FromPayload(p, values[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *strict) FromPayload(p *commonpb.Payload, value any) error {
	if len(p.GetData()) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(p.GetData()))
		decoder.DisallowUnknownFields()
		c.lost = errors.Join(c.lost, decoder.Decode(value))
	}
	return c.DataConverter.FromPayload(p, value)
}

// extraTimer stands for a careless change to a workflow.
type extraTimer struct {
	interceptor.WorkerInterceptorBase
	interceptor.WorkflowInboundInterceptorBase
}

func (e *extraTimer) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	e.Next = next
	return e
}

func (e *extraTimer) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	workflow.NewTimer(ctx, time.Hour)
	return e.Next.ExecuteWorkflow(ctx, in)
}
