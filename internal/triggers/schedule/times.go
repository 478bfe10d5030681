package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	cron "github.com/netresearch/go-cron"
	schedulepb "go.temporal.io/api/schedule/v1"
	"google.golang.org/protobuf/types/known/durationpb"
)

// times says when a schedule is due.
type times struct {
	zone *time.Location
	// Either every is set, or cron, whose times are readings of the zone's clocks, held as UTC.
	every time.Duration
	cron  *cron.SpecSchedule
}

// A field of a cron.SpecSchedule has a bit for each value, and starBit if it was written as *.
const (
	starBit   = 1 << 63
	everyHour = 1<<24 - 1
)

func parseCron(text string) (*cron.SpecSchedule, error) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "@every") || strings.Contains(text, "TZ=") {
		return nil, errors.New("takes neither @every nor a zone; use the keys every and timezone")
	}
	// Nine years reach the next 29 February, even across a century.
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).WithMaxSearchYears(9)
	parsed, err := parser.Parse(text)
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return nil, fmt.Errorf(`%q is not a cron expression (%v); write minute, hour, day, month and weekday, as in "0 2 * * *"`, text, err) //nolint:errorlint // it may be nil
	}
	if spec.Location = time.UTC; spec.Next(time.Now().UTC()).IsZero() {
		return nil, fmt.Errorf("%q never fires, since no such date exists", text)
	}
	return spec, nil
}

func (t times) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// bounds returns a period around at in which the zone's offset stays the same. A zero time is no bound.
func (t times) bounds(at time.Time) (start, end time.Time) {
	if start, end = at.In(t.zone).ZoneBounds(); !end.IsZero() && !end.After(at) {
		end = end.Add(24 * time.Hour) // where it extrapolates, Go takes a leap year for 365 days
	}
	return start, end
}

// next returns the first start after a time.
//
// When the clocks change, an expression for every hour follows real time. Any other
// fires once for a reading that is repeated, and at the change for readings that are left out.
func (t times) next(after time.Time) time.Time {
	if t.cron == nil {
		seconds := int64(t.every / time.Second)
		return time.Unix((after.Unix()/seconds+1)*seconds, 0).In(t.zone)
	}
	byReading := t.cron.Hour&everyHour != everyHour
	for within := after; ; {
		start, end := t.bounds(within)
		offset := t.offset(within)
		if repeated := t.offset(start.Add(-time.Second)) - offset; byReading && repeated > 0 {
			after = latest(after, start.Add(repeated-time.Second))
		}
		due := t.cron.Next(after.UTC().Add(offset)).Add(-offset)
		switch {
		case end.IsZero() || due.Before(end):
			return due.In(t.zone)
		case byReading && due.Before(end.Add(t.offset(end)-offset)):
			return end.In(t.zone)
		}
		within, after = end, end.Add(-time.Second)
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (t times) isDue(at time.Time) bool { return t.next(at.Add(-time.Second)).Equal(at) }

// changeMargin is the time on either side of a change of the clocks in which Temporal may fire too often or not
// at all. It leaves out the missing hour, misreads the repeated one, and mistakes the weekday if midnight is missing.
const changeMargin = 26 * time.Hour

// mayMisfire reports whether Temporal could fire by mistake at a time.
func (t times) mayMisfire(at time.Time) bool {
	return t.cron != nil && at.In(t.zone).Second() == 0 && t.offset(at.Add(-changeMargin)) != t.offset(at.Add(changeMargin))
}

// alarm returns the next start that is near the next change of the clocks, or else the end of that time. It is zero if they do not change.
func (t times) alarm(now time.Time) time.Time {
	for at := now.Add(-changeMargin); t.cron != nil && at.Before(now.AddDate(2, 0, 0)); {
		_, end := t.bounds(at)
		if end.IsZero() {
			break
		} else if t.offset(end) == t.offset(at) {
			at = end
			continue
		}
		if due := t.next(latest(now, end.Add(-changeMargin-time.Second))); due.Before(end.Add(changeMargin)) {
			return due
		}
		return end.Add(changeMargin)
	}
	return time.Time{}
}

// temporalSpec returns the times as Temporal takes them.
func (t times) temporalSpec(comment string) *schedulepb.ScheduleSpec {
	spec := &schedulepb.ScheduleSpec{TimezoneName: t.zone.String()}
	c := t.cron
	if c == nil {
		spec.Interval = []*schedulepb.IntervalSpec{{Interval: durationpb.New(t.every)}}
		return spec
	}
	days := [][2]uint64{{c.Dom, c.Dow}}
	if (c.Dom|c.Dow)&starBit == 0 { // cron takes either, where Temporal would need both
		days = [][2]uint64{{c.Dom, ^uint64(0)}, {^uint64(0), c.Dow}}
	}
	for _, day := range days {
		spec.StructuredCalendar = append(spec.StructuredCalendar, &schedulepb.StructuredCalendarSpec{
			Second: ranges(c.Second, 0, 59), Minute: ranges(c.Minute, 0, 59), Hour: ranges(c.Hour, 0, 23),
			DayOfMonth: ranges(day[0], 1, 31), Month: ranges(c.Month, 1, 12), DayOfWeek: ranges(day[1], 0, 6), Comment: comment,
		})
	}
	return spec
}

func ranges(bits uint64, least, most int32) (all []*schedulepb.Range) {
	for n := least; n <= most; n++ {
		switch last := len(all) - 1; {
		case bits&(1<<n) == 0:
		case last >= 0 && all[last].GetEnd() == n-1:
			all[last].End = n
		default:
			all = append(all, &schedulepb.Range{Start: n, End: n, Step: 1})
		}
	}
	return all
}
