package scheduling

import (
	"cmp"
	"slices"
	"time"

	"forage/job"
)

// Prospect is where a job stands among those that wait at its home.
type Prospect struct {
	// Place counts from 1 among its owner's jobs that wait for a slot. It is 0 if none of the job's tasks does.
	Place int
	// TasksAhead are the waiting tasks of the owner's jobs before it, and OthersTasks those of all other users.
	TasksAhead, OthersTasks int
	// Start, if above 0, is an estimate of the time until its next task starts.
	Start time.Duration
}

// Prospect gives a job's place, and an estimate of its start where one can be had. The estimate takes each task to run as long
// as those of its job have so far, or else to its time limit. It cannot see what other sites' own users will want.
func (s *Site) Prospect(now Time, id job.ID) (p Prospect) {
	s.core.now = now
	j := s.home.jobs.findOpen(id)
	if j == nil || j.foremostLot() == nil {
		return p
	}
	own := j.foremostLot()
	p.Place = 1
	var coreSecondsAhead float64
	for _, q := range s.home.queues.byKey {
		for _, l := range q.lots {
			isOwners := q.shape.Owner == j.Shape.Owner
			switch {
			case !isOwners:
				p.OthersTasks += l.queued
			case compareWaiting(l.job.place(), j.place()) < 0:
				p.TasksAhead += l.queued
				if l == l.job.foremostLot() {
					p.Place++
				}
			default:
				continue
			}
			if isOwners || l.job.Seq < j.Seq {
				coreSecondsAhead += float64(l.queued*q.shape.TotalCores()) * l.job.expectedRun(l.needs()).Seconds()
			}
		}
	}
	if r := s.home.reservations.findMade(j.Spec.Reservation); r != nil || j.gang != nil {
		if r != nil {
			p.Start = max(r.from-now, 0)
		}
	} else if first, cores := s.firstRoomFor(own); cores > 0 {
		p.Start = max(first-now, time.Second) + time.Duration(min(coreSecondsAhead/float64(cores), maxForecast.Seconds()))*time.Second
	}
	return p
}

// expectedRun is how long one of a job's tasks will probably run.
func (j *openJob) expectedRun(asked job.Needs) time.Duration {
	return min(cmp.Or(j.usualRun, asked.Time), asked.Time)
}

// release is what a running task will free, and when.
type release struct {
	at   Time
	size job.Resources
}

// firstRoomFor returns when a lender that is asked for a lot will first have room, and the cores that are known to come free
// at such lenders. Those are 0 if no lender's room can be foreseen.
func (s *Site) firstRoomFor(l *lot) (first Time, cores int) {
	first = never
	for _, t := range l.queue.tickets {
		at, freed := never, s.freeFor(l, t.contact)
		for _, r := range s.releasesAt(t.contact) {
			freed = freed.Plus(r.size)
			if freed.Covers(l.shape.Times(l.shape.Nodes)) {
				at = min(at, r.at)
			}
		}
		if t.savesUntil > s.core.now {
			at = min(at, t.savesUntil)
		}
		if at != never && t.reason+t.batchReason == "" {
			first, cores = min(first, at), cores+max(freed.Cores, l.shape.TotalCores())
		}
	}
	return first, cores
}

// freeFor returns what a lender has free on the kinds of node that fit a lot.
func (s *Site) freeFor(l *lot, c *contact) job.Resources {
	entry, known := s.home.members.view.Get(c.site)
	if !known {
		return job.Resources{}
	}
	return s.home.explainer.freeFor(&l.queue.shape, entry)
}

// releasesAt lists this home's tasks at a lender, the first to end first. At the home itself it also lists the guests.
func (s *Site) releasesAt(c *contact) (releases []release) {
	for _, a := range c.attempts {
		asked := a.asked()
		end := a.runningAt + a.task.job.expectedRun(asked)
		if end < s.core.now { // it is slower than the others of its job, and may take as long again
			end = a.runningAt + min(2*(s.core.now-a.runningAt), asked.Time)
		}
		releases = append(releases, release{end, a.task.lot.shape.Times(asked.Nodes)})
	}
	if c.site == s.core.Site {
		releases = append(releases, s.releasesOfGuests()...)
	}
	slices.SortFunc(releases, func(a, b release) int { return cmp.Compare(a.at, b.at) })
	return releases
}

func (s *Site) releasesOfGuests() (releases []release) {
	for _, w := range s.lender.workers.all {
		for _, held := range w.slots {
			if held.hasGuest() {
				releases = append(releases, release{held.until, held.demand.shape.Resources})
			}
		}
	}
	return releases
}
