package workerwire

import (
	"io/fs"
	"time"

	"forage/job"
)

// SocketVariable names the path through which a task reaches the API at its home.
const SocketVariable = "FORAGE_SOCKET"

// Call is a connection that a task has made to its socket.
type Call struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Home    string        `cbor:"2,keyasint"`
}

// MaxPart is the most of a file, or of standard input, that goes in one question or answer.
const MaxPart = 1 << 20

// Ask puts a question under a number, which it shares with no Read.
type Ask struct {
	Number   uint64 `cbor:"1,keyasint"`
	Question `cbor:"2,keyasint"`
}

// Question is what an owner wants of a running task. It has one field set besides Attempt. Paths lie
// below the task's directory.
type Question struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	List    string        `cbor:"2,keyasint,omitempty"`
	File    *FilePart     `cbor:"3,keyasint,omitempty"`
	Signal  string        `cbor:"4,keyasint,omitempty"`
	Feed    *Feed         `cbor:"5,keyasint,omitempty"`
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

// Answer goes with a Question.
type Answer struct {
	Number     uint64  `cbor:"1,keyasint,omitempty"`
	NotRunning bool    `cbor:"2,keyasint,omitempty"`
	Problem    string  `cbor:"3,keyasint,omitempty"`
	Entries    []Entry `cbor:"4,keyasint,omitempty"`
	Data       []byte  `cbor:"5,keyasint,omitempty"`
	// Size is that of the whole file, the number of a folder's entries, or all the input taken so far.
	Size int64 `cbor:"6,keyasint,omitempty"`
	// Closed says that the task takes no more input.
	Closed bool `cbor:"7,keyasint,omitempty"`
}

// Entry is one line of a folder's list.
type Entry struct {
	Name     string        `cbor:"1,keyasint"`
	Mode     fs.FileMode   `cbor:"2,keyasint"`
	Size     int64         `cbor:"3,keyasint,omitempty"`
	Modified time.Duration `cbor:"4,keyasint,omitempty"` // ago, since clocks differ
}
