package owner

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"forage/internal/wire"
)

const week = 7 * day

// live watches an owner who works on weekdays, from some hour until five.
func live(h *History, weeks int, from time.Duration) {
	seen := -day
	for now := time.Duration(0); now < time.Duration(weeks)*week; now += 5 * time.Minute {
		if now%week < 5*day && now%day >= from && now%day < 17*time.Hour {
			seen = now
		}
		h.Observe(now%week, now-seen, now-seen >= 15*time.Minute)
	}
}

func TestAForecastEndsBeforeTheOwnerUsuallyReturns(t *testing.T) {
	var h History
	if got := h.LikelyFreeFor(0, time.Hour); got != 0 {
		t.Fatalf("a forecast of %v from nothing", got)
	}
	live(&h, 3, 9*time.Hour)
	for _, c := range []struct{ now, idle, want time.Duration }{
		{day + 18*time.Hour, time.Hour, 15 * time.Hour},
		{day + 8*time.Hour, 15 * time.Hour, time.Hour},
		{4*day + 18*time.Hour, time.Hour, 63 * time.Hour},
	} {
		if got := h.LikelyFreeFor(c.now, c.idle); got != c.want {
			t.Errorf("at %v it is %v, want %v", c.now, got, c.want)
		}
	}
}

func TestANewTimetableIsLearnedWithinAMonth(t *testing.T) {
	var h History
	live(&h, 20, 6*time.Hour)
	live(&h, 4, 11*time.Hour)
	live(&h, 1, 11*time.Hour)
	if got := h.LikelyFreeFor(day+20*time.Hour, 3*time.Hour); got != 15*time.Hour {
		t.Fatal(got)
	}
}

func TestAHistoryOutlastsARestartAndADamagedOneIsForgotten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	first := NewSensor(path)
	live(&first.history, 2, 9*time.Hour)
	first.save()
	if got := NewSensor(path).history.LikelyFreeFor(day+18*time.Hour, time.Hour); got != 15*time.Hour {
		t.Fatal(got)
	}
	if size := len(wire.Marshal(first.history)); size > 8<<10 {
		t.Errorf("the history takes %d bytes", size)
	}
	if err := os.Truncate(path, 100); err != nil {
		t.Fatal(err)
	}
	if got := NewSensor(path).history.LikelyFreeFor(0, time.Hour); got != 0 {
		t.Fatal(got)
	}
}

func TestOnlyExitStatusOneSaysThatTheOwnerIsAway(t *testing.T) {
	for command, seesOwner := range map[string]bool{"exit 0": true, "exit 1": false, "exit 2": true, "kill -9 $$": true} {
		if new(Watch).commandSeesOwner(t.Context(), []string{"sh", "-c", command}) != seesOwner {
			t.Error(command)
		}
	}
}
