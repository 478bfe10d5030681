package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestADeletionThatRacesARetryLeavesNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", new(fragile).flow())
	hosts := []*host{h, h.neighbour(api.Options{})}
	var runs []view.Run
	for range 8 {
		runs = append(runs, view.Run{ID: h.submit("fragile", fmt.Sprintf(`["bad", %q]`, strings.Repeat("x", 20_000)))})
	}
	for i, run := range runs {
		run = h.ends(run.ID, machine.Failed)
		var racing sync.WaitGroup
		racing.Go(func() { assert.NoError(t, hosts[i%2].Delete(h.ctx, run.ID)) })
		racing.Go(func() { _, _ = hosts[i/2%2].RetryTask(h.ctx, run.ID, run.Error.TaskID) }) // either may come first
		racing.Wait()
		refused(hosts[i%2].Run(h.ctx, run.ID))(t, 404, "there is no run")
		assert.NoDirExists(t, filepath.Join(h.blobs(), run.ID))
	}
}

func TestADeletionThatWasCutShortIsFinishedAndNotUndone(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", new(fragile).flow())
	run := h.ends(h.submit("fragile", `["bad"]`), machine.Failed)
	require.NoError(t, os.Rename(h.blobs(), h.blobs()+".away"))
	require.ErrorContains(t, h.Delete(h.ctx, run.ID), "its directory is gone")
	require.NoError(t, os.Rename(h.blobs()+".away", h.blobs()))

	assert.Equal(t, machine.Failed, must(h.Run(h.ctx, run.ID))(t).Status)
	h.eventually("the run is listed", func() bool { return len(h.listed(view.RunQuery{})) == 1 })
	refused(h.neighbour(api.Options{}).RetryTask(h.ctx, run.ID, run.Error.TaskID))(t, 409, "is being deleted")
	require.NoError(t, h.Delete(h.ctx, run.ID))
	refused(h.Run(h.ctx, run.ID))(t, 404, "there is no run")
	must(h.Submit(h.ctx, "fragile", view.Submission{ID: run.ID, Input: []byte(`["good"]`)}))(t)
	h.ends(run.ID, machine.Completed)
}
