package server

import (
	"context"
	"math"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shine-dm/shinedm/lib/server/sockets"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

type metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMetrics(hub *sockets.Hub, db *sqlite.Store) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "shinedm_connections", Help: "Open WebSockets."}, func() float64 { return float64(hub.Count()) })
	for _, state := range []string{"waiting", "parked"} {
		opts := prometheus.GaugeOpts{Name: "shinedm_jobs", Help: "Forwards, pushes and erasures that are not done.", ConstLabels: prometheus.Labels{"state": state}}
		add.NewGaugeFunc(opts, func() float64 {
			count, err := db.CountJobs(context.Background(), state == "parked")
			if err != nil {
				return math.NaN()
			}
			return float64(count)
		})
	}
	return &metrics{
		registry: registry,
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: "shinedm_requests_total", Help: "Replies, by op and status."}, []string{"op", "status"}),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "shinedm_request_seconds", Help: "Time from a request to its reply.", Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}, []string{"op"}),
	}
}

func (m *metrics) observe(op string, status int, took time.Duration) {
	m.requests.WithLabelValues(op, strconv.Itoa(status)).Inc()
	m.durations.WithLabelValues(op).Observe(took.Seconds())
}

func (m *metrics) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	return mux
}
