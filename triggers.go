package trellis

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/cluster"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/triggers/notify"
	"github.com/trellis-flow/trellis/internal/triggers/schedule"
	"github.com/trellis-flow/trellis/internal/triggers/webhook"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workers"
)

// triggerServices are a host's schedules, webhooks and notifications.
type triggerServices struct {
	schedules *schedule.Service
	webhooks  *webhook.Service
	notifier  *notify.Service
}

func (t triggerServices) activities() triggers.Services {
	return triggers.Services{Schedules: t.schedules, Webhooks: t.webhooks, Notifier: t.notifier}
}

func (s *Server) newTriggers(temporal *connection, service *runs.Service, roster *cluster.Roster) triggerServices {
	host := triggers.Host{
		ID: s.dir.HostID, Client: temporal.client, Namespace: temporal.Namespace, Runs: service, Values: s.values, Log: s.log,
		Tuning: protocol.Tuning{Heartbeat: s.settings.Heartbeat},
		Acts:   func() bool { return !s.noTriggers || roster.HasPeers() },
	}
	notifier := &notify.Service{
		Host: host, Rows: s.settings.Notify, Declared: roster.Channels, Began: time.Now(),
		Dashboard: func() string {
			if own := s.dashboardURL(); own != "" {
				return own
			}
			return cmp.Or(roster.DashboardURL(), "http://"+settings.DefaultListen)
		},
	}
	return triggerServices{
		schedules: &schedule.Service{Host: host, Up: roster.Since, Announce: notifier.Announce},
		webhooks:  webhook.New(host, roster, s.catalog.Plugins),
		notifier:  notifier,
	}
}

// dashboardURL is empty for a worker that has no public_url.
func (s *Server) dashboardURL() string {
	if s.worker {
		return s.settings.PublicURL
	}
	return cmp.Or(s.settings.PublicURL, urlOf(s.listener.Addr()))
}

// checkWebhook leaves alone the hosts that nobody sends webhooks to.
func (s *Server) checkWebhook(h wire.Webhook) error {
	if s.worker || s.noTriggers {
		return nil
	}
	return webhook.Check(s.settings.Secrets, h)
}

// checkTriggers returns every mistake in the secrets, schedules and channels of the settings file.
//
// A workflow that is not registered is only worth a warning if it may yet come: under Watch, or
// from another host, for a row that Temporal or the hosts have had before and that is thus no typing error.
func (s *Server) checkTriggers(ctx context.Context, t triggerServices, roster *cluster.Roster, shared bool) error {
	set := s.settings
	var found []settings.Mistake
	add := func(table, name string, problems triggers.Problems) {
		for _, p := range problems {
			found = append(found, settings.Mistake{Key: slices.DeleteFunc([]string{table, name, p.Key}, func(k string) bool { return k == "" }), Text: p.Text})
		}
	}
	mayCome := func(row, workflow string, known func() bool) bool {
		if !s.watch && (!shared || !known()) {
			return false
		}
		s.log.Warn().Str("row", row).Str("workflow", workflow).Msg("the settings name a workflow that no host serves just now")
		return true
	}
	for _, name := range set.Secrets.Names() {
		if _, err := set.Secrets.Value(name); err != nil {
			add("secrets", name, triggers.Problems{{Text: err.Error()}})
		}
	}
	for name, row := range set.Schedules {
		problems, err := t.schedules.Check(ctx, name, view.ScheduleSpec(row))
		if err != nil {
			return err
		}
		add("schedules", name, slices.DeleteFunc(problems, func(p triggers.Problem) bool {
			return p.Key == "workflow" && mayCome("schedules."+name, row.Workflow, func() bool { return t.schedules.Starts(ctx, name, row.Workflow) })
		}))
	}
	for name, row := range set.Notify {
		problems := notify.Check(name, row, set.Secrets)
		for _, workflow := range row.Workflows {
			known := func() bool {
				return slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(roster.Channels()))...), func(c protocol.Channel) bool {
					return c.Name == name && slices.Contains(c.Workflows, workflow)
				})
			}
			if _, err := t.notifier.Runs.Workflow(workflow); err != nil && !mayCome("notify."+name, workflow, known) {
				problems.Add("workflows", "%v", err)
			}
		}
		add("notify", name, problems)
	}
	return set.Mistakes(found)
}

// startTriggers writes the schedules of the settings file, and only then acts on any.
func (s *Server) startTriggers(ctx context.Context, t triggerServices, running *workers.Workers) error {
	rows := map[string]view.ScheduleSpec{}
	for name, row := range s.settings.Schedules {
		rows[name] = view.ScheduleSpec(row)
	}
	if err := t.schedules.Declare(ctx, rows); err != nil {
		return err
	}
	return running.ServeTriggers(slices.Sorted(maps.Keys(s.settings.Notify)))
}

// catchUpTriggers does what need not hold up the start. Reading the schedules removes those whose rows have gone.
func (s *Server) catchUpTriggers(ctx context.Context, t triggerServices) {
	if _, err := t.schedules.List(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn().Err(err).Msg("cannot look for schedules whose rows have gone")
	}
	if err := t.notifier.AnnounceOpen(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn().Err(err).Msg("cannot notify of the questions that are already open")
	}
}
