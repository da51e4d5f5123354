package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"forage/internal/version"
	"forage/scheduling"
)

// Reading is a site's state at one moment.
type Reading struct {
	Name                            string
	Healthy, Batch                  bool
	DiskFree, CacheUsed, CacheLimit int64
	Transfers                       Transfers
	// Scheduler is nil while the scheduler does not answer.
	Scheduler *Scheduler
}

// Scheduler is what the scheduler knows.
type Scheduler struct {
	scheduling.Stats
	Self             scheduling.SiteID
	Lending          bool
	Cores, FreeCores int
	Others           []Site
}

// Site is another member.
type Site struct {
	Name   string
	Online bool
	// Age is the age of the site's last summary. If it has sent none, it is the time since this peer started.
	Age time.Duration
}

// Transfers are the totals of files between sites.
type Transfers struct {
	SentBytes, ReceivedBytes int64
	Transfers, Failures      int64
}

// Serve answers a scrape.
func Serve(w http.ResponseWriter, r *http.Request, counts *Counts, reading *Reading) {
	var all samples
	all.site(reading)
	all.totals(counts.snapshot(), reading.Batch)
	if reading.Scheduler != nil {
		all.scheduler(reading.Scheduler)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(all, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}
	promhttp.HandlerFor(registry, options).ServeHTTP(w, r)
}

// samples is a collector of values that are already known.
type samples []prometheus.Metric

func (samples) Describe(chan<- *prometheus.Desc) {}

func (s samples) Collect(to chan<- prometheus.Metric) {
	for _, sample := range s {
		to <- sample
	}
}

type labels = prometheus.Labels

func describe(name, help string, with labels) *prometheus.Desc {
	return prometheus.NewDesc("forage_"+name, help, nil, with)
}

type number interface{ int | int64 | float64 }

func add[N number](s *samples, kind prometheus.ValueType, name, help string, value N, with labels) {
	// Only a label that is not UTF-8 fails, and that is no reason to lose the rest.
	if sample, err := prometheus.NewConstMetric(describe(name, help, with), kind, float64(value)); err == nil {
		*s = append(*s, sample)
	}
}

func gauge[N number](s *samples, name, help string, value N, with labels) {
	add(s, prometheus.GaugeValue, name, help, value, with)
}

func counter[N number](s *samples, name, help string, value N, with labels) {
	add(s, prometheus.CounterValue, name, help, value, with)
}

func (s *samples) histogram(name, help string, h histogram, with labels) {
	counts := make(map[float64]uint64, len(buckets))
	for i, bound := range buckets {
		counts[bound] = h.within[i]
	}
	*s = append(*s, prometheus.MustNewConstHistogram(describe(name, help, with), h.count, h.sum, counts))
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (s *samples) site(r *Reading) {
	gauge(s, "info", "Names the site and the peer's version.", 1, labels{"site": r.Name, "version": version.String()})
	gauge(s, "healthy", "1 if /health finds no problem.", oneIf(r.Healthy), nil)
	gauge(s, "disk_free_bytes", "Free space in the site's directory.", r.DiskFree, nil)
	gauge(s, "cache_bytes", "Size of the files that the site keeps.", r.CacheUsed, nil)
	gauge(s, "cache_limit_bytes", "The bound on that.", r.CacheLimit, nil)
	const moved = "Bytes of files between this site and others."
	counter(s, "transfer_bytes_total", moved, r.Transfers.SentBytes, labels{"direction": "sent"})
	counter(s, "transfer_bytes_total", moved, r.Transfers.ReceivedBytes, labels{"direction": "received"})
	counter(s, "transfers_total", "Transfers, in either direction, that ended well.", r.Transfers.Transfers, nil)
	counter(s, "transfer_failures_total", "Those that did not.", r.Transfers.Failures, nil)
}

// totals writes every series even while it is 0. Otherwise Prometheus would miss the first rise of a counter.
func (s *samples) totals(t totals, batch bool) {
	counter(s, "jobs_submitted_total", "Jobs that this site has accepted.", t.submitted, nil)
	counter(s, "tickets_sent_total", "Tickets, and changes of them, sent to other sites.", t.tickets, nil)
	counter(s, "tickets_refused_total", "Other sites' tickets that this one has refused.", t.refusals, nil)
	counter(s, "offers_sent_total", "Offers made to other sites.", t.offers, nil)
	s.histogram("task_wait_seconds", "From a job's submission until each of its tasks first runs.", t.waits, nil)
	for _, role := range [...]string{own, lent, borrowed} {
		counter(s, "core_seconds_total", "Core time of attempts that have ended.", t.coreSeconds[role], labels{"role": role})
		for _, outcome := range outcomeNames {
			counter(s, "attempts_total", "Attempts that have ended.", t.attempts[ending{role, outcome}],
				labels{"role": role, "outcome": outcome})
		}
	}
	if !batch {
		return
	}
	for _, name := range commandNames {
		calls, with := t.commands[name], labels{"command": name}
		s.histogram("batch_command_seconds", "Time that calls of the batch system took.", calls.times, with)
		counter(s, "batch_command_failures_total", "Calls of the batch system that failed.", calls.failures, with)
	}
}

func (s *samples) scheduler(r *Scheduler) {
	gauge(s, "lending", "1 if the site starts other sites' tasks just now.", oneIf(r.Lending), nil)
	gauge(s, "cores", "Cores of the site.", r.Cores, nil)
	gauge(s, "free_cores", "Cores that are idle.", r.FreeCores, nil)
	gauge(s, "open_jobs", "Jobs that have not ended.", r.OpenJobs, nil)
	gauge(s, "queue_tasks", "Tasks that wait for a slot.", r.WaitingTasks, nil)
	gauge(s, "queue_cores", "Cores that those ask for.", r.WaitingCores, nil)
	gauge(s, "queue_shapes", "Shapes among them.", r.WaitingShapes, nil)
	gauge(s, "queue_longest_wait_seconds", "The longest that a shape has had tasks waiting without a break.",
		r.LongestWait.Seconds(), nil)
	gauge(s, "open_offers", "Offers that hold slots here.", r.Offers, nil)
	gauge(s, "undelivered_results", "Results that wait here for their homes.", r.Undelivered, nil)
	gauge(s, "workers", "Workers that are connected.", r.Workers, nil)
	gauge(s, "queued_pilots", "Pilots that have yet to connect.", r.QueuedPilots, nil)
	gauge(s, "machines_set_aside", "Machines that have failed tasks, and get only trials.", len(r.SetAside), nil)
	for _, machine := range r.SetAside {
		gauge(s, "machine_failures", "Failures in a row of each machine that is set aside.", machine.Failures,
			labels{"machine": machine.Machine})
	}
	var sum scheduling.Flow
	for site, flow := range r.Flows {
		if site != r.Self {
			sum.Lent, sum.Borrowed = sum.Lent+flow.Lent, sum.Borrowed+flow.Borrowed
			sum.TicketsHere, sum.TicketsThere = sum.TicketsHere+flow.TicketsHere, sum.TicketsThere+flow.TicketsThere
		}
	}
	for role, attempts := range map[string]int{own: r.Flows[r.Self].Borrowed, lent: sum.Lent, borrowed: sum.Borrowed} {
		gauge(s, "open_attempts", "Attempts that have not ended.", attempts, labels{"role": role})
	}
	for where, tickets := range map[string]int{"here": sum.TicketsHere, "elsewhere": sum.TicketsThere} {
		gauge(s, "tickets", "Other sites' tickets here, and this site's elsewhere.", tickets, labels{"held": where})
	}
	for _, site := range r.Others {
		gauge(s, "site_online", "1 if another member is online.", oneIf(site.Online), labels{"site": site.Name})
		gauge(s, "gossip_age_seconds", "Age of another member's last summary.", site.Age.Seconds(), labels{"site": site.Name})
	}
}
