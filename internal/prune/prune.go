// Package prune deletes old runs with all that they have left, when it is asked to or by the setting for retention.
package prune

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/triggers/webhook"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	interval = time.Hour
	// This stream has the time before which each call has pruned. From it, other hosts learn what to delete in their data directories.
	dir, stream = ".pruned", "before"
)

// Pruner prunes one namespace. Several hosts may do so at once.
type Pruner struct {
	Runs     *runs.Service
	Webhooks *webhook.Service
	Sessions *session.Runner
	Store    blob.Store
	DataDir  string
	Log      zerolog.Logger
}

// Prune returns what it has deleted. After an error, calling it again goes on where it stopped.
func (p *Pruner) Prune(ctx context.Context, asked view.Prune) (view.Pruned, error) {
	age, err := settings.ParseAge(asked.OlderThan)
	if err != nil {
		return view.Pruned{}, view.Errorf(view.CodeInvalid, "%v", err)
	}
	return p.prune(ctx, asked, age)
}

func (p *Pruner) prune(ctx context.Context, asked view.Prune, age time.Duration) (view.Pruned, error) {
	done := view.Pruned{
		Before: time.Now().Add(-age).UTC(), Runs: []view.PrunedRun{}, Leftovers: []string{}, Problems: []string{},
		Worktrees: view.WorktreesRemoved{Removed: []view.Worktree{}, Kept: []view.Worktree{}},
	}
	if !asked.DryRun {
		p.Runs.FreeReserve()
	}
	survey, err := p.Runs.Survey(ctx)
	if err != nil {
		return done, err
	}
	if err = survey.Prune(ctx, asked, &done); err != nil {
		return done, err
	}
	if done.Deliveries, err = p.Webhooks.Prune(ctx, done.Before, asked.DryRun); err != nil {
		return done, err
	}
	if done.Files, err = p.pruneFiles(ctx, survey, done.Before, asked.DryRun); err != nil || asked.DryRun {
		return done, err
	}
	for _, kind := range []string{protocol.DeliveryWorkflow, protocol.NotificationWorkflow} {
		if err := p.Runs.DeleteClosed(ctx, kind, done.Before); err != nil {
			return done, err
		}
	}
	if len(done.Runs)+len(done.Leftovers)+len(done.Worktrees.Removed)+done.Deliveries+done.Files == 0 {
		return done, nil
	}
	p.Log.Info().Str("by", cmp.Or(view.CallerOf(ctx).Name, wire.ByHost)).Time("before", done.Before).Int("runs", len(done.Runs)).Int("leftovers", len(done.Leftovers)).
		Int("worktrees", len(done.Worktrees.Removed)).Int("deliveries", done.Deliveries).Int("files", done.Files).Msg("pruned")
	return done, blob.AppendJSON(ctx, p.Store, dir, stream, done.Before)
}

// pruneFiles deletes what only this host has.
func (p *Pruner) pruneFiles(ctx context.Context, survey *runs.Survey, before time.Time, dryRun bool) (int, error) {
	count, err := p.Sessions.Prune(ctx, survey, before, dryRun)
	if err != nil {
		return count, err
	}
	followed, err := datadir.Manifests(p.DataDir, before)
	for _, id := range followed {
		if has, err := survey.Has(ctx, id); err != nil {
			return count, err
		} else if !has && (dryRun || os.Remove(datadir.ManifestFile(p.DataDir, id)) == nil) {
			count++
		}
	}
	return count, err
}

// Run prunes what is older than retention unless that is zero, and follows the pruning of other hosts, until ctx ends.
func (p *Pruner) Run(ctx context.Context, retention time.Duration) {
	named := map[string]bool{}
	for followed := (time.Time{}); ; {
		var err error
		if retention > 0 {
			err = p.retain(ctx, retention, named)
		}
		if err == nil {
			followed, err = p.follow(ctx, followed)
		}
		if err != nil && ctx.Err() == nil {
			p.Log.Warn().Err(err).Msg("cannot prune; the host tries again in an hour")
		}
		if clock.Sleep(ctx, interval) != nil {
			return
		}
	}
}

// retain logs each problem, and each worktree that it keeps, unless it has been named before.
func (p *Pruner) retain(ctx context.Context, retention time.Duration, named map[string]bool) error {
	done, err := p.prune(ctx, view.Prune{}, retention)
	for _, w := range done.Worktrees.Kept {
		if !named[w.Path] {
			p.Log.Warn().Str("run", w.RunID).Str("worktree", w.Path).Str("holds", w.Holds).Str("in_use", w.InUse).Msg("keeping a worktree of a pruned run")
		}
		named[w.Path] = true
	}
	for _, problem := range done.Problems {
		if !named[problem] {
			p.Log.Warn().Msg("cannot prune " + problem)
		}
		named[problem] = true
	}
	return err
}

// follow returns the time before which this host's files are pruned now.
func (p *Pruner) follow(ctx context.Context, followed time.Time) (time.Time, error) {
	all, err := blob.ReadJSON[time.Time](ctx, p.Store, dir, stream)
	before := slices.MaxFunc(append(all, followed), time.Time.Compare)
	if err != nil || before.Equal(followed) {
		return followed, err
	}
	survey, err := p.Runs.Survey(ctx)
	if err == nil {
		_, err = p.pruneFiles(ctx, survey, before, false)
	}
	if err != nil {
		return followed, err
	}
	return before, nil
}
