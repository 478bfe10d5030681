package costs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/view"
)

// maxReading bounds the days that one report reads at once.
const maxReading = 8

type sum struct {
	nanos                int64
	sessions, unreported int
}

func (s sum) plus(o sum) sum {
	return sum{s.nanos + o.nanos, s.sessions + o.sessions, s.unreported + o.unreported}
}

func (s sum) present() view.CostSum {
	return view.CostSum{CostUSD: float64(s.nanos) / nanosPerUSD, Sessions: s.sessions, Unreported: s.unreported}
}

// Report sums up what is in the store.
func (r *Records) Report(ctx context.Context, q Query) (view.Costs, error) {
	names, err := r.dayNames(ctx)
	if err != nil {
		return view.Costs{}, err
	}
	var mu sync.Mutex
	sums, today := map[view.CostGroup]sum{}, time.Now().UTC().Format(time.DateOnly)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxReading)
	for _, name := range names {
		if !q.touches(name) {
			continue
		}
		worth := summaryLines
		if name < today {
			worth = 1
		}
		g.Go(func() error {
			return r.withDay(ctx, name, worth, func(d *day) {
				mu.Lock()
				defer mu.Unlock()
				for _, sessions := range d.Sessions {
					for _, s := range sessions {
						q.count(sums, s)
					}
				}
			})
		})
	}
	if err := g.Wait(); err != nil {
		return view.Costs{}, err
	}
	return q.present(sums), nil
}

func (q Query) count(sums map[view.CostGroup]sum, s *record) {
	if !q.covers(time.UnixMilli(s.Created)) {
		return
	}
	main := s.main()
	for i, share := range s.Shares {
		part := sum{nanos: share.Nanos}
		if i == main {
			if part.sessions = 1; !s.Reported {
				part.unreported = 1
			}
		}
		if part != (sum{}) {
			group := q.group(s, share.engine)
			sums[group] = sums[group].plus(part)
		}
	}
}

// present keeps the dearest rows, and orders them by time and then dearest first.
func (q Query) present(sums map[view.CostGroup]sum) view.Costs {
	var total sum
	rows := []view.CostRow{}
	for group, s := range sums {
		rows, total = append(rows, view.CostRow{CostGroup: group, CostSum: s.present()}), total.plus(s)
		if len(rows)/2 > q.limit { // so that a few rows out of many take no sort of all
			rows = q.dearest(rows)
		}
	}
	rows = q.dearest(rows)
	slices.SortFunc(rows, func(a, b view.CostRow) int { return cmp.Or(earlier(&a, &b), dearer(&a, &b)) })
	return view.Costs{Rows: rows, Omitted: len(sums) - len(rows), Total: total.present(), Timezone: q.zone.String()}
}

func (q Query) dearest(rows []view.CostRow) []view.CostRow {
	if q.limit == 0 || len(rows) <= q.limit {
		return rows
	}
	slices.SortFunc(rows, func(a, b view.CostRow) int { return cmp.Or(dearer(&a, &b), earlier(&a, &b)) })
	return rows[:q.limit]
}

func earlier(a, b *view.CostRow) int {
	return cmp.Or(cmp.Compare(a.Month, b.Month), cmp.Compare(a.Week, b.Week), cmp.Compare(a.Day, b.Day))
}

func dearer(a, b *view.CostRow) int {
	if c := cmp.Or(cmp.Compare(b.CostUSD, a.CostUSD), cmp.Compare(b.Sessions, a.Sessions)); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.Workflow, b.Workflow), cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Profile, b.Profile),
		cmp.Compare(a.Model, b.Model), cmp.Compare(a.Person, b.Person), cmp.Compare(a.Run, b.Run), a.RunCreated.Compare(b.RunCreated))
}
