package owner

import (
	"context"
	"log/slog"
	"os"
	"time"

	"forage/internal/wire"
)

// Terms say when a workstation is free.
type Terms struct {
	// IdleAfter is how long the owner must have been away. With 0 the machine is always free.
	IdleAfter time.Duration `cbor:"1,keyasint,omitempty"`
	// Command, if set, exits with 1 while the owner is away.
	Command []string `cbor:"2,keyasint,omitempty"`
}

// Reading is the state of a workstation.
type Reading struct {
	// Idle is the time since the owner was last seen.
	Idle time.Duration
	// LikelyFreeFor is 0 while the machine is not free, and if there is no forecast.
	LikelyFreeFor time.Duration
}

// Sensor watches one workstation. It is not safe for concurrent use.
type Sensor struct {
	path    string
	watch   Watch
	history History
}

// NewSensor returns a sensor that keeps its history in a file. If that is missing or damaged, it starts to learn afresh.
func NewSensor(path string) *Sensor {
	s := &Sensor{path: path}
	if stored, err := os.ReadFile(path); err == nil {
		if history, err := wire.Unmarshal[History](stored); err == nil {
			s.history = history
		}
	}
	return s
}

// Read looks for the owner. It is meant to be called every second.
func (s *Sensor) Read(ctx context.Context, terms Terms) (reading Reading) {
	reading.Idle = s.watch.Idle(ctx, terms.Command)
	now, isFree := TimeOfWeek(time.Now()), reading.Idle >= terms.IdleAfter
	if s.history.Observe(now, reading.Idle, isFree) {
		s.save()
	}
	if isFree {
		reading.LikelyFreeFor = s.history.LikelyFreeFor(now, reading.Idle)
	}
	return reading
}

// Interrupt notes that the machine stops lending for another reason than its owner's return.
func (s *Sensor) Interrupt() {
	if s.history.isWatching {
		s.history.Interrupt()
		s.save()
	}
}

func (s *Sensor) save() {
	if err := os.WriteFile(s.path, wire.Marshal(s.history), 0o600); err != nil {
		slog.Warn("cannot keep the history of the machine's idle periods", "error", err)
	}
}
