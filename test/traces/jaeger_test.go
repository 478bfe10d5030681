//go:build e2e

package traces

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/proc"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestInJaegerARunWithAChildAQuestionAndACrashIsOneTrace(t *testing.T) {
	j, c, temporal, dir := startJaeger(t), collect(t, "http/protobuf"), temporaltest.New(t), t.TempDir()
	settings := "heartbeat = \"4s\"\n" + hosttest.ScriptedAgent(t, dir, script)
	spawn := func(name string) *hosttest.Process {
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id="+name)
		home := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(home, "trellis.toml"), []byte(settings), 0o600))
		flows := filepath.Join(hosttest.Root(), "test", "traces", "internal", "flows")
		return hosttest.Spawn(t, home, "--temporal", temporal.Address, "--namespace", temporal.Namespace, "--blobs", filepath.Join(dir, "blobs"), flows+":Feature", flows+":Patch")
	}

	east := spawn("east")
	f := untilBuilding(t, east.Client, dir)
	children, err := east.API.Runs(t.Context(), view.RunQuery{Parent: f.id})
	require.NoError(t, err)
	require.Len(t, children.Runs, 1)
	transcript, err := east.API.Transcript(t.Context(), children.Runs[0].ID, "t1", "", true)
	require.NoError(t, err)
	defer transcript.Close()
	for chunk := (view.Chunk{}); chunk.Tool == ""; { // until the builder's tool call is on record
		chunk, err = transcript.Next()
		require.NoError(t, err)
	}
	east.Until("the planner's spans have been sent", func() bool { return len(c.all().named("invoke_agent planner")) > 0 })
	killed := time.Now()
	east.Signal(syscall.SIGKILL)
	west := spawn("west")
	f.Client = west.Client
	q := f.untilAsking()
	west.Until("the child's spans have been sent", func() bool { return len(c.all().named("attempt plan")) > 0 })
	west.Signal(syscall.SIGKILL)
	west.Restart()
	f.finish(q)
	sessions := 0
	for _, run := range append(children.Runs, west.Run(f.id)) {
		manifest, err := west.API.Manifest(t.Context(), run.ID)
		require.NoError(t, err)
		sessions += len(manifest.Sessions)
	}
	west.Signal(syscall.SIGTERM)

	j.store(c.all())
	var found []spans
	west.Until("Jaeger has every span", func() bool {
		found = j.search(f.id)
		return len(found) > 1 || (len(found) == 1 && len(found[0]) >= len(c.all()))
	})
	require.Len(t, found, 1, "traces of the run")
	all := found[0]
	t.Log(all.tree(t))
	assert.Equal(t, `
invoke_workflow feature: completed
  attempt plan: done
    invoke_agent planner: ok
      execute_tool execute: completed
      execute_tool edit: completed
      wait permission: answered
      wait usage_limit: done
    wait child: done
      invoke_workflow patch: completed
        attempt work: done
          invoke_agent builder: ok
            execute_tool unknown: lost
            execute_tool execute: completed
  attempt approve: done
    wait question: answered
    wait sleep: done
    wait signal: done
`, all.tree(t))
	assert.Len(t, all.where(func(s span) bool { return s.attributes["gen_ai.operation.name"] == "invoke_agent" }), sessions)
	builder := all.one(t, "invoke_agent builder")
	assert.WithinRange(t, killed, builder.start, builder.end)
	assert.Equal(t, "east", all.one(t, "invoke_agent planner").attributes["service.instance.id"])
	assert.Equal(t, "west", builder.attributes["service.instance.id"])
}

// jaeger is conda-forge's, which is older than Jaeger's support for OTLP. So it gets what the collector received in Zipkin's format.
type jaeger struct {
	t             *testing.T
	zipkin, query string
}

func startJaeger(t *testing.T) jaeger {
	t.Helper()
	program, err := exec.LookPath("jaeger-all-in-one")
	require.NoError(t, err, "this test needs Jaeger; test/traces/run.sh installs it and runs the test")
	var args []string
	var taken []net.Listener
	addresses := map[string]string{}
	for _, server := range strings.Fields("admin.http collector.grpc-server collector.http-server collector.zipkin http-server query.grpc-server query.http-server") {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		taken, addresses[server] = append(taken, listener), listener.Addr().String()
		args = append(args, "--"+server+".host-port="+addresses[server])
	}
	for _, listener := range taken {
		require.NoError(t, listener.Close())
	}
	for _, processor := range strings.Fields("jaeger-binary jaeger-compact zipkin-compact") {
		args = append(args, "--processor."+processor+".server-host-port=127.0.0.1:0")
	}
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "jaeger.log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.Command(program, append(args, "--reporter.grpc.host-port="+addresses["collector.grpc-server"])...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "JAEGER_DISABLED=true"}, log, log // or it would trace itself, to a fixed port
	tree, err := proc.Start(cmd, dir)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, tree.Stop(0))
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of Jaeger's log:\n%s", text[max(0, len(text)-2000):])
		}
	})
	require.Eventually(t, func() bool {
		reply, err := http.Get("http://" + addresses["admin.http"])
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}, time.Minute, 50*time.Millisecond, "Jaeger is ready")
	return jaeger{t, "http://" + addresses["collector.zipkin"], "http://" + addresses["query.http-server"]}
}

func (j jaeger) store(all spans) {
	var list []map[string]any
	for _, s := range all {
		item := map[string]any{
			"traceId": s.trace, "id": s.id, "name": s.name, "timestamp": s.start.UnixMicro(), "duration": max(1, s.end.Sub(s.start).Microseconds()),
			"localEndpoint": map[string]string{"serviceName": s.attributes["service.name"]}, "tags": s.attributes,
		}
		if s.parent != "" {
			item["parentId"] = s.parent
		}
		list = append(list, item)
	}
	body, err := json.Marshal(list)
	require.NoError(j.t, err)
	reply, err := http.Post(j.zipkin+"/api/v2/spans", "application/json", bytes.NewReader(body))
	require.NoError(j.t, err)
	defer reply.Body.Close()
	require.Equal(j.t, http.StatusAccepted, reply.StatusCode)
}

// search returns the traces that Jaeger's page finds by a run's id.
func (j jaeger) search(run string) (traces []spans) {
	reply, err := http.Get(j.query + "/api/traces?" + url.Values{"service": {"trellis"}, "tag": {"trellis.run.id:" + run}}.Encode())
	require.NoError(j.t, err)
	defer reply.Body.Close()
	require.Equal(j.t, http.StatusOK, reply.StatusCode)
	var found struct {
		Data []struct {
			Spans []struct {
				TraceID, SpanID, OperationName string
				StartTime, Duration            int64
				References                     []struct{ SpanID string }
				Tags                           []struct{ Key, Value any }
			}
		}
	}
	require.NoError(j.t, json.NewDecoder(reply.Body).Decode(&found))
	for _, trace := range found.Data {
		var all spans
		for _, from := range trace.Spans {
			s := span{
				name: from.OperationName, trace: from.TraceID, id: from.SpanID,
				start: time.UnixMicro(from.StartTime), end: time.UnixMicro(from.StartTime + from.Duration), attributes: map[string]string{},
			}
			for _, parent := range from.References {
				s.parent = parent.SpanID
			}
			for _, tag := range from.Tags {
				s.attributes[fmt.Sprint(tag.Key)] = fmt.Sprint(tag.Value)
			}
			all = append(all, s)
		}
		traces = append(traces, all)
	}
	return traces
}
