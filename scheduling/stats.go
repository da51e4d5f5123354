package scheduling

import "time"

// Stats is a site's state in numbers.
type Stats struct {
	OpenJobs, WaitingTasks, WaitingCores, WaitingShapes int
	// LongestWait is the longest that one shape has had tasks waiting, without a break.
	LongestWait time.Duration
	// Offers are open at this lender, and Undelivered results wait here for their homes.
	Offers, Undelivered int
	// Workers are connected, and QueuedPilots have yet to connect.
	Workers, QueuedPilots int
	// SetAside are the machines that get no tasks but trials.
	SetAside []SetAside
	// PilotProblems say for whom pilots keep failing, and why.
	PilotProblems []string
	// Flows has every site with which there is work in hand, this one included.
	Flows map[SiteID]Flow
}

// Flow is the work in hand between this site and one other.
type Flow struct {
	Lent, Borrowed            int // attempts
	TicketsHere, TicketsThere int
}

// OpenJobs counts the jobs that the site keeps in memory.
func (s *Site) OpenJobs() int { return len(s.home.jobs.byID) }

// Stats counts by shape, site and worker, and so takes no longer with more jobs.
func (s *Site) Stats(now Time) Stats {
	h, l := s.home, s.lender
	stats := Stats{
		OpenJobs: s.OpenJobs(), WaitingCores: h.queues.backlog, WaitingShapes: len(h.queues.byKey),
		Offers: len(l.offers.byID), QueuedPilots: len(l.pilots.awaited), SetAside: l.health.list(now), Flows: map[SiteID]Flow{},
		PilotProblems: l.pilots.trouble.problems(now),
	}
	for _, q := range h.queues.byKey {
		stats.WaitingTasks += q.waiting
		stats.LongestWait = max(stats.LongestWait, now-q.since)
	}
	for _, w := range l.workers.all {
		if w.up {
			stats.Workers++
		}
	}
	for site, c := range h.contacts.bySite {
		if len(c.attempts)+len(c.tickets) > 0 {
			stats.Flows[site] = Flow{Borrowed: len(c.attempts), TicketsThere: len(c.tickets)}
		}
	}
	for _, b := range l.borrowers.byKey {
		stats.Undelivered += b.unacknowledged
		flow := stats.Flows[b.party]
		flow.Lent, flow.TicketsHere = flow.Lent+len(b.loans)-b.unacknowledged, flow.TicketsHere+len(b.requests)
		if flow != (Flow{}) {
			stats.Flows[b.party] = flow
		}
	}
	return stats
}
