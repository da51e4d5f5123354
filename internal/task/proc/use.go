package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// Use is what the kernel has counted for some processes that have been reaped, and for the children that those had reaped.
type Use struct {
	CPU time.Duration
	// Largest is the most bytes that any one of them had in memory. A process inherits that figure from the one that started it,
	// so it is theirs only if it is above Inherited.
	Largest, Inherited int64
}

// Add counts in a child that this process has reaped.
func (u *Use) Add(child *unix.Rusage) {
	var own unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &own) // this fails only for bad arguments
	u.CPU += time.Duration(child.Utime.Nano() + child.Stime.Nano())
	u.Largest, u.Inherited = max(u.Largest, child.Maxrss<<10), own.Maxrss<<10
}
