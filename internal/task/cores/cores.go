// Package cores chooses the processors for a confined task, and writes the files that show it a machine of its own size.
//
// Several workers may share a machine without knowing of each other, such as pilots under a batch system that binds no
// job to cores. They would all choose the first processors. So a worker claims a processor by binding an abstract
// socket of that number, which any account can do, and which the kernel frees if the worker dies.
package cores

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// maxSharers bounds the claims on one processor. There is more than one only if more cores are lent than exist.
const maxSharers = 32

// Table hands out the processors that a worker may use. It is safe for concurrent use.
type Table struct {
	prefix  string // of the sockets' names
	allowed []int

	mu sync.Mutex
	// held has the socket of each seat that this table has claimed.
	held map[seat]int
}

// seat is one claim on a processor. The first to come has the turn 0.
type seat struct{ processor, turn int }

// NewTable returns a table of the processors on which this thread may run.
func NewTable() *Table {
	t := &Table{prefix: "@forage-core", held: map[seat]int{}}
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // a machine too large for the set has an empty table, and its tasks are not bound
	for processor := 0; len(t.allowed) < set.Count(); processor++ {
		if set.IsSet(processor) {
			t.allowed = append(t.allowed, processor)
		}
	}
	// Workers in different containers do not see each other's claims, so each begins at a place of its own.
	first := rand.IntN(max(len(t.allowed), 1))
	t.allowed = slices.Concat(t.allowed[first:], t.allowed[:first])
	return t
}

// Claim returns count processors in rising order, the least used first, and a function that gives them back.
// If it cannot have so many, it returns all that the worker may use.
func (t *Table) Claim(count int) (processors []int, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var seats []seat
	for turn := 0; turn < maxSharers && len(seats) < min(count, len(t.allowed)); turn++ {
		for _, processor := range t.allowed {
			if s := (seat{processor, turn}); len(seats) < count && !slices.Contains(processors, processor) && t.take(s) {
				seats, processors = append(seats, s), append(processors, processor)
			}
		}
	}
	if len(processors) < count {
		processors = slices.Clone(t.allowed)
	}
	slices.Sort(processors)
	return processors, func() { t.giveBack(seats) }
}

// take reports whether it has claimed a seat. The caller must hold mu.
func (t *Table) take(s seat) bool {
	if _, held := t.held[s]; held {
		return false
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	if unix.Bind(socket, &unix.SockaddrUnix{Name: fmt.Sprintf("%s-%d-%d", t.prefix, s.processor, s.turn)}) != nil {
		_ = unix.Close(socket)
		return false
	}
	t.held[s] = socket
	return true
}

func (t *Table) giveBack(seats []seat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range seats {
		_ = unix.Close(t.held[s])
		delete(t.held, s)
	}
}

// Bind keeps the calling thread, and what it forks, on some processors. With none it does nothing.
func Bind(processors []int) {
	var set unix.CPUSet
	for _, processor := range processors {
		set.Set(processor)
	}
	// This fails if the set is empty, or if the admin has taken those processors away. The task then runs where it may.
	_ = unix.SchedSetaffinity(0, &set)
}
