package trellis

import (
	"context"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workers"
	"github.com/trellis-flow/trellis/ui"
)

const (
	watchInterval = 250 * time.Millisecond
	// A run with a body parked for sweepAge is looked up, at most one each sweepPause, to see if it has closed.
	sweepAge   = time.Minute
	sweepPause = 200 * time.Millisecond
	// drain is the time that requests get to finish when the host stops.
	drain = 3 * time.Second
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
	temporal, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer temporal.close()

	service := s.newService(temporal, sessions)
	if err := service.Prepare(ctx); err != nil {
		return err
	}
	running, err := workers.Start(workers.Options{
		Client: temporal.client, HostID: s.dir.HostID, Programs: s.registry, Sessions: sessions, Values: s.values,
		MaxPayload: s.settings.MaxPayload, Changed: service.Changed, Log: s.log,
	})
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	handBack := sync.OnceFunc(func() {
		s.stop(nil)
		s.catalog.Close()
		running.Stop()
		background.Wait()
	})
	defer handBack()
	if err := s.catalog.Attach(ctx, engine{running, service}); err != nil {
		return err
	}
	background.Go(func() { service.Watch(s.life) })
	background.Go(func() { s.registry.Sweep(s.life, sweepAge, sweepPause, temporal.closed) })
	if s.watch {
		background.Go(func() { s.catalog.Watch(s.life, watchInterval) })
	}
	s.runs = service
	s.info = Info{Temporal: temporal.Address, Namespace: temporal.Namespace, TemporalUI: temporal.UI}

	web, err := s.newAPI()
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(s.listener) }()
	defer shutDown(ctx, web)
	defer handBack()
	if err := s.dir.Announce(s.info.URL); err != nil {
		return fmt.Errorf("recording the server's address: %w", err)
	}
	s.log.Info().Str("url", s.info.URL).Str("temporal", temporal.Address).Str("namespace", temporal.Namespace).Msg("serving")
	close(s.ready)

	select {
	case <-ctx.Done():
		s.log.Info().Msg("stopping")
		return nil
	case err := <-failed:
		return fmt.Errorf("serving the API: %w", err)
	}
}

// engine is the catalog's view of a running host.
type engine struct {
	*workers.Workers
	*runs.Service
}

func (s *Server) newRunner() (*session.Runner, error) {
	agents := map[string]session.Agent{}
	for name, a := range s.settings.Agents {
		agents[name] = session.Agent{Command: a.Command, Env: a.Env, Kind: a.Kind}
	}
	return session.New(session.Options{
		Values: s.values, DataDir: s.dir.Path, Agents: agents, DefaultAgent: s.settings.DefaultAgent,
		MaxAgents: s.settings.MaxAgents, OutageLimit: s.settings.AgentOutage, Log: s.log,
	})
}

func (s *Server) newService(temporal *connection, sessions *session.Runner) *runs.Service {
	set := s.settings
	return runs.New(runs.Options{
		Client: temporal.client, Temporal: temporal.Temporal, Identity: s.identity(),
		Values: s.values, Catalog: s.catalog, Events: s.events, Log: s.log,
		Tuning: protocol.Tuning{Heartbeat: set.Heartbeat, HistoryEvents: set.HistoryEvents},
		Limits: machine.Limits{Fanout: set.MaxFanout, Nesting: set.MaxNesting, Tasks: set.MaxTasks},
		Deleted: func(ctx context.Context, run view.Run) error {
			kept, err := sessions.Forget(ctx, run.ID)
			if len(kept) > 0 {
				s.log.Warn().Str("run", run.ID).Strs("worktrees", kept).Msg("keeping worktrees of a deleted run, since they hold unmerged work")
			}
			return err
		},
	})
}

// newAPI returns the HTTP server, and fills in the part of s.info that is about it.
func (s *Server) newAPI() (_ *http.Server, err error) {
	token := s.settings.Token
	if token == "" {
		if token, err = s.dir.Token(); err != nil {
			return nil, err
		}
	}
	s.info.URL, s.info.Token = urlOf(s.listener.Addr()), token
	s.info.SignInURL = api.SignInURL(s.info.URL, token)
	named, _, _ := net.SplitHostPort(s.settings.Listen) // it has been listened on
	handler := api.New(api.Options{
		Runs: s.runs, Registry: s.catalog, Events: s.events, Token: token, Version: Version(),
		Hosts: append([]string{named}, s.settings.AllowedHosts...), Static: ui.Handler(), Stopping: s.life.Done(), Log: s.log,
	})
	return &http.Server{
		Handler:           s.route(handler),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          stdlog.New(s.log, "", 0),
	}, nil
}

// urlOf returns the URL at which this machine reaches a listener.
func urlOf(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return "http://127.0.0.1:" + strconv.Itoa(tcp.Port)
	}
	return "http://" + addr.String()
}

func shutDown(ctx context.Context, web *http.Server) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		_ = web.Close() // cuts off the requests that are left
	}
}
