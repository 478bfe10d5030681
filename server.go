package trellis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/catalog/registry"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/metrics"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/tracing"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// Config overrides settings. A zero field is taken from its TRELLIS_ variable,
// then from the settings file, and then has the default given here.
type Config struct {
	// File is the settings file, which must exist if it is named here or in
	// TRELLIS_CONFIG. The default is trellis.toml in the working directory, if there is one.
	File string
	// Listen is the address of the REST API: 127.0.0.1:7420 by default. Port 0 takes a free one.
	Listen string
	// Data is the data directory: .trellis beside the settings file by default. One host uses it at a time.
	Data string
	// Blobs is where large values, logs and transcripts go: a directory, or
	// s3://BUCKET/PREFIX. The default is blobs in the data directory.
	Blobs string
	// Temporal is the host:port of a Temporal server. If neither it nor
	// Temporal's own environment settings name one, the host runs its own.
	Temporal string
	// Namespace is Temporal's namespace: "default" by default.
	// Hosts that share one must share their blobs.
	Namespace string
	// Agent is the profile for agents that name none. There is no default.
	Agent string
	// Token guards the REST API. By default one is generated and kept in the data directory.
	Token string
	// Watch reloads a target whenever its files change.
	Watch bool
	// Worker makes a host that joins others: it needs a Temporal server to be named, and
	// serves probes and metrics but no other API. Listen then defaults to a free port.
	Worker bool
	// NoTriggers makes a host that leaves schedules, webhooks' deliveries and notifications to
	// other hosts, as one that serves a single command does. Its secrets need not all be set.
	NoTriggers bool
	// Log takes the host's log. By default it goes to standard error.
	Log *zerolog.Logger
}

// Info describes a server that is serving.
type Info struct {
	// URL is where the server listens, as in http://127.0.0.1:7420. The REST API is under /api.
	URL string
	// Token is the API's bearer token. SignInURL holds it too, and signs a browser in; a worker has none.
	Token, SignInURL string
	// Temporal is the host:port of the Temporal server, and Namespace the one in use there.
	Temporal, Namespace string
	// TemporalUI is the URL of Temporal's Web UI, or empty if it is not known.
	TemporalUI string
	// Workflows names the registered workflows, in order.
	Workflows []string
}

// Server is a Trellis host. It serves once. Its methods may be called
// concurrently, and those meant for a server that is serving wait until it is.
type Server struct {
	settings   *settings.Settings
	watch      bool
	worker     bool
	noTriggers bool
	log        zerolog.Logger
	metrics    *metrics.Metrics
	tracer     *tracing.Tracer
	// values is store, by way of spool, the metrics and monitor.
	store    blob.Store
	monitor  *blob.Monitor
	spool    *blob.Spool
	values   blob.Values
	costs    *costs.Records
	events   *events.Hub
	registry *registry.Registry
	loader   *loader.Loader
	catalog  *catalog.Catalog

	checkpoints *checkpoint.Recorder
	worktrees   *workspace.Worktrees

	// life ends when the server begins to stop; with the cause ErrStopped if Close asked it to.
	life context.Context
	stop context.CancelCauseFunc

	// setup is held by a registration before Serve, and by whatever ends that phase, which sets begun.
	setup sync.Mutex
	begun bool
	// listener, web and dir are set by claim. webFailed gets the error with which web stops.
	listener  net.Listener
	web       *http.Server
	webFailed chan error
	dir       *datadir.Dir

	// temporal connects at its first call, which follows claim.
	temporal func() (*connection, error)

	// ready is closed once info, runs and handler are set; stopped, once err is and all is released.
	ready, stopped chan struct{}
	info           Info
	runs           *runs.Service
	handler        http.Handler
	err            error
}

// ErrStopped is the error for a call on a Server that has stopped or been closed.
var ErrStopped = errors.New("the Trellis server has stopped")

// New reads the settings and returns a Server. It starts nothing and writes nothing.
func New(c Config) (*Server, error) {
	flags := map[string]string{
		"listen": c.Listen, "data": c.Data, "blobs": c.Blobs, "temporal": c.Temporal, "namespace": c.Namespace, "default_agent": c.Agent,
	}
	set, err := settings.Load(settings.Sources{File: c.File, Flags: flags, Worker: c.Worker})
	if err != nil {
		return nil, err
	}
	set.Token = cmp.Or(c.Token, set.Token)
	s := &Server{
		settings: set, watch: c.Watch, worker: c.Worker, noTriggers: c.NoTriggers, metrics: metrics.New(Version()),
		events: events.NewHub(), registry: registry.New(set.MaxParked), ready: make(chan struct{}), stopped: make(chan struct{}),
	}
	if s.store, err = openStore(set); err != nil {
		return nil, err
	}
	if c.Log != nil {
		s.log = *c.Log
	} else if s.log, err = logging.New(os.Stderr, set.LogLevel); err != nil {
		return nil, err
	}
	s.log = set.Secrets.Logger(s.log)
	if s.tracer, err = tracing.New(Version(), s.log); err != nil {
		return nil, err
	}
	s.monitor = blob.NewMonitor(s.store, s.log)
	s.spool = blob.NewSpool(s.metrics.Store(s.monitor), s.log)
	s.values = blob.Values{Store: s.spool, Secrets: set.Secrets}
	_, onS3 := s.store.(*blob.S3)
	s.costs = costs.New(costs.Options{Store: s.values, Summaries: onS3, Log: s.log})
	s.checkpoints = &checkpoint.Recorder{Values: s.values, Off: set.NoCheckpoints, Log: s.log}
	s.worktrees = &workspace.Worktrees{Sessions: workspace.Store(filepath.Join(set.Data, "worktrees")), Settings: set.Worktrees, Values: s.values, Log: s.log}
	s.loader = loader.New(loader.Options{
		Source: source, Dir: filepath.Join(set.Data, "programs"), Records: filepath.Join(set.Data, "procs"), Services: s.values,
		Secrets: set.Secrets, Log: s.log,
	})
	s.catalog = catalog.New(catalog.Options{
		Registry: s.registry, Loader: s.loader, Services: s.values, Settings: set, Events: s.events, Log: s.log, Starter: steps.Starter,
		CheckWebhook: s.checkWebhook,
	})
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.temporal = sync.OnceValues(func() (*connection, error) { return s.connect(s.life) })
	return s, nil
}

// claim takes the port and then the data directory, if it has not yet. It comes
// before anything is started, so that a second host starts nothing. The caller holds setup.
func (s *Server) claim(ctx context.Context) error {
	if s.dir != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.settings.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		if other, err := datadir.Find(s.settings.Data); err == nil {
			return &datadir.LockedError{Dir: s.settings.Data, PID: other.PID, URL: other.URL}
		}
		return fmt.Errorf("cannot listen on %s: %w; stop the program that has the port, or choose another with --listen", s.settings.Listen, syscall.EADDRINUSE)
	} else if err != nil {
		return fmt.Errorf("cannot listen on %s: %w; choose another address with --listen", s.settings.Listen, err)
	}
	dir, err := datadir.Open(s.settings.Data)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.listener, s.dir, s.worktrees.Host = listener, dir, dir.HostID
	s.listen()
	return nil
}

// Serve runs the host until ctx ends or Close is called, and then returns nil
// once everything has stopped. Attempts under way are handed back without
// spending a retry, and their runs go on under the next host.
func (s *Server) Serve(ctx context.Context) error {
	if !s.begin() {
		if s.life.Err() != nil {
			return ErrStopped
		}
		return errors.New("this Trellis server is already serving")
	}
	serving, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err := s.serve(serving)
	if ctx.Err() != nil || errors.Is(context.Cause(s.life), ErrStopped) {
		err = nil // a start that was cut short has not failed
	}
	s.finish(err)
	return s.err
}

// begin ends the phase of registration, and reports whether this call did.
func (s *Server) begin() bool {
	s.setup.Lock()
	defer s.setup.Unlock()
	first := !s.begun
	s.begun = true
	return first
}

// finish releases what New and claim took.
func (s *Server) finish(err error) {
	s.stop(nil)
	s.disconnect()
	s.catalog.Close()
	s.registry.Close()
	s.tracer.Close()
	if s.dir != nil {
		s.shutDown()
		err = errors.Join(err, s.loader.Close(), s.dir.Close())
	}
	s.err = err
	close(s.stopped)
}

// Close stops the server and waits until it has stopped. For a server that never
// served, it ends the programs of its targets and frees the port and the data
// directory. It may be called more than once.
func (s *Server) Close() error {
	s.stop(ErrStopped)
	s.catalog.Close() // ends a build that holds setup
	if s.begin() {
		s.finish(nil)
		return s.err
	}
	<-s.stopped
	return nil
}

// Ready waits until the server is serving. If it never will, or no longer does,
// the error is that of Serve, or else ErrStopped.
func (s *Server) Ready(ctx context.Context) (Info, error) {
	select {
	case <-s.ready:
	case <-s.life.Done():
	case <-ctx.Done():
		return Info{}, ctx.Err()
	}
	if s.life.Err() == nil {
		info := s.info
		info.Workflows = s.catalog.Names()
		return info, nil
	}
	select {
	case <-s.stopped:
		return Info{}, cmp.Or(s.err, ErrStopped)
	case <-ctx.Done():
		return Info{}, ctx.Err()
	}
}
