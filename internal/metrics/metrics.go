// Package metrics serves a daemon's state to Prometheus. No label names a table.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/state/history"
)

// jobLabel is not "job", which Prometheus keeps for its own scrape jobs.
const jobLabel = "job_name"

// Metrics counts steps as they end. All else is read when it is scraped.
type Metrics struct {
	steps     *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// New returns metrics that have seen no step.
func New() *Metrics {
	return &Metrics{
		steps: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "maintd_steps_total", Help: "Steps that a reader has ended.",
		}, []string{jobLabel, "server", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "maintd_step_duration_seconds", Help: "How long the steps that were done took.",
			Buckets: []float64{0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600},
		}, []string{jobLabel, "server", "kind"}),
	}
}

// StepEnded counts a step.
func (m *Metrics) StepEnded(s history.Step) {
	m.steps.WithLabelValues(s.Job, s.Server, string(s.Outcome)).Inc()
	if s.Outcome == history.Done {
		m.durations.WithLabelValues(s.Job, s.Server, s.Kind).Observe(s.Elapsed().Seconds())
	}
}

// Handler answers scrapes. If read fails so does the scrape, rather than look healthy.
func (m *Metrics) Handler(read func() (overview.Overview, error)) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.steps, m.durations, fleet{read},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
