package scheduling

import (
	"cmp"
	"slices"
)

// maxSeats bounds the queues that have tickets at other sites, and so the messages that a home
// with thousands of shapes can cause. The home's own lender sees every queue.
const maxSeats = 64

// seat says whether a queue has one of the home's maxSeats permits to ask other sites.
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
	members    *members
	queues     *queueTable
	tickets    *ticketSender
	candidates *candidateFinder

	claimants []*queue // every queue that has needed another site
	taken     int
	cursor    int   // where promoteRunnable goes on
	timer     timer // runs reseat
}

// take reports whether q may ask other sites. If it may not, q waits for a seat.
func (st *seatTable) take(q *queue) bool {
	if q.seat == needsNoSeat {
		st.claimants = append(st.claimants, q)
	}
	if q.seat == needsNoSeat || q.seat == nobodyToAsk {
		if st.taken < maxSeats && len(st.claimants) <= maxSeats {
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
	if q.seat == seated && len(st.claimants) > maxSeats {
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
	if len(st.claimants) > maxSeats {
		st.timers.setBy(&st.timer, st.now+reseatWait)
	}
	for _, q := range st.claimants {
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
			if !t.own && (!known || !st.members.permits(q.sites, entry.Summary)) {
				st.tickets.withdraw(t)
			}
		}
	}
	st.reconsider()
}

// seatClaim is a queue, and how many of its owner's queues come before it.
type seatClaim struct {
	queue *queue
	turn  int
}

// reseat gives the seats to each owner's foremost queue, then to each owner's second, and so on.
func (st *seatTable) reseat() {
	claims := st.claimsInOrder()
	st.promoteRunnable(claims)
	for i, claim := range claims {
		q := claim.queue
		switch {
		case i < maxSeats && q.seat != seated:
			st.set(q, seated)
			st.queues.searchAgain(q)
		case i >= maxSeats && q.seat == seated:
			st.set(q, waitsForSeat)
			for _, t := range slices.Clone(q.tickets) {
				if !t.own {
					st.tickets.withdraw(t)
				}
			}
		}
	}
}

func (st *seatTable) claimsInOrder() []seatClaim {
	var claims []seatClaim
	for _, q := range st.claimants {
		if q.seat != nobodyToAsk && q.waiting > 0 {
			claims = append(claims, seatClaim{queue: q})
		}
	}
	slices.SortFunc(claims, func(a, b seatClaim) int { return compareWaiting(a.queue.want(), b.queue.want()) })
	turns := map[string]int{}
	for i := range claims {
		owner := claims[i].queue.shape.Owner
		claims[i].turn = turns[owner]
		turns[owner]++
	}
	slices.SortStableFunc(claims, func(a, b seatClaim) int { return cmp.Compare(a.turn, b.turn) })
	return claims
}

// promoteRunnable moves claims that some site has a free slot for into the last few seats. Otherwise queues
// that wait for busy sites could take every seat, while another site stood idle.
func (st *seatTable) promoteRunnable(claims []seatClaim) {
	const lastSeats, mostLooks = 8, 256
	rest := claims[min(maxSeats-lastSeats, len(claims)):]
	if len(rest) <= lastSeats {
		return
	}
	for looks, promoted := 0, 0; looks < min(len(rest), mostLooks) && promoted < lastSeats; looks++ {
		st.cursor = (st.cursor + 1) % len(rest)
		if at := st.cursor; at >= promoted && len(st.candidates.find(rest[at].queue, true)) > 0 {
			rest[promoted], rest[at] = rest[at], rest[promoted]
			promoted++
		}
	}
	st.timers.setBy(&st.timer, st.now+reconsiderEvery)
}
