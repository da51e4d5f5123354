package scheduling

import "slices"

const baseTickets, maxTickets = 8, 256

// asker decides when a queue asks for slots, and how many lenders it asks. It asks the site's own lender
// first, and then others in growing rounds.
type asker struct {
	*core
	contacts   *contactTable
	replicas   *replicaTable
	queues     *queueTable
	tickets    *ticketSender
	candidates *candidateFinder
	seats      *seatTable
	scout      *scout
	musterer   *musterer
	savers     *saverChoice
}

// ticketTarget is how many tickets q should have at other sites: a few, and three more for every four tasks. The more
// queues wait, the fewer those get that are not foremost in their lines, since lenders would serve them last.
func (a *asker) ticketTarget(q *queue) int {
	few := baseTickets
	if q.turn > 0 {
		few = min(max(maxSeats/max(len(a.seats.claimants), 1), 1), baseTickets)
	}
	return withTicketsForTasks(few, q)
}

func withTicketsForTasks(few int, q *queue) int {
	if q.gang != "" { // each task may need a lender of its own
		return min(few+q.waiting, maxTickets)
	}
	return min(few+3*q.waiting/4, maxTickets)
}

// recount is called whenever the number of a job's waiting tasks may have changed.
func (a *asker) recount(l *lot, waiting int) {
	q, added := a.queues.recount(l, waiting)
	if added > 0 {
		a.askSelf(q) // at once, so that the site's lender knows of its own users before it serves anyone
	}
	if q != nil {
		a.queues.review(q)
	}
}

// ownLenderChanged has every queue ask this site's own lender again, all before that serves any of them.
func (a *asker) ownLenderChanged() {
	a.queues.forgetOwnRefusals()
	for _, q := range a.seats.inOrder() {
		if q.waiting > 0 {
			a.askSelf(q)
		}
	}
	a.seats.reconsider()
}

// close ends a queue in which no task waits.
func (a *asker) close(q *queue) {
	for len(q.tickets) > 0 {
		a.tickets.withdraw(q.tickets[len(q.tickets)-1])
	}
	a.queues.remove(q)
	a.seats.remove(q)
}

// review sends the tickets that q needs now, and sets q's timer for the next review.
func (a *asker) review(q *queue) {
	q.inReview, q.fetchDue = false, never
	if a.musterer.holdsBack(q) {
		return
	}
	if a.askSelf(q) {
		a.queues.review(q) // others are asked only once the site's own lender has answered
		return
	}
	switch {
	case a.awaitsData(q):
	case q.shape.Reservation != "":
		a.askPledgers(q)
	default:
		a.askOthers(q)
	}
	if len(a.replicas.paces) > 0 && q.stagingBytes > 0 && a.now < q.shunsSlowUntil() {
		q.fetchDue = min(q.fetchDue, q.shunsSlowUntil())
	}
	if q.fetchDue != never {
		q.searchAt = min(q.searchAt, q.fetchDue)
		a.timers.setBy(&q.timer, q.fetchDue)
	}
	a.savers.review(q)
	a.tickets.update(q)
}

// askSelf keeps the ticket at the site's own lender exact. It reports whether it sent anything.
func (a *asker) askSelf(q *queue) bool {
	for _, t := range q.tickets {
		if t.own {
			a.tickets.allotter.allot(q)
			return a.tickets.updateOne(t)
		}
	}
	c := a.contacts.findOrAdd(a.Site)
	if !a.candidates.mayAsk(q, a.self, c) || !a.matcher.fitsSite(&q.shape, a.self) {
		return false
	}
	cost := a.replicas.costAt(q.data, a.Site, &Load{Rate: a.rate})
	if cost.lacks && (a.awaitsData(q) || !a.mayFetch(q, cost)) {
		return false
	}
	a.tickets.open(q, c, a.self, cost)
	return true
}

// askPledgers keeps a ticket at each lender of q's reservation, from before its beginning. That needs no seat.
func (a *asker) askPledgers(q *queue) {
	for _, t := range slices.Clone(q.tickets) {
		if !a.candidates.reservations.allows(&q.shape, t.contact.site) {
			a.tickets.withdraw(t)
		}
	}
	for _, part := range a.candidates.reservations.findMade(q.shape.Reservation).Parts {
		if entry, known := a.candidates.members.view.Get(part.Lender); known && part.Lender != a.Site {
			if candidate, fits := a.candidates.describeIfFit(q, entry); fits {
				a.tickets.open(q, a.contacts.findOrAdd(part.Lender), entry.Summary, candidate.cost)
			}
		}
	}
	a.timers.set(&q.timer, a.now+answerWait)
}

// askOthers asks the next round of lenders, if the last round has answered and some tasks are still uncovered.
func (a *asker) askOthers(q *queue) {
	uncovered, elsewhere, wake := a.survey(q)
	if uncovered <= 0 {
		a.timers.set(&q.timer, wake)
		return
	}
	spareTickets := a.ticketTarget(q) - elsewhere
	if !a.queues.isDueToSearch(q) && (spareTickets <= 0 || q.allAsked) {
		a.timers.set(&q.timer, min(wake, q.searchAt))
		return
	}
	if !a.seats.take(q) {
		if a.queues.isDueToSearch(q) {
			q.searchAt = a.queues.nextSearch(q)
			a.scout.searchFor(q)
		}
		a.timers.set(&q.timer, min(wake, q.searchAt))
		return
	}
	q.searchAt = a.queues.nextSearch(q)
	asked := a.askRound(q, uncovered, spareTickets)
	if asked == 0 && elsewhere == 0 {
		a.seats.giveUp(q, nobodyToAsk)
	}
	if asked > 0 {
		q.askedAt, wake = a.now, a.now+answerWait
	}
	a.timers.set(&q.timer, min(wake, q.searchAt))
}

// survey counts q's uncovered tasks, and its tickets at other sites. A task is covered if a worker is starting
// for it, and all are while the last round's answers are still due. It also returns when that may next change.
func (a *asker) survey(q *queue) (uncovered, elsewhere int, wake Time) {
	uncovered, wake = q.waiting, a.queues.nextSearch(q)
	for _, t := range q.tickets {
		if !t.own {
			elsewhere++
		}
		uncovered -= t.muster.Slots
		if !t.answered && a.now < q.askedAt+answerWait {
			return 0, elsewhere, q.askedAt + answerWait
		}
		for _, wave := range t.starting.expected(a.now) {
			uncovered, wake = uncovered-wave.workers, min(wake, wave.until)
		}
	}
	return uncovered, elsewhere, wake
}

// askRound draws lenders until their free slots seem enough. The first round is small, so that one
// job on an idle federation costs one ticket, and rounds double from there.
func (a *asker) askRound(q *queue, uncovered, spareTickets int) (asked int) {
	// When q has enough tickets, only a site that claims to have a free slot is worth another.
	hasEnough := spareTickets <= 0
	candidates := a.candidates.find(q, hasEnough)
	if hasEnough {
		spareTickets = baseTickets / 2
	}
	a.candidates.weigh(q, candidates)
	least := 1 << min(q.rounds, 4)
	for asked < min(spareTickets, 4*least) && (asked < least || uncovered > 0) {
		pick := draw(candidates, a.rand)
		if pick == nil {
			break
		}
		if !a.mayFetch(q, pick.cost) {
			continue
		}
		a.tickets.open(q, a.contacts.findOrAdd(pick.Summary.Site), pick.Summary, pick.cost)
		uncovered -= max(pick.FreeSlots, 1)
		asked++
	}
	q.rounds++
	q.allAsked = asked == 0 || asked == len(candidates)
	a.trim(q)
	return asked
}

// trim withdraws q's oldest tickets if it has come to have more than twice its target.
func (a *asker) trim(q *queue) {
	for len(q.tickets) > 2*withTicketsForTasks(baseTickets, q) {
		oldest := slices.IndexFunc(q.tickets, func(t *ticket) bool { return !t.own })
		a.tickets.withdraw(q.tickets[oldest])
	}
}

// awaitsData reports whether q must wait to learn where its data is. If so, it sets q's timer.
func (a *asker) awaitsData(q *queue) bool {
	until := a.replicas.searchFor(q.data)
	if until > 0 {
		a.timers.set(&q.timer, until)
	}
	return until > 0
}

// mayFetch reports whether a site with the given cost may be asked now. If not, it notes when the site may be.
func (a *asker) mayFetch(q *queue, cost fetchCost) bool {
	at := q.nextFetch(cost, a.now)
	if at <= a.now || (len(q.tickets) == 0 && !a.candidates.anyHasData(q)) {
		return true
	}
	q.fetchDue = min(q.fetchDue, at)
	return false
}
