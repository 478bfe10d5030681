package costs

import (
	"cmp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"github.com/trellis-flow/trellis/internal/view"
)

// Query is a view.CostQuery that has been checked.
type Query struct {
	by []string
	// since is included, and until is not. A zero one is no bound.
	since, until time.Time
	zone         *time.Location
	limit        int
}

// Parse refuses with a *view.Error.
func Parse(asked view.CostQuery) (q Query, err error) {
	q.by, q.limit = asked.By, asked.Limit
	for i, name := range q.by {
		if !slices.Contains(view.CostGroups, name) {
			return q, view.Errorf(view.CodeBadRequest, "cannot group costs by %q; use any of %s", name, strings.Join(view.CostGroups, ", "))
		} else if slices.Contains(q.by[:i], name) {
			return q, view.Errorf(view.CodeBadRequest, "by has %s twice", name)
		}
	}
	if q.zone, err = time.LoadLocation(cmp.Or(asked.Timezone, "UTC")); err != nil || asked.Timezone == "Local" { // which may differ between hosts
		return q, view.Errorf(view.CodeBadRequest, `unknown time zone %q; use a name such as "Europe/Berlin" or "UTC"`, asked.Timezone)
	}
	if q.since, err = q.bound("since", asked.Since, 0); err != nil {
		return q, err
	}
	if q.until, err = q.bound("until", asked.Until, 1); err != nil {
		return q, err
	}
	if !q.until.IsZero() && !q.since.Before(q.until) {
		return q, view.Errorf(view.CodeBadRequest, "since (%s) must come before until (%s)", asked.Since, asked.Until)
	}
	return q, nil
}

// bound reads a time, or a date as the start of the day that is some days later.
func (q Query) bound(name, text string, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		date = date.AddDate(0, 0, days)
		start := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, q.zone)
		if start.Day() != date.Day() { // the clocks skip that midnight
			_, start = start.ZoneBounds()
		}
		return start, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, view.Errorf(view.CodeBadRequest, "%s is %q; it must be a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z", name, text)
	}
	return t, nil
}

func (q Query) covers(t time.Time) bool {
	return !t.Before(q.since) && (q.until.IsZero() || t.Before(q.until))
}

// touches reports whether some of a day in UTC is covered.
func (q Query) touches(day string) bool {
	start, err := time.Parse(time.DateOnly, day)
	return err == nil && start.AddDate(0, 0, 1).After(q.since) && (q.until.IsZero() || start.Before(q.until))
}

// group returns the row that a share of a session belongs to.
func (q Query) group(s *record, e engine) (g view.CostGroup) {
	year, month, day := time.UnixMilli(s.Created).In(q.zone).Date()
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	for _, name := range q.by {
		switch name {
		case "workflow":
			g.Workflow = s.Workflow
		case "agent":
			g.Agent = s.Agent
		case "profile":
			g.Profile = e.Profile
		case "model":
			g.Model = e.Model
		case "person":
			g.Person = s.Person
		case "run":
			g.Run, g.RunCreated = s.Run, time.UnixMilli(s.RunCreated).UTC()
		case "day":
			g.Day = date.Format(time.DateOnly)
		case "week":
			g.Week = date.AddDate(0, 0, -(int(date.Weekday())+6)%7).Format(time.DateOnly)
		case "month":
			g.Month = date.Format("2006-01")
		}
	}
	return g
}
