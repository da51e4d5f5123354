package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Written is the files that some processes have open for writing.
type Written map[FileID]bool

// Has reports whether a file is one of them.
func (w Written) Has(file FileID) bool { return w[file] || w[FileID{Inode: file.Inode}] }

// Writing returns the files that the processes have open or mapped for writing. It needs their account's rights.
func Writing(processes []Process) Written {
	written := Written{}
	for _, p := range processes {
		for _, fd := range numberedEntries(file(p.PID, "fd")) {
			// The link's mode is that in which the file was opened.
			var link, stat unix.Stat_t
			path := file(p.PID, "fd/"+strconv.Itoa(fd))
			if unix.Lstat(path, &link) == nil && link.Mode&unix.S_IWUSR != 0 && unix.Stat(path, &stat) == nil {
				written[FileID{stat.Dev, stat.Ino}] = true
			}
		}
		mappings, _ := os.ReadFile(file(p.PID, "maps"))
		for line := range strings.Lines(string(mappings)) {
			// On some file systems a mapping shows another device than its file does.
			fields := strings.Fields(line)
			if len(fields) > 4 && strings.Contains(fields[1], "w") && strings.HasSuffix(fields[1], "s") {
				inode, _ := strconv.ParseUint(fields[4], 10, 64)
				written[FileID{Inode: inode}] = true
			}
		}
	}
	return written
}

func status(pid int, label string) []string {
	text, _ := os.ReadFile(file(pid, "status"))
	return fieldsAfter(text, "\n"+label+":")
}

// Ignores reports whether the process has set a signal to be ignored.
func (p Process) Ignores(signal unix.Signal) bool {
	mask, _ := strconv.ParseUint(strings.Join(status(p.PID, "SigIgn"), ""), 16, 64)
	return mask>>(signal-1)&1 != 0
}

// Active reports whether the process has neither stopped nor ended.
func (p Process) Active() bool {
	state := status(p.PID, "State")
	return len(state) > 0 && !strings.ContainsAny(state[0], "TtZX")
}

// Numbers returns the process's number in each PID namespace below this process's own, from the outside in.
func (p Process) Numbers() []int {
	all, depth := status(p.PID, "NSpid"), len(status(os.Getpid(), "NSpid"))
	return numbers(all[min(depth, len(all)):])
}

// Leader returns the process to which a thread belongs, or 0 if the thread has ended.
func Leader(thread int) int {
	pid, _ := strconv.Atoi(strings.Join(status(thread, "Tgid"), ""))
	return pid
}

// HoldSockets reports whether the processes, between them, have every one of some sockets open.
func HoldSockets(processes []Process, inodes []string) bool {
	missing := slices.Clone(inodes)
	for _, p := range processes {
		for _, fd := range numberedEntries(file(p.PID, "fd")) {
			target, _ := os.Readlink(file(p.PID, "fd/"+strconv.Itoa(fd)))
			missing = slices.DeleteFunc(missing, func(inode string) bool { return target == "socket:["+inode+"]" })
			if len(missing) == 0 {
				return true
			}
		}
	}
	return false
}

// Running reports whether the command itself has yet to exit. Unlike Exited, it never lags.
func (t *Tree) Running() (running bool) {
	t.whileUnreaped(func() {
		p, err := Read(t.pid)
		running = err != nil || !p.Ended
	})
	return running
}
