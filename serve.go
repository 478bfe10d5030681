package trellis

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/interceptor"

	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cluster"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/prune"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/workers"
)

const (
	watchInterval = 250 * time.Millisecond
	// sweepInterval is how often the bodies of runs that were ended by force are dropped.
	sweepInterval = time.Minute
)

// serve starts the parts of a host in order, and stops them in reverse, except that the workers stop first.
func (s *Server) serve(ctx context.Context) error {
	if err := s.claim(ctx); err != nil {
		return err
	}
	sessions, err := s.newRunner()
	if err != nil {
		return err
	}
	connected := context.AfterFunc(ctx, func() { s.stop(nil) })
	temporal, err := s.temporal()
	if connected(); err != nil {
		return err
	}
	s.tracer.Start()

	storeID, err := s.join(ctx, temporal)
	if err != nil {
		return err
	}
	if err := managed.AddAttributesInTurn(ctx, temporal.client, temporal.Namespace); err != nil {
		return err
	}
	defer s.runSpool(ctx)()
	roster := cluster.NewRoster(cluster.Options{
		ID: s.dir.HostID, StoreID: storeID, Store: s.store, Local: s.catalog, URL: s.dashboardURL(), Heartbeat: s.settings.Heartbeat, Log: s.log,
	})
	service := s.newService(temporal, roster, storeID)
	announcer, triggers := roster.Announcer(), s.newTriggers(temporal, service, roster)
	if !s.noTriggers {
		if err := s.checkTriggers(ctx, triggers, roster, temporal.managed == nil); err != nil {
			return err
		}
		announcer.DeclareChannels(triggers.notifier.Own())
	}
	running, err := workers.Start(workers.Options{
		Client: temporal.client, HostID: s.dir.HostID, Programs: s.metrics.Programs(s.registry), Sessions: s.metrics.Sessions(s.costs.Sessions(sessions)),
		Runs: service, Values: s.values, MaxPayload: s.settings.MaxPayload, Interceptors: []interceptor.WorkerInterceptor{s.metrics.Endings()}, Log: s.log,
		Checkpoints: s.checkpoints, Worktrees: s.worktrees, Triggers: triggers.activities(),
		Tracer: s.tracer.Runs(),
		Changed: func(workflowID string) {
			service.Changed(workflowID)
			announcer.Changed(workflowID)
		},
	})
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	stopWork := sync.OnceFunc(func() {
		s.stop(nil)
		s.catalog.Close()
		running.Stop()
		background.Wait()
	})
	defer stopWork()
	if err := s.catalog.Attach(ctx, catalog.Engine{Runs: service, Pools: service.Pools, Workers: running}); err != nil {
		return err
	}
	pruner := &prune.Pruner{Runs: service, Webhooks: triggers.webhooks, Sessions: sessions, Store: s.values, DataDir: s.dir.Path, Log: s.log}
	if !s.noTriggers {
		if err := s.startTriggers(ctx, triggers, running); err != nil {
			return err
		}
		background.Go(func() { pruner.Run(s.life, s.settings.Retention) })
		background.Go(func() { s.catchUpTriggers(s.life, triggers) })
	}
	background.Go(func() { runs.NewWatcher(service).Run(s.life) })
	background.Go(func() { service.Recheck(s.life) })
	background.Go(func() { service.CheckCosts(s.life) })
	background.Go(func() { s.serveOpenChildren(s.life, service) })
	background.Go(func() { s.registry.Sweep(s.life, sweepInterval, service.Abandoned(sweepInterval)) })
	background.Go(func() { roster.Follow(s.life, s.events, service.Changed) })
	announcer.Announce(ctx)
	background.Go(func() { announcer.Run(s.life) })
	if temporal.managed != nil { // whose database needs room even to delete a run
		background.Go(func() { s.dir.KeepReserve(s.life, s.log) })
	}
	if s.watch {
		background.Go(func() { s.catalog.Watch(s.life, watchInterval) })
	}
	s.runs = service
	s.info = Info{Temporal: temporal.Address, Namespace: temporal.Namespace, TemporalUI: temporal.UI}

	if s.handler, err = s.newAPI(roster, storeID, triggers, pruner); err != nil {
		return err
	}
	defer s.shutDown()
	defer stopWork()
	if err := s.dir.Announce(s.info.URL); err != nil {
		return fmt.Errorf("recording the server's address: %w", err)
	}
	s.log.Info().Str("url", s.info.URL).Str("temporal", temporal.Address).Str("namespace", temporal.Namespace).Msg("serving")
	close(s.ready)

	select {
	case <-ctx.Done():
		s.log.Info().Msg("stopping")
		return nil
	case err := <-s.webFailed:
		return fmt.Errorf("serving the API: %w", err)
	}
}

// runSpool outlasts ctx, since work that is being stopped still writes lines and costs.
func (s *Server) runSpool(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { s.spool.Run(ctx) })
	running.Go(func() { s.costs.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *Server) newRunner() (*session.Runner, error) {
	o := session.Configure(s.settings)
	o.Values, o.DataDir, o.Log = s.values, s.dir.Path, s.log
	o.Checkpoints, o.Worktrees = s.checkpoints, s.worktrees
	o.ToolCalls = s.tracer.ToolCalls()
	return session.New(o)
}

func (s *Server) newService(temporal *connection, roster *cluster.Roster, storeID cluster.StoreID) *runs.Service {
	set := s.settings
	return runs.New(runs.Options{
		Client: temporal.client, Temporal: temporal.Temporal, Identity: s.identity(), MaxPayload: set.MaxPayload,
		Values: s.values, StoreID: storeID.Blob, Costs: s.costs, Catalog: roster, HasPeers: roster.HasPeers, Events: s.events, Serving: s.ready, FindCalled: s.findCalled(roster), Log: s.log,
		Checkpoints: s.checkpoints, Worktrees: s.worktrees,
		Tuning:     protocol.Tuning{Heartbeat: set.Heartbeat, HistoryEvents: set.HistoryEvents},
		Limits:     machine.Limits{Fanout: set.MaxFanout, Nesting: set.MaxNesting, Tasks: set.MaxTasks, CallDepth: set.MaxCallDepth, Children: set.MaxChildren},
		CheckStore: s.checkStore(storeID), MissingBlobs: s.monitor.Missing, CheckDisk: s.dir.CheckSpace, FreeReserve: s.dir.FreeReserve,
	})
}
