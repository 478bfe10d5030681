package cluster_test

import (
	"encoding/json"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// fullDisk has the kernel cut the hosts' writes short, as a full disk does, which it takes no privilege to arrange.
func (c *cluster) fullDisk(front, worker *host) {
	t, ctx := c.t, c.t.Context()
	var roomy unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &roomy))
	limit := func(to unix.Rlimit) {
		for _, h := range []*host{front, worker} {
			require.NoError(t, unix.Prlimit(h.cmd.Process.Pid, unix.RLIMIT_FSIZE, &to, nil))
		}
	}
	limit(unix.Rlimit{Cur: 12_000, Max: roomy.Max})
	// Each value is small enough for Temporal's history, but the state with which the run closes is not.
	stuck := front.Submit("errand", order{"cargo": strings.Repeat("y", 7000), "pad": 7000})
	heavy := view.Submission{ID: "heavy", Input: json.RawMessage(`{"cargo": "` + strings.Repeat("y", 100_000) + `"}`)}
	_, err := front.API.Submit(ctx, "errand", heavy)
	assert.Equal(t, view.CodeUnavailable, view.CodeOf(err))
	require.ErrorContains(t, err, "the blob store failed to store 100012 bytes")

	id := front.Submit("errand", order{"pad": 100_000})
	front.Until("the task is reported as blocked", func() bool { return front.Run(id).Blocked != "" })
	assert.Regexp(t, "the blob store failed to store .* file too large", front.Run(id).Blocked)
	for _, h := range []*host{front, worker} {
		_, err = h.API.Ready(ctx)
		require.ErrorContains(t, err, "the blob store failed: file too large")
	}
	_, metrics := get(t, worker.url+"/api/metrics", token)
	assert.Regexp(t, `trellis_blob_failures_total\{operation="put"\} [1-9]`, metrics)
	front.Until("the run is reported as blocked", func() bool {
		_, err = front.API.Run(ctx, stuck)
		return err != nil && strings.Contains(err.Error(), "is blocked")
	})
	require.ErrorContains(t, err, "the blob store failed to store")

	limit(roomy)
	for _, h := range []*host{front, worker} {
		h.Until("the host is ready again", func() bool {
			_, err = h.API.Ready(ctx)
			return err == nil
		})
	}
	assert.Len(t, front.report(t, id).Pad, 100_000)
	_, err = front.API.Submit(ctx, "errand", heavy)
	require.NoError(t, err)
	front.Until("the run has gone on", func() bool {
		run, _ := front.API.Run(ctx, stuck)
		return run.Status == machine.Completed
	})
	assert.Equal(t, 100_000, front.report(t, heavy.ID).Cargo)
}
