// Package managed runs `temporal server start-dev` on a database file, and
// keeps it running for as long as its host lives. It also checks the namespace of any server.
package managed

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/secret"
)

// The ports at which Temporal's own tools look first.
const (
	usualPort   = 7233
	usualUIPort = 8233
)

// Options configures a Server.
type Options struct {
	// Dir holds the database, its backups and the server's log. The caller keeps other hosts out of it.
	Dir string
	// CLI is the temporal_cli setting; see FindCLI.
	CLI string
	// Namespace is created and made ready for runs. Empty is "default".
	Namespace string
	// AnyPort leaves Temporal's usual ports to others.
	AnyPort bool
	// Scratch is for data that nobody will miss: no Web UI, no syncing to disk, and new namespaces are ready sooner.
	Scratch bool
	// Schedules gives a Scratch server the workers that schedules need, which cost each namespace some polling.
	Schedules bool
	// Secrets are kept from the server's environment.
	Secrets *secret.Set
	Log     zerolog.Logger
}

// Server is a supervised Temporal server on loopback.
type Server struct {
	options Options
	cli     string
	cancel  context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	record  record
	process *process
}

// Start returns once the server takes runs. It replaces a server that an earlier
// host left behind, and backs up a database that another version wrote.
// ctx bounds the start only: the server lives until Stop, or until this process ends.
func Start(ctx context.Context, o Options) (*Server, error) {
	o.Namespace = cmp.Or(o.Namespace, client.DefaultNamespace)
	s := &Server{options: o, stopped: make(chan struct{})}
	if err := s.start(ctx); err != nil {
		return nil, fmt.Errorf("start Temporal: %w", err)
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.cancel = cancel
	go s.supervise(life)
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.cli, err = FindCLI(ctx, s.options.CLI, os.Stderr); err != nil {
		return err
	}
	if err := os.MkdirAll(s.options.Dir, 0o700); err != nil {
		return err
	}
	if err := s.claimDatabase(ctx); err != nil {
		return err
	}
	port, uiPort := []int{usualPort, s.record.Port}, []int{usualUIPort, s.record.UIPort}
	if s.options.AnyPort {
		port, uiPort = port[1:], uiPort[1:]
	}
	// Another process may take a free port before the server does, so try again on others.
	for range 3 {
		if s.record.Port, err = freePort(ctx, port...); err != nil {
			return err
		}
		if s.record.UIPort, err = freePort(ctx, uiPort...); err != nil {
			return err
		}
		if s.process, err = s.launch(ctx, s.record); err == nil {
			if err = s.prepare(ctx); err == nil {
				return nil
			}
			s.process.stop()
		}
		if ctx.Err() != nil {
			break
		}
		port, uiPort = nil, nil
	}
	return err
}

// claimDatabase reads the record, and makes a backup if another version is about to open the database.
func (s *Server) claimDatabase(ctx context.Context) error {
	version, err := serverVersion(ctx, s.cli)
	if err != nil {
		return err
	}
	lock, err := s.evict(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	dir := s.options.Dir
	if s.record, err = readRecord(dir); err != nil {
		return err
	}
	if was := cmp.Or(s.record.Version, "unknown"); was != version && exists(filepath.Join(dir, databaseFile)) {
		backup, err := backUp(dir, was)
		if err != nil {
			return fmt.Errorf("back up the database of Temporal %s before %s opens it: %w", was, version, err)
		}
		s.options.Log.Warn().Str("from", was).Str("to", version).Str("backup", backup).
			Msg("Temporal's version has changed, so its database was backed up")
	}
	if s.record.Version != version || s.record.Prepared != s.options.Namespace || !exists(filepath.Join(dir, databaseFile)) {
		s.record.Prepared = ""
	}
	s.record.Version = version
	return nil
}

func (s *Server) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(s.process.exited)
	c, err := client.DialContext(ctx, client.Options{
		HostPort: s.Address(), Namespace: s.options.Namespace, Logger: logging.Temporal(s.options.Log),
		ConnectionOptions: client.ConnectionOptions{GetSystemInfoTimeout: startTimeout},
	})
	if err != nil {
		return err
	}
	defer c.Close()
	raised, err := raiseRetention(ctx, c, s.options.Namespace)
	if err == nil {
		err = AddAttributes(ctx, c, s.options.Namespace)
	}
	if err != nil || s.options.Scratch {
		return err
	}
	// Temporal fixes when to delete a run as that closes, by a retention that it has cached. No call tells what is in the cache.
	if raised {
		if err := clock.Sleep(ctx, 3*s.record.namespaceRefresh()/2); err != nil {
			return err
		}
	}
	if s.record.Prepared != "" {
		return nil
	}
	s.record.Prepared, s.record.Group = s.options.Namespace, s.process.group
	return s.record.write(s.options.Dir)
}

// supervise restarts the server whenever it dies. Clients keep its address, so the port never changes.
func (s *Server) supervise(ctx context.Context) {
	defer close(s.stopped)
	const shortest, longest = 100 * time.Millisecond, 10 * time.Second
	p, r, pause := s.process, s.record, shortest
	for {
		started := time.Now()
		select {
		case <-ctx.Done():
			p.stop()
			return
		case <-p.exited:
		}
		s.options.Log.Warn().Err(p.err).Msg("Temporal died; restarting it")
		if time.Since(started) > time.Minute {
			pause = shortest
		}
		for p = nil; p == nil; pause = min(2*pause, longest) {
			if clock.Sleep(ctx, pause) != nil {
				return
			}
			var err error
			if r.UIPort, err = freePort(ctx, r.UIPort); err == nil {
				p, err = s.launch(ctx, r)
			}
			if err != nil && ctx.Err() == nil {
				s.options.Log.Error().Err(err).Msg("Temporal did not restart; trying again")
			}
		}
		s.mu.Lock()
		s.process, s.record = p, r
		s.mu.Unlock()
		s.options.Log.Info().Int("pid", p.pid).Msg("Temporal is back")
	}
}

// Address returns the host and port of the gRPC service.
func (s *Server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return address(s.record.Port)
}

// UI returns the URL of the Web UI, or "" for a scratch server.
func (s *Server) UI() string {
	if s.options.Scratch {
		return ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return "http://" + address(s.record.UIPort)
}

// PID returns the id of the latest process that came up.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.pid
}

// Stop returns once the server is gone. It may be called more than once.
func (s *Server) Stop() {
	s.cancel()
	<-s.stopped
}
