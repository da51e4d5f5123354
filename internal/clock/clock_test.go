package clock

import (
	"context"
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	backoff := Backoff{First: time.Second, Max: 5 * time.Second}
	for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		pause := backoff.Next()
		if pause != seconds*time.Second {
			t.Errorf("pause %d is %v", i+1, pause)
		}
	}
	backoff.Reset()
	pause := backoff.Next()
	if pause != time.Second {
		t.Errorf("the pause after a reset is %v", pause)
	}
	if pause := (Backoff{First: 3, Max: math.MaxInt64}).After(math.MaxInt); pause != math.MaxInt64 {
		t.Errorf("the pause has overflowed to %v", pause)
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	backoff := Backoff{First: time.Hour, Max: time.Hour}
	if backoff.Sleep(ctx) || !Sleep(t.Context(), 0) {
		t.Error("Sleep does not report whether the time has passed")
	}
}

func TestWakeupsThatGatherCountAsOne(t *testing.T) {
	wakeup := NewWakeup()
	wakeup.Wake()
	wakeup.Wake()
	if len(wakeup) != 1 {
		t.Errorf("%d wake-ups wait", len(wakeup))
	}
}
