// Package clock holds the three ways in which Forage's goroutines wait. Sleep is a pause that a context can cut
// short, Backoff gives growing pauses between tries, and Wakeup lets a goroutine rest until there is work for it.
// The package starts no goroutine of its own.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
