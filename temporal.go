package trellis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/worker"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// cachedRuns is the number of runs whose interpreter stays in memory; any other is replayed when it next moves.
const cachedRuns = 1000

// dialTimeout bounds the first contact with a Temporal server.
const dialTimeout = 10 * time.Second

// callTimeout bounds any later call. A query may first have to replay a long history, for which the SDK's 10 s are too few.
const callTimeout = 30 * time.Second

// The SDK has one cache for a process. Sizing it here lets a program that has workers of its own choose otherwise.
func init() { worker.SetStickyWorkflowCacheSize(cachedRuns) }

// connection is a host's Temporal.
type connection struct {
	view.Temporal
	client client.Client
	// managed is nil for a server that someone else runs.
	managed *managed.Server
}

func (s *Server) temporalDir() string { return filepath.Join(s.dir.Path, "temporal") }

// connectEarly has a host that serves one command start its Temporal while its targets are built. The caller holds setup.
func (s *Server) connectEarly() {
	if s.noTriggers && managed.Prepared(s.temporalDir()) {
		go s.temporal() //nolint:errcheck // serve gets the error
	}
}

// disconnect ends a start that is under way, or else the connection. The server's life has ended.
func (s *Server) disconnect() {
	if c, err := s.temporal(); err == nil {
		c.close()
	}
}

// connect dials the server that the settings name, or else Temporal's own
// environment and configuration file. If none does, it starts one.
func (s *Server) connect(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fmt.Errorf("reading Temporal's settings (TEMPORAL_* and temporal.toml): %w", err)
	}
	c := &connection{Temporal: view.Temporal{
		Address:   cmp.Or(s.settings.Temporal, options.HostPort),
		UI:        s.settings.TemporalUI,
		Namespace: cmp.Or(s.settings.Namespace, options.Namespace, client.DefaultNamespace),
	}}
	if c.Address == "" && s.worker {
		return nil, errors.New("a worker needs the address of the Temporal server that the other hosts use; give it with --temporal or TRELLIS_TEMPORAL")
	}
	if c.Address == "" {
		_, port, _ := net.SplitHostPort(s.settings.Listen) // it has been listened on
		c.managed, err = managed.Start(ctx, managed.Options{
			Dir: s.temporalDir(), CLI: s.settings.TemporalCLI, Namespace: c.Namespace, AnyPort: port == "0",
			Secrets: s.settings.Secrets, Log: s.log,
		})
		if err != nil {
			return nil, err
		}
		// TLS and keys are meant for some other server.
		options, c.Address, c.UI = client.Options{}, c.managed.Address(), cmp.Or(c.UI, c.managed.UI())
	}
	options.HostPort, options.Namespace, options.Identity = c.Address, c.Namespace, s.identity()
	options.Logger, options.ExternalStorage = logging.Temporal(s.log), blob.Payloads(s.values.Store)
	options.DataConverter, options.MetricsHandler = protocol.Converter(), s.metrics.Temporal()
	options.RPCTimeout = callTimeout
	options.ConnectionOptions.DialOptions = append(options.ConnectionOptions.DialOptions, s.tracer.DialOptions()...)

	namespace := managed.NamespaceOf(options)
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.client, err = client.DialContext(dialing, options); err != nil {
		c.close()
		if refusal := namespace.Refusal(err); refusal != nil {
			return nil, refusal
		}
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w; start it, or let Trellis run its own by removing the address "+
			"from --temporal, trellis.toml, TRELLIS_TEMPORAL, TEMPORAL_ADDRESS and temporal.toml", c.Address, err)
	}
	warning, err := namespace.Check(ctx, c.client)
	if err != nil {
		c.close()
		return nil, err
	}
	if warning != "" && c.managed == nil && !s.noTriggers { // a host that serves one command would say it each time
		s.log.Warn().Msg(warning)
	}
	return c, nil
}

// identity names this host to Temporal, the same after a restart.
func (s *Server) identity() string { return "trellis-" + s.dir.HostID }

func (c *connection) close() {
	if c.client != nil {
		c.client.Close()
	}
	if c.managed != nil {
		c.managed.Stop()
	}
}
