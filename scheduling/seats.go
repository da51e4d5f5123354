package scheduling

import (
	"cmp"
	"fmt"
	"slices"
)

// maxSeats bounds the queues that wait at busy sites, and so the messages that a home with thousands of shapes can
// cause. The home's own lender sees every queue, and the scout lets any queue ask a site that has room for it.
const maxSeats = 64

// seat says whether a queue has one of the home's maxSeats permits to wait at other sites.
type seat uint8

const (
	needsNoSeat  seat = iota // it has not needed another site yet
	seated                   // it may have tickets at other sites
	waitsForSeat             // all seats are taken
	nobodyToAsk              // it gave up its seat, and needs none until the view changes
)

// seatTable hands out the seats, and shares them among owners when there are too few.
type seatTable struct {
	*core
	members *members
	queues  *queueTable
	tickets *ticketSender

	claimants []*queue // every queue that has needed another site
	taken     int
	timer     timer // runs reseat
}

func (st *seatTable) areTooFew() bool { return len(st.claimants) > maxSeats }

// take reports whether q may ask other sites. If it may not, q waits for a seat.
func (st *seatTable) take(q *queue) bool {
	if q.seat == needsNoSeat {
		st.claimants = append(st.claimants, q)
		st.inOrder() // which gives q its turn
	}
	if q.seat == needsNoSeat || q.seat == nobodyToAsk {
		if st.taken < maxSeats && !st.areTooFew() {
			st.set(q, seated)
		} else {
			st.set(q, waitsForSeat)
			st.timers.setBy(&st.timer, st.now+reseatWait)
		}
	}
	return q.seat == seated
}

func (st *seatTable) set(q *queue, to seat) {
	if q.seat == seated {
		st.taken--
	}
	if to == seated {
		st.taken++
	}
	q.seat = to
}

// giveUp lets a waiting queue have q's seat.
func (st *seatTable) giveUp(q *queue, to seat) {
	if q.seat == seated && st.areTooFew() {
		st.timers.setBy(&st.timer, st.now+reseatWait)
	}
	st.set(q, to)
}

func (st *seatTable) remove(q *queue) {
	if q.seat != needsNoSeat {
		st.giveUp(q, needsNoSeat)
		st.claimants = without(st.claimants, q)
	}
}

// reconsider makes the queues that need other sites search the view afresh, because something has changed there.
func (st *seatTable) reconsider() {
	if st.areTooFew() {
		st.timers.setBy(&st.timer, st.now+reseatWait)
	}
	for _, q := range st.inOrder() {
		if q.seat != waitsForSeat {
			st.queues.startAfresh(q)
		}
	}
}

// withdrawForbidden takes back the tickets at sites that the jobs or the admin do not allow any more.
func (st *seatTable) withdrawForbidden() {
	for _, q := range st.claimants {
		for _, t := range slices.Clone(q.tickets) {
			entry, known := st.members.view.Get(t.contact.site)
			if !t.own && (!known || !st.members.permitsNow(q.sites, entry.Summary)) {
				st.tickets.withdraw(t)
			}
		}
	}
	st.reconsider()
}

// inOrder lists the queues that need other sites: the foremost of each line, then the second of each, and so on. With
// more queues than seats, it is the order of the last reseat.
func (st *seatTable) inOrder() []*queue {
	if !st.areTooFew() {
		st.sort()
	}
	return st.claimants
}

// line is the queues of one owner that wait for the same nodes. Queues that are blocked at one site therefore keep
// no seat from a queue that could run at another.
type line struct {
	owner string
	gpus  bool
	nodes string // the sites that are permitted, and their kinds that fit
}

// seatClaim is what the seatTable knows of a queue.
type seatClaim struct {
	seat seat
	line line
	// lineVersion is the view's version when the line was worked out.
	lineVersion int
	turn        int // how many queues come before it in its line
}

func (st *seatTable) lineOf(q *queue) line {
	const mostSites = 16 // tell lines apart well enough, at a cost that does not grow with the federation
	view := st.members.view
	if q.lineVersion == view.version && q.line.owner != "" {
		return q.line
	}
	var nodes []byte
	sites := 0
	for i := 0; i < len(view.entries) && sites < mostSites; i++ {
		if summary := view.entries[i].Summary; st.members.permitsNow(q.sites, summary) {
			nodes = fmt.Appendln(nodes, i, st.matcher.kindsThatFit(&q.shape, summary))
			sites++
		}
	}
	q.line, q.lineVersion = line{q.shape.Owner, q.shape.GPUs > 0, string(nodes)}, view.version
	return q.line
}

// sort goes by turn. Within a turn, the queue that has gone longest without a slot is first, so none waits for ever.
func (st *seatTable) sort() {
	slices.SortStableFunc(st.claimants, func(a, b *queue) int { return compareWaiting(a.want(), b.want()) })
	turns := map[line]int{}
	for _, q := range st.claimants {
		line := st.lineOf(q)
		q.turn = turns[line]
		if q.seat != nobodyToAsk {
			turns[line]++
		}
	}
	slices.SortStableFunc(st.claimants, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.boundAt, b.boundAt))
	})
}

// reseat gives the seats to the foremost queues.
func (st *seatTable) reseat() {
	st.sort()
	place := 0
	for _, q := range st.claimants {
		if q.seat == nobodyToAsk || q.waiting == 0 {
			continue
		}
		place++
		switch {
		case place <= maxSeats && q.seat != seated:
			st.set(q, seated)
			st.queues.searchAgain(q)
		case place > maxSeats && q.seat == seated:
			st.set(q, waitsForSeat)
			for _, t := range slices.Clone(q.tickets) {
				if !t.own {
					st.tickets.withdraw(t)
				}
			}
		}
	}
}
