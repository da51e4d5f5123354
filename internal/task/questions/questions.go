// Package questions defines what the owner of a running task may ask of it: to list a folder, to read a file, to
// take a signal, or to take more standard input.
//
// A Question starts in the API's service at the task's home. If the task runs at another site, package tasklink
// carries it to the lender. Package workerwire carries it from there to the worker, and the Answer comes back
// the same way. The integer keys in the field tags are the format on both links, so never reuse one.
package questions

import (
	"io/fs"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/job"
)

// MaxPart is the most of a file, or of standard input, that goes in one question or answer.
const MaxPart = 1 << 20

// Question is what an owner wants of a running task. It has one field set besides Attempt. Paths lie
// below the task's directory.
type Question struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	List    string        `cbor:"2,keyasint,omitempty"`
	File    *FilePart     `cbor:"3,keyasint,omitempty"`
	Signal  string        `cbor:"4,keyasint,omitempty"`
	Feed    *Feed         `cbor:"5,keyasint,omitempty"`
	// Aimed is a field of its own, since an older worker would send a Signal to all processes.
	Aimed *AimedSignal `cbor:"6,keyasint,omitempty"`
	// Files asks where the task's files are. The task itself asks that, by way of its home.
	Files bool `cbor:"7,keyasint,omitempty"`
	// Use asks what the task has used so far. Only the lender's own admin asks that.
	Use bool `cbor:"8,keyasint,omitempty"`
}

// Use is what a task has used so far, and its first processes.
type Use struct {
	job.Measures `cbor:"1,keyasint"`
	PIDs         []int `cbor:"2,keyasint,omitempty"`
}

// AimedSignal is a signal for some of a task's processes.
type AimedSignal struct {
	Signal string         `cbor:"1,keyasint"`
	To     job.Recipients `cbor:"2,keyasint"`
}

// Files has the fields of the same names in api.OwnTask.
type Files struct {
	Directory string   `cbor:"1,keyasint"`
	InPlace   bool     `cbor:"2,keyasint,omitempty"`
	Copy      bool     `cbor:"3,keyasint,omitempty"`
	Changed   []string `cbor:"4,keyasint,omitempty"`
}

// ParseSignal reads the name or number of a signal, such as "USR1", "sigusr1" or "10".
func ParseSignal(name string) (signal unix.Signal, known bool) {
	signal = unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if number, err := strconv.Atoi(name); err == nil && number > 0 && unix.SignalName(unix.Signal(number)) != "" {
		signal = unix.Signal(number)
	}
	return signal, signal != 0
}

// FilePart names the bytes of a file from Offset on.
type FilePart struct {
	Path   string `cbor:"1,keyasint"`
	Offset int64  `cbor:"2,keyasint,omitempty"`
}

// Feed is a part of standard input. The answer waits until the task has taken it, or for a few seconds.
type Feed struct {
	Offset int64  `cbor:"1,keyasint,omitempty"`
	Data   []byte `cbor:"2,keyasint,omitempty"`
	End    bool   `cbor:"3,keyasint,omitempty"`
}

// Answer is a worker's reply to a Question. Problem, if set, says why the worker could not do what was asked.
type Answer struct {
	Number     uint64  `cbor:"1,keyasint,omitempty"`
	NotRunning bool    `cbor:"2,keyasint,omitempty"`
	Problem    string  `cbor:"3,keyasint,omitempty"`
	Entries    []Entry `cbor:"4,keyasint,omitempty"`
	Data       []byte  `cbor:"5,keyasint,omitempty"`
	// Size is that of the whole file, the number of a folder's entries, or all the input taken so far.
	Size int64 `cbor:"6,keyasint,omitempty"`
	// Closed says that the task takes no more input.
	Closed bool   `cbor:"7,keyasint,omitempty"`
	Files  *Files `cbor:"8,keyasint,omitempty"`
	Use    *Use   `cbor:"9,keyasint,omitempty"`
}

// Entry is one line of a folder's list.
type Entry struct {
	Name     string        `cbor:"1,keyasint"`
	Mode     fs.FileMode   `cbor:"2,keyasint"`
	Size     int64         `cbor:"3,keyasint,omitempty"`
	Modified time.Duration `cbor:"4,keyasint,omitempty"` // how long ago, since the sites' clocks may differ
}
