package scheduling

import (
	"cmp"
	"slices"

	"forage/job"
)

// ticket is a home's record of a Ticket that is out with one lender. The lender's record is a request.
type ticket struct {
	queue   *queue
	contact *contact
	own     bool // it is at this site's own lender
	batch   bool // the lender starts workers on demand, so it must know how many are wanted
	sentAt  Time
	told    Want // what the lender last heard
	toldAt  Time
	kinds   uint64 // a bit for each of the lender's kinds that fits

	declines int // offers in a row that were left to more urgent queues
	answered bool
	fetching bool   // the lender may fetch the data, and does not have it yet
	reason   string // why the lender's workers are failing, if it has said that they are
	// batchReason is why the lender's batch system keeps a worker waiting, if it has said.
	batchReason                    string
	ownersAreDue, budgetIsPromised bool
	// pledgedAt is when the lender's free slots are pledged, if that keeps the tasks waiting. Otherwise it is 0.
	pledgedAt Time
	muster    Muster // the last, if the ticket is a gang's
	starting  startingWorkers
	// savesUntil is when the lender expects to start a task that it saves room for. givesWayUntil is the time that it was
	// told to beat.
	savesUntil, givesWayUntil Time

	allotment
}

// ticketAt returns q's ticket at a lender, or nil.
func (q *queue) ticketAt(c *contact) *ticket {
	shorter := c.tickets
	if len(q.tickets) < len(shorter) {
		shorter = q.tickets
	}
	for _, t := range shorter {
		if t.queue == q && t.contact == c {
			return t
		}
	}
	return nil
}

// ticketSender sends, updates and withdraws a home's tickets, and takes in the answers. Each ticket is
// listed both by its queue and by its lender's contact, and only this part changes those lists.
type ticketSender struct {
	*core
	contacts *contactTable
	replicas *replicaTable
	queues   *queueTable
	allotter *allotter
}

// open sends a new ticket for q to a lender.
func (ts *ticketSender) open(q *queue, c *contact, summary *Summary, cost fetchCost) {
	t := &ticket{queue: q, contact: c, own: c.site == ts.Site, sentAt: ts.now, fetching: cost.lacks}
	if t.fetching {
		q.lastFetchAt = ts.now
	}
	t.batch = slices.ContainsFunc(summary.Kinds, func(k Kind) bool { return k.Batch })
	t.kinds = ts.matcher.kindsThatFit(&q.shape, summary)
	q.tickets, c.tickets = append(q.tickets, t), append(c.tickets, t)
	ts.tell(t, ts.wantOf(t))
	ts.contacts.expectAnswer(c)
}

// tell sends the Ticket message, for the first time or as an update.
func (ts *ticketSender) tell(t *ticket, want Want) {
	ts.noteTold(t, want)
	message := &Ticket{ID: t.queue.id, Shape: t.queue.shape, Want: want, Fetch: t.fetching, NoRerun: t.queue.noRerun}
	message.Gang = t.queue.gangTerms()
	if !t.own {
		message.Shape.Route = job.Route{}
	}
	message.Patience = max(t.queue.since+patienceForWorkstations-ts.now, 0)
	t.givesWayUntil = 0
	if !t.own && t.savesUntil <= ts.now && t.queue.savedUntil > ts.now {
		t.givesWayUntil, message.Elsewhere = t.queue.savedUntil, t.queue.savedUntil-ts.now
	}
	for _, r := range t.queue.data {
		message.Data = append(message.Data, r.File)
	}
	ts.send(t.contact.site, Message{Ticket: message})
}

// noteTold records what the lender is about to hear, in a Ticket or a Bind.
func (ts *ticketSender) noteTold(t *ticket, want Want) {
	t.told, t.toldAt = want, ts.now
	t.starting.limitTo(want.Tasks - want.Covered)
	t.asked, t.dueAt = t.allotted, 0
	if t.asked > t.starting.count {
		t.dueAt = ts.now + answerWait
	}
}

// wantOf is what t's lender should know now.
func (ts *ticketSender) wantOf(t *ticket) Want {
	if t.batch {
		ts.allotter.allot(t.queue)
	}
	return t.want()
}

func (t *ticket) want() Want {
	want := t.queue.want()
	want.Covered, want.Pilots = min(t.covered, want.Tasks), min(t.pilots, want.Tasks)
	return want
}

// update tells lenders that q wants more or less.
func (ts *ticketSender) update(q *queue) {
	ts.allotter.allot(q)
	for _, t := range q.tickets {
		ts.updateOne(t)
	}
}

// updateOne reports whether it sent anything. The site's own lender hears of every change, since that costs no message.
// A new allotment alone waits for a moment after the last, because each is answered and each answer may change it.
func (ts *ticketSender) updateOne(t *ticket) bool {
	want := t.want()
	switch {
	case want == t.told:
		return false
	case t.ownersAreDue && want.Expects < t.told.Expects, t.contact.load.hasForecast() && want.Expects > 2*t.told.Expects:
	case t.own && (want.Tasks != t.told.Tasks || want.Seq != t.told.Seq):
	case !t.own && !t.isOutdated(want) && t.allotted <= max(t.asked, t.starting.count):
		return false
	case t.batch && ts.now < t.toldAt+reseatWait:
		ts.timers.setBy(&t.queue.timer, t.toldAt+reseatWait)
		return false
	}
	ts.tell(t, want)
	return true
}

// isOutdated reports whether another site must hear of a new want. One with a batch system must if a count has
// doubled or halved. One with only standing workers learns the count from the answer to its next offer. It needs to
// hear sooner only if it would meanwhile give slots to the same owner's tasks of a lower priority.
func (t *ticket) isOutdated(want Want) bool {
	twofold := func(a, b int) bool { return a != b && (a >= 2*b || b >= 2*a) }
	if t.batch {
		return twofold(want.Tasks-want.Covered, t.told.Tasks-t.told.Covered) || twofold(want.Pilots, t.told.Pilots)
	}
	return want.Tasks >= 2*t.told.Tasks && t.outranksAnother()
}

func (t *ticket) outranksAnother() bool {
	return slices.ContainsFunc(t.contact.tickets, func(other *ticket) bool {
		return other.queue.priority < t.queue.priority && other.queue.shape.Owner == t.queue.shape.Owner
	})
}

func (ts *ticketSender) withdraw(t *ticket) {
	ts.send(t.contact.site, Message{Withdrawal: &Withdrawal{Ticket: t.queue.id}})
	ts.forget(t)
}

func (ts *ticketSender) forget(t *ticket) {
	t.queue.tickets = without(t.queue.tickets, t)
	t.contact.tickets = without(t.contact.tickets, t)
}

// replace forgets a ticket that has ended at its lender, and has the queue look for another lender.
func (ts *ticketSender) replace(t *ticket) {
	ts.forget(t)
	ts.queues.searchAgain(t.queue)
}

// find returns nil for a ticket that has ended.
func (ts *ticketSender) find(c *contact, id TicketID) *ticket {
	if q := ts.queues.byTicket[id]; q != nil {
		return q.ticketAt(c)
	}
	return nil
}

func (ts *ticketSender) onAnswer(c *contact, answer *Answer) {
	t := ts.find(c, answer.Ticket)
	if t == nil {
		return
	}
	switch answer.Standing {
	case Refused:
		ts.queues.noteRefusal(t.queue, c.site, refusal{answer.Code.orRefused(), answer.Reason}, answer.Passing)
		ts.replace(t)
	case Lacking:
		ts.noteData(t, false)
		// If the lender was not meant to fetch the data, the home's record was only stale, and it may ask again.
		if t.fetching || answer.Reason != "" {
			refused := refusal{CodeFetchFailed, cmp.Or(answer.Reason, "it does not keep the job's inputs")}
			ts.queues.noteRefusal(t.queue, c.site, refused, false)
		}
		ts.replace(t)
	case Dropped:
		ts.replace(t)
	default:
		t.reason, t.batchReason, t.savesUntil = answer.Reason, answer.BatchReason, ts.now+answer.Saves
		t.ownersAreDue, t.budgetIsPromised = answer.OwnersAreDue, answer.BudgetIsPromised
		t.pledgedAt = 0
		if answer.PledgedIn > 0 {
			t.pledgedAt = ts.now + min(answer.PledgedIn, MaxReservationAhead)
		}
		if (answer.Standing == Queued || answer.Workers < t.asked) && c.load != nil {
			c.queued.add(queuedShapeOf(t.queue, t.kinds), c.load, ts.now)
		}
		ts.noteData(t, answer.Standing != Fetching)
		t.asked, t.dueAt = 0, 0
		ts.noteAnswered(t, answer.Workers)
	}
}

// noteData records what a lender's answer shows: that it has all of the queue's data, or not.
func (ts *ticketSender) noteData(t *ticket, hasAll bool) {
	if t.fetching && hasAll {
		t.fetching = false
		ts.queues.searchAgain(t.queue) // another lender may fetch now
	}
	for _, r := range t.queue.data {
		ts.replicas.setHolder(r, t.contact.site, hasAll)
	}
}

// noteAnswered records that a lender keeps the ticket, and how many workers it is starting for it.
func (ts *ticketSender) noteAnswered(t *ticket, starting int) {
	delay := t.contact.load.batchDelay()
	if t.own {
		delay = ts.batchDelay
	}
	t.answered = true
	t.starting.set(starting, ts.now, delay)
	ts.queues.review(t.queue)
}
