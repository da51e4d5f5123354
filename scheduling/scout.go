package scheduling

import (
	"slices"

	"forage/job"
)

// maxScouted bounds the tickets at one lender of the queues that have no seat.
const maxScouted = maxSeats / 2

// scout sends tickets to lenders that have room now. It needs no seat for that, so a job that can run is found at once
// however many others are blocked. It starts either from a queue, or from news of a lender.
type scout struct {
	*core
	members    *members
	contacts   *contactTable
	tickets    *ticketSender
	candidates *candidateFinder
	seats      *seatTable
	musterer   *musterer

	noticed []SiteID // have yet to be looked at
	timer   timer
	// inVain has the last look at each lender that found nothing, while there are more queues than seats.
	inVain map[SiteID]look
}

// look is what a lender had free at some time.
type look struct {
	free  job.Resources
	saved int
	at    Time
}

// Notice makes waiting shapes look at what one site has free, after a new summary of it.
func (s *Site) Notice(now Time, site SiteID) {
	s.core.now = now
	s.home.scout.noticeGossip(site)
}

// noticeGossip acts on a summary only by chance if many homes have a backlog, since all of them hear the same news.
func (sc *scout) noticeGossip(site SiteID) {
	view := sc.members.view
	if entry, known := view.Get(site); known && len(sc.seats.claimants) > 0 {
		answers := 2 + min(max(entry.FreeCores(), 0), maxWant)
		if view.backlogged <= answers || sc.rand.IntN(view.backlogged) < answers {
			sc.notice(site, &entry.Load)
		}
	}
}

// notice has a lender looked at, if a load of its shows free cores. The load may be nil.
func (sc *scout) notice(site SiteID, load *Load) {
	if load == nil || load.FreeCores() == 0 || len(sc.seats.claimants) == 0 || site == sc.Site {
		return
	}
	if !slices.Contains(sc.noticed, site) {
		sc.noticed = append(sc.noticed, site)
	}
	if sc.seats.areTooFew() {
		sc.timers.setBy(&sc.timer, sc.now+reseatWait) // a look is costly then, so it waits for more news
	} else {
		sc.timers.setBy(&sc.timer, sc.now)
	}
}

func (sc *scout) lookAtNoticed() {
	queues := sc.seats.inOrder()
	if !sc.seats.areTooFew() {
		clear(sc.inVain)
	}
	for _, site := range sc.noticed {
		if entry, known := sc.members.view.Get(site); known {
			sc.lookAt(entry, queues)
		}
	}
	sc.noticed = sc.noticed[:0]
}

// lookAt sends a lender tickets for the foremost queues that fit in its free cores.
func (sc *scout) lookAt(entry Entry, queues []*queue) {
	load, _ := sc.contacts.bySite[entry.Site].freshestLoad(entry)
	seen := look{saved: load.Saved, at: sc.now}
	for _, free := range load.Free {
		seen.free = seen.free.Plus(free)
	}
	last, looked := sc.inVain[entry.Site]
	if looked && last.free.Covers(seen.free) && last.saved <= seen.saved && sc.now < last.at+reconsiderEvery {
		return
	}
	cores, found := seen.free.Cores, false
	for i := 0; i < len(queues) && cores > 0; i++ {
		q := queues[i]
		if q.shape.TotalCores() > cores {
			continue
		}
		if c := sc.contacts.bySite[entry.Site]; c != nil && q.ticketAt(c) != nil && q.ticketAt(c).covered > 0 {
			sc.tickets.queues.review(q) // so that the lender may be allotted more
		}
		if candidate, isFree := sc.candidates.describeIfFree(q, entry); isFree && sc.isWorthAsking(q, &candidate) {
			found = true
			cores -= sc.ask(q, &candidate) * q.shape.TotalCores()
		}
	}
	delete(sc.inVain, entry.Site)
	if !found && sc.seats.areTooFew() {
		sc.inVain[entry.Site] = seen
	}
}

// isWorthAsking leaves out the copying of large inputs, which the asker decides, and queues that will soon be served.
func (sc *scout) isWorthAsking(q *queue, candidate *Candidate) bool {
	if candidate.cost.lacks && (candidate.cost.time >= cheapFetch || slices.ContainsFunc(q.data, sc.candidates.replicas.isMissing)) {
		return false
	}
	uncovered := q.waiting
	for _, t := range q.tickets {
		if !t.answered {
			uncovered--
		}
		for _, wave := range t.starting.expected(sc.now) {
			if wave.at < worthWaitingUntil(sc.now, candidate.Start) {
				uncovered -= wave.workers
			}
		}
	}
	return uncovered > 0
}

// searchFor asks lenders that have room for a queue without a seat.
func (sc *scout) searchFor(q *queue) {
	candidates := sc.candidates.find(q, true)
	sc.candidates.weigh(q, candidates)
	for uncovered := q.waiting; uncovered > 0; {
		pick := draw(candidates, sc.rand)
		if pick == nil {
			return
		}
		if sc.isWorthAsking(q, pick) {
			uncovered -= sc.ask(q, pick)
		}
	}
}

// ask opens a ticket if the lender can have one more, and returns for how many tasks that may bring slots.
func (sc *scout) ask(q *queue, candidate *Candidate) (tasks int) {
	c := sc.contacts.findOrAdd(candidate.Summary.Site)
	if sc.musterer.isOutOfReach(q) || q.seat != seated && !sc.makeRoomAt(c) {
		return 0
	}
	sc.tickets.open(q, c, candidate.Summary, candidate.cost)
	return min(max(candidate.FreeSlots, 1), q.waiting)
}

// makeRoomAt keeps a lender's tickets without seats within maxScouted, by withdrawing the oldest one that only waits.
// It reports whether there is room for another.
func (sc *scout) makeRoomAt(c *contact) bool {
	var oldest *ticket
	scouted := 0
	for _, t := range c.tickets {
		if t.queue.seat != seated {
			scouted++
			if oldest == nil && t.answered && t.starting.count == 0 && !t.fetching {
				oldest = t
			}
		}
	}
	if scouted >= maxScouted && oldest != nil {
		sc.tickets.withdraw(oldest)
		scouted--
	}
	return scouted < maxScouted
}

// mostDeclines bounds the offers in a row that one ticket declines for more urgent queues. Otherwise a home and a
// lender that disagree on what fits would exchange offers without end.
const mostDeclines = 3

// askForUrgent sends a lender a ticket for a queue that has a better claim to the slots which it has offered to
// another: the same owner's, with a higher priority, and able to use any such slot. It reports whether such a ticket
// is on its way.
func (sc *scout) askForUrgent(offered *ticket) bool {
	entry, known := sc.members.view.Get(offered.contact.site)
	// The site's own lender has a ticket for every queue.
	if !offered.own && known && offered.declines < mostDeclines &&
		slices.ContainsFunc(sc.seats.claimants, func(q *queue) bool { return sc.askIfUrgent(q, offered, entry) }) {
		offered.declines++
		return true
	}
	offered.declines = 0
	return false
}

func (sc *scout) askIfUrgent(q *queue, offered *ticket, entry Entry) bool {
	shape := &offered.queue.shape
	if q.priority <= offered.queue.priority || q.waiting == 0 || q.shape.Owner != shape.Owner || !q.shape.Within(shape.Needs) {
		return false
	}
	if t := q.ticketAt(offered.contact); t != nil {
		return !t.answered && offered.kinds&^t.kinds == 0
	}
	candidate, mayAsk := sc.candidates.describeIfFit(q, entry)
	return mayAsk && !candidate.cost.lacks && offered.kinds&^candidate.kinds == 0 && sc.ask(q, &candidate) > 0
}
