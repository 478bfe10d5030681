// Package tracing sends runs to an OpenTelemetry collector, if the standard OTEL_* variables name one.
//
// No span is open in any process, since it may have to outlive it. The machine and the session runner say
// when one has ended, with its start and its ids, which come from the run's state; only then is it made.
package tracing

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	// queueSize has room for the spans of a wide fan-out that is cancelled all at once.
	queueSize = 32 << 10
	// closeTimeout is how long a collector can delay the end of a host.
	closeTimeout = 2 * time.Second
)

// Tracer is a host's traces. The nil Tracer traces nothing, and its hooks are nil.
// It leaves OpenTelemetry's global provider to the program that embeds the host.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	exporter *exporter
	turns    *turns

	// unsent says that there are spans in the queue.
	unsent chan struct{}
	// life ends when Close has waited long enough.
	life    context.Context
	stop    context.CancelFunc
	sending sync.WaitGroup
}

// New reads the environment, and returns nil unless that asks for traces. It connects to nothing.
func New(version string, log zerolog.Logger) (*Tracer, error) {
	if !enabled() {
		return nil, nil
	}
	if err := checkVariables(); err != nil {
		return nil, err
	}
	sampler, err := chooseSampler()
	if err != nil {
		return nil, err
	}
	host, err := resource.New(context.Background(),
		resource.WithAttributes(semconv.ServiceName("trellis"), semconv.ServiceVersion(version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be pairs such as team=search,region=eu: %w", err)
	}
	collector, err := autoexport.NewSpanExporter(context.Background())
	if err != nil {
		return nil, fmt.Errorf("reading the OTEL_EXPORTER_OTLP_* variables: %w", err)
	}
	t := &Tracer{turns: newTurns(), unsent: make(chan struct{}, 1)}
	t.life, t.stop = context.WithCancel(context.Background())
	t.exporter = &exporter{SpanExporter: collector, life: t.life, log: log}
	t.provider = sdktrace.NewTracerProvider(sdktrace.WithResource(host), sdktrace.WithSampler(sampler), sdktrace.WithIDGenerator(givenIDs{}))
	t.tracer = t.provider.Tracer("github.com/trellis-flow/trellis", trace.WithInstrumentationVersion(version), trace.WithSchemaURL(semconv.SchemaURL))
	return t, nil
}

// Start begins to send spans. What is queued dies with its host, so unless
// a delay is set, each batch goes as soon as the one before it has gone.
func (t *Tracer) Start() {
	if t == nil {
		return
	}
	var options []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(queueSize))
	}
	t.provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(t.exporter, options...))
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") != "" {
		return
	}
	t.sending.Go(func() {
		for {
			select {
			case <-t.unsent:
				_ = t.provider.ForceFlush(t.life) // the exporter logs its failures
			case <-t.life.Done():
				return
			}
		}
	})
}

// Close sends what is queued, if the collector takes it soon.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	defer time.AfterFunc(closeTimeout, t.stop).Stop()
	_ = t.provider.Shutdown(t.life) // the exporter logs its failures
	t.stop()
	t.sending.Wait()
	_ = t.exporter.Shutdown(t.life) // which the provider has not done if it was never started
}
