package pace

import "time"

const (
	// queueDelay is how long the window lets bytes wait on the way, beyond the link's own round trip.
	queueDelay = 250 * time.Millisecond

	// The least window is three packets, so that TCP notices a loss from those that follow it.
	leastWindow, firstWindow, mostWindow = 4 << 10, 8 << 10, 64 << 20
	// A window is sent in four pieces, with a mark after each.
	piecesPerWindow       = 4
	leastPiece, mostPiece = leastWindow / piecesPerWindow, 256 << 10
	// maxMarks stays below the 32 pings that the other site's yamux remembers to answer.
	maxMarks = 16

	// The round trip of the empty link is measured anew after baseLasts, or after baseRounds of it if that is longer.
	baseLasts, baseRounds = 10 * time.Second, 20
	// maxReturnDelay bounds how much of the other site's queue counts as the link's own round trip. Without a bound, two
	// sites that both send would outbid each other for ever.
	maxReturnDelay = time.Second
)

// mark is a place in the paced bytes, whose arrival the other site will confirm.
type mark struct {
	number   uint32
	position int64
	sentAt   time.Time
	// ahead is how many bytes were unconfirmed when the mark was sent, and since is when the last before those were confirmed.
	ahead int64
	since time.Time
	// alone says that only one piece was ahead.
	alone bool
	// received is the count of the other site's bytes when the mark was sent.
	received int64
}

// window decides how many bytes may be on their way: those that the link delivers in its round trip plus queueDelay.
// It has no clock and no lock.
type window struct {
	size int64

	// These count the paced bytes that have been written, followed by a mark, and confirmed.
	written, marked, confirmed int64
	confirmedAt                time.Time
	marks                      []mark // unconfirmed, oldest first
	lastNumber                 uint32

	// base is the round trip with none of this site's bytes queued, and quietBase with none of the other's either.
	base, quietBase time.Duration
	baseAt          time.Time
	// draining holds bytes back until base has been measured.
	draining bool
}

// piece returns how many bytes a stream may write in one turn.
func (w *window) piece() int {
	if w.draining {
		return leastPiece
	}
	return int(min(w.size/piecesPerWindow, mostPiece))
}

// hasRoom reports whether another piece may follow, when so many bytes are about to be written.
func (w *window) hasRoom(pending int64) bool {
	if len(w.marks) == 0 && pending == 0 {
		return true // no confirmation is on its way, so waiting would never end
	}
	return !w.draining && w.written+pending-w.confirmed < w.size
}

// wrote counts paced bytes, and returns the number of the mark that must follow them, if one is due.
func (w *window) wrote(now time.Time, bytes, received int64) (number uint32, due bool) {
	if w.written == 0 {
		w.confirmedAt = now
	}
	alone := w.draining && w.written == w.confirmed
	w.written += bytes
	if len(w.marks) == maxMarks || !w.draining && w.written-w.marked < w.size/piecesPerWindow {
		return 0, false
	}
	w.lastNumber = (w.lastNumber + 1) % markNumbers
	w.marked = w.written
	w.marks = append(w.marks, mark{
		number: w.lastNumber, position: w.written, sentAt: now,
		ahead: w.written - w.confirmed, since: w.confirmedAt, alone: alone, received: received,
	})
	return w.lastNumber, true
}

// confirm notes that a mark has arrived, and with it all that went before.
func (w *window) confirm(now time.Time, number uint32, received int64) {
	for i, m := range w.marks {
		if m.number == number {
			w.measureBase(now, m, received-m.received <= leastPiece)
			w.resize(now, m)
			w.marks, w.confirmed, w.confirmedAt = w.marks[i+1:], m.position, now
			return
		}
	}
}

// measureBase follows the link's own round trip, which rises when the route changes or when others fill its queues.
func (w *window) measureBase(now time.Time, m mark, quiet bool) {
	switch took := now.Sub(m.sentAt); {
	case w.baseAt.IsZero() || m.alone && quiet:
		w.base, w.quietBase, w.baseAt, w.draining = took, took, now, false
	case m.alone || took <= w.base:
		w.quietBase = min(w.quietBase, took)
		w.base, w.baseAt, w.draining = min(took, w.quietBase+maxReturnDelay), now, false
	case took > w.base+queueDelay/2 && now.Sub(w.baseAt) > max(baseLasts, baseRounds*w.base):
		w.draining = true
	}
}

// resize shrinks the window after a late mark. Otherwise it grows, as far as the link has proved itself.
func (w *window) resize(now time.Time, m mark) {
	target := w.base + queueDelay
	// The extra piece moves connections that share a link towards equal shares.
	fitting := func(took time.Duration) int64 {
		return int64(min(float64(m.ahead)*target.Seconds()/max(took, time.Microsecond).Seconds(), mostWindow)) + leastPiece
	}
	if took := now.Sub(m.sentAt); took > target {
		w.size = max(min(w.size, fitting(took)), leastWindow)
		return
	}
	// A link may let a short burst pass at any speed, so the window at most doubles in a round trip.
	w.size = max(w.size, min(fitting(now.Sub(m.since)), w.size+m.position-w.confirmed, mostWindow))
}

// oldestMark returns how long a mark has been waiting for its confirmation.
func (w *window) oldestMark(now time.Time) time.Duration {
	if len(w.marks) == 0 {
		return 0
	}
	return now.Sub(w.marks[0].sentAt)
}
