package schedule

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	schedulepb "go.temporal.io/api/schedule/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

func newStored(t *testing.T, spec view.ScheduleSpec) stored {
	spec = withDefaults(spec)
	r, problems := read(spec)
	require.Empty(t, problems)
	return stored{Schedule: protocol.Schedule{Name: "s", Spec: protocol.ScheduleSpec(spec)}, rules: r}
}

func at(text string) time.Time {
	parsed, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func TestNextStarts(t *testing.T) {
	for _, c := range []struct{ cron, zone, after, want string }{
		{"0 2 * * *", "Europe/Berlin", "2027-03-26 12:00:00", "03-27 02:00+01, 03-28 03:00+02, 03-29 02:00+02"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-29 12:00:00", "10-30 02:30+02, 10-31 02:30+02, 11-01 02:30+01"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31 01:10:00", "11-01 02:30+01"}, // from within the repeated hour
		{"0 1 * * *", "Europe/Berlin", "2027-10-30 12:00:00", "10-31 01:00+02, 11-01 01:00+01"},
		{"30 1 * * *", "America/New_York", "2027-11-06 12:00:00", "11-07 01:30-04, 11-08 01:30-05"},
		{"*/20 2,3 * * *", "America/New_York", "2027-03-14 00:00:00", "03-14 03:00-04, 03-14 03:20-04"},
		{"30 * * * *", "Europe/Berlin", "2027-10-30 23:00:00", "10-31 01:30+02, 10-31 02:30+02, 10-31 02:30+01, 10-31 03:30+01"},
		{"30 * * * *", "Europe/Berlin", "2027-03-28 00:00:00", "03-28 01:30+01, 03-28 03:30+02"},
		{"@daily", "America/Santiago", "2027-09-04 12:00:00", "09-05 01:00-03, 09-06 00:00-03"},
		{"0 2 * * *", "Europe/Berlin", "2040-12-30 12:00:00", "12-31 02:00+01, 01-01 02:00+01"},
		{"0 0 13 * fri", "UTC", "2027-01-07 00:00:00", "01-08 00:00+00, 01-13 00:00+00, 01-15 00:00+00"},
		{"0 0 * * 7", "UTC", "2027-01-01 00:00:00", "01-03 00:00+00"},
		{"0 0 29 2 *", "Europe/Berlin", "2028-03-01 00:00:00", "02-29 00:00+01"},
	} {
		s, next := newStored(t, view.ScheduleSpec{Cron: c.cron, Timezone: c.zone}), at(c.after)
		var got []string
		for range strings.Split(c.want, ", ") {
			next = s.next(next)
			got = append(got, next.Format("01-02 15:04-07"))
		}
		assert.Equal(t, c.want, strings.Join(got, ", "), "%s in %s", c.cron, c.zone)
	}
}

func TestBadTimesAreRefused(t *testing.T) {
	for want, spec := range map[string]view.ScheduleSpec{
		"never fires": {Cron: "0 0 30 2 *"}, "not a cron expression": {Cron: "0 0 2 * * *"}, "above maximum": {Cron: "0 24 * * *"},
		"neither @every": {Cron: "@every 1h"}, "nor a zone": {Cron: "CRON_TZ=UTC 0 2 * * *"}, "either cron": {Cron: "@daily", Every: "1h"},
		"whole seconds": {Every: "1500ms"}, `not "1d"`: {Every: "1d"}, `zone "Local"`: {Every: "1h", Timezone: "Local"},
		`zone "Berlin"`: {Every: "1h", Timezone: "Berlin"}, "skip, queue": {Every: "1h", Overlap: "never"}, `not "-1h"`: {Every: "1h", CatchUp: "-1h"},
	} {
		_, problems := read(withDefaults(spec))
		require.Len(t, problems, 1, want)
		assert.Contains(t, problems[0].Text, want)
	}
}

func outcomes(plan protocol.Plan) string {
	var all []string
	for _, t := range plan.Ticks {
		all = append(all, strings.TrimSpace(t.At.Format("02 15:04 ")+string(t.Outcome)+strings.Repeat("+", t.Earlier)+map[bool]string{true: "manual"}[t.Manual]))
	}
	return strings.Join(all, ", ")
}

func TestWhatIsDue(t *testing.T) {
	day := func(text string) time.Time { return at("2030-01-" + text) }
	long := day("01 00:00:00")
	for name, c := range map[string]struct {
		wake, now, through string
		up                 time.Time
		paused             bool
		want               string
	}{
		"on time":                         {wake: "05 02:00:00", now: "05 02:00:01", up: long, want: "05 02:00"},
		"on a host whose clock is behind": {wake: "05 02:00:00", now: "05 01:59:50", up: long, want: "05 02:00"},
		"a second wake":                   {wake: "05 02:00:00", now: "05 02:00:01", through: "05 02:00:00", up: long},
		"after a pause":                   {wake: "09 02:00:00", now: "09 02:00:01", through: "05 02:00:00", up: long, want: "09 02:00"},
		"after an outage":                 {wake: "05 02:00:00", now: "08 07:00:00", up: day("08 07:00:00"), want: "07 02:00 missed++, 08 02:00"},
		"past catch_up":                   {wake: "05 02:00:00", now: "06 08:00:01", up: long, want: "06 02:00 missed+"},
		"with a new tick due":             {wake: "05 02:00:00", now: "06 02:00:01", up: long, want: "05 02:00 missed, 06 02:00"},
		"paused since":                    {wake: "05 02:00:00", now: "08 02:00:01", up: long, paused: true, want: "05 02:00 missed"},
		"from Temporal's own tools":       {wake: "05 13:14:15", now: "05 13:14:16", up: long, paused: true, want: "05 13:14 manual"},
		"from before its times changed":   {wake: "01 23:00:00", now: "02 00:00:01", up: long},
	} {
		s := newStored(t, view.ScheduleSpec{Cron: "0 2 * * *"})
		s.Since, s.state = day("02 00:00:00"), &schedulepb.ScheduleState{Paused: c.paused}
		call := protocol.PlanCall{Wakes: []protocol.Wake{{At: day(c.wake)}}}
		if c.through != "" {
			call.Through = day(c.through)
		}
		assert.Equal(t, c.want, outcomes(s.plan(call, day(c.now), c.up)), name)
	}
}

func TestALatePlanKeepsAStartForWhichTemporalDoesNotFire(t *testing.T) {
	s := newStored(t, view.ScheduleSpec{Cron: "30 2 * * *", Timezone: "Europe/Berlin"})
	before, due, now := at("2027-03-28 00:59:00"), at("2027-03-28 01:00:00"), at("2027-03-28 01:01:00")
	for want, call := range map[string]protocol.PlanCall{
		"28 01:00":                  {Wakes: []protocol.Wake{{Written: before}}},
		"28 01:00, 28 01:01 manual": {Wakes: []protocol.Wake{{Nonce: "n"}}, Alarm: due},
		"":                          {Wakes: []protocol.Wake{{Written: before}}, Alarm: due, Through: due},
	} {
		assert.Equal(t, want, outcomes(s.plan(call, now, before)))
	}
}

// The wakes are the times at which a real server would fire in the weeks of two changes, and the alarms that the plans set.
// By itself it leaves out, or doubles, some start of many of these expressions.
func TestEveryStartIsMadeOnceWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	env := temporaltest.WithSchedules(t)
	temporal := env.Dial(t, client.Options{})
	service := &Service{Host: triggers.Host{Client: temporal, Namespace: env.Namespace}}
	random, wrong := rand.New(rand.NewPCG(1, 2)), 0
	for zone, weeks := range map[string][2]string{
		"Europe/Berlin": {"2035-03-23", "2035-10-26"}, "America/New_York": {"2035-03-09", "2035-11-02"},
		"Australia/Lord_Howe": {"2035-03-29", "2035-10-04"}, "America/Santiago": {"2035-04-05", "2035-08-31"},
	} {
		for _, expression := range []string{"0 2 * * *", "30 1 * * *", "0 0 * * *", "*/15 0-6 * * *", "*/30 * * * *", "45 23 * * sat", "45 23 * * sun", "0 9 1 * mon"} {
			s := newStored(t, view.ScheduleSpec{Cron: expression, Timezone: zone})
			s.Name = triggers.Digest(zone, expression)
			require.NoError(t, service.send(t.Context(), s.Schedule, stored{state: &schedulepb.ScheduleState{Paused: true}}))
			for _, week := range weeks {
				from := at(week + " 00:00:01").Add(time.Duration(random.IntN(24)) * time.Hour)
				until := from.AddDate(0, 0, 6)
				fired, err := temporal.WorkflowService().ListScheduleMatchingTimes(t.Context(), &workflowservice.ListScheduleMatchingTimesRequest{
					Namespace: env.Namespace, ScheduleId: protocol.SchedulePrefix + s.Name, StartTime: timestamppb.New(from), EndTime: timestamppb.New(until),
				})
				require.NoError(t, err)
				var want, firings []time.Time
				for due := s.next(from); due.Before(until); due = s.next(due) {
					want = append(want, due.UTC())
				}
				for _, firing := range fired.GetStartTime() {
					firings = append(firings, firing.AsTime())
				}
				if !assert.ObjectsAreEqual(want, firings) {
					wrong++
				}
				assert.Equal(t, want, play(t, s, firings, from, until), "%s in %s from %s", expression, zone, from)
			}
		}
	}
	t.Logf("Temporal alone is wrong in %d of 64 weeks", wrong)
}

// play returns the times at which ticks are started.
func play(t *testing.T, s stored, firings []time.Time, from, until time.Time) (started []time.Time) {
	plan := s.plan(protocol.PlanCall{Wakes: []protocol.Wake{{Written: from}}}, from, from)
	for {
		wake := protocol.Wake{At: plan.Alarm, Alarm: true}
		if len(firings) > 0 && firings[0].Before(plan.Alarm) {
			wake, firings = protocol.Wake{At: firings[0]}, firings[1:]
		}
		if !wake.At.Before(until) {
			return started
		}
		plan = s.plan(protocol.PlanCall{Through: plan.Through, Wakes: []protocol.Wake{wake}}, wake.At, from)
		for _, tick := range plan.Ticks {
			require.Equal(t, s.tick(wake.At), tick, "it is late, missed or taken for a person's")
			started = append(started, tick.At)
		}
	}
}
