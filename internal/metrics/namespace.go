package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trellis-flow/trellis/internal/runs"
)

// scrapeTimeout is well within the ten seconds that Prometheus waits by default.
const scrapeTimeout = 3 * time.Second

var (
	openRuns     = prometheus.NewDesc(prefix+"runs_open", "Open runs of the namespace.", []string{"status"}, nil)
	poolCapacity = prometheus.NewDesc(prefix+"pool_capacity", "Slots of a pool.", []string{"pool"}, nil)
	poolInUse    = prometheus.NewDesc(prefix+"pool_in_use", "Slots of a pool that runs hold.", []string{"pool"}, nil)
	poolQueue    = prometheus.NewDesc(prefix+"pool_queued_runs", "Runs that want a slot of a pool, and hold none.", []string{"pool"}, nil)
)

// Namespace adds figures that are the same on every host. Each scrape asks Temporal for them.
func (m *Metrics) Namespace(service *runs.Service) { m.registry.MustRegister(namespace{service}) }

type namespace struct{ service *runs.Service }

func (namespace) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{openRuns, poolCapacity, poolInUse, poolQueue} {
		out <- d
	}
}

func (n namespace) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	gauge := func(d *prometheus.Desc, value int, label string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), label)
	}
	counts, err := n.service.CountOpen(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(openRuns, err)
	}
	for status, count := range counts {
		gauge(openRuns, count, string(status))
	}
	list, err := n.service.Pools.List(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(poolCapacity, err)
	}
	for _, pool := range list.Pools {
		queued := 0
		for _, entry := range pool.Queue {
			if entry.Holds == 0 {
				queued++
			}
		}
		gauge(poolCapacity, pool.Capacity, pool.Name)
		gauge(poolInUse, pool.InUse, pool.Name)
		gauge(poolQueue, queued, pool.Name)
	}
}
