package job

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Repeats says more of when a job's tasks run again, and of what they are then told.
type Repeats struct {
	// FillsRetry has RetryPlaceholder filled in the command and the environment.
	FillsRetry bool `cbor:"1,keyasint,omitempty" json:"fills_retry,omitempty"`
	// FinalExitCode, if set, fails a task at once, even if it has Retries left.
	FinalExitCode int `cbor:"2,keyasint,omitempty" json:"final_exit_code,omitempty"`
	// Pauses lets the job's one task end with a Pause. The jobs that the task submits then belong to it: they may deliver
	// to its folder, and are cancelled when it ends in any other way. The pausing jobs of one workflow take turns.
	Pauses bool `cbor:"3,keyasint,omitempty" json:"pauses,omitempty"`
}

// RetryPlaceholder stands for the number of retries that a task has used up. Evictions and faults of sites use none.
const RetryPlaceholder = "{retry}"

// RunsDAGNodes is the capability of a lender whose forage can run the scripts of a DAG, as tasks that pause.
const RunsDAGNodes Capabilities = "dag-nodes"

func (s *Spec) validateRepeats() error {
	switch {
	case s.FinalExitCode < 0 || s.FinalExitCode > 255:
		return errors.New("the exit code that ends the retries must be between 1 and 255")
	case s.Pauses && s.Array.Count() > 1:
		return errors.New("only a job of one task can pause; leave out the array")
	}
	return nil
}

// Pause is a task's request to give up its slot and be run again. That happens once its files have been delivered, the
// jobs that it has submitted have ended, and For has passed. A task pauses by exiting with PauseExitCode, with the
// String as the last line of its standard error.
type Pause struct {
	For time.Duration
	// Note is all that the task remembers.
	Note string
}

// PauseExitCode is the shell's code for "try again later".
const PauseExitCode = 75

// The home gives these variables to a task that Pauses.
const (
	// RetryVariable has the value of RetryPlaceholder.
	RetryVariable = "FORAGE_RETRY"
	// NoteVariable has the Note of the task's latest pause, even if the task has failed since.
	NoteVariable = "FORAGE_NOTE"
	// ResumedVariable is "true" if the task goes on from that pause, and "false" if it begins anew.
	ResumedVariable = "FORAGE_RESUMED"
	// StepsVariable has five counts of the steps of its workflow: all, running, succeeded, failed and cancelled.
	StepsVariable = "FORAGE_STEPS"
)

const pausePrefix = "forage: pausing for at least "

// String is the line by which a task asks for the pause.
func (p Pause) String() string { return fmt.Sprintf("%s%s: %s", pausePrefix, p.For, p.Note) }

// Pause returns the pause that a command has asked for, if any. It means something only if the job Pauses.
func (o *Outcome) Pause() (Pause, bool) {
	rest, found := strings.CutPrefix(o.LastLine, pausePrefix)
	if !found || o.Cause != CauseJob || o.ExitCode != PauseExitCode || o.Passed != "" {
		return Pause{}, false
	}
	length, note, _ := strings.Cut(rest, ":")
	wait, err := time.ParseDuration(length)
	if err != nil || wait < 0 || wait > maxTime || strings.ContainsRune(note, 0) {
		return Pause{}, false
	}
	return Pause{For: wait, Note: strings.TrimSpace(note)}, true
}
