package job

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// SignalsInTime is the capability of a lender that sends a task its TimeSignal.
const SignalsInTime Capabilities = "time-signal"

// TimeSignal tells a task that its time limit is near, so that it can save its work.
type TimeSignal struct {
	// Signal is a name like "USR1". It is sent so long Before the limit.
	Signal string        `cbor:"1,keyasint"           json:"signal"`
	Before time.Duration `cbor:"2,keyasint"           json:"before_ns"`
	To     Recipients    `cbor:"3,keyasint,omitempty" json:"to,omitempty"`
}

// Recipients says which of a task's processes get a signal.
type Recipients string

// The steps are what the task has started with srun.
const (
	AllProcesses Recipients = ""
	CommandOnly  Recipients = "command"
	StepsOnly    Recipients = "steps"
)

// Validate refuses an unknown name.
func (r Recipients) Validate() error {
	if !slices.Contains([]Recipients{AllProcesses, CommandOnly, StepsOnly}, r) {
		return fmt.Errorf("a signal cannot go to %.40q; use command or steps, or leave that out", r)
	}
	return nil
}

func (s *TimeSignal) validate() error {
	switch {
	case s == nil:
		return nil
	case !slices.Contains(warningSignals, s.Signal):
		return fmt.Errorf("%.40q cannot warn of the time limit; use one of %s", s.Signal, strings.Join(warningSignals, ", "))
	case s.Before < 0 || s.Before > maxTime:
		return fmt.Errorf("a signal must come between 0 and %s before the time limit", FormatDuration(maxTime))
	}
	return s.To.Validate()
}
