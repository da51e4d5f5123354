package pace

import (
	"testing"
	"time"
)

// way is one direction of a simulated link, with a sender that always has more to write.
type way struct {
	bytesPerSecond float64
	delay          time.Duration
	// flood, if set, is the queue that a sender of an earlier version keeps full.
	flood time.Duration
	// sends says that there is a sender with a window.
	sends bool

	window    window
	busyUntil time.Time
	crossing  []packet
	delivered int64
	// worstWait is the longest that a message would have waited in the queue.
	worstWait time.Duration
}

// packet is some bytes with a mark or without, or else the answer to a mark.
type packet struct {
	arrives          time.Time
	bytes            int64
	stamp            uint32
	marked, isAnswer bool
}

func (w *way) put(now time.Time, p packet) {
	if w.busyUntil.Before(now) {
		w.busyUntil = now
	}
	w.busyUntil = w.busyUntil.Add(time.Duration(float64(p.bytes) / w.bytesPerSecond * float64(time.Second)))
	p.arrives = w.busyUntil.Add(w.delay)
	w.crossing = append(w.crossing, p)
}

func (w *way) step(now time.Time, back *way) {
	for ; len(w.crossing) > 0 && !w.crossing[0].arrives.After(now); w.crossing = w.crossing[1:] {
		p := w.crossing[0]
		w.delivered += p.bytes
		back.window.back.received += p.bytes
		if p.isAnswer {
			back.window.confirm(now, p.stamp)
		} else if p.marked {
			back.window.back.marked(now, p.stamp)
			back.put(now, packet{stamp: p.stamp, isAnswer: true})
		}
	}
	for w.flood > 0 && w.busyUntil.Sub(now) < w.flood {
		w.put(now, packet{bytes: 16 << 10})
	}
	for w.sends && w.window.hasRoom(0) {
		p := packet{bytes: int64(w.window.segment())}
		p.stamp, p.marked = w.window.wrote(now, p.bytes)
		w.put(now, p)
	}
	w.worstWait = max(w.worstWait, w.busyUntil.Sub(now))
}

// The time is simulated, so the figures do not depend on the machine.
func TestAWindowFillsTheLinkAndKeepsItsQueueShort(t *testing.T) {
	const kbit, ms = 125, time.Millisecond
	sender := func(rate float64, delay time.Duration) way {
		return way{bytesPerSecond: rate, delay: delay, sends: true}
	}
	idle := func(rate float64, delay time.Duration) way { return way{bytesPerSecond: rate, delay: delay} }
	slowDown, reroute := func(w *way) { w.bytesPerSecond /= 16 }, func(w *way) { w.delay = time.Second }
	for name, c := range map[string]struct {
		out, back way
		// change comes after the first half minute.
		change    func(out *way)
		leastUse  float64
		worstWait time.Duration
	}{
		"a modem":             {sender(32*kbit, 50*ms), idle(32*kbit, 50*ms), nil, 0.9, 1500 * ms},
		"256 kbit/s":          {sender(256*kbit, 10*ms), idle(256*kbit, 10*ms), nil, 0.95, 700 * ms},
		"a satellite":         {sender(10e3*kbit, 300*ms), idle(1e3*kbit, 300*ms), nil, 0.9, 1200 * ms},
		"a gigabit, far away": {sender(1e6*kbit, 50*ms), idle(1e6*kbit, 50*ms), nil, 0.95, 500 * ms},
		"both ways, slow":     {sender(256*kbit, 10*ms), sender(256*kbit, 10*ms), nil, 0.8, 1000 * ms},
		"both ways, fast":     {sender(20e3*kbit, 10*ms), sender(20e3*kbit, 10*ms), nil, 0.7, 1000 * ms},
		"both ways, unequal":  {sender(256*kbit, 10*ms), sender(8e3*kbit, 10*ms), nil, 0.45, 1000 * ms},
		"against a flood":     {sender(256*kbit, 10*ms), way{bytesPerSecond: 256 * kbit, flood: 3000 * ms}, nil, 0.6, 8000 * ms},
		"a link that slows":   {sender(2e3*kbit, 10*ms), idle(2e3*kbit, 10*ms), slowDown, 0.9, 1000 * ms},
		"a longer route":      {sender(2e3*kbit, 10*ms), idle(2e3*kbit, 10*ms), reroute, 0.85, 2000 * ms},
	} {
		out, back, now := &c.out, &c.back, start.Add(markStamps*stampUnit-2*time.Minute) // the stamps wrap around midway
		out.window.size, back.window.size = firstWindow, firstWindow
		run := func(d time.Duration) {
			for end := now.Add(d); now.Before(end); now = now.Add(ms) {
				out.step(now, back)
				back.step(now, out)
			}
		}
		run(30 * time.Second)
		if c.change != nil {
			c.change(out)
		}
		run(time.Minute)
		const measured = 3 * time.Minute
		before := map[*way]int64{out: out.delivered, back: back.delivered}
		out.worstWait, back.worstWait = 0, 0
		run(measured)
		for w, delivered := range before {
			use := float64(w.delivered-delivered) / w.bytesPerSecond / measured.Seconds()
			if w.sends && (use < c.leastUse || w.worstWait > c.worstWait) {
				t.Errorf("%s: %.0f%% of the link was used, and a message waited up to %s", name, 100*use, w.worstWait)
			}
		}
	}
}
