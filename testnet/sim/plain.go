package sim

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// plainSite is a site of the baselines: one queue, served in order with EASY backfilling.
type plainSite struct {
	e       *experiment
	index   int
	off     bool
	free    int
	queue   []int
	backlog int // cores
	running []*plainRun
	freed   func() // called when a job ends
}

type plainRun struct {
	job   int
	until time.Duration // by its limit
	lost  bool
}

// reservation is when the first blocked job will fit, and how many cores will be spare then.
type reservation struct {
	at    time.Duration
	spare int
}

var noReservation = reservation{at: math.MaxInt64}

func newPlainSites(e *experiment, freed func(*plainSite)) []*plainSite {
	sites := make([]*plainSite, len(e.Sites))
	for i := range sites {
		s := &plainSite{e: e, index: i, free: e.Sites[i].Cores}
		s.freed, sites[i] = func() { freed(s) }, s
	}
	return sites
}

func (s *plainSite) size() int { return s.e.Sites[s.index].Cores }

func (s *plainSite) enqueue(job int) {
	s.queue, s.backlog = append(s.queue, job), s.backlog+s.e.Jobs[job].Cores
	s.e.queued[s.index]++
}

func (s *plainSite) dequeue(at int) int {
	job := s.queue[at]
	// Closing the gap from the front costs little, since the oldest jobs leave most often.
	copy(s.queue[1:], s.queue[:at])
	s.queue, s.backlog = s.queue[1:], s.backlog-s.e.Jobs[job].Cores
	s.e.queued[s.index]--
	return job
}

// serve starts what it can of the site's own queue, and returns the reservation for the first job that is blocked.
func (s *plainSite) serve() reservation {
	held := noReservation
	for at := 0; at < len(s.queue) && s.free > 0; {
		job := s.queue[at]
		if s.admits(job, &held) {
			s.start(s.dequeue(at))
			continue
		}
		if cores := s.e.Jobs[job].Cores; held == noReservation && cores <= s.size() {
			held = s.reserve(cores)
		}
		at++
	}
	return held
}

// admits reports whether a job fits without delaying the reservation, and if so takes its cores from the spare ones.
func (s *plainSite) admits(job int, held *reservation) bool {
	j := &s.e.Jobs[job]
	switch {
	case j.Cores > s.free:
		return false
	case s.e.now+s.e.Sites[s.index].BatchDelay+j.Limit <= held.at:
		return true
	case j.Cores <= held.spare:
		held.spare -= j.Cores
		return true
	}
	return false
}

func (s *plainSite) reserve(cores int) reservation {
	slices.SortStableFunc(s.running, func(a, b *plainRun) int { return cmp.Compare(a.until, b.until) })
	free, at := s.free, s.e.now
	for _, run := range s.running {
		if free >= cores && run.until > at {
			break
		}
		free, at = free+s.e.Jobs[run.job].Cores, run.until
	}
	return reservation{at, free - cores}
}

func (s *plainSite) start(job int) {
	e := s.e
	j, delay := &e.Jobs[job], e.Sites[s.index].BatchDelay
	run := &plainRun{job: job, until: e.now + delay + j.Limit}
	s.free, s.running = s.free-j.Cores, append(s.running, run)
	e.records[job].Starts++
	e.after(delay+j.Run, func() {
		if !run.lost {
			s.free += j.Cores
			s.running = slices.DeleteFunc(s.running, func(other *plainRun) bool { return other == run })
			e.finished(job, s.index)
			s.freed()
		}
	})
}

// switchOff returns the jobs that were running.
func (s *plainSite) switchOff() (lost []int) {
	for _, run := range s.running {
		run.lost, lost = true, append(lost, run.job)
	}
	s.off, s.free, s.running = true, 0, nil
	return lost
}

func (s *plainSite) switchOn() { s.off, s.free = false, s.size() }
