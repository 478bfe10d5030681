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
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/workflows"
)

var into = flag.String("into", "", "the directory for the recordings")

// recorder drives a host whose runs are to be kept.
type recorder struct {
	*host
	t        *testing.T
	settings string
	temporal client.Client
}

func claimStage(t *testing.T) {
	require.NotEmpty(t, *into, "run test/compat/record.sh")
	require.NoError(t, os.Mkdir(stage, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(stage) })
}

func newRecorder(t *testing.T) *recorder {
	claimStage(t)
	recording.Store(true)
	r := &recorder{t: t, settings: hosttest.ScriptedAgent(t, t.TempDir(), agentScript)}
	r.restart("")
	return r
}

func (r *recorder) restart(settings string) {
	if r.host != nil {
		require.NoError(r.t, r.server.Close())
	}
	r.host = serve(r.t, stage, settings+"\n"+r.settings)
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
	r.ok(r.API.Submit(r.t.Context(), workflow, view.Submission{ID: id, Input: quoted(input), Workspace: "/"}))
	return id
}

func quoted(text string) []byte { return fmt.Appendf(nil, "%q", text) }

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
	outside := r.store()
	r.Until("the lists and the pool have settled", func() bool {
		pools, err := r.API.Pools(t.Context())
		require.NoError(t, err)
		listed := r.executions("TrellisStatus IN ('completed', 'failed', 'waiting') AND WorkflowId != 'paid'")
		unsettled := r.executions("TrellisStatus = 'running' OR (WorkflowId = 'paid' AND TrellisStatus IS NOT NULL)")
		return len(listed) >= 8 && len(unsettled) == 0 && pools[0].InUse == 0 && r.Questions("waiting", 1)[0].Prompt == "Which title?"
	})
	require.NoError(t, r.server.Close())

	files := snapshot(t, r.data)
	maps.DeleteFunc(files, func(name string, _ *fstest.MapFile) bool { return ofThisMachine(name) })
	r.save("data.zip", files)
	r.save("outside.zip", outside)
}

// ofThisMachine reports whether a file of a data directory is left out of a recording.
func ofThisMachine(name string) bool {
	return strings.HasPrefix(name, "procs/") ||
		slices.Contains([]string{"token", "lock", "reserve", "server.json", "temporal/server.log", "temporal/temporal.db-shm"}, name)
}

func TestRecordHistories(t *testing.T) {
	r := newRecorder(t)
	files := fstest.MapFS{}
	r.playScenes()
	r.Until("the list has every execution", func() bool { return len(r.executions("WorkflowId = 'last'")) == 1 })
	var types registered
	workflows.Register(&types, nil)
	executions := r.executions("WorkflowType IN ('" + strings.Join(types, "', '") + "')")
	for _, name := range types {
		require.True(t, slices.ContainsFunc(executions, func(e *workflowpb.WorkflowExecutionInfo) bool { return e.GetType().GetName() == name }), "no scene has a %s", name)
	}
	slices.SortStableFunc(executions, func(a, b *workflowpb.WorkflowExecutionInfo) int {
		return a.GetStartTime().AsTime().Compare(b.GetStartTime().AsTime())
	})
	count := map[string]int{}
	for _, e := range executions {
		id := e.GetExecution().GetWorkflowId()
		count[id]++
		history := r.history(e.GetExecution())
		if len(history.GetEvents()) < 3 { // no host has had its first task, so there is nothing to replay
			continue
		}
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

// registered collects the names of the types of workflow.
type registered []string

func (r *registered) RegisterWorkflowWithOptions(_ any, o workflow.RegisterOptions) {
	*r = append(*r, o.Name)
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
	require.Less(r.t, packed.Len(), 4<<20, "%s is too large for the repository", name)
	require.NoError(r.t, os.MkdirAll(*into, 0o755))
	require.NoError(r.t, os.WriteFile(filepath.Join(*into, name), packed.Bytes(), 0o644))
}
