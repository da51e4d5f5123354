package pace

import "time"

const (
	// clockDrift is far more than two clocks run apart: one part in so many.
	clockDrift = 1000
	// A sender that keeps a queue sends marks more often than every queueLasts.
	queueLasts = 2 * time.Second
	// maxReturnQueue bounds how much of a round trip is put down to the other site's queue.
	maxReturnQueue = 5 * time.Second
)

// wayBack is what is known of the other site's direction. Confirmations wait in its queue, and a window that took that
// delay for its own would shrink to nothing whenever the other site sends.
type wayBack struct {
	// received counts the bytes of its data frames.
	received int64

	// markedAt is when its last mark came. It stays zero for an earlier version, which sends none.
	markedAt time.Time
	stamp    uint32
	// queue is how much longer its last mark took than its quickest.
	queue time.Duration
}

// marked takes a mark of the other site. Only the intervals between stamps count, so the clocks need not agree.
func (b *wayBack) marked(now time.Time, stamp uint32) {
	if !b.markedAt.IsZero() {
		arrivedApart, sentApart := now.Sub(b.markedAt), time.Duration((stamp-b.stamp)%markStamps)*stampUnit
		b.queue = min(max(b.queue+arrivedApart-arrivedApart/clockDrift-sentApart, 0), maxReturnQueue)
	}
	b.markedAt, b.stamp = now, stamp
}

// delay returns how much of a mark's round trip it has spent behind the other site's bytes.
func (b *wayBack) delay(now time.Time, m *mark) time.Duration {
	switch took := now.Sub(m.sentAt); {
	case b.received-m.received <= leastSegment:
		return 0
	case b.markedAt.IsZero():
		return min(took, maxReturnQueue) // an earlier version fills the queue, so any delay may be its own
	case now.Sub(b.markedAt) > queueLasts:
		return 0
	default:
		return min(took, b.queue)
	}
}

// allowance returns how much of such a delay the window may cover.
func (b *wayBack) allowance(delay time.Duration) time.Duration {
	if b.markedAt.IsZero() {
		return delay
	}
	// If both sites covered all of it, each one's queue would feed the other's without end.
	return min(delay/2, queueDelay)
}
