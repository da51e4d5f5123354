// Package proc keeps track of a worker's processes: which task each belongs to, how to end them all, and how to find
// them when the worker itself has been killed. It needs neither root nor cgroups, but uses cgroups where it can.
//
// A worker has one Family (family.go), which starts every command and adopts every orphan. Each task's processes are a
// Tree (tree.go). The family tells whose an orphan is by its session, by a mark that all descendants inherit
// (mark.go), or by its TMPDIR. A Footprint (footprint.go) is a file from which another process can recognise the
// whole family, and clean up after it, as the family's janitor does (janitor.go). A Process is one reading of /proc.
//
// Family.mu is locked while a child is started or reaped, so a child's number cannot be reused while the lock's
// owner signals it. One goroutine reaps on SIGCHLD. Start reading at Family.Start and Tree.End.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a process as it was when it was read. PID and Start together are never reused.
type Process struct {
	PID, Parent, Group, Session int
	Threads                     int
	Start                       uint64        // clock ticks after boot
	Resident                    int64         // bytes
	CPU                         time.Duration // its own, and that of the children that it has reaped
	Ended                       bool          // it only waits to be reaped
}

// clockTick is the unit of times in /proc, on every architecture that Forage is built for.
const clockTick = 10 * time.Millisecond

func file(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Read describes a process.
func Read(pid int) (Process, error) {
	stat, err := os.ReadFile(file(pid, "stat"))
	if err != nil {
		return Process{}, err
	}
	// The name may hold anything, so fields count from its end. The numbers are those of proc(5).
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 22 {
		return Process{}, fmt.Errorf("%s is cut short", file(pid, "stat"))
	}
	field := func(number int) int64 {
		n, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return n
	}
	return Process{
		PID: pid, Parent: int(field(4)), Group: int(field(5)), Session: int(field(6)), Threads: int(field(20)),
		Start: uint64(field(22)), Resident: field(24) * int64(os.Getpagesize()),
		CPU:   time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
		Ended: (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1,
	}, nil
}

// Memory is what a process keeps in memory that the kernel cannot drop. Pages of files on a disk are not part of it.
type Memory struct {
	// Private is its heap and stacks. Shared is what it has mapped of shared memory, and of files that are kept in memory.
	Private, Shared int64
}

// Memory divides each page among the processes that share it. It is exact but slow, since the kernel walks the pages.
func (p Process) Memory() Memory {
	rollup, _ := os.ReadFile(file(p.PID, "smaps_rollup"))
	status, _ := os.ReadFile(file(p.PID, "status"))
	return memoryOf(rollup, status)
}

func memoryOf(rollup, status []byte) Memory {
	size := func(text []byte, label string) (bytes int64, found bool) {
		_, err := fmt.Sscan(strings.Join(fieldsAfter(text, "\n"+label+":"), " "), &bytes)
		return bytes << 10, err == nil
	}
	// The status counts a shared page in full. Before Linux 5.3 the rollup has only a total, and it may be hidden.
	share := func(exact, rough string) int64 {
		bytes, _ := size(status, rough)
		for _, label := range [...]string{exact, "Pss"} {
			if divided, found := size(rollup, label); found {
				return min(bytes, divided)
			}
		}
		return bytes
	}
	return Memory{share("Pss_Anon", "RssAnon"), share("Pss_Shmem", "RssShmem")}
}

// SameProcess reports whether two threads belong to one process.
func SameProcess(thread, other int) bool {
	return unix.Access(file(thread, "task/"+strconv.Itoa(other)), unix.F_OK) == nil
}

// MachineThreads counts the threads of all processes. The count in sysinfo(2) has only 16 bits.
func MachineThreads() (threads int, err error) {
	load, err := os.ReadFile("/proc/loadavg")
	if err == nil {
		_, rest, _ := strings.Cut(string(load), "/")
		_, err = fmt.Sscan(rest, &threads)
	}
	return threads, err
}

// FileID tells a file from all others.
type FileID struct{ Device, Inode uint64 }

// Unnamed returns the bytes of each file that the processes hold open and that no folder lists.
func Unnamed(processes []Process) map[FileID]int64 {
	sizes := map[FileID]int64{}
	for _, p := range processes {
		for _, fd := range numberedEntries(file(p.PID, "fd")) {
			// The file may be one that the caller itself serves, so its file system is not asked.
			var stat unix.Statx_t
			err := unix.Statx(unix.AT_FDCWD, file(p.PID, "fd/"+strconv.Itoa(fd)), unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &stat)
			if err == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				sizes[FileID{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}] = int64(stat.Blocks) * 512
			}
		}
	}
	return sizes
}

// fieldsAfter returns the rest of the line on which label occurs.
func fieldsAfter(text []byte, label string) []string {
	_, rest, _ := bytes.Cut(text, []byte(label))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return strings.Fields(string(line))
}

// Signal signals the process, and never another that has its number by now.
func (p Process) Signal(signal unix.Signal) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
	}
	if now, readErr := Read(p.PID); readErr != nil || now.Start != p.Start {
		return
	}
	// Callers look for survivors, which covers every failure.
	if err == nil {
		_ = unix.PidfdSendSignal(fd, signal, nil, 0)
	} else if !errors.Is(err, unix.ESRCH) {
		_ = unix.Kill(p.PID, signal) // the kernel predates pidfd
	}
}

// Arguments returns the process's command line, or nothing if it has ended.
func (p Process) Arguments() []string {
	line, _ := os.ReadFile(file(p.PID, "cmdline"))
	return strings.Split(string(line), "\x00")
}

// tmpdirBelow returns the TMPDIR that the process was started with, if it lies among a worker's folders.
func (p Process) tmpdirBelow(f *Footprint) string {
	environ, _ := os.ReadFile(file(p.PID, "environ"))
	for entry := range strings.SplitSeq(string(environ), "\x00") {
		value, ok := strings.CutPrefix(entry, "TMPDIR=")
		if ok && (strings.HasPrefix(value, f.Scratch+"/") || f.Shortcut != "" && strings.HasPrefix(value, f.Shortcut+"/")) {
			return value
		}
	}
	return ""
}

func numbers(texts []string) []int {
	var list []int
	for _, text := range texts {
		if n, err := strconv.Atoi(text); err == nil {
			list = append(list, n)
		}
	}
	return list
}

func numberedEntries(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return numbers(names)
}

// all returns every process that can be seen.
func all() []Process {
	var processes []Process
	for _, pid := range numberedEntries("/proc") {
		if p, err := Read(pid); err == nil {
			processes = append(processes, p)
		}
	}
	return processes
}

func childrenFile(pid, thread int) string { return file(pid, "task/"+strconv.Itoa(thread)+"/children") }

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat(childrenFile(os.Getpid(), os.Getpid()))
	return err == nil
})

func listedChildren(parent int) []Process {
	var children []Process
	for _, thread := range numberedEntries(file(parent, "task")) {
		list, _ := os.ReadFile(childrenFile(parent, thread))
		for _, pid := range numbers(strings.Fields(string(list))) {
			if child, err := Read(pid); err == nil && child.Parent == parent {
				children = append(children, child)
			}
		}
	}
	return children
}

// scannedChildren does the work of listedChildren at the cost of reading every process once.
func scannedChildren() func(parent int) []Process {
	children := map[int][]Process{}
	for _, p := range all() {
		children[p.Parent] = append(children[p.Parent], p)
	}
	return func(parent int) []Process { return children[parent] }
}

// withDescendants returns the roots and all below them. It may miss a process that is just being started or orphaned.
func withDescendants(roots []Process) []Process { return descend(roots, func(Process) {}) }

// Descendants returns the living processes below one.
func Descendants(pid int) []Process {
	return slices.DeleteFunc(withDescendants([]Process{{PID: pid}}), func(p Process) bool { return p.PID == pid || p.Ended })
}

// KillWithDescendants kills a process and all below it. It stops each before listing its children, so that none escapes.
func KillWithDescendants(pid int) error {
	root, err := Read(pid)
	if err != nil {
		return os.ErrProcessDone
	}
	for _, p := range descend([]Process{root}, func(p Process) { p.Signal(unix.SIGSTOP) }) {
		p.Signal(unix.SIGKILL)
	}
	return nil
}

func descend(roots []Process, visit func(Process)) []Process {
	children := listedChildren
	if !kernelListsChildren() {
		children = scannedChildren()
	}
	var found []Process
	seen := map[int]bool{}
	for queue := roots; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !seen[p.PID] {
			seen[p.PID] = true
			visit(p)
			found, queue = append(found, p), append(queue, children(p.PID)...)
		}
	}
	return found
}
