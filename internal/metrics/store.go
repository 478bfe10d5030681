package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trellis-flow/trellis/internal/blob"
)

// Store measures the calls that runs make to the blob store.
func (m *Metrics) Store(next blob.Store) blob.Store {
	return store{
		Store:    next,
		failures: m.counter("blob_failures_total", "Calls for which the blob store failed, or lacked a blob.", "operation"),
		duration: m.histogram("blob_duration_seconds", "Calls to the blob store by the time that they took.", callBuckets, "operation"),
	}
}

type store struct {
	blob.Store
	failures *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func (s store) observe(ctx context.Context, operation string, began time.Time, err *error) {
	s.duration.WithLabelValues(operation).Observe(time.Since(began).Seconds())
	failures := s.failures.WithLabelValues(operation) // a rate needs the zero too
	if ctx.Err() == nil && (errors.Is(*err, blob.ErrMissing) || errors.Is(*err, blob.ErrFault)) {
		failures.Inc()
	}
}

func (s store) Put(ctx context.Context, run string, data []byte) (_ string, err error) {
	defer s.observe(ctx, "put", time.Now(), &err)
	return s.Store.Put(ctx, run, data)
}

func (s store) Get(ctx context.Context, run, hash string, offset, size int64) (_ []byte, err error) {
	defer s.observe(ctx, "get", time.Now(), &err)
	return s.Store.Get(ctx, run, hash, offset, size)
}

func (s store) Append(ctx context.Context, run, stream string, lines ...[]byte) (err error) {
	defer s.observe(ctx, "append", time.Now(), &err)
	return s.Store.Append(ctx, run, stream, lines...)
}

func (s store) Read(ctx context.Context, run, stream, cursor string, limit int) (_ []blob.Line, err error) {
	defer s.observe(ctx, "read", time.Now(), &err)
	return s.Store.Read(ctx, run, stream, cursor, limit)
}
