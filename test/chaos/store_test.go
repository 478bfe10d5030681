package chaos

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

func storeFull(c *cluster, at *target) func() {
	return c.failStore(at, "file too large", c.limitFiles)
}

func storeRenamed(c *cluster, at *target) func() {
	return c.failStore(at, "its directory is gone", c.renameStore)
}

// storeReplaced leaves an empty directory, as an unmounted file system does.
func storeReplaced(c *cluster, at *target) func() {
	return c.failStore(at, "its directory is gone", func() func() {
		restore := c.renameStore()
		require.NoError(c.t, os.Mkdir(c.path("blobs"), 0o700))
		return func() {
			require.NoError(c.t, os.RemoveAll(c.path("blobs")))
			restore()
		}
	})
}

// renameStore cannot restore the directory if a host has made another.
func (c *cluster) renameStore() (restore func()) {
	require.NoError(c.t, os.Rename(c.path("blobs"), c.path("blobs.away")))
	return func() { require.NoError(c.t, os.Rename(c.path("blobs.away"), c.path("blobs"))) }
}

// failStore breaks the store just before a Once returns, a session finishes and a body needs its payload.
// It aims the faults after it at a host that has a result in hand.
func (c *cluster) failStore(at *target, cause string, fail func() (mend func())) (repair func()) {
	onceRun := c.launch("free", flows.Plan{Shape: flows.LargeOnce, Hold: true})
	sessionRun := c.launch("free", flows.Plan{Shape: flows.LargeSession})
	payloadRun := c.pauseBeforePayload()
	once, session := c.findBody(onceRun), c.find(sessionRun+"/largeSession")
	at.host = []*host{once.host, session.host}[at.random.IntN(2)]

	mend := fail()
	c.note("keep", once.task+"/once", once.host.name)
	c.note("keep", session.task+"/session", session.host.name)
	c.release(onceRun, sessionRun)
	c.resume(payloadRun)
	c.untilBlocked(cause, onceRun, sessionRun, payloadRun)
	for _, h := range c.hosts {
		c.until(h.name+" is not ready, and says why", func() bool {
			_, err := h.API.Ready(c.t.Context())
			return view.CodeOf(err) == view.CodeUnavailable && strings.Contains(err.Error(), cause)
		})
	}
	return func() {
		mend()
		c.await(onceRun, sessionRun, payloadRun)
	}
}

// blobDamaged overwrites four bytes of a payload that a body is about to need, and of a record that one is about to replay.
func blobDamaged(c *cluster, _ *target) func() {
	recordRun := c.launch("free", flows.Plan{Shape: flows.Rebuild, Hold: true})
	payloadRun := c.pauseBeforePayload()
	body := c.findBody(recordRun)

	intact := map[string][]byte{}
	for _, run := range []string{recordRun, payloadRun} {
		paths, err := filepath.Glob(c.path("blobs", run, strings.Repeat("[0-9a-f]", 64)))
		require.NoError(c.t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(c.t, err)
			if bytes.Contains(data, []byte(flows.Data)) {
				intact[path] = data
				require.NoError(c.t, os.WriteFile(path, bytes.Replace(data, []byte(flows.Data), []byte("XXXX"+flows.Data[4:]), 1), 0o600))
			}
		}
	}
	require.Len(c.t, intact, 2)
	kill(body.process)
	c.resume(payloadRun)
	c.untilBlocked("blob is damaged", recordRun, payloadRun)
	c.until("a host is ready, with a warning", func() bool {
		health, err := c.nextAPI().Ready(c.t.Context())
		return err == nil && strings.Contains(health.Warning, "damaged blob")
	})
	return func() {
		for path, data := range intact {
			require.NoError(c.t, os.WriteFile(path, data, 0o600))
		}
		c.release(recordRun)
	}
}

// pauseBeforePayload returns a paused run whose next task has its payload in the store.
func (c *cluster) pauseBeforePayload() string {
	run := c.launch("free", flows.Plan{Shape: flows.LargePayload, Hold: true})
	c.findBody(run)
	_, err := c.hosts[0].API.Pause(c.t.Context(), run)
	require.NoError(c.t, err)
	c.release(run)
	c.untilRun(run, "has its second task", func(r view.Run) bool { return r.Tasks == 2 })
	return run
}

func (c *cluster) resume(run string) {
	_, err := c.hosts[1].API.Resume(c.t.Context(), run)
	require.NoError(c.t, err)
}

func (c *cluster) untilBlocked(cause string, runs ...string) {
	for _, run := range runs {
		c.untilRun(run, "is blocked with "+strconv.Quote(cause), func(r view.Run) bool { return strings.Contains(r.Blocked, cause) })
	}
}
