package proc

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"forage/job"
)

// Prepare returns how to start the command in a session of its own, with some standard streams. If the command has a Terminal, it
// makes one in place of those, and returns its master. Call done once the command has started or failed to.
func (c Command) Prepare(streams []uintptr, as *syscall.Credential) (attr *syscall.ProcAttr, master int, done func(), err error) {
	attr = &syscall.ProcAttr{Dir: c.Dir, Env: c.Env, Files: streams, Sys: &syscall.SysProcAttr{Credential: as, Setsid: true}}
	if c.Terminal == nil {
		return attr, -1, func() {}, nil
	}
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, -1, nil, fmt.Errorf("make a terminal: %w", err)
	}
	defer ours.Close()
	if master, err = unix.FcntlInt(ours.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, -1, nil, cmp.Or(err, theirs.Close())
	}
	ResizeTerminal(master, *c.Terminal)
	attr.Files, attr.Sys.Setctty = []uintptr{theirs.Fd(), theirs.Fd(), theirs.Fd()}, true
	return attr, master, func() { _ = theirs.Close() }, nil
}

// ResizeTerminal sets a terminal's size, which the kernel tells the programs on it.
func ResizeTerminal(master int, size job.Terminal) {
	_ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns}) // it may be closed
}
