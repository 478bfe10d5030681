package bench

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// Each side's time is that until its last reply. What it has started is finished before the other's turn.
func BenchmarkDeliveries(b *testing.B) {
	const secret = "the-secret-of-the-hook"
	dir := b.TempDir()
	check(b, os.WriteFile(filepath.Join(dir, "secret"), []byte(secret), 0o600))
	check(b, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte("log_level = 'warn'\nsecrets.HOOK.file = 'secret'\n"), 0o600))
	h := hosttest.Spawn(b, dir, filepath.Join(hosttest.Root(), "test", "bench", "testdata", "hooked")+":Workflow")

	measure := func(name string, n, senders, size int) {
		text := string(slices.Repeat([]byte("x"), size))
		body := []byte(`"` + text + `"`)
		deliver := func(int) {
			status, reply, err := hosttest.Deliver(b.Context(), h.URL+"/hooks/hooked/in", body, hosttest.GitHub(secret, rand.Text(), "issues", body)...)
			if err != nil || status != http.StatusAccepted {
				b.Errorf("%d %s: %v", status, reply, err)
			}
		}
		settle := func() {
			for open := 1; open > 0; time.Sleep(time.Second) {
				pending, err := h.API.Deliveries(b.Context(), view.DeliveryQuery{Page: view.Page{Limit: 10}, Status: view.DeliveryPending})
				check(b, err)
				runs, err := h.API.Runs(b.Context(), view.RunQuery{Page: view.Page{Limit: 1}})
				check(b, err)
				open = len(pending.Deliveries) + len(pending.NextPageToken) + len(slices.DeleteFunc(runs.Runs, func(r view.Run) bool { return r.Status.Ended() }))
			}
		}
		compareAfter(b, name, "submitted", settle, func() { each(n, senders, deliver) }, func() { each(n, senders, func(int) { h.Submit("hooked", text) }) })
	}
	measure("100_of_20KB_in_turn", 100, 1, 20<<10)
	measure("1000_at_once", 1000, 1000, 100)
}
