package cluster

import (
	"context"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/view"
)

// Follow relays the changes of other hosts to this one until ctx ends: it publishes what happens to their
// workflows, and hands changed the runs and pools that change there. While nobody reads events it does nothing.
func (r *Roster) Follow(ctx context.Context, hub *events.Hub, changed func(workflowID string)) {
	var before *snapshot
	for clock.Sleep(ctx, pollInterval) == nil {
		if !hub.HasReaders() {
			before = nil
			continue
		}
		now := r.others(pollInterval)
		if before == nil {
			// The first reader came up to pollInterval ago, and cannot be told what has changed since.
			if before = &now; len(now.notes) > 0 {
				hub.Publish(view.Event{Type: view.EventResync})
			}
			continue
		}
		r.reportWorkflows(hub, before.workflows, now.workflows)
		if !reportChanges(before.notes, now.notes, changed) {
			hub.Publish(view.Event{Type: view.EventResync})
		}
		before = &now
	}
}

func (r *Roster) reportWorkflows(hub *events.Hub, before, now map[string]remote) {
	report := func(name, status string) {
		if _, local := r.o.Local.Workflow(name); !local {
			hub.Publish(view.Event{Type: view.EventWorkflow, Workflow: name, Status: status})
		}
	}
	for name, is := range now {
		if was, known := before[name]; !known {
			report(name, view.StatusAdded)
		} else if was.Version != is.Version || was.Pool != is.Pool {
			report(name, view.StatusReplaced)
		} else if was.ReloadError != is.ReloadError {
			report(name, view.StatusErrorChanged)
		}
	}
	for name := range before {
		if _, still := now[name]; !still {
			report(name, view.StatusRemoved)
		}
	}
}

// reportChanges returns false if some may have been missed: a host has gone, or has changed more than its note holds.
func reportChanges(before, now map[string]note, changed func(workflowID string)) (whole bool) {
	whole = true
	for id, was := range before {
		whole = whole && now[id].Began == was.Began
	}
	for id, is := range now {
		unseen := is.Changes
		if was := before[id]; was.Began == is.Began {
			unseen = max(unseen-was.Changes, 0)
		}
		whole = whole && unseen <= len(is.Changed)
		for _, workflowID := range is.Changed[max(len(is.Changed)-unseen, 0):] {
			changed(workflowID)
		}
	}
	return whole
}
