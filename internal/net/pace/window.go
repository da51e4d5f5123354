package pace

import (
	"math"
	"time"
)

const (
	// queueDelay is how long the window lets bytes wait on the way, beyond the link's own round trip.
	queueDelay = 250 * time.Millisecond

	// The least window is three packets, so that TCP notices a loss from those that follow it.
	leastWindow, firstWindow, mostWindow = 4 << 10, 8 << 10, 64 << 20
	// A window is sent in four segments, with a mark after each.
	segmentsPerWindow         = 4
	leastSegment, mostSegment = leastWindow / segmentsPerWindow, 256 << 10
	// maxMarks stays below the 32 pings that the other site's yamux remembers to answer.
	maxMarks = 16

	// The round trip of the empty link is measured anew after baseLasts, or after baseRounds of it if that is longer.
	baseLasts, baseRounds = 10 * time.Second, 40
)

// mark is a place in the paced bytes, whose arrival the other site will confirm.
type mark struct {
	stamp    uint32
	position int64
	sentAt   time.Time
	// ahead is how many bytes were unconfirmed when the mark was sent, and since is when the last before those were confirmed.
	ahead int64
	since time.Time
	// alone says that only one segment was ahead.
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
	back                       wayBack

	// base is the round trip with neither site's bytes queued.
	base   time.Duration
	baseAt time.Time
	// draining holds bytes back until base has been measured.
	draining bool
}

// segment returns how many bytes a stream may write in one turn.
func (w *window) segment() int {
	if w.draining {
		return leastSegment
	}
	return int(min(w.size/segmentsPerWindow, mostSegment))
}

// hasRoom reports whether another segment may follow, when so many bytes are about to be written.
func (w *window) hasRoom(pending int64) bool {
	if len(w.marks) == 0 && pending == 0 {
		return true // no confirmation is on its way, so waiting would never end
	}
	return !w.draining && w.written+pending-w.confirmed < w.size
}

// wrote counts paced bytes, and returns the stamp of the mark that must follow them, if one is due.
func (w *window) wrote(now time.Time, bytes int64) (stamp uint32, due bool) {
	if w.written == 0 {
		w.confirmedAt = now
	}
	alone := w.draining && w.written == w.confirmed
	w.written += bytes
	if len(w.marks) == maxMarks || !w.draining && w.written-w.marked < w.size/segmentsPerWindow {
		return 0, false
	}
	stamp, w.marked = stampOf(now), w.written
	w.marks = append(w.marks, mark{
		stamp: stamp, position: w.written, sentAt: now,
		ahead: w.written - w.confirmed, since: w.confirmedAt, alone: alone, received: w.back.received,
	})
	return stamp, true
}

// confirm notes that a mark has arrived, and with it all that went before.
func (w *window) confirm(now time.Time, stamp uint32) {
	for i := range w.marks {
		if m := &w.marks[i]; m.stamp == stamp {
			behindOthers := w.back.delay(now, m)
			w.measureBase(now, m, behindOthers)
			w.resize(now, m, w.base+w.back.allowance(behindOthers)+queueDelay)
			w.marks, w.confirmed, w.confirmedAt = w.marks[i+1:], m.position, now
			return
		}
	}
}

// measureBase follows the link's own round trip, which rises when the route changes or when others fill its queues.
func (w *window) measureBase(now time.Time, m *mark, behindOthers time.Duration) {
	switch took := now.Sub(m.sentAt) - behindOthers; {
	case w.baseAt.IsZero() || m.alone || took <= w.base && behindOthers == 0:
		w.base, w.baseAt, w.draining = took, now, false
	case took > w.base+queueDelay/2 && now.Sub(w.baseAt) > max(baseLasts, baseRounds*w.base):
		w.draining = true
	}
}

// resize moves the window towards what the link has been seen to deliver in a target time.
func (w *window) resize(now time.Time, m *mark, target time.Duration) {
	took, least := now.Sub(m.sentAt), int64(leastWindow)
	if took <= target {
		// The rate may be low only because the streams had little to write, so it is no reason to shrink.
		took, least = now.Sub(m.since), w.size
	}
	delivered := min(float64(m.ahead)*target.Seconds()/max(took, time.Microsecond).Seconds(), mostWindow)
	// The bonus favours the smaller of two windows that see the same delay, as two connections over one link do.
	fitting := int64(delivered + math.Sqrt(delivered*leastSegment))
	// A link may let a short burst pass at any speed, so the window at most doubles in a round trip.
	w.size = max(min(fitting, w.size+m.position-w.confirmed, mostWindow), least)
}

// oldestMark returns how long a mark has been waiting for its confirmation.
func (w *window) oldestMark(now time.Time) time.Duration {
	if len(w.marks) == 0 {
		return 0
	}
	return now.Sub(w.marks[0].sentAt)
}
