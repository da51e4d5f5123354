package scheduling

import (
	"math"
	"time"

	"forage/internal/clock"
)

// never is later than any time.
const never Time = math.MaxInt64

// The protocol's intervals. None is compared across machines.
const (
	// offerLasts is how long a lender reserves slots for an answer. It allows for a slow disk at the home.
	offerLasts = 5 * time.Second
	// answerWait is how long a home waits for one round of lenders before it asks more.
	answerWait = time.Second
	// startingWait is how long a home counts on workers that a lender says are starting.
	startingWait = 10 * time.Second
	// retryWait is the first interval at which unanswered messages are followed up.
	retryWait = 5 * time.Second
	// recallAfter is how long a task may stay bound without getting under way.
	recallAfter = 30 * time.Second
	// aheadWait is how long a pipelined task waits at a lender for a slot.
	aheadWait = time.Second
	// reconsiderEvery is how soon a queue searches the view for slots that have come free elsewhere. Its tickets
	// do the real work, so it searches less often as the wait grows, but never less often than reconsiderAtLeast.
	reconsiderEvery   = 30 * time.Second
	reconsiderAtLeast = 10 * time.Minute
	// awayFor is how long an unreachable lender is not asked, unless it gets in touch.
	awayFor = 20 * time.Second
	// refusedFor is how long a home does not ask a lender again that has refused it.
	refusedFor = 2 * time.Minute
	// reseatWait is how long changes are collected before the seats are handed out again.
	reseatWait = 250 * time.Millisecond
	// renewEvery is the most time between a home's renewals to a lender. It can be long, since a broken
	// connection or an unanswered offer ends tickets at once.
	renewEvery = 10 * time.Minute
	// ticketLease is how long a lender keeps a ticket that is not renewed.
	ticketLease = 3 * renewEvery
	// resultKept is how long a running lender keeps a result for a home that does not come back.
	resultKept = 90 * 24 * time.Hour
	// changeLasts is how long a change in free cores must last to be gossiped early. Otherwise each short
	// task would cost the whole federation two summaries.
	changeLasts = 250 * time.Millisecond
	// discardWait is how long the deletion of a loan waits for a commit to join.
	discardWait = 250 * time.Millisecond
	// pilotIdle is how long a batch worker waits for another task before it gives its nodes back.
	pilotIdle = time.Second
	// maxBackoff bounds the pause after repeated failures of a lender, or of pilots.
	maxBackoff = 10 * time.Minute
)

// backoff doubles from a second with each failure.
func backoff(failures int) time.Duration {
	return clock.Backoff{First: time.Second, Max: maxBackoff}.After(failures)
}
