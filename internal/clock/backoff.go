package clock

import (
	"context"
	"time"
)

// Backoff gives the pauses between tries of something that keeps failing. The first pause is First, and each
// later one is twice as long, up to Max. Only one goroutine may call Next, Sleep and Reset.
//
//	backoff := clock.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
//	for try() != nil && backoff.Sleep(ctx) {
//	}
type Backoff struct {
	First, Max time.Duration
	failures   int
}

// After returns the pause that follows so many failures in a row, for a caller that keeps its own count.
func (b Backoff) After(failures int) time.Duration {
	pause := b.First
	for ; failures > 1 && pause > 0 && pause < b.Max; failures-- {
		pause += min(pause, b.Max-pause)
	}
	return min(pause, b.Max)
}

// Next counts one more failure, and returns the pause that should follow it.
func (b *Backoff) Next() time.Duration {
	b.failures++
	return b.After(b.failures)
}

// Sleep waits out the next pause, and reports false if ctx ended first.
func (b *Backoff) Sleep(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset forgets the failures, so that the next pause is First again.
func (b *Backoff) Reset() { b.failures = 0 }
