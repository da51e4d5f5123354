package monitor

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"forage/internal/peer/engine"
	"forage/internal/peer/metrics"
	"forage/internal/peer/web"
	"forage/internal/site/machine"
)

// Listen serves /metrics and /health until ctx ends, if the admin has given them a port.
func (m *Monitor) Listen(ctx context.Context, log *slog.Logger) error {
	live := m.Settings.Live
	if live.Started.Web.MetricsListen == "" {
		return nil
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", m.ServeMetrics)
	mux.HandleFunc("GET /health", m.serveHealth)
	if _, err := web.Serve(ctx, live.Started.Web.MetricsListen, mux, log); err != nil {
		return fmt.Errorf("%w; free that port, or change web.metrics_listen in %s", err, live.Dir.Config())
	}
	return nil
}

func (m *Monitor) serveHealth(w http.ResponseWriter, r *http.Request) {
	if problems := m.Problems(r.Context()); len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n")
	}
}

// ServeMetrics answers in Prometheus's format.
func (m *Monitor) ServeMetrics(w http.ResponseWriter, request *http.Request) {
	r := m.read(request.Context())
	all := metrics.Reading{Name: m.Credentials.Name, Healthy: len(r.problems) == 0, Batch: m.Batch != nil}
	if r.status != nil {
		all.Scheduler = schedulerMetrics(r.status)
	}
	all.DiskFree, _ = machine.FreeDisk(m.Settings.Live.Dir.Private())
	all.CacheUsed, all.CacheLimit = m.Files.Cache.Usage()
	all.Transfers = metrics.Transfers(m.Files.Curator.Transfer.Totals())
	metrics.Serve(w, request, m.Counts, &all)
}

func schedulerMetrics(status *engine.Status) *metrics.Scheduler {
	self := status.Self
	s := &metrics.Scheduler{
		Stats: status.Stats, Self: self.Site, Cores: self.Cores(), FreeCores: max(self.FreeCores(), 0),
		Lending: !self.Closed && self.Cores() > 0,
	}
	for _, member := range status.Others {
		// A summary from before the start is at least as old as this run of the peer.
		age := status.Uptime
		if member.Age != nil {
			age = min(*member.Age, age)
		}
		s.Others = append(s.Others, metrics.Site{Name: member.Name, Online: member.Online, Age: age})
	}
	return s
}
