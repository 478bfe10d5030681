package triggers

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

const yearly = "0 0 1 1 *"

func scheduling(t *testing.T, settings string, workflows ...*graph.Workflow) *hosttest.Host {
	t.Parallel()
	return hosttest.StartOn(t, temporaltest.WithSchedules(t), settings, workflows...)
}

// tick waits until a schedule has a tick that is wanted.
func tick(t *testing.T, c *hosttest.Client, name string, wanted func(view.Tick) bool) (found view.Tick) {
	t.Helper()
	c.Until("schedule "+name+" has the tick", func() bool {
		ticks := must(c.API.Schedule(t.Context(), name))(t).Runs
		i := slices.IndexFunc(ticks, wanted)
		if i >= 0 {
			found = ticks[i]
		}
		return i >= 0
	})
	return found
}

func outcome(o view.TickOutcome) func(view.Tick) bool {
	return func(t view.Tick) bool { return t.Outcome == o }
}

func TestATickIsSkippedWhileARunIsOpen(t *testing.T) {
	repository := faketest.Repository(t, nil)
	h := scheduling(t, fmt.Sprintf("[schedules.s]\nworkflow = 'asking'\nevery = '1s'\ninput = 'Go?'\ntitle = 'T'\nbudget_usd = 2\nworktree = true\nworkspace = %q\n", repository), asking())
	skipped := tick(t, h.Client, "s", func(t view.Tick) bool { return t.Outcome == view.TickSkipped && t.Earlier > 0 })
	run := h.Run(skipped.Overlaps)
	assert.Equal(t, []any{"s", "T", 2.0, `"Go?"`, true}, []any{run.Schedule, run.Title, *run.BudgetUSD, string(run.Input), run.Branch != ""})
	assert.Len(t, allRuns(t, h.Client, "asking"), 1)
	assert.Contains(t, h.Temporal.CLI(t, "schedule", "describe", "-s", "trellis-schedule:s"), "trellis.Tick")

	// A run that has ended and been retried is open again, in another execution.
	must(h.API.PauseSchedule(t.Context(), "s"))(t)
	h.Answer(h.Questions(run.ID, 1)[0], false)
	require.Equal(t, machine.Failed, h.Ended(run.ID).Status)
	must(h.API.Retry(t.Context(), run.ID, view.RetryRun{}))(t)
	assert.Equal(t, run.ID, must(h.API.RunSchedule(t.Context(), "s"))(t).Overlaps)

	require.NoError(t, h.API.Delete(t.Context(), run.ID))
	next := must(h.API.RunSchedule(t.Context(), "s"))(t)
	assert.Equal(t, view.TickStarted, next.Outcome)
	assert.Equal(t, "s", h.Run(next.RunID).Schedule)
	assert.Equal(t, []string{"schedule:s", "admin"}, []string{run.By, h.Run(next.RunID).By}, "a tick by hand is by whoever asked")
}

func TestAQueueHoldsOneTickThroughARestart(t *testing.T) {
	h := scheduling(t, "", asking())
	must(h.API.PutSchedule(t.Context(), "s", view.ScheduleSpec{Workflow: "asking", Cron: yearly, Overlap: "queue", Input: json.RawMessage(`"Go?"`)}))(t)
	var ticks []view.Tick
	for range 3 {
		ticks = append(ticks, must(h.API.RunSchedule(t.Context(), "s"))(t))
	}
	first := ticks[0].RunID
	assert.Equal(t, []any{view.TickQueued, first, view.TickSkipped, first}, []any{ticks[1].Outcome, ticks[1].Overlaps, ticks[2].Outcome, ticks[2].Overlaps})

	h.Restart(asking())
	h.Answer(h.Questions(first, 1)[0], true)
	second := tick(t, h.Client, "s", func(t view.Tick) bool { return t.RunID != "" && t.RunID != first })
	assert.False(t, h.Run(second.RunID).Created.Before(h.Run(first).Ended))
	assert.Len(t, must(h.API.Schedule(t.Context(), "s"))(t).Runs, 3)
}

func TestWhatOutlastsARestart(t *testing.T) {
	row := func(name string, input int) string {
		return fmt.Sprintf("[schedules.%s]\nworkflow = 'echo'\ncron = %q\ntimezone = 'Asia/Kolkata'\ninput = %d\n", name, yearly, input)
	}
	blobs := fmt.Sprintf("blobs = %q\n", t.TempDir())
	h := scheduling(t, blobs+row("kept", 1)+row("dropped", 1)+row("taken", 1), echo())
	h.Beside(blobs+row("taken", 1), echo())
	put := must(h.API.PutSchedule(t.Context(), "put", view.ScheduleSpec{Workflow: "echo", Cron: yearly, Timezone: "Asia/Kolkata", Input: json.RawMessage("1")}))(t)
	require.Len(t, put.Next, 3)
	assert.Regexp(t, `^\d+-01-01T00:00:00\+05:30$`, put.Next[2].Format(time.RFC3339))
	must(h.API.PauseSchedule(t.Context(), "kept"))(t)

	write(t, h.Dir, "trellis.toml", blobs+row("kept", 2))
	h.Restart(echo())
	var all []string
	h.Until("the list has caught up", func() bool {
		all = nil
		for _, s := range must(h.API.Schedules(t.Context()))(t) {
			all = append(all, fmt.Sprint(s.Name, " ", s.Paused, " ", len(s.Next)))
		}
		return len(all) >= 3
	})
	assert.Equal(t, []string{"kept true 0", "put false 3", "taken false 3"}, all)
	assert.Equal(t, "2", h.Output(must(h.API.RunSchedule(t.Context(), "kept"))(t).RunID))

	require.NoError(t, h.API.DeleteSchedule(t.Context(), "kept"))
	assert.Equal(t, view.CodeNotFound, view.CodeOf(h.API.DeleteSchedule(t.Context(), "kept")))
	assert.Empty(t, must(h.API.PutSchedule(t.Context(), "kept", put.ScheduleSpec))(t).Runs, "a new schedule has no past")
}

// servePassively starts a server as another command would, in place of a host that has been closed.
func servePassively(t *testing.T, h *hosttest.Host, workflow *graph.Workflow) *trellis.Server {
	server := must(trellis.New(trellis.Config{
		File: filepath.Join(h.Dir, "trellis.toml"), Data: filepath.Join(h.Dir, "data"), Listen: "127.0.0.1:0",
		Temporal: h.Temporal.Address, Namespace: h.Temporal.Namespace, NoTriggers: true, Log: new(zerolog.Nop()),
	}))(t)
	t.Cleanup(func() { _ = server.Close() })
	require.NoError(t, server.Register(workflow))
	go server.Serve(t.Context()) //nolint:errcheck // Ready returns its error
	info := must(server.Ready(t.Context()))(t)
	h.API = apiclient.New(info.URL, info.Token)
	return server
}

func TestOnlyTheNewestMissedTickIsMadeUp(t *testing.T) {
	h := scheduling(t, "[schedules.s]\nworkflow = 'echo'\nevery = '1s'\noverlap = 'allow'\ninput = 1\n", echo())
	tick(t, h.Client, "s", outcome(view.TickStarted))
	require.NoError(t, h.Server.Close())

	// A server that another command starts leaves the ticks where they are.
	passive := servePassively(t, h, echo())
	_, err := h.API.RunSchedule(t.Context(), "s")
	require.ErrorContains(t, err, "use `trellis serve`")
	down := time.Now()
	h.Until("Temporal has dropped some firings", func() bool {
		var described struct {
			Info struct{ OverlapSkipped json.Number }
		}
		require.NoError(t, json.Unmarshal([]byte(h.Temporal.CLI(t, "schedule", "describe", "-s", "trellis-schedule:s", "-o", "json")), &described))
		return described.Info.OverlapSkipped != "" && time.Since(down) > 5*time.Second
	})
	require.NoError(t, passive.Close())
	up := time.Now()

	h.Restart(echo())
	missed := tick(t, h.Client, "s", outcome(view.TickMissed))
	assert.GreaterOrEqual(t, missed.Earlier, 3)
	tick(t, h.Client, "s", func(t view.Tick) bool { return t.At.After(up) && t.RunID != "" })
	madeUp := slices.DeleteFunc(allRuns(t, h.Client, "echo"), func(r view.Run) bool { return dueAt(t, r).Before(down) || dueAt(t, r).After(up) })
	assert.LessOrEqual(t, len(madeUp), 1, "none, if a new tick was due by then")
}

func dueAt(t *testing.T, r view.Run) time.Time {
	return must(time.Parse("20060102T150405Z", strings.TrimPrefix(r.ID, r.Schedule+"-")))(t)
}

func TestATickThatCannotSubmitIsShownAndNotified(t *testing.T) {
	chat := hosttest.NewChat(t)
	h := scheduling(t, fmt.Sprintf("notify.team.url = %q\n", chat.URL), echo())
	must(h.API.PutSchedule(t.Context(), "s", view.ScheduleSpec{Workflow: "echo", Every: "2s", Input: json.RawMessage("1")}))(t)
	require.NoError(t, h.Server.Replace(t.Context(), single("echo", func(_ context.Context, text string) (string, error) { return text, nil })))
	assert.Contains(t, tick(t, h.Client, "s", outcome(view.TickFailed)).Reason, "the input does not fit")
	h.Until("the chat is told", func() bool { return len(chat.Taken(`"type":"failed"`, `"schedule":"s"`, "does not fit")) > 0 })

	_, err := h.API.PutSchedule(t.Context(), "no good", view.ScheduleSpec{Workflow: "absent", Cron: "0 0 31 4 *", Timezone: "Mars"})
	assert.Regexp(t, `cron: .*never fires.*timezone: unknown.*a name is.*workflow: no workflow "absent"`, err)
}

func TestEveryMistakeInTheSettingsIsReportedWithItsLine(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), temporaltest.New(t)
	write(t, dir, "trellis.toml", `[secrets]
GONE = { env = "TEST_NOT_SET" }
HOOK = { env = "TEST_HOOK" }
[schedules.a]
workflow = "echo"
cron = "0 0 30 2 *"
timezone = "Europe/Nowhere"
input = "one"
[schedules.b]
workflow = "ecko"
every = "1h"
[notify.c]
url_secret = "HOOK"
sign = "HOOK"
on = ["done"]
workflows = ["ekko"]
[notify.d]
url_secret = "https://chat.example.com/unguessable"
`)
	s := must(trellis.New(trellis.Config{File: filepath.Join(dir, "trellis.toml"), Listen: "127.0.0.1:0", Temporal: env.Address, Namespace: env.Namespace, Log: new(zerolog.Nop())}))(t)
	require.NoError(t, s.Register(echo()))
	err := s.Serve(t.Context())
	require.Error(t, err)
	want := []string{
		"2: secrets.GONE: .*TEST_NOT_SET", "6: schedules.a.cron: .*never fires", "7: .*unknown time zone", "8: .*input does not fit", `10: .*no workflow "ecko"`,
		"13: .*must be a URL", "14: .*not base64", `15: .*unknown event "done"`, `16: .*no workflow "ekko"`, "18: .*not a URL",
	}
	assert.Regexp(t, `^.*trellis.toml:`+strings.Join(want, `.*\n.*trellis.toml:`)+`.*$`, err.Error())
	assert.NotRegexp(t, "unguessable|"+hookSecret, err.Error())
}

// writeZone makes a zone whose clocks would read 02:00:00 at a time, and are moved some seconds after that.
func writeZone(t *testing.T, name string, two time.Time, after, by int) {
	offset := int(two.Truncate(24*time.Hour).Add(2*time.Hour).Unix() - two.Unix())
	data := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []int{0, 0, 0, 1, 2, 2, int(two.Unix()) + after} { // the counts, and the one change
		data = binary.BigEndian.AppendUint32(data, uint32(n))
	}
	data = append(data, 1)
	for _, n := range []int{offset, offset + by} {
		data = append(binary.BigEndian.AppendUint32(data, uint32(n)), 0, 0)
	}
	require.NoError(t, os.WriteFile(filepath.Join(zones, name), append(data, "X\x00"...), 0o600))
}

// The zones are made up, so that both nights are now.
func TestANightlyScheduleStartsOnceWhenTheClocksChange(t *testing.T) {
	h := scheduling(t, "", echo())
	for name, c := range map[string]struct{ after, by, due int }{"forward": {-2, 3600, -2}, "back": {2, -4, 0}} {
		var two time.Time
		for lead, early := 6*time.Second, false; !early; lead *= 2 { // on a slow machine, the night may have passed
			two = time.Now().Add(lead).Truncate(time.Second)
			zone := fmt.Sprint(name, two.Unix())
			writeZone(t, zone, two, c.after, c.by)
			_ = h.API.DeleteSchedule(t.Context(), name)
			s := must(h.API.PutSchedule(t.Context(), name, view.ScheduleSpec{Workflow: "echo", Cron: "0 2 * * *", Timezone: zone, Overlap: "allow", Input: json.RawMessage("1")}))(t)
			early = s.Next[0].Sub(two) < time.Hour // not exact, since JSON drops the seconds of a zone's offset
		}
		started := tick(t, h.Client, name, outcome(view.TickStarted))
		assert.Equal(t, two.Unix()+int64(c.due), dueAt(t, h.Run(started.RunID)).Unix(), name)
		h.Until("the clocks have read 02:00 for the last time", func() bool { return time.Since(two) > 6*time.Second })
		must(h.API.RunSchedule(t.Context(), name))(t) // which comes after any wake so far
		assert.Len(t, must(h.API.Schedule(t.Context(), name))(t).Runs, 2, name)
	}
}

func TestAHundredTicksGiveAHundredRunsThroughRestarts(t *testing.T) {
	t.Parallel()
	temporal := temporaltest.StartServer(t, t.TempDir(), true)
	settings := fmt.Sprintf("heartbeat = '8s'\nblobs = %q\ntemporal = %q\n%s[schedules.s]\nworkflow = 'quiet'\nevery = '1s'\noverlap = 'allow'\n", t.TempDir(), temporal.Address(), secrets)
	var hosts [2]*hosttest.Process
	for i := range hosts {
		dir := t.TempDir()
		write(t, dir, "trellis.toml", settings)
		hosts[i] = hosttest.Spawn(t, dir, "--namespace", temporal.Namespace(), target("Quiet"))
	}
	first := time.Now().Truncate(time.Second).Add(time.Second)
	reaches := func(due time.Time) {
		hosts[0].Until("a tick has started its run", func() bool {
			s, _ := hosts[0].API.Schedule(t.Context(), "s") // Temporal may be away
			return len(s.Runs) > 0 && !s.Runs[0].At.Before(due)
		})
	}
	for i, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		reaches(time.Now().Add(5 * time.Second))
		hosts[i].Signal(sig)
		hosts[i].Restart()
	}
	reaches(time.Now().Add(5 * time.Second))
	require.NoError(t, syscall.Kill(temporal.PID(), syscall.SIGKILL))
	reaches(time.Now().Add(5 * time.Second))
	last := first.Add(99 * time.Second)
	if time.Now().After(last) {
		last = time.Now().Truncate(time.Second)
	}
	reaches(last)
	must(hosts[1].API.PauseSchedule(t.Context(), "s"))(t)

	ticks := 0
	for due := first; !due.After(last); due, ticks = due.Add(time.Second), ticks+1 {
		assert.Equal(t, "true", hosts[ticks%2].Output("s-"+due.UTC().Format("20060102T150405Z")))
	}
	hosts[0].Until("the list has those runs, and no others", func() bool {
		return ticks == len(slices.DeleteFunc(allRuns(t, hosts[0].Client, "quiet"), func(r view.Run) bool { return dueAt(t, r).Before(first) || dueAt(t, r).After(last) }))
	})
}
