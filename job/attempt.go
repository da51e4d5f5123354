package job

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// AttemptID names one binding of a task to a lender. Every message about a task carries it, so a
// late or repeated message can never act on a later attempt.
type AttemptID struct {
	Job    ID     `cbor:"1,keyasint"`
	Task   int    `cbor:"2,keyasint,omitempty"` // the array index; 0 without an array
	Number int    `cbor:"3,keyasint"`           // from 1
	Token  uint64 `cbor:"4,keyasint"`           // random
}

// String leaves out the token, and so may be logged.
func (a AttemptID) String() string { return fmt.Sprintf("%s.%d#%d", a.Job, a.Task, a.Number) }

// Phase is how far an attempt has come. It only rises.
type Phase uint8

// The phases of an attempt, in order.
const (
	PhaseBound Phase = iota + 1
	PhaseStaging
	PhaseRunning
	PhaseReturning
	PhaseEnded
)

// String is the name that users see.
func (p Phase) String() string {
	names := [...]string{"", "bound", "staging", "running", "returning", "ended"}
	if p < PhaseBound || p > PhaseEnded {
		return fmt.Sprintf("phase %d", uint8(p))
	}
	return names[p]
}

// Cause is why an attempt ended.
type Cause string

// Only CauseJob gives the task its result; after the others it may run again.
const (
	CauseJob      Cause = "job"      // the command exited, or went over one of its own limits
	CauseSite     Cause = "site"     // the lender failed; counts against the task's attempts
	CauseEvicted  Cause = "evicted"  // the lender took its slot back
	CauseRecalled Cause = "recalled" // stopped on request, or returned unstarted
)

// Outcome is how an attempt ended.
type Outcome struct {
	Cause Cause `cbor:"1,keyasint"`
	// Started is false only when the command certainly never ran.
	Started bool `cbor:"2,keyasint,omitempty"`
	// ExitCode follows the shell: 128+n after signal n, 126 or 127 for a command that cannot run.
	ExitCode int    `cbor:"3,keyasint,omitempty"`
	Reason   string `cbor:"4,keyasint,omitempty"`
	Stdout   Log    `cbor:"5,keyasint,omitzero"`
	Stderr   Log    `cbor:"6,keyasint,omitzero"`
	// Outputs is the CID of a folder that holds the declared outputs at their paths.
	Outputs  string   `cbor:"7,keyasint,omitempty"`
	Warnings []string `cbor:"8,keyasint,omitempty"`
	// OutputBytes is the size of Outputs, and Left says that they stay at the lender.
	OutputBytes int64 `cbor:"9,keyasint,omitempty"`
	Left        bool  `cbor:"10,keyasint,omitempty"`
	// Checkpoint is the last saved state of a task that may run again.
	Checkpoint Checkpoint `cbor:"11,keyasint,omitzero"`
	// Ran is the time from the command's start to its end, or 0 if that is not known.
	Ran time.Duration `cbor:"12,keyasint,omitempty"`
	// Changes is the CID of a file with all that Outputs cannot say: times, links, deletions, and what was written to mounts.
	Changes string `cbor:"13,keyasint,omitempty"`
	// InPlace says that the task wrote to its submit folder itself, so Outputs is only a copy.
	InPlace bool `cbor:"14,keyasint,omitempty"`
	// Partial says that Outputs may lack files that the task made in its submit folder.
	Partial bool `cbor:"15,keyasint,omitempty"`
	// Held is the time for which the lender has booked the attempt's slot, or 0 if it has not said.
	Held time.Duration `cbor:"16,keyasint,omitempty"`
	// Measures and Node are the worker's word on what the task used, and where. The first release sends neither.
	Measures `cbor:"17,keyasint,omitzero"`
	Node     string `cbor:"18,keyasint,omitempty"`
	// Passed is the limit for which the task was ended, if it was. Read it through PassedLimit.
	Passed Limit `cbor:"19,keyasint,omitempty"`
	// LastLine is the end of the standard error of a command that failed, without anything that the worker has added.
	LastLine string `cbor:"20,keyasint,omitempty"`
	// Killed says that the lender's admin has ended the task for good, so its job's retries do not apply.
	Killed bool `cbor:"21,keyasint,omitempty"`
	// Prepaid says that the attempt has run in a reservation, whose whole time is booked in its place.
	Prepaid bool `cbor:"22,keyasint,omitempty"`
	// CutOff says that a connection to another task of its gang has broken, which may be why the command has failed.
	CutOff bool `cbor:"23,keyasint,omitempty"`
}

// Measures is what an attempt has used, on its first node.
type Measures struct {
	// PeakMemory and PeakDisk are the most bytes that it was seen to hold at a time.
	PeakMemory int64 `cbor:"1,keyasint,omitempty"`
	PeakDisk   int64 `cbor:"2,keyasint,omitempty"`
	// CPU is the processor time of all its processes.
	CPU time.Duration `cbor:"3,keyasint,omitempty"`
}

// Limit names one of a task's limits.
type Limit string

// The limits for which a task can be ended.
const (
	MemoryLimit  Limit = "memory"
	TimeLimit    Limit = "time"
	DiskLimit    Limit = "disk"
	ProcessLimit Limit = "processes"
)

// PassedLimit returns the limit for which the task was ended, or "". The first release names it only in its reason.
func (o *Outcome) PassedLimit() Limit {
	for _, limit := range [...]Limit{MemoryLimit, TimeLimit, DiskLimit} {
		if o.Passed == "" && strings.HasPrefix(o.Reason, "passed its "+string(limit)+" limit") {
			return limit
		}
	}
	return o.Passed
}

// MaxLastLineBytes bounds Outcome.LastLine.
const MaxLastLineBytes = 300

// LastLine returns the last line of a log that is not blank, or the start of that line if it is long.
func LastLine(log []byte) string {
	log = bytes.TrimSpace(log)
	line := bytes.TrimSpace(log[bytes.LastIndexAny(log, "\r\n")+1:])
	return strings.ToValidUTF8(string(line[:min(len(line), MaxLastLineBytes)]), "")
}

// Checkpoint is a task's complete state, as saved at one time.
type Checkpoint struct {
	CID  string `cbor:"1,keyasint,omitempty"`
	Size int64  `cbor:"2,keyasint,omitempty"`
	// Ran is how long the task had run by then, in this attempt and those that it resumed. It only rises.
	Ran time.Duration `cbor:"3,keyasint,omitempty"`
}

// Succeeded reports whether the task did its work.
func (o *Outcome) Succeeded() bool { return o.Cause == CauseJob && o.ExitCode == 0 }

// Files lists the CIDs that the outcome refers to.
func (o *Outcome) Files() []string {
	var cids []string
	for _, cid := range [...]string{o.Stdout.CID, o.Stderr.CID, o.Outputs, o.Changes, o.Checkpoint.CID} {
		if cid != "" {
			cids = append(cids, cid)
		}
	}
	return cids
}

// Log returns one of the two output streams.
func (o *Outcome) Log(s Stream) Log {
	if s == Stderr {
		return o.Stderr
	}
	return o.Stdout
}

// Stream names one of a task's two outputs.
type Stream uint8

// The values are the file descriptors.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

// InlineLogBytes is the longest log that travels inside an outcome, which saves a transfer.
const InlineLogBytes = 16 << 10

// Log is a finished output stream: its text if that is short, else a file.
type Log struct {
	Text []byte `cbor:"1,keyasint,omitempty"`
	CID  string `cbor:"2,keyasint,omitempty"`
}
