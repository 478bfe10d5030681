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
	run := front.Ended(id)
	require.Equal(t, machine.Failed, run.Status)
	assert.Regexp(t, "the blob store failed to store .* file too large; retry", run.Error.Message)
	line := worker.logged("will not be retried: the blob store failed")
	assert.Equal(t, []any{id, "t1"}, []any{line["run"], line["task"]})
	_, metrics := get(t, worker.url+"/api/metrics", token)
	assert.Regexp(t, `trellis_blob_failures_total\{operation="put"\} [1-9]`, metrics)
	front.Until("the run is reported as blocked", func() bool {
		_, err = front.API.Run(ctx, stuck)
		return err != nil && strings.Contains(err.Error(), "is blocked")
	})
	require.ErrorContains(t, err, "the blob store failed to store")

	limit(roomy)
	_, err = front.API.RetryTask(ctx, id, run.Error.TaskID)
	require.NoError(t, err)
	assert.Len(t, front.report(t, id).Pad, 100_000)
	_, err = front.API.Submit(ctx, "errand", heavy)
	require.NoError(t, err)
	front.Until("the run has gone on", func() bool {
		run, _ := front.API.Run(ctx, stuck)
		return run.Status == machine.Completed
	})
	assert.Equal(t, 100_000, front.report(t, heavy.ID).Cargo)
}
