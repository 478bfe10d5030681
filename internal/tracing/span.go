package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/trellis-flow/trellis/internal/wire"
)

// span is one that has ended. failure is its error.type, if it ended in an error.
type span struct {
	name             string
	id, parent, link wire.SpanRef
	start, end       time.Time
	attributes       []attribute.KeyValue
	failure          string
}

// send queues spans. It does not block.
func (t *Tracer) send(spans ...span) {
	for _, s := range spans {
		ctx := context.WithValue(context.Background(), givenIDs{}, spanContext(s.id))
		options := []trace.SpanStartOption{trace.WithTimestamp(s.start), trace.WithAttributes(s.attributes...)}
		if link := spanContext(s.link); link.IsValid() {
			options = append(options, trace.WithLinks(trace.Link{SpanContext: link}))
		}
		_, made := t.tracer.Start(trace.ContextWithSpanContext(ctx, spanContext(s.parent)), s.name, options...)
		if s.failure != "" {
			made.SetAttributes(semconv.ErrorTypeKey.String(s.failure))
			made.SetStatus(codes.Error, "") // a message may quote a prompt
		}
		if s.end.Before(s.start) { // by the clocks of two machines
			s.end = s.start
		}
		made.End(trace.WithTimestamp(s.end))
	}
	if len(spans) > 0 {
		select {
		case t.unsent <- struct{}{}:
		default:
		}
	}
}

// spanContext is not valid for the zero SpanRef.
func spanContext(ref wire.SpanRef) trace.SpanContext {
	traceID, _ := trace.TraceIDFromHex(ref.Trace)
	spanID, _ := trace.SpanIDFromHex(ref.Span)
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: spanID})
}

// givenIDs is the SDK's IDGenerator, and the key under which a context holds the ids that it is to give.
type givenIDs struct{}

func (g givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	given, _ := ctx.Value(g).(trace.SpanContext)
	return given.TraceID(), given.SpanID()
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
