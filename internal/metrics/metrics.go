// Package metrics measures a host for Prometheus. It wraps the host's parts, which know nothing of it.
//
// Labels hold the names of workflows, nodes and pools, and fixed words: never an id, or text from a run.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// The buckets, in seconds, for calls and for work, which may take hours.
var (
	callBuckets = []float64{.001, .005, .025, .1, .5, 2.5, 10, 60}
	workBuckets = []float64{.005, .025, .1, .5, 2.5, 10, 60, 300, 1800, 10800}
)

// Metrics is those of one host. Each method that wraps a part is called at most once.
type Metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory
}

// New returns metrics that so far cover the process.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m := &Metrics{registry: registry, factory: promauto.With(registry)}
	m.gauge("build_info", "Always 1.", "version").WithLabelValues(version).Set(1)
	return m
}

const prefix = "trellis_"

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return m.factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

func (m *Metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return m.factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return m.factory.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
}

// Handler serves the metrics, to anyone. Those that cannot be gathered are left out.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, Registry: m.registry})
}

// Requests counts the requests that next serves.
func (m *Metrics) Requests(next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.counter("http_requests_total", "HTTP requests that this host has answered.", "method", "code"), next)
}
