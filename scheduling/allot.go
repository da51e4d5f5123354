package scheduling

import (
	"cmp"
	"slices"
	"time"
)

// allotter shares a queue's tasks out among the lenders that have to start workers for them. If each started one for
// every task, pilots that are never used would hold the idle nodes of the whole federation. An allotment binds
// nothing: any lender may still offer a slot that it has.
type allotter struct {
	*core
	candidates *candidateFinder

	sources []source // is reused, to avoid allocating
}

// allotment is what the allotter knows of a ticket.
type allotment struct {
	// covered counts the tasks for which other lenders will have workers sooner, and pilots those that the lender may keep
	// waiting for busy nodes.
	covered, pilots int
	// allotted counts the workers that the lender is to start, and asked those that it was last told to start. If it was
	// told of more than are on their way, it has until dueAt to say that it has launched them.
	allotted, asked int
	dueAt           Time
}

// source is a number of workers that one lender could have at some time.
type source struct {
	ticket  *ticket
	workers int
	at      Time
}

// allot gives q's tasks to the soonest workers, whether those are starting or have idle nodes to start on.
func (al *allotter) allot(q *queue) {
	al.sources = al.sources[:0]
	lenders := 0
	for _, t := range q.tickets {
		if t.batch {
			lenders++
			al.addSources(t)
		}
	}
	if lenders == 0 {
		return
	}
	slices.SortStableFunc(al.sources, func(a, b source) int { return cmp.Compare(a.at, b.at) })
	tasks := min(q.waiting, maxWant)
	open, openToOwn := max(tasks-q.mustered(), 0), 0
	for _, s := range al.sources {
		workers := min(s.workers, open)
		s.ticket.allotted += workers
		open -= workers
		if s.workers == 0 {
			openToOwn = s.ticket.allotted + open
		}
	}
	// Each open task is allowed two pilots in all batch queues together, and one more for every five minutes of waiting.
	// The lenders share them evenly, and those that were asked first get the remainder.
	budget, place := open*(2+int((al.now-q.since)/(5*time.Minute))), 0
	for _, t := range q.tickets {
		if !t.batch {
			continue
		}
		t.covered, t.pilots = max(tasks-t.allotted-open-t.muster.Slots, 0), min((budget+lenders-1-place)/lenders, tasks)
		if t.own {
			t.covered = min(t.covered, max(tasks-openToOwn-t.muster.Slots, 0))
		}
		place++
	}
}

// worthWaitingUntil is the latest that a worker on its way may come, and not be given up for a new one with a delay.
func worthWaitingUntil(now Time, delay time.Duration) Time { return now + delay + delay/4 + answerWait }

func (al *allotter) addSources(t *ticket) {
	t.allotted = 0
	// The home may well turn such a lender's slots down, so its workers must not replace others.
	if q := t.queue; q.waiting > 0 && (q.lots[0].avoids(t.contact.site) || t.contact.isDistrustedFor(q.shape.Owner)) {
		return
	}
	add := func(workers int, at Time) {
		if workers > 0 {
			al.sources = append(al.sources, source{t, workers, at})
		}
	}
	for _, wave := range t.starting.expected(al.now) {
		add(wave.workers, wave.at)
	}
	fresh := func(delay time.Duration) Time { return worthWaitingUntil(al.now, delay) }
	if t.own {
		// The site's own lender answers at once, so it needs only to know how many tasks it is the best for.
		al.sources = append(al.sources, source{t, 0, fresh(al.batchDelay)})
		return
	}
	entry, known := al.candidates.members.view.Get(t.contact.site)
	if !known {
		return
	}
	candidate := al.candidates.describe(t.queue, entry, t.contact)
	switch {
	case al.now < t.dueAt:
		add(t.asked-t.starting.count, fresh(candidate.Start)-1)
		add(candidate.FreeSlots-t.asked+t.starting.count, fresh(candidate.Start))
	case !t.starting.isOverdue(al.now):
		add(candidate.FreeSlots, fresh(candidate.Start))
	}
}
