package scheduling

import (
	"slices"
	"time"
)

// maxWaves bounds what is remembered of one ticket's workers. Further ones join the last wave.
const maxWaves = 16

// startingWorkers are those that one lender says are on their way for a ticket.
type startingWorkers struct {
	waves []wave // oldest first
	count int
	// letDown says that some came too late, and that no slot has come since. The home then relies on none of them, or
	// a lender could keep it from asking others for ever.
	letDown bool
}

// wave is the workers that were launched at one time.
type wave struct {
	workers int
	at      Time // when they are expected
	until   Time // when the home stops relying on them
}

// set takes the lender's count. Workers beyond the known ones are new, and take the delay to start. If there are
// fewer, the oldest have come.
func (s *startingWorkers) set(count int, now Time, delay time.Duration) {
	s.letDown = s.isOverdue(now)
	switch added := count - s.count; {
	case added > 0 && len(s.waves) == maxWaves:
		s.waves[maxWaves-1].workers += added
	case added > 0:
		s.waves = append(s.waves, wave{added, now + delay, now + delay + max(delay/4, startingWait)})
	}
	for gone := s.count - count; gone > 0; {
		n := min(gone, s.waves[0].workers)
		s.waves[0].workers, gone = s.waves[0].workers-n, gone-n
		if s.waves[0].workers == 0 {
			s.waves = s.waves[1:]
		}
	}
	s.count = count
}

// limitTo forgets the newest workers, as the lender does when it is told that fewer are wanted.
func (s *startingWorkers) limitTo(most int) {
	for s.count > most {
		last := &s.waves[len(s.waves)-1]
		n := min(s.count-most, last.workers)
		last.workers, s.count = last.workers-n, s.count-n
		if last.workers == 0 {
			s.waves = s.waves[:len(s.waves)-1]
		}
	}
}

func (s *startingWorkers) isOverdue(now Time) bool {
	return s.letDown || slices.ContainsFunc(s.waves, func(w wave) bool { return now >= w.until })
}

// expected lists the waves that the home relies on.
func (s *startingWorkers) expected(now Time) []wave {
	if s.isOverdue(now) {
		return nil
	}
	return s.waves
}
