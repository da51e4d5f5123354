package scheduling

import "container/heap"

// timer calls fire once its time has come. It lives inside the thing that it belongs to.
type timer struct {
	at    Time
	index int // one more than its place in the heap, and 0 while it is not set
	fire  func()
}

func (t *timer) isSet() bool { return t.index > 0 }

// timers is a heap. Each entry repeats its timer's time, so that comparing touches no other memory.
type timers []timerEntry

type timerEntry struct {
	at    Time
	timer *timer
}

// set makes t fire at the given time, in place of any time that it had.
func (ts *timers) set(t *timer, at Time) {
	if t.index == 0 {
		*ts = append(*ts, timerEntry{timer: t})
		t.index = len(*ts)
	}
	t.at, (*ts)[t.index-1].at = at, at
	heap.Fix(ts, t.index-1)
}

// setBy makes t fire at the given time, unless it is due sooner.
func (ts *timers) setBy(t *timer, at Time) {
	if t.index == 0 || at < t.at {
		ts.set(t, at)
	}
}

func (ts *timers) stop(t *timer) {
	if t.index > 0 {
		heap.Remove(ts, t.index-1)
	}
}

func (ts *timers) next() (Time, bool) {
	if len(*ts) == 0 {
		return 0, false
	}
	return (*ts)[0].at, true
}

// fireNext fires the earliest timer if it is due, and reports whether it did.
func (ts *timers) fireNext(now Time) bool {
	if at, ok := ts.next(); !ok || at > now {
		return false
	}
	heap.Pop(ts).(*timer).fire()
	return true
}

func (ts *timers) Len() int           { return len(*ts) }
func (ts *timers) Less(i, j int) bool { return (*ts)[i].at < (*ts)[j].at }
func (ts *timers) Push(t any)         { ts.set(t.(*timer), t.(*timer).at) }

func (ts *timers) Swap(i, j int) {
	s := *ts
	s[i], s[j] = s[j], s[i]
	s[i].timer.index, s[j].timer.index = i+1, j+1
}

func (ts *timers) Pop() any {
	last := len(*ts) - 1
	t := (*ts)[last].timer
	(*ts)[last], t.index = timerEntry{}, 0
	*ts = (*ts)[:last]
	return t
}
