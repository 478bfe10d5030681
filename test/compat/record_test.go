//go:build record

package compat

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/namespace/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

var into = flag.String("into", "", "the directory for the recordings")

// stage is the data directory, whose path a namespace remembers. So it is the same on every machine.
const stage = "/tmp/trellis-recording"

// recorder drives a host whose runs are to be kept.
type recorder struct {
	*host
	t              *testing.T
	data, settings string
	temporal       client.Client
}

func newRecorder(t *testing.T) *recorder {
	require.NotEmpty(t, *into, "run test/compat/record.sh")
	recording.Store(true)
	require.NoError(t, os.Mkdir(stage, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(stage) })
	r := &recorder{t: t, data: stage, settings: hosttest.ScriptedAgent(t, t.TempDir(), agentScript)}
	r.restart("")
	return r
}

func (r *recorder) restart(settings string) {
	if r.host != nil {
		require.NoError(r.t, r.server.Close())
	}
	r.host = serve(r.t, r.data, settings+"\n"+r.settings)
	var err error
	r.temporal, err = client.Dial(client.Options{
		HostPort: r.info.Temporal, Logger: logging.Temporal(zerolog.Nop()), ExternalStorage: blob.Payloads(blob.Dir(filepath.Join(r.data, "blobs"))),
	})
	require.NoError(r.t, err)
	r.t.Cleanup(r.temporal.Close)
}

func (r *recorder) ok(_ any, err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

// submit gives a run a workspace that every machine has.
func (r *recorder) submit(workflow, id, input string) string {
	r.t.Helper()
	r.ok(r.API.Submit(r.t.Context(), workflow, view.Submission{ID: id, Input: fmt.Appendf(nil, "%q", input), Workspace: "/"}))
	return id
}

func (r *recorder) answer(id string, value any) {
	r.t.Helper()
	r.Answer(r.Questions(id, 1)[0], value)
}

func TestRecordData(t *testing.T) {
	r := newRecorder(t)
	// The recording must outlast the usual retention.
	r.ok(r.temporal.WorkflowService().UpdateNamespace(t.Context(), &workflowservice.UpdateNamespaceRequest{
		Namespace: r.info.Namespace, Config: &namespace.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(100 * 365 * 24 * time.Hour)},
	}))
	r.restart("")
	r.Output(r.submit("review", "finished", "finished"))
	r.Ended(r.submit("review", "failed", "failed"))
	r.answer(r.submit("review", "waiting", "waiting"), verdict{Approved: true})
	r.Until("the lists and the pool have settled", func() bool {
		pools, err := r.API.Pools(t.Context())
		require.NoError(t, err)
		listed := r.executions("TrellisStatus IN ('completed', 'failed', 'waiting')")
		return len(listed) == 3 && pools[0].InUse == 0 && r.Questions("waiting", 1)[0].Prompt == "Which title?"
	})
	require.NoError(t, r.server.Close())

	files := snapshot(t, r.data)
	maps.DeleteFunc(files, func(name string, _ *fstest.MapFile) bool {
		return slices.Contains([]string{"token", "lock", "temporal/server.log", "temporal/temporal.db-shm"}, name)
	})
	r.save("data.zip", files)
}

func TestRecordHistories(t *testing.T) {
	r := newRecorder(t)
	files := fstest.MapFS{}
	r.playScenes()
	r.Until("the list has every execution", func() bool { return len(r.executions("WorkflowId = 'last'")) == 1 })
	executions := r.executions(fmt.Sprintf("WorkflowType IN (%q, %q)", protocol.RunWorkflow, protocol.PoolWorkflow))
	slices.SortStableFunc(executions, func(a, b *workflowpb.WorkflowExecutionInfo) int {
		return a.GetStartTime().AsTime().Compare(b.GetStartTime().AsTime())
	})
	count := map[string]int{}
	for _, e := range executions {
		id := e.GetExecution().GetWorkflowId()
		count[id]++
		history := r.history(e.GetExecution())
		wire, err := proto.Marshal(history) // JSON would hide the payloads in base64
		require.NoError(t, err)
		r.refuseTraces(id, wire)
		text, err := protojson.Marshal(history)
		require.NoError(t, err)
		files[fmt.Sprintf("%s.%d.json", id, count[id])] = &fstest.MapFile{Data: text, Mode: 0o644}
	}
	require.Greater(t, count["loop"], 1, "no run continued as new")
	require.Greater(t, count[protocol.PoolID("lane")], 1, "no pool continued as new")
	for name, file := range snapshot(t, filepath.Join(r.data, "blobs")) {
		if owner, _, _ := strings.Cut(name, "/"); count[owner] > 0 {
			files["blobs/"+name] = file
		}
	}
	r.save("histories.zip", files)
}

func (r *recorder) executions(query string) []*workflowpb.WorkflowExecutionInfo {
	list, err := r.temporal.ListWorkflow(r.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 1000})
	require.NoError(r.t, err)
	return list.GetExecutions()
}

// history keeps the references to stored payloads, which the SDK's own iterator would resolve.
func (r *recorder) history(e *commonpb.WorkflowExecution) *historypb.History {
	whole := new(historypb.History)
	request := &workflowservice.GetWorkflowExecutionHistoryRequest{
		Namespace: r.info.Namespace, Execution: e, HistoryEventFilterType: enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT,
	}
	for {
		page, err := r.temporal.WorkflowService().GetWorkflowExecutionHistory(r.t.Context(), request)
		require.NoError(r.t, err)
		whole.Events = append(whole.Events, page.GetHistory().GetEvents()...)
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return whole
		}
	}
}

func (r *recorder) refuseTraces(name string, data []byte) {
	home, err := os.UserHomeDir()
	require.NoError(r.t, err)
	for _, path := range []string{hosttest.Root(), home + "/", filepath.Dir(r.t.TempDir())} {
		if at := bytes.Index(data, []byte(path)); at >= 0 {
			r.t.Fatalf("%s holds a path of this machine: %q", name, data[max(0, at-80):min(len(data), at+80)])
		}
	}
}

func (r *recorder) save(name string, files fstest.MapFS) {
	for name, file := range files {
		r.refuseTraces(name, file.Data)
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(r.t, archive.AddFS(files))
	require.NoError(r.t, archive.Close())
	require.NoError(r.t, os.MkdirAll(*into, 0o755))
	require.NoError(r.t, os.WriteFile(filepath.Join(*into, name), packed.Bytes(), 0o644))
}
