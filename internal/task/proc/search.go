package proc

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"forage/job"
)

// Command is a program to start, as a shell would be given it.
type Command struct {
	Args, Env []string
	Dir       string
	// Terminal, if set, takes the place of the standard streams.
	Terminal *job.Terminal
}

// Variable returns the last value that an environment gives a name.
func Variable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// NotRunnable is the error for a command that cannot start because of what it is, and not because of the machine.
type NotRunnable struct {
	// Program is the last file that was tried, and Errno why it did not start. Both are zero if no file has the name.
	Program string
	Errno   unix.Errno
}

func (n *NotRunnable) Error() string { return fmt.Sprintf("cannot run %.200q: %v", n.Program, n.Errno) }

// Search calls start for each program of the command's name in its PATH, until one runs. It looks at files with the
// rights of the calling thread.
func (c Command) Search(start func(program string, args []string) error) error {
	name := c.Args[0]
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for dir := range strings.SplitSeq(Variable(c.Env, "PATH"), ":") {
			candidates = append(candidates, cmp.Or(dir, ".")+"/"+name)
		}
	}
	verdict := &NotRunnable{}
	for _, program := range candidates {
		located := program
		if !filepath.IsAbs(program) {
			located = c.Dir + "/" + program
		}
		// A stat is far cheaper than a fork that fails.
		var stat unix.Stat_t
		if err := unix.Stat(located, &stat); err != nil && (len(candidates) > 1 || !errors.Is(err, unix.EACCES)) {
			continue
		}
		err := c.try(program, start)
		switch errno, _ := errors.AsType[unix.Errno](err); errno {
		case unix.EACCES, unix.ENOENT, unix.ENOTDIR:
			verdict = &NotRunnable{program, errno}
		case unix.E2BIG, unix.ELOOP, unix.ENAMETOOLONG, unix.ENOEXEC, unix.EISDIR, unix.ELIBBAD:
			return &NotRunnable{program, errno}
		case 0:
			return err
		default:
			return fmt.Errorf("start %.200q: %w", program, err)
		}
	}
	return verdict
}

// try starts one candidate. Like a shell, it runs a file that has no #! line with /bin/sh.
func (c Command) try(program string, start func(program string, args []string) error) error {
	err := start(program, c.Args)
	// Another task's fork may briefly share the descriptor through which this input was written.
	for try := 0; errors.Is(err, unix.ETXTBSY) && try < 100; try++ {
		time.Sleep(5 * time.Millisecond)
		err = start(program, c.Args)
	}
	if errors.Is(err, unix.ENOEXEC) {
		return start("/bin/sh", append([]string{"sh", "--", program}, c.Args[1:]...))
	}
	return err
}
