// Package runs is the client side of Temporal: it starts runs, reads them and
// carries out an operator's commands. Temporal and the blob store are its only
// records, so any host can answer for any run.
//
// What a caller did wrong comes back as a *view.Error; Explain makes one of any other error.
package runs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/rs/zerolog"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/costs"
	"github.com/trellis-flow/trellis/internal/events"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
	"github.com/trellis-flow/trellis/internal/workspace/checkpoint"
)

// Catalog holds the workflows that any host serves.
type Catalog interface {
	// Workflows returns them all, by name.
	Workflows() []catalog.Workflow
	Workflow(name string) (catalog.Workflow, bool)
	// CheckInput says why input, nil for none, does not fit the start node, or "" if it does.
	CheckInput(ctx context.Context, name string, input json.RawMessage) (problem string, err error)
	// CheckPayload says why the code of a node cannot decode a payload, or "" if it knows of no reason.
	CheckPayload(ctx context.Context, name string, d wire.Delivery) (problem string, err error)
}

// Options configure a Service.
type Options struct {
	Client   client.Client
	Temporal view.Temporal
	// Identity names this host in histories.
	Identity string
	Values   blob.Values
	// StoreID is the blob that ties the store to the namespace.
	StoreID     string
	Costs       *costs.Records
	Catalog     Catalog
	Events      *events.Hub
	Checkpoints *checkpoint.Recorder
	Worktrees   *workspace.Worktrees
	Tuning      protocol.Tuning
	Limits      machine.Limits
	// MaxPayload bounds an input, an answer or a signal, in bytes. Zero is no bound.
	MaxPayload int64
	// HasPeers, if set, reports whether there is another host.
	HasPeers func() bool
	// Serving, if set, is closed once the host's workflows and pools are in place.
	Serving <-chan struct{}
	// FindCalled, if set, comes before a call, and may register the workflow that is called. A *view.Error refuses the call.
	FindCalled func(ctx context.Context, caller, name string) error
	// CheckStore, if set, fails unless the blob store can be read and written, and is the namespace's.
	CheckStore func(ctx context.Context) error
	// CheckDisk, if set, fails while the disk of the data directory is full.
	CheckDisk func() error
	// FreeReserve, if set, makes room on a full disk for a deletion.
	FreeReserve func()
	// MissingBlobs, if set, reports whether a run's blob was lately found missing or damaged.
	MissingBlobs func() bool
	Log          zerolog.Logger
}

// backend reads Temporal's executions, histories and lists, for runs and pools alike.
type backend struct {
	o       Options
	changes *changes
	replies *lru.Cache[replyKey, converter.EncodedValue]
}

// Service reads and steers the runs of one namespace. It is safe for concurrent use.
type Service struct {
	*backend
	// Pools holds the pools of the same namespace.
	Pools *Pools

	finalCache   *lru.Cache[string, *final]
	requestCache *lru.Cache[historyPoint, []*machine.Request]
	tombstones   *tombstones
	// senders keeps the signals that await a receipt fewer than the receipts that a run keeps.
	senders chan struct{}
	// costChecks has CheckCosts make a check now, and send its error.
	costChecks chan chan<- error
}

// New returns a Service. It does no I/O.
func New(o Options) *Service {
	b := &backend{o: o, changes: newChanges(), replies: newCache[replyKey, converter.EncodedValue](maxReplies)}
	s := &Service{
		backend:      b,
		Pools:        &Pools{backend: b, declared: map[string]int{}},
		finalCache:   newCache[string, *final](64),
		requestCache: newCache[historyPoint, []*machine.Request](2048),
		tombstones:   &tombstones{o: o, byExecution: map[string]*tombstone{}, cursors: map[string]string{}, since: time.Now()},
		senders:      make(chan struct{}, 128),
		costChecks:   make(chan chan<- error),
	}
	s.Pools.locateRun = s.locate
	return s
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below 1
	return cache
}

// Temporal says which Temporal the service uses.
func (s *Service) Temporal() view.Temporal { return s.o.Temporal }

// Ready fails unless Temporal and the blob store are serving. A blob that only some run needs gives
// a warning, since no other host could read it either. Anyone may ask, so neither names a path or a run.
func (s *Service) Ready(ctx context.Context) (warning string, _ error) {
	if s.CheckDisk() != nil {
		return "", view.Errorf(view.CodeUnavailable, "the disk of the data directory is full; free some space, for instance with `trellis rm`")
	}
	// CheckHealth is about the whole server, so Temporal Cloud refuses it to a namespace's key.
	if _, err := s.o.Client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: s.o.Temporal.Namespace}); err != nil {
		return "", s.unavailable(err)
	}
	if s.o.CheckStore != nil {
		if err := s.o.CheckStore(ctx); err != nil {
			s.o.Log.Warn().Err(err).Msg("not ready")
			return "", view.Errorf(view.CodeUnavailable, "the blob store failed: %s; the host's log has the details", blob.Cause(err))
		}
	}
	if s.o.MissingBlobs != nil && s.o.MissingBlobs() {
		warning = "a run has a missing or damaged blob; the host's log names the run and the file"
	}
	return warning, nil
}

// Explain returns the Error that a caller should see for err.
func (s *Service) Explain(err error) *view.Error {
	if e, ok := errors.AsType[*view.Error](err); ok {
		return e
	}
	switch {
	case blob.Unavailable(err):
		return view.Errorf(view.CodeUnavailable, "%v", err)
	case transient(err), protocol.Refused(err):
		return s.unavailable(err)
	case errors.Is(err, blob.ErrCursor):
		return errBadToken()
	}
	return view.Errorf(view.CodeInternal, "%v", err)
}

// CheckDisk comes before a call that Temporal must store, which on a full disk would only time out.
func (s *Service) CheckDisk() error {
	if s.o.CheckDisk != nil {
		if err := s.o.CheckDisk(); err != nil {
			return view.Errorf(view.CodeUnavailable, "%v", err)
		}
	}
	return nil
}

func (s *Service) unavailable(err error) *view.Error {
	if full, ok := errors.AsType[*view.Error](s.CheckDisk()); ok {
		return full
	}
	if protocol.Refused(err) {
		return view.Errorf(view.CodeUnavailable, "Temporal at %s refuses this host (%v); renew its TEMPORAL_API_KEY or its certificate, and restart it", s.o.Temporal.Address, err)
	}
	return view.Errorf(view.CodeUnavailable, "Temporal at %s is not responding (%v); try again once it is back", s.o.Temporal.Address, err)
}

// transient reports whether a call that failed with err may succeed if it is repeated.
func transient(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || is[*serviceerror.Unavailable](err) ||
		is[*serviceerror.DeadlineExceeded](err) || is[*serviceerror.ResourceExhausted](err)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
