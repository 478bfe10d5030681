package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

// BenchmarkSandbox times sessions of one reply with and without one, in turn, in a home of 100 entries.
func BenchmarkSandbox(b *testing.B) {
	for _, size := range []int{100, 50_000} {
		b.Run(fmt.Sprint(size, "_files"), func(b *testing.B) {
			home, top, agent := b.TempDir(), faketest.Repository(b, nil), faketest.New(b, "[[reply]]\nsay = 'Done.'")
			for i := range 100 {
				check(b, os.Mkdir(filepath.Join(home, fmt.Sprint(i)), 0o700))
			}
			for i := range size {
				dir := filepath.Join(top, fmt.Sprint(i/1000), fmt.Sprint(i/25))
				check(b, os.MkdirAll(dir, 0o700))
				check(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), nil, 0o600))
			}
			faketest.Git(b, top, "add", "--all")
			faketest.Git(b, top, "-c", "gc.auto=0", "commit", "--quiet", "--message=Files")
			runner, err := session.New(session.Options{
				Values: blob.Values{Store: blob.Dir(b.TempDir())}, DataDir: b.TempDir(), DefaultAgent: "scripted",
				Agents:  map[string]session.Agent{"scripted": {Command: agent.Command, Env: map[string]string{"HOME": home}}},
				Sandbox: settings.Sandbox{Write: []string{agent.Path("")}},
			})
			check(b, err)

			start, whole := map[bool][]float64{}, map[bool][]float64{}
			for i := range 18 * b.N {
				confined, host := i%2 == 1, &firstSave{}
				request, err := json.Marshal(wire.AgentRequest{Prompt: "Work.", Sandbox: confined})
				check(b, err)
				job := wire.SessionJob{TaskRef: wire.TaskRef{Run: "run", Task: "t1", Workspace: top}, Key: rand.Text()}
				job.Request = wire.Inline(request)
				began := time.Now()
				if res, err := runner.RunToEnd(b.Context(), job, host); !res.OK {
					b.Fatal(res.Error, err)
				}
				start[confined], whole[confined] = append(start[confined], host.at.Sub(began).Seconds()), append(whole[confined], time.Since(began).Seconds())
			}
			added := func(times map[bool][]float64) float64 {
				median := func(of []float64) float64 { return slices.Sorted(slices.Values(of))[len(of)/2] }
				return median(times[true]) - median(times[false])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(added(start), "s-added-to-start")
			b.ReportMetric(added(whole), "s-added-in-all")
		})
	}
}

// firstSave notes when a session is first saved, which is just before its prompt.
type firstSave struct {
	session.Unattached
	at time.Time
}

func (f *firstSave) Save(context.Context, wire.Progress) error {
	if f.at.IsZero() {
		f.at = time.Now()
	}
	return nil
}

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}
