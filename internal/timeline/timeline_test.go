package timeline_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

type rig struct {
	*hosttest.Process
	t *testing.T
}

func spawn(t *testing.T, settings string) rig {
	dir, temporal := t.TempDir(), temporaltest.New(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "trellis.toml"), []byte(settings), 0o600))
	flows, err := filepath.Abs("testdata/flows.go")
	require.NoError(t, err)
	return rig{hosttest.Spawn(t, dir, flows+":Workflow", "--temporal", temporal.Address, "--namespace", temporal.Namespace), t}
}

// bars also checks that each lies within the timeline.
func (r rig) bars(run string) []view.Bar {
	timeline, err := r.API.Timeline(r.t.Context(), run)
	require.NoError(r.t, err)
	for _, bar := range timeline.Bars {
		end := bar.StartMS
		for _, p := range bar.Phases {
			require.Positive(r.t, p.DurationMS, "%+v", bar)
			end += p.DurationMS
		}
		require.True(r.t, bar.StartMS >= 0 && end <= timeline.DurationMS, "%+v", bar)
	}
	return timeline.Bars
}

func isNow(bar view.Bar, kind machine.PhaseKind) bool {
	return len(bar.Phases) > 0 && bar.Phases[len(bar.Phases)-1].Kind == kind
}

// until waits for the run as a whole to be in a phase.
func (r rig) until(run string, kind machine.PhaseKind) {
	r.t.Helper()
	r.Until("the run's phase is "+string(kind), func() bool { return isNow(r.bars(run)[0], kind) })
}

// waits returns those of some kinds that a bar has had, in order. A busy machine can add others.
func waits(bar view.Bar, of ...machine.PhaseKind) (had []machine.PhaseKind) {
	for _, p := range bar.Phases {
		if slices.Contains(of, p.Kind) {
			had = append(had, p.Kind)
		}
	}
	return slices.Compact(had)
}

func TestAParentWaitsForWhatItsChildDoes(t *testing.T) {
	t.Parallel()
	r := spawn(t, "")
	run := r.Submit("day", []string{"call", "fail"})
	question := r.Questions(run, 1)[0]
	r.until(run, machine.PhasePerson)
	r.Answer(question, "yes")
	r.until(run, machine.PhaseSignal)

	_, err := r.API.Pause(t.Context(), run)
	require.NoError(t, err)
	r.Until("the child is held", func() bool { return r.Run(question.RunID).Status == machine.Paused })
	_, err = r.API.Signal(t.Context(), question.RunID, view.Signal{Key: "go", Value: json.RawMessage(`"now"`)})
	require.NoError(t, err)
	r.until(run, machine.PhasePaused)
	_, err = r.API.Resume(t.Context(), run)
	require.NoError(t, err)
	require.Equal(t, machine.Failed, r.Ended(run).Status)
	_, err = r.API.Retry(t.Context(), run, view.RetryRun{})
	require.NoError(t, err)
	r.Output(run)

	bars := r.bars(run)
	var outline [][]any
	for _, bar := range bars {
		outline = append(outline, []any{bar.Depth, bar.Name, bar.TaskID, bar.Label})
	}
	require.Equal(t, [][]any{
		{0, "day", "", ""}, {1, "spread", "t1", ""}, {1, "do", "t2", ""},
		{2, "day", "", "The child"}, {3, "spread", "t1", ""}, {3, "do", "t2", ""}, {1, "do", "t3", ""},
	}, outline)
	want := []machine.PhaseKind{machine.PhasePerson, machine.PhaseSignal, machine.PhasePaused, machine.PhaseSleep}
	for _, i := range []int{0, 2, 3, 5} {
		assert.Equal(t, want, waits(bars[i], want...), "%+v", bars[i])
	}
	for _, i := range []int{0, 6} {
		assert.Len(t, waits(bars[i], machine.PhaseStopped), 1, "the time until the retry, in %+v", bars[i])
	}
	assert.Equal(t, bars, r.bars(run), "an ended run's timeline stands still")
}

func TestSessionsTellWorkFromASlotALimitAPermissionAndALostHost(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, `[[reply]]
match = "long"
steps = [{cost = 0.5}, {wait = "go"}, {limit = "5h"}, {tool = "Delete", permission = true}]
say = "Done."
[[reply]]
steps = [{cost = 0.25}]
say = "Done."`)
	r := spawn(t, "heartbeat = '6s'\nmax_agents = 1\n"+a.Settings())
	long := r.Submit("day", []string{"long"})
	a.Await(1)
	short := r.Submit("day", []string{"short"})
	r.Until("the second session waits for the first", func() bool {
		return slices.ContainsFunc(r.bars(short), func(bar view.Bar) bool { return bar.Session != "" && isNow(bar, machine.PhaseSlot) })
	})
	r.until(short, machine.PhaseSlot)
	assert.Empty(t, waits(r.bars(short)[3], machine.PhaseWorking), "its agent has yet to start")
	r.until(long, machine.PhaseWorking)

	r.Signal(syscall.SIGKILL)
	r.Restart()
	a.Release("go")
	r.Output(short)
	r.until(long, machine.PhaseUsageLimit)
	_, err := r.API.Retry(t.Context(), long, view.RetryRun{})
	require.NoError(t, err)
	r.until(long, machine.PhasePerson)
	r.Answer(r.Questions(long, 1)[0], "allow")
	r.Output(long)

	bars := r.bars(long)
	require.Len(t, bars, 4)
	want := []machine.PhaseKind{machine.PhaseHost, machine.PhaseUsageLimit, machine.PhasePerson}
	for _, i := range []int{0, 2, 3} {
		had := waits(bars[i], want...)
		assert.Equal(t, want[0], had[0], "%+v", bars[i])
		assert.Equal(t, want[1:], waits(bars[i], want[1:]...), "%+v", bars[i])
		assert.Equal(t, new(0.5), bars[i].CostUSD)
	}
	assert.Nil(t, bars[1].CostUSD)
}
