package scheduling

import (
	"cmp"
	"slices"
	"time"
)

// ticket is a home's note of a ticket that it left with a lender.
type ticket struct {
	queue    *queue
	contact  *contact
	own      bool // at the site's own lender
	batch    bool // the lender starts workers on demand, so it must know how many are wanted
	sentAt   Time
	told     Want
	answered bool
	fetching bool   // the lender may fetch the data, and does not have it yet
	reason   string // what the lender said of the wait
	// starting workers are counted on until startingUntil.
	starting      int
	startingUntil Time
}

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

func (h *home) leaveTicket(q *queue, c *contact, summary *Summary, cost cost) {
	t := &ticket{queue: q, contact: c, own: h.isSelf(c), sentAt: h.now, fetching: cost.lacks}
	if t.fetching {
		q.fetchedAt = h.now
	}
	t.batch = slices.ContainsFunc(summary.Kinds, func(k Kind) bool { return k.Batch })
	q.tickets, c.tickets = append(q.tickets, t), append(c.tickets, t)
	h.tell(t, h.wantOf(t))
	h.expectAnswer(c)
}

func (h *home) tell(t *ticket, want Want) {
	t.told = want
	message := &Ticket{ID: t.queue.id, Shape: t.queue.shape, Want: want, Fetch: t.fetching}
	for _, r := range t.queue.data {
		message.Data = append(message.Data, r.File)
	}
	h.send(t.contact.site, Message{Ticket: message})
}

// wantOf is what t's lender should know. Two pilots per task wait in all batch queues together,
// and more as the wait grows; the lenders that were asked first get them first.
func (h *home) wantOf(t *ticket) Want {
	q := t.queue
	want := q.want()
	if !t.batch {
		return want
	}
	budget := want.Tasks * (2 + int((h.now-q.since)/(5*time.Minute)))
	lenders, place := 0, 0
	for _, other := range q.tickets {
		if other == t {
			place = lenders
		}
		if other.batch {
			lenders++
		}
	}
	want.Pilots = min((budget+lenders-1-place)/lenders, want.Tasks)
	return want
}

// updateTickets tells lenders of a change in demand where that is free or matters. A lender with
// standing workers needs no update: its next offer is answered with the current count.
func (h *home) updateTickets(q *queue) {
	twofold := func(a, b int) bool { return a != b && (a >= 2*b || b >= 2*a) }
	for _, t := range q.tickets {
		if !t.batch && !t.own {
			continue
		}
		want := h.wantOf(t)
		if twofold(want.Tasks, t.told.Tasks) || twofold(want.Pilots, t.told.Pilots) || (t.own && want != t.told) {
			h.tell(t, want)
		}
	}
}

func (h *home) withdraw(t *ticket) {
	h.send(t.contact.site, Message{Withdrawal: &Withdrawal{Ticket: t.queue.id}})
	h.forgetTicket(t)
}

func (h *home) forgetTicket(t *ticket) {
	t.queue.tickets = without(t.queue.tickets, t)
	t.contact.tickets = without(t.contact.tickets, t)
}

// replaceTicket forgets a ticket that its lender no longer holds, and looks for another lender.
func (h *home) replaceTicket(t *ticket) {
	h.forgetTicket(t)
	h.lookAgain(t.queue)
}

// findTicket returns nil for a ticket that has ended.
func (h *home) findTicket(c *contact, id TicketID) *ticket {
	if q := h.byTicket[id]; q != nil {
		return q.ticketAt(c)
	}
	return nil
}

func (h *home) onAnswer(c *contact, answer *Answer) {
	t := h.findTicket(c, answer.Ticket)
	if t == nil {
		return
	}
	switch answer.Standing {
	case Refused:
		h.noteRefusal(t, refusal{answer.Code.orRefused(), answer.Reason}, answer.Passing)
	case Lacking:
		if h.noteHolding(t, false); t.fetching || answer.Reason != "" {
			h.noteRefusal(t, refusal{CodeFetchFailed, cmp.Or(answer.Reason, "it does not keep the job's inputs")}, false)
		} else {
			h.replaceTicket(t)
		}
	case Dropped:
		h.replaceTicket(t)
	default:
		t.reason = answer.Reason
		h.noteHolding(t, answer.Standing != Fetching)
		h.noteAnswer(t, answer.Workers)
	}
}

func (h *home) noteRefusal(t *ticket, refused refusal, passing bool) {
	q, lasts := t.queue, refusedFor
	if passing {
		lasts = min(max((h.now-q.since)/2, time.Second), refusedFor)
		h.timers.set(&timer{fire: func() { h.lookAgain(q) }}, h.now+lasts)
	}
	if q.refusals == nil {
		q.refusals = map[SiteID]heardRefusal{}
	}
	q.refusals[t.contact.site] = heardRefusal{refused, h.now + lasts}
	h.replaceTicket(t)
}

func (h *home) noteAnswer(t *ticket, starting int) {
	// One wait for each ticket, or a lender could keep the home from asking others for ever.
	if starting > 0 && t.startingUntil == 0 {
		t.startingUntil = h.now + startingWait
	}
	t.answered, t.starting = true, starting
	h.review(t.queue)
}
