package blob

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/minio/minio-go/v7"
	"github.com/rs/zerolog"
)

const (
	// A probe is as large as the largest write that has failed, within these bounds, since a smaller one may still fit.
	minProbe, maxProbe = 16 << 10, 16 << 20
	// probeInterval is how long a probe that succeeded stands, unless a write fails.
	probeInterval = time.Second
	// missingTTL outlasts the pause between two tries of a blocked task.
	missingTTL = time.Minute
)

// Monitor is a Store that keeps track of its failures, for the readiness probe.
type Monitor struct {
	Store
	log zerolog.Logger
	// missing has the time at which each blob, by run and hash, was last found missing or damaged.
	missing *lru.Cache[[2]string, time.Time]

	mu sync.Mutex
	// failedSize is the largest write that has failed since probed, when a probe last succeeded.
	failedSize int
	probed     time.Time
}

// NewMonitor returns a Monitor that logs each blob that is missing or damaged.
func NewMonitor(store Store, log zerolog.Logger) *Monitor {
	missing, _ := lru.New[[2]string, time.Time](1024) // fails only for a size below 1
	return &Monitor{Store: store, log: log, missing: missing}
}

// Put implements Store.
func (m *Monitor) Put(ctx context.Context, run string, data []byte) (string, error) {
	hash, err := m.Store.Put(ctx, run, data)
	if errors.Is(err, ErrFault) && ctx.Err() == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.failedSize, m.probed = max(m.failedSize, len(data)), time.Time{}
	}
	return hash, err
}

// Get implements Store.
func (m *Monitor) Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error) {
	data, err := m.Store.Get(ctx, run, hash, offset, size)
	if key := [2]string{run, hash}; err == nil {
		m.missing.Remove(key)
	} else if errors.Is(err, ErrMissing) && !strings.HasPrefix(run, ".") {
		if seen, _ := m.missing.Get(key); time.Since(seen) > missingTTL {
			m.log.Error().Err(err).Str("run", run).Msg("cannot read a blob")
		}
		m.missing.Add(key, time.Now())
	}
	return data, err
}

// Missing reports whether a run's blob was missing or damaged when it was last read, within the last minute.
func (m *Monitor) Missing() bool {
	return slices.ContainsFunc(m.missing.Values(), func(seen time.Time) bool { return time.Since(seen) <= missingTTL })
}

// Probe fails unless the store takes a write. A host makes one call at a time.
func (m *Monitor) Probe(ctx context.Context, host string) error {
	m.mu.Lock()
	size, fresh := m.failedSize, time.Since(m.probed) < probeInterval
	m.mu.Unlock()
	if fresh {
		return nil
	}
	dir := ".probe-" + host
	_, err := m.Store.Put(ctx, dir, make([]byte, min(max(size, minProbe), maxProbe)))
	if err = errors.Join(err, m.Delete(ctx, dir)); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failedSize == size {
		m.failedSize, m.probed = 0, time.Now()
	}
	return nil
}

// Cause says why a store failed, without its path or address, for a reader who has shown no token.
func Cause(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if refusal, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return "its server answers " + refusal.Code
	}
	switch {
	case errors.Is(err, errGone):
		return errGone.Error()
	case errors.Is(err, errNoCredentials):
		return errNoCredentials.Error()
	case errors.Is(err, ErrMissing):
		return "the blob that ties it to the namespace is missing or damaged"
	case errors.Is(err, context.DeadlineExceeded):
		return "it does not answer"
	}
	return "it cannot be reached"
}
