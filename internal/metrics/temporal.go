package metrics

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/protocol"
)

const sdkHelp = "A metric of Temporal's SDK."

// Temporal takes the SDK's metrics, under the names that Temporal's own dashboards expect.
func (m *Metrics) Temporal() client.MetricsHandler {
	all := &sdkSeries{}
	m.registry.MustRegister(all)
	return sdkHandler{all: all}
}

// sdkSeries holds one collector for each name and set of tags, since the SDK gives one name different tags at different times.
type sdkSeries struct{ byKey sync.Map }

// Describe describes nothing, which tells the registry not to expect fixed labels.
func (*sdkSeries) Describe(chan<- *prometheus.Desc) {}

func (s *sdkSeries) Collect(out chan<- prometheus.Metric) {
	for _, series := range s.byKey.Range {
		series.(prometheus.Collector).Collect(out) //nolint:forcetypeassert // find stores nothing else
	}
}

type sdkHandler struct {
	all  *sdkSeries
	tags prometheus.Labels
}

func (h sdkHandler) WithTags(tags map[string]string) client.MetricsHandler {
	merged := make(prometheus.Labels, len(h.tags)+len(tags))
	maps.Copy(merged, h.tags)
	maps.Copy(merged, tags)
	// Hosts come and go, and each has a queue.
	if hostQueue := protocol.HostQueue(""); strings.HasPrefix(merged["task_queue"], hostQueue) {
		merged["task_queue"] = strings.TrimSuffix(hostQueue, "-")
	}
	return sdkHandler{h.all, merged}
}

func find[C prometheus.Collector](h sdkHandler, name string, create func(name string) C) C {
	key := name + fmt.Sprint(h.tags) // in order of tag
	series, ok := h.all.byKey.Load(key)
	if !ok {
		series, _ = h.all.byKey.LoadOrStore(key, create(name))
	}
	return series.(C) //nolint:forcetypeassert // a name has one type
}

func (h sdkHandler) Counter(name string) client.MetricsCounter {
	return sdkCounter{find(h, name+"_total", func(name string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: sdkHelp, ConstLabels: h.tags})
	})}
}

func (h sdkHandler) Gauge(name string) client.MetricsGauge {
	return sdkGauge{find(h, name, func(name string) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts{Name: name, Help: sdkHelp, ConstLabels: h.tags})
	})}
}

func (h sdkHandler) Timer(name string) client.MetricsTimer {
	return sdkTimer{find(h, name+"_seconds", func(name string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: sdkHelp, ConstLabels: h.tags, Buckets: callBuckets})
	})}
}

type (
	sdkCounter struct{ counter prometheus.Counter }
	sdkGauge   struct{ gauge prometheus.Gauge }
	sdkTimer   struct{ histogram prometheus.Histogram }
)

func (c sdkCounter) Inc(n int64)          { c.counter.Add(float64(n)) }
func (g sdkGauge) Update(value float64)   { g.gauge.Set(value) }
func (t sdkTimer) Record(d time.Duration) { t.histogram.Observe(d.Seconds()) }
