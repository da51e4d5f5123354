// Package streams defines a byte stream between a running task and its owner. Terminals, commands inside a task and
// forwarded ports all use it.
//
// A stream passes from the owner's program through the home and the lender to the worker, or the other way for a port that the
// task reaches at home. It has a connection of its own on each hop, so a slow reader holds back only its own writer. It begins
// with an Opening, which whoever ends up with it answers with a Verdict. The peers between then only Splice bytes, and the two
// ends speak in frames (frames.go), which carry half-closes and all else.
package streams

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"forage/internal/wire"
	"forage/job"
)

// MaxOpeningBytes bounds an Opening, and so the command in it.
const MaxOpeningBytes = 256 << 10

// Opening says what a stream is for. It has one of Command, Attach, Port and HomePort set.
type Opening struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	// Command is run inside the task, with Env added to the task's variables, and on a terminal if that is set.
	Command  []string      `cbor:"2,keyasint,omitempty"`
	Env      []string      `cbor:"3,keyasint,omitempty"`
	Terminal *job.Terminal `cbor:"4,keyasint,omitempty"`
	// Attach leads to the task's own terminal, whose output is sent from Offset on.
	Attach bool  `cbor:"5,keyasint,omitempty"`
	Offset int64 `cbor:"6,keyasint,omitempty"`
	// Port is one on which the task listens. HomePort is one of its job's Reach, and only a worker asks for that.
	Port     uint16 `cbor:"7,keyasint,omitempty"`
	HomePort uint16 `cbor:"8,keyasint,omitempty"`
}

// Validate checks that the opening asks for one thing that can be done.
func (o *Opening) Validate() error {
	asked := slices.DeleteFunc([]bool{len(o.Command) > 0, o.Attach, o.Port > 0, o.HomePort > 0}, func(is bool) bool { return !is })
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	switch {
	case len(asked) != 1 || o.Offset < 0:
		return errors.New("a stream must be for one of a command, the task's terminal and a port")
	case slices.ContainsFunc(slices.Concat(o.Command, o.Env), hasNUL):
		return errors.New("the command holds a NUL byte, which no program can receive")
	case slices.ContainsFunc(o.Env, func(entry string) bool { return strings.IndexByte(entry, '=') < 1 }):
		return errors.New("each variable must be of the form KEY=VALUE")
	}
	return nil
}

// Verdict answers an Opening. The stream is open unless it has a Problem.
type Verdict struct {
	Problem    string `cbor:"1,keyasint,omitempty"`
	NotRunning bool   `cbor:"2,keyasint,omitempty"`
	// NotListening says that the task has no server at the port, or none yet.
	NotListening bool `cbor:"3,keyasint,omitempty"`
}

// NotRunning refuses a stream whose attempt has not started, or has ended.
var NotRunning = &Verdict{Problem: "the task is not running", NotRunning: true}

func (v *Verdict) Error() string { return v.Problem }

// Refuse makes the error for a stream that cannot be opened, in words for the task's owner.
func Refuse(format string, args ...any) error { return &Verdict{Problem: fmt.Sprintf(format, args...)} }

// Answer writes the verdict on an opening that has failed with an error, or has succeeded with nil.
func Answer(w io.Writer, err error) error {
	verdict := &Verdict{}
	if err != nil {
		refusal, isVerdict := errors.AsType[*Verdict](err)
		verdict.Problem, verdict.NotRunning = fmt.Sprintf("%.1000s", err), isVerdict && refusal.NotRunning
		verdict.NotListening = isVerdict && refusal.NotListening
	}
	return wire.Write(w, verdict)
}

// AwaitVerdict returns the rest of a connection once its stream is open. Otherwise it closes the connection, and returns a
// *Verdict if it got one.
func AwaitVerdict(conn net.Conn) (net.Conn, error) {
	const maxBytes = 8 << 10
	r := bufio.NewReader(conn)
	verdict, err := wire.Read[Verdict](r, maxBytes)
	if err == nil && verdict.Problem != "" {
		err = &verdict
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return wire.Rest(conn, r), nil
}

// Peer is the task of a gang to which another's connection leads.
type Peer struct {
	Lender  string
	Opening Opening
}
