package cluster_test

import (
	"context"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
)

func TestAWatchedHostAsksNothingAboutRunsThatRest(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "[pools.local]\ncapacity = 1\n", graph.New("rest", graph.Node(func(ctx context.Context, ask bool) (bool, error) {
		if ask {
			return graph.Ask[bool](ctx, "Well?")
		}
		return true, graph.Sleep(ctx, time.Hour)
	}, graph.Name("rest"), graph.Start())))
	stream, err := h.API.Events(t.Context(), "", "")
	require.NoError(t, err)
	defer stream.Close()
	h.Submit("rest", false)
	h.Questions(h.Submit("rest", true), 1)

	// Every read of a run begins by describing it. A scrape itself makes one list, of the pools.
	calls := func() (lists, aboutRuns int) {
		_, text := get(t, h.Info.URL+"/api/metrics", h.Info.Token)
		return count(t, text, "ListWorkflowExecutions"), count(t, text, "DescribeWorkflowExecution")
	}
	h.Until("polls pass with no look at a run", func() bool {
		lists, before := calls()
		after := before
		h.Until("the host has polled again and again", func() bool {
			var now int
			now, after = calls()
			lists++
			return now >= lists+3
		})
		return after == before
	})
}

func count(t *testing.T, metrics, operation string) (n int) {
	for _, series := range regexp.MustCompile(`(?m)^temporal_request_total\{.*operation="`+operation+`".*\} (\d+)$`).FindAllStringSubmatch(metrics, -1) {
		calls, err := strconv.Atoi(series[1])
		require.NoError(t, err)
		n += calls
	}
	require.Positive(t, n)
	return n
}
