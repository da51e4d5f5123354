// Package job defines what users submit and what comes back. It has only values and pure functions, apart from NewID.
//
// A user submits a Spec. Its Array says how many tasks it has, and Spec.Task makes each Task, with its placeholders
// filled in: all that a worker needs. Spec.Shape makes the Shape, which is all that a lender needs to reserve a slot.
// Each binding of a task to a lender is an attempt, which has an AttemptID, goes through Phases and ends in an Outcome.
//
// The integer keys in the field tags are the stored and sent format, so never reuse one. A new field of Spec must be
// bounded by Spec.Validate, counted by Task.Size, and copied by Spec.Task or Spec.Shape unless only the home needs it.
// The tests in fields_test.go check all three.
package job

import (
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"strings"
)

// ID names a job. IDs are random, so a site restored from an old copy never reissues one.
type ID string

const idLength, alphabet = 10, "0123456789abcdefghjkmnpqrstvwxyz"

// Valid reports whether NewID could have returned id.
func (id ID) Valid() bool { return len(id) == idLength && strings.Trim(string(id), alphabet) == "" }

// NewID returns ten characters that are hard to misread.
func NewID() ID {
	var id [idLength]byte
	_, _ = rand.Read(id[:]) // never fails
	for i, b := range id {
		id[i] = alphabet[int(b)%len(alphabet)]
	}
	return ID(id[:])
}

// StandInNumber is for a job that cannot have a number of its home's. It has nine digits, with room to add any task's position.
func (id ID) StandInNumber() int64 {
	sum := fnv.New32a()
	sum.Write([]byte(id))
	return 100_000_000 + int64(sum.Sum32()%800_000_000)
}

// State is where a job or a task stands, as its owner sees it.
type State string

// The last three states are final.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether s is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// ParseState reads a state's name.
func ParseState(name string) (State, error) {
	if s := State(strings.ToLower(name)); s == Waiting || s == Running || s.Ended() {
		return s, nil
	}
	return "", fmt.Errorf("%q is not a state; use waiting, running, succeeded, failed or cancelled", name)
}
