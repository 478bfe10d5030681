package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

// List returns every schedule.
func (s *Service) List(ctx context.Context) (view.ScheduleList, error) {
	names, err := s.names(ctx)
	if err != nil {
		return view.ScheduleList{}, fmt.Errorf("listing schedules: %w", err)
	}
	all := make([]view.Schedule, len(names))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(4)
	for i, name := range names {
		g.Go(func() (err error) {
			if all[i], err = s.Get(ctx, name); view.CodeOf(err) == view.CodeConflict {
				s.Log.Warn().Err(err).Msg("a schedule is left out of the list")
			} else if !missing(err) {
				return err
			}
			return nil
		})
	}
	err = g.Wait()
	return view.ScheduleList{Schedules: slices.DeleteFunc(all, func(s view.Schedule) bool { return s.Name == "" })}, err
}

func (s *Service) names(ctx context.Context) (names []string, _ error) {
	list, err := s.Client.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	if err != nil {
		return nil, err
	}
	for list.HasNext() {
		entry, err := list.Next()
		if err != nil {
			return nil, err
		}
		if name, ours := strings.CutPrefix(entry.ID, protocol.SchedulePrefix); ours {
			names = append(names, name)
		}
	}
	for name := range s.written.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Get returns a schedule.
func (s *Service) Get(ctx context.Context, name string) (view.Schedule, error) {
	found, err := s.load(ctx, name)
	if err != nil {
		return view.Schedule{}, err
	}
	shown := view.Schedule{Name: name, ScheduleSpec: found.spec(), FromFile: found.Owner != "", Paused: found.state.GetPaused(), Next: []time.Time{}}
	for at := time.Now(); !shown.Paused && len(shown.Next) < 3; {
		at = found.next(at)
		shown.Next = append(shown.Next, at)
	}
	ticks, err := s.ticks(ctx, name)
	if err == nil {
		shown.Runs, err = s.present(ctx, found.zone, ticks...)
	}
	return shown, err
}

// ticks leaves out those of an earlier schedule of the same name, whose workflow has closed.
func (s *Service) ticks(ctx context.Context, name string) (ticks []protocol.Tick, _ error) {
	found, err := s.Describe(ctx, protocol.SchedulePrefix+name, &ticks)
	if triggers.Gone(err) || (err == nil && !triggers.Open(found)) {
		return nil, nil
	}
	return ticks, err
}

func (s *Service) present(ctx context.Context, zone *time.Location, ticks ...protocol.Tick) ([]view.Tick, error) {
	shown, ids := make([]view.Tick, len(ticks)), []string{}
	for i, t := range ticks {
		shown[i] = view.Tick{At: t.At.In(zone), Outcome: view.TickOutcome(t.Outcome), Manual: t.Manual, Overlaps: t.Overlaps, Reason: t.Reason, Earlier: t.Earlier}
		if t.Outcome == protocol.TickStarted {
			shown[i].RunID, ids = t.ID, append(ids, t.ID)
		}
	}
	statuses, err := s.Runs.Statuses(ctx, ids)
	for i := range shown {
		shown[i].Status = statuses[shown[i].RunID]
	}
	return shown, err
}
