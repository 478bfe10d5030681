package tracing

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// warnEvery is the least time between two warnings of lost spans.
const warnEvery = 10 * time.Minute

// exporter puts failures into the host's log, and seldom. The SDK would print each to standard error.
// The batch processor makes one call of ExportSpans at a time.
type exporter struct {
	sdktrace.SpanExporter
	life context.Context
	log  zerolog.Logger

	// lost counts the spans that no line has told of. failing says that the last line was a warning.
	lost    int
	failing bool
	warned  time.Time

	shutdown sync.Once
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	switch err := e.SpanExporter.ExportSpans(ctx, spans); {
	case err != nil:
		if e.lost += len(spans); time.Since(e.warned) >= warnEvery {
			e.log.Warn().Err(err).Int("lost", e.lost).Msg("cannot send spans to the collector; runs go on without them")
			e.lost, e.failing, e.warned = 0, true, time.Now()
		}
	case e.failing:
		e.log.Info().Int("lost", e.lost).Msg("the collector takes spans again")
		e.lost, e.failing = 0, false
	}
	return nil
}

func (e *exporter) Shutdown(ctx context.Context) (err error) {
	e.shutdown.Do(func() { err = e.SpanExporter.Shutdown(ctx) })
	return err
}
