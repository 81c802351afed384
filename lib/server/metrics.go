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
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/files"
)

type metrics struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	refusals  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMetrics(hub *sockets.Hub, d *data, payer directory.Payer) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "shinedm_connections", Help: "Open WebSockets."}, func() float64 { return float64(hub.Count()) })
	gauge := func(name, help string, labels prometheus.Labels, read func(context.Context) (int64, error)) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			n, err := read(context.Background())
			if err != nil {
				return math.NaN()
			}
			return float64(n)
		})
	}
	for _, state := range []string{"waiting", "parked"} {
		gauge("shinedm_jobs", "Forwards, pushes and erasures that are not done.", prometheus.Labels{"state": state}, func(ctx context.Context) (int64, error) {
			count, err := d.store.CountJobs(ctx, state == "parked")
			return int64(count), err
		})
	}
	const storedHelp = "Bytes in the database, and in attachments."
	gauge("shinedm_stored_bytes", storedHelp, prometheus.Labels{"kind": "database"}, d.store.Size)
	gauge("shinedm_stored_bytes", storedHelp, prometheus.Labels{"kind": "files"}, func(ctx context.Context) (size int64, err error) {
		err = d.blobs.List(ctx, func(info files.Info) error {
			size += info.Size
			return nil
		})
		return size, err
	})
	gauge("shinedm_free_bytes", "Free space on the data directory's disk.", nil, func(context.Context) (int64, error) { return d.blobs.FreeSpace() })
	if payer != nil {
		gauge("shinedm_payer_lamports", "The balance of the wallet that pays on Solana.", nil, func(ctx context.Context) (int64, error) {
			lamports, err := payer.Balance(ctx)
			return int64(lamports), err
		})
	}
	return &metrics{
		registry: registry,
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: "shinedm_requests_total", Help: "Replies, by op and status."}, []string{"op", "status"}),
		refusals: add.NewCounterVec(prometheus.CounterOpts{Name: "shinedm_refusals_total", Help: "Refused requests and uploads, by cause."}, []string{"code"}),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "shinedm_request_seconds", Help: "Time from a request to its reply.", Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}, []string{"op"}),
	}
}

func (m *metrics) observe(op string, status int, code string, took time.Duration) {
	if code != "" {
		m.refused(code)
	}
	m.requests.WithLabelValues(op, strconv.Itoa(status)).Inc()
	m.durations.WithLabelValues(op).Observe(took.Seconds())
}

func (m *metrics) refused(code string) { m.refusals.WithLabelValues(code).Inc() }

func (m *metrics) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	return mux
}
