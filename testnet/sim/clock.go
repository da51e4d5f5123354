package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// clock runs events in order of time, and those of one time in the order they were planned.
type clock struct {
	now     time.Duration
	planned uint64
	// events is a heap, kept by hand because container/heap would allocate for each of tens of millions of events.
	events []event
	rota   rota
}

type event struct {
	at  time.Duration
	seq uint64
	run func()
}

func (e *event) before(o *event) bool { return e.at < o.at || (e.at == o.at && e.seq < o.seq) }

func (c *clock) after(delay time.Duration, run func()) { c.at(c.now+delay, run) }

func (c *clock) at(at time.Duration, run func()) {
	c.planned++
	e := event{max(at, c.now), c.planned, run}
	c.events = append(c.events, e)
	i := len(c.events) - 1
	for ; i > 0 && e.before(&c.events[(i-1)/2]); i = (i - 1) / 2 {
		c.events[i] = c.events[(i-1)/2]
	}
	c.events[i] = e
}

// rota calls run for each of n sites once a period, each at its own random phase. Gossip is most of
// all events, and this keeps it out of the heap.
type rota struct {
	period, round time.Duration
	turns         []turn
	next          int
	run           func(site int)
}

type turn struct {
	phase time.Duration
	site  int
}

func (c *clock) inTurn(n int, period time.Duration, random *rand.Rand, run func(site int)) {
	c.rota = rota{period: period, round: c.now, run: run}
	for site := range n {
		c.rota.turns = append(c.rota.turns, turn{time.Duration(random.Int64N(int64(period))), site})
	}
	slices.SortStableFunc(c.rota.turns, func(a, b turn) int { return cmp.Compare(a.phase, b.phase) })
}

// takeTurn runs the rota's next turn, if no event comes before it.
func (c *clock) takeTurn() bool {
	r := &c.rota
	if len(r.turns) == 0 {
		return false
	}
	t := r.turns[r.next]
	if len(c.events) > 0 && c.events[0].at <= r.round+t.phase {
		return false
	}
	c.now = r.round + t.phase
	r.next++
	if r.next == len(r.turns) {
		r.next, r.round = 0, r.round+r.period
	}
	r.run(t.site)
	return true
}

// step runs the next event. It reports false if there is none.
func (c *clock) step() bool {
	if c.takeTurn() {
		return true
	}
	if len(c.events) == 0 {
		return false
	}
	next, n := c.events[0], len(c.events)-1
	last := c.events[n]
	c.events[n] = event{}
	c.events = c.events[:n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && c.events[child+1].before(&c.events[child]) {
			child++
		}
		if !c.events[child].before(&last) {
			break
		}
		c.events[i] = c.events[child]
	}
	if n > 0 {
		c.events[i] = last
	}
	c.now = next.at
	next.run()
	return true
}
