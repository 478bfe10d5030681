package metrics_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/metrics"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/wire"
)

// scrape checks that the metrics have each of the lines, and returns them all.
func scrape(t *testing.T, m *metrics.Metrics, lines ...string) string {
	t.Helper()
	reply := httptest.NewRecorder()
	m.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, line := range lines {
		assert.Contains(t, strings.Split(reply.Body.String(), "\n"), line)
	}
	return reply.Body.String()
}

func TestOnlyTheStoresOwnFailuresCount(t *testing.T) {
	m := metrics.New("test")
	store := m.Store(blob.Dir(t.TempDir()))
	_, err := store.Put(t.Context(), "run", []byte("1"))
	require.NoError(t, err)
	_, err = store.Read(t.Context(), "run", "log", "not a cursor", 1)
	require.ErrorIs(t, err, blob.ErrCursor)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		_, err = store.Get(ctx, "run", "absent", 0, 1)
		require.ErrorIs(t, err, blob.ErrMissing)
	}
	scrape(t, m,
		`trellis_blob_failures_total{operation="put"} 0`,
		`trellis_blob_failures_total{operation="read"} 0`,
		`trellis_blob_failures_total{operation="get"} 1`,
		`trellis_blob_duration_seconds_count{operation="get"} 2`)
}

func TestAStepIsCountedByItsOutcome(t *testing.T) {
	m := metrics.New("test")
	_, err := m.Programs(registry.New(0)).Step(t.Context(), wire.Step{TaskRef: wire.TaskRef{Workflow: "unserved", Node: "a"}})
	require.NoError(t, err)
	scrape(t, m, `trellis_steps_total{node="a",outcome="interrupted",workflow="unserved"} 1`, `trellis_steps_running{workflow="unserved"} 0`)
}

// endsIn is a session runner whose jobs all end the same way.
type endsIn wire.SessionOutcome

func (e *endsIn) Run(context.Context, wire.SessionJob, session.Host) wire.SessionOutcome {
	return wire.SessionOutcome(*e)
}

func TestASessionsSpendIsCountedOnceOverItsJobs(t *testing.T) {
	m, next := metrics.New("test"), new(endsIn)
	sessions := m.Sessions(next)
	job := wire.SessionJob{TaskRef: wire.TaskRef{Workflow: "w", Node: "a"}}
	for _, *next = range []endsIn{
		{Kind: wire.SessionAsked, Progress: wire.Progress{CostUSD: new(0.25), Usage: &wire.Usage{InputTokens: 10}}},
		{Kind: wire.SessionEnded, Error: "refused", Progress: wire.Progress{CostUSD: new(1.0), Usage: &wire.Usage{InputTokens: 30}}},
		{Kind: wire.SessionEnded, Progress: wire.Progress{CostUSD: new(0.5)}}, // a counter panics if it is lowered
	} {
		job.Progress = sessions.Run(t.Context(), job, nil).Progress
	}
	scrape(t, m,
		`trellis_agent_cost_usd_total{workflow="w"} 1`,
		`trellis_agent_tokens_total{kind="input",workflow="w"} 30`,
		`trellis_agent_jobs_total{node="a",outcome="asked",workflow="w"} 1`,
		`trellis_agent_jobs_total{node="a",outcome="failed",workflow="w"} 1`,
		`trellis_agent_jobs_total{node="a",outcome="ended",workflow="w"} 1`)
}

func TestTheSDKsSeriesMayDifferInTagsAndNameNoHost(t *testing.T) {
	m := metrics.New("test")
	sdk := m.Temporal()
	sdk.Counter("temporal_polls").Inc(1)
	for _, host := range []string{"first-host", "second-host"} {
		sdk.WithTags(map[string]string{"task_queue": protocol.HostQueue(host)}).Counter("temporal_polls").Inc(2)
	}
	sdk.Timer("temporal_latency").Record(2 * time.Second)
	queue := strings.TrimSuffix(protocol.HostQueue(""), "-")
	text := scrape(t, m, `temporal_polls_total 1`, `temporal_polls_total{task_queue="`+queue+`"} 4`, `temporal_latency_seconds_sum 2`)
	assert.NotContains(t, text, "first-host")
}
