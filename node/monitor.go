package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/metrics"
	"forage/internal/peer/server"
	"forage/internal/peer/web"
	"forage/internal/site/doctor"
	"forage/internal/site/machine"
	"forage/internal/version"
	"forage/scheduling"
)

// loopPatience is how long the scheduler may take to answer before the site counts as unhealthy.
const loopPatience = 5 * time.Second

// monitor shows the site to people and to Prometheus.
type monitor struct {
	node      *node
	counts    metrics.Counts
	driver    *metrics.Driver // nil without a batch system
	dashboard dashboard
}

// observe runs on the loop.
func (m *monitor) observe(out *scheduling.Output) { m.counts.Observe(m.node.self, out, time.Now()) }

func (m *monitor) serverOptions() server.MonitorOptions {
	return server.MonitorOptions{Status: m.status, Problems: m.problems, Metrics: m.scrape, Examine: m.examine, SignIn: m.dashboard.signIn}
}

// serve opens the ports that the admin has fixed.
func (m *monitor) serve(ctx context.Context, n *node, api http.Handler) error {
	if err := m.dashboard.start(ctx, n, api); err != nil || n.config.Web.MetricsListen == "" {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", m.scrape)
	mux.HandleFunc("GET /health", m.health)
	if _, err := web.Serve(ctx, n.config.Web.MetricsListen, mux, n.log); err != nil {
		return fmt.Errorf("%w; free that port, or change web.metrics_listen in %s", err, n.dir.Config())
	}
	return nil
}

// read asks the scheduler. Unlike a decision it gives up on a loop that stands still.
func (m *monitor) read(ctx context.Context) (*metrics.Scheduler, error) {
	l := &m.node.loop
	if reason := l.stalled.Load(); reason != nil {
		return nil, fmt.Errorf("the store cannot be written: %w", *reason)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, loopPatience, errors.New("the scheduler does not answer; see whether the site's disk hangs"))
	defer cancel()
	answer := make(chan *metrics.Scheduler, 1)
	select {
	case l.events <- event{apply: func(s *scheduling.Site, now scheduling.Time) { answer <- m.readOnLoop(s, now) }}:
	case <-ctx.Done():
	}
	select {
	case reading := <-answer:
		return reading, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *monitor) readOnLoop(s *scheduling.Site, now scheduling.Time) *metrics.Scheduler {
	sites := s.Sites(now)
	self := sites[0]
	reading := &metrics.Scheduler{Stats: s.Stats(now), Self: m.node.self, Cores: self.Cores(), FreeCores: max(self.FreeCores(), 0)}
	reading.Lending = !self.Closed && reading.Cores > 0
	for _, site := range sites[1:] {
		reading.Others = append(reading.Others, metrics.Site{Name: site.Name, Online: s.Reachable(now, site), Age: now - max(site.At, 0)})
	}
	return reading
}

// judge lists what keeps the site from its work. Other sites' troubles are not among that.
func (m *monitor) judge(reading *metrics.Scheduler, readErr error) []string {
	n, faults := m.node, []error{readErr}
	if err := n.checkRoom(); err != nil {
		faults = append(faults, fmt.Errorf("the site takes no new work: %w", err))
	}
	if m.driver != nil && m.driver.Silent() != nil {
		faults = append(faults, fmt.Errorf("the batch system does not answer: %w", m.driver.Silent()))
	}
	if reading != nil && reading.Workers == 0 && n.config.Machine.Cores > 0 {
		faults = append(faults, errors.New("no worker runs on the peer's machine; the peer's log says why"))
	}
	problems := []string{}
	for _, fault := range append(faults, n.network.mesh.Standing()) {
		if fault != nil {
			problems = append(problems, fault.Error())
		}
	}
	return problems
}

func (m *monitor) problems(ctx context.Context) []string { return m.judge(m.read(ctx)) }

func (m *monitor) health(w http.ResponseWriter, r *http.Request) {
	if problems := m.problems(r.Context()); len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (m *monitor) scrape(w http.ResponseWriter, r *http.Request) {
	n := m.node
	scheduler, err := m.read(r.Context())
	reading := metrics.Reading{Name: n.credentials.Name, Healthy: len(m.judge(scheduler, err)) == 0, Batch: m.driver != nil, Scheduler: scheduler}
	reading.DiskFree, _ = machine.FreeDisk(n.dir.Private())
	reading.CacheUsed, reading.CacheLimit = n.cache.Usage()
	reading.Transfers = metrics.Transfers(n.network.transfer.Totals())
	metrics.Serve(w, r, &m.counts, &reading)
}

func (m *monitor) status(ctx context.Context) (api.Status, error) {
	reading, err := m.read(ctx)
	status := api.Status{Version: version.String(), StartedAt: m.node.loop.start, Problems: m.judge(reading, err), Flows: []api.Flow{}}
	if err != nil {
		return status, ctx.Err()
	}
	status.OpenJobs, status.WaitingTasks, status.OwnTasks = reading.OpenJobs, reading.WaitingTasks, reading.Flows[m.node.self].Borrowed
	ended := m.counts.Ended()
	sites := slices.AppendSeq(slices.Collect(maps.Keys(ended)), maps.Keys(reading.Flows))
	slices.Sort(sites)
	for _, site := range slices.Compact(sites) {
		if flow := reading.Flows[site]; site != m.node.self {
			status.Flows = append(status.Flows, api.Flow{
				Site: m.node.network.siteName(site), ID: string(site), Lent: flow.Lent, Borrowed: flow.Borrowed,
				TicketsHere: flow.TicketsHere, TicketsThere: flow.TicketsThere, LentEnded: ended[site].Lent, BorrowedEnded: ended[site].Borrowed,
			})
		}
	}
	slices.SortStableFunc(status.Flows, func(a, b api.Flow) int { return cmp.Compare(a.Site, b.Site) })
	return status, nil
}

func (m *monitor) examine(ctx context.Context) api.Examination {
	n := m.node
	n.network.settled(ctx)
	reading, err := m.read(ctx)
	peer := doctor.Peer{
		Dir: n.dir, Started: n.config, Current: n.settings(), Review: n.review, Mesh: n.network.mesh, Driver: n.workers.driver,
		Problems: m.judge(reading, err), Unknown: err,
	}
	if err == nil {
		for _, site := range reading.Others {
			if site.Online {
				peer.Online++
			}
		}
	}
	return peer.Examine(ctx)
}
