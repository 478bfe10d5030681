package traces

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// TestMain keeps a developer's own collector out of the tests. They set the variables, so none is parallel.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// span has its resource's attributes among its own.
type span struct {
	name, trace, id, parent string
	links                   []string
	start, end              time.Time
	attributes              map[string]string
}

type spans []span

// collector takes OTLP on loopback.
type collector struct {
	otlp.UnimplementedTraceServiceServer

	mu    sync.Mutex
	spans spans
	// raw is all that it was sent, and key the last header of that name.
	raw []byte
	key string
}

// collect starts a collector, and sets the variables that send spans to it.
func collect(t *testing.T, protocol string) *collector {
	t.Helper()
	c := &collector{}
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		server := grpc.NewServer()
		otlp.RegisterTraceServiceServer(server, c)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
	} else {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var request otlp.ExportTraceServiceRequest
			if body, err := io.ReadAll(r.Body); err == nil && assert.Equal(t, "/v1/traces", r.URL.Path) && assert.NoError(t, proto.Unmarshal(body, &request)) {
				c.take(&request, r.Header.Get("key"))
			}
		}))
		t.Cleanup(server.Close)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	return c
}

func (c *collector) Export(ctx context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.take(request, strings.Join(metadata.ValueFromIncomingContext(ctx, "key"), ""))
	return &otlp.ExportTraceServiceResponse{}, nil
}

func (c *collector) take(request *otlp.ExportTraceServiceRequest, key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	raw, _ := proto.Marshal(request)
	c.raw, c.key = append(c.raw, raw...), key
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, from := range scope.Spans {
				s := span{
					name: from.Name, trace: hex.EncodeToString(from.TraceId), id: hex.EncodeToString(from.SpanId), parent: hex.EncodeToString(from.ParentSpanId),
					start: time.Unix(0, int64(from.StartTimeUnixNano)), end: time.Unix(0, int64(from.EndTimeUnixNano)), attributes: map[string]string{},
				}
				for _, a := range slices.Concat(resource.Resource.Attributes, from.Attributes) {
					s.attributes[a.Key] = text(a.Value)
				}
				for _, link := range from.Links {
					s.links = append(s.links, hex.EncodeToString(link.SpanId))
				}
				c.spans = append(c.spans, s)
			}
		}
	}
}

func text(value *commonpb.AnyValue) string {
	switch v := value.Value.(type) {
	case *commonpb.AnyValue_IntValue:
		return fmt.Sprint(v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		return fmt.Sprint(v.DoubleValue)
	}
	return value.GetStringValue()
}

func (c *collector) all() spans {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

func (all spans) where(keep func(span) bool) spans {
	return slices.DeleteFunc(slices.Clone(all), func(s span) bool { return !keep(s) })
}

func (all spans) named(name string) spans {
	return all.where(func(s span) bool { return s.name == name })
}

func (all spans) ofRun(id string) spans {
	return all.where(func(s span) bool { return s.attributes["trellis.run.id"] == id })
}

func (all spans) one(t *testing.T, name string) span {
	t.Helper()
	require.Len(t, all.named(name), 1, name)
	return all.named(name)[0]
}

// tree draws spans with their outcomes. It requires them to be one whole trace, with no span twice.
func (all spans) tree(t *testing.T) string {
	t.Helper()
	all = slices.SortedStableFunc(slices.Values(all), func(a, b span) int { return a.start.Compare(b.start) })
	drawing, drawn := "\n", map[string]bool{}
	var draw func(parent, indent string)
	draw = func(parent, indent string) {
		for _, s := range all.where(func(s span) bool { return s.parent == parent && s.trace == all[0].trace }) {
			drawing, drawn[s.id] = drawing+indent+s.name+": "+s.attributes["trellis.outcome"]+"\n", true
			draw(s.id, indent+"  ")
		}
	}
	draw("", "")
	require.Len(t, all, len(drawn), "some spans are repeated, or are not in this tree:%s", drawing)
	return drawing
}
