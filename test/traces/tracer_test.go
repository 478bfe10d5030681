package traces

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/tracing"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/test/traces/internal/flows"
)

// setVariables takes NAME=VALUE, with spaces between and OTEL_ left out.
func setVariables(t *testing.T, variables string) {
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestNothingIsTracedUnlessTheVariablesAsk(t *testing.T) {
	for _, variables := range []string{
		"", "SERVICE_NAME=other TRACES_SAMPLER=xray", "EXPORTER_OTLP_METRICS_ENDPOINT=http://collector.invalid",
		"EXPORTER_OTLP_ENDPOINT=http://collector.invalid TRACES_EXPORTER=none", "EXPORTER_OTLP_ENDPOINT=http://collector.invalid SDK_DISABLED=TRUE",
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			tracer, err := tracing.New("test", zerolog.Nop())
			require.NoError(t, err)
			assert.Nil(t, tracer)
		})
	}
}

func TestBadVariablesAreNamed(t *testing.T) {
	for variables, want := range map[string]string{
		"TRACES_EXPORTER=zipkin":                             `OTEL_TRACES_EXPORTER is "zipkin"`,
		"EXPORTER_OTLP_TRACES_PROTOCOL=http/json":            `OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is "http/json"`,
		"EXPORTER_OTLP_ENDPOINT=collector.invalid:4318":      "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL",
		"EXPORTER_OTLP_HEADERS=a=b,Authorization:hunter2":    "entry 2 of OTEL_EXPORTER_OTLP_HEADERS",
		"TRACES_SAMPLER=xray":                                `OTEL_TRACES_SAMPLER is "xray"`,
		"TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=10%": `OTEL_TRACES_SAMPLER_ARG is "10%"`,
		"RESOURCE_ATTRIBUTES=search":                         "OTEL_RESOURCE_ATTRIBUTES must be pairs",
	} {
		t.Run(want, func(t *testing.T) {
			setVariables(t, "EXPORTER_OTLP_ENDPOINT=http://collector.invalid "+variables)
			_, err := tracing.New("test", zerolog.Nop())
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

// A signal that comes while a workflow task closes its workflow makes Temporal refuse the task.
func TestAWorkflowTaskThatIsDoneTwiceSendsItsSpansOnce(t *testing.T) {
	c := collect(t, "http/protobuf")
	tracer, err := tracing.New("test", zerolog.Nop())
	require.NoError(t, err)
	tracer.Start()
	defer tracer.Close()
	temporal := temporaltest.New(t).Dial(t, client.Options{ConnectionOptions: client.ConnectionOptions{DialOptions: tracer.DialOptions()}})
	var tries atomic.Int64
	w := worker.New(temporal, "queue", worker.Options{DeadlockDetectionTimeout: time.Minute})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		try := tries.Add(1)
		ended := machine.Span{Kind: machine.SpanRun, ID: wire.NewTrace("run").Derive(), Start: workflow.Now(ctx), Outcome: strconv.FormatInt(try, 10)}
		tracer.Runs()("run")([]machine.Span{ended}, workflow.Now(ctx))
		if try == 1 {
			return temporal.SignalWorkflow(t.Context(), "run", "", "late", nil)
		}
		return nil
	}, workflow.RegisterOptions{Name: "closes"})
	require.NoError(t, w.Start())
	run, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "run", TaskQueue: "queue"}, "closes")
	require.NoError(t, err)
	assert.NoError(t, run.Get(t.Context(), nil))
	w.Stop()
	tracer.Close()

	require.Greater(t, tries.Load(), int64(1))
	assert.Equal(t, "\ninvoke_workflow: "+strconv.FormatInt(tries.Load(), 10)+"\n", c.all().tree(t))
}

func TestACollectorThatHangsHoldsUpNeitherARunNorTheHost(t *testing.T) {
	reached, released := make(chan struct{}, 100), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		reached <- struct{}{}
		<-released
	}))
	defer server.Close()
	defer close(released)
	setVariables(t, "EXPORTER_OTLP_TIMEOUT=3600000 BSP_EXPORT_TIMEOUT=3600000 EXPORTER_OTLP_ENDPOINT="+server.URL)
	h := hosttest.Start(t, "", flows.Flaky)
	h.Ended(h.Submit("flaky", nil))
	<-reached
	h.Ended(h.Submit("flaky", nil))
	require.NoError(t, h.Server.Close())
}

// lines is a log.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestACollectorThatFailsIsLoggedOnce(t *testing.T) {
	statuses, log := make(chan int), make(lines, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(<-statuses)
	}))
	defer server.Close()
	setVariables(t, "EXPORTER_OTLP_ENDPOINT="+server.URL)
	tracer, err := tracing.New("test", zerolog.New(log))
	require.NoError(t, err)
	tracer.Start()
	defer tracer.Close()
	for _, status := range []int{401, 401, 401, 200} {
		tracer.ToolCalls()(wire.SessionJob{Span: wire.NewTrace("run").Derive()}, session.ToolCall{})
		statuses <- status
	}
	assert.Regexp(t, `"warn".*401.*cannot send spans`, <-log)
	assert.Regexp(t, `"lost":2.*takes spans again`, <-log)
}
