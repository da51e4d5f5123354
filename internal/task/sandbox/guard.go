package sandbox

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// guard answers those calls of one task that neither Landlock nor a filter can judge. A task can change a path in its
// memory after the guard has read it. So a guard never allows a call because of its path: it makes the call itself,
// or lets it proceed for Landlock to judge.
type guard struct {
	Confinement
	account  *Account
	hidden   []string
	listener int
	calls    map[uint32]call
	// waiting has the calls that are answered on goroutines of their own.
	waiting errgroup.Group
}

// call is a system call that a guard judges.
type call struct {
	filter program // picks the cases to ask about
	judge  func(*request) answer
	// waits says that the call may take long, and so must not hold up the task's other calls.
	waits bool
}

// guardedCalls returns the calls on files and sockets that a task's guard judges, by number.
func guardedCalls(w *Walls, hasGPUs bool) map[uint32]call {
	calls := map[uint32]call{}
	if w.guardsFiles() {
		maps.Copy(calls, legacyCalls(hasGPUs))
		maps.Copy(calls, metadataCalls())
		maps.Copy(calls, segmentCalls(hasGPUs))
	}
	if w.guardsFiles() && w.Landlock < reparentABI {
		for number, c := range moveCalls() {
			calls[number] = c.after(calls[number])
		}
	}
	if w.guardsConnect() {
		calls[unix.SYS_CONNECT] = call{filter: ask, judge: (*request).connect, waits: true}
	}
	if w.Network == GuardedNetwork {
		calls[unix.SYS_SOCKET] = call{filter: socketFilter(w), judge: (*request).makeMuteSocket}
	}
	return calls
}

// after returns a call that is judged by c only if an earlier judge, which may be absent, has let it proceed.
func (c call) after(earlier call) call {
	if earlier.judge == nil {
		return c
	}
	return call{filter: c.filter, judge: func(r *request) answer {
		if a := earlier.judge(r); a != proceed {
			return a
		}
		return c.judge(r)
	}}
}

// notification is the kernel's seccomp_notif.
type notification struct {
	id        uint64
	thread, _ uint32
	number, _ uint32
	_         uint64
	args      [6]uint64
}

// answer is the kernel's seccomp_notif_resp.
type answer struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// proceed lets the kernel go on with the call.
var proceed = answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}

// outcome is the answer that ends a call with an error, or with success if err is nil.
func outcome(err error) answer {
	errno, known := errors.AsType[unix.Errno](err)
	if err != nil && !known {
		errno = unix.EPERM
	}
	return answer{errno: -int32(errno)}
}

// request is one call that waits for its guard's answer.
type request struct {
	*guard
	notification
}

// serve returns when the last process under the filter is gone. It holds no thread while it waits.
func (g *guard) serve() {
	_, _ = unix.FcntlInt(uintptr(g.listener), unix.F_SETFL, unix.O_NONBLOCK)
	file := os.NewFile(uintptr(g.listener), "guard")
	defer file.Close() // after which the calls fail
	g.waiting.SetLimit(maxConnects)
	defer func() { _ = g.waiting.Wait() }()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(uintptr) (done bool) {
		for {
			state := []unix.PollFd{{Fd: int32(g.listener), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); err != nil || state[0].Revents&unix.POLLERR != 0 {
				continue // a signal came
			}
			if state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents != 0
			}
			g.answerOne()
		}
	})
}

func (g *guard) answerOne() {
	r := request{guard: g}
	if _, err := g.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r.notification)); err != nil {
		return // the caller was interrupted
	}
	c, found := g.calls[r.number]
	switch {
	case !found:
		r.reply(r.aimAtProcess())
	case !c.waits:
		r.reply(c.judge(&r))
	case !g.waiting.TryGo(func() error { r.reply(c.judge(&r)); return nil }):
		r.reply(outcome(unix.EAGAIN))
	}
}

func (r *request) reply(a answer) {
	a.id = r.id
	_, _ = r.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a)) // the caller may have been killed
}

// addition is the kernel's seccomp_notif_addfd.
type addition struct {
	id                      uint64
	_, source, _, openFlags uint32
}

// handOver closes a descriptor, and returns the answer that gives the caller its own for the same file.
func (r *request) handOver(fd int, closeOnExec bool) answer {
	defer func() { _ = unix.Close(fd) }()
	added := addition{id: r.id, source: uint32(fd)}
	if closeOnExec {
		added.openFlags = unix.O_CLOEXEC
	}
	theirs, err := r.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&added))
	if err != nil {
		return outcome(err)
	}
	return answer{value: theirs}
}

func (g *guard) control(operation uintptr, data unsafe.Pointer) (int64, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(g.listener), operation, uintptr(data))
		if errno == 0 {
			return int64(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// integer returns an argument that is an int in C.
func (r *request) integer(argument int) int { return int(int32(r.args[argument])) }

// read copies as much as exists of what an argument points to.
func (r *request) read(argument, size int) []byte {
	data := make([]byte, size)
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(size)
	n, _ := unix.ProcessVMReadv(int(r.thread), local, []unix.RemoteIovec{{Base: uintptr(r.args[argument]), Len: size}}, 0)
	return data[:max(n, 0)]
}

func (r *request) path(argument int) (string, error) {
	path, _, ended := bytes.Cut(r.read(argument, unix.PathMax), []byte{0})
	if !ended {
		return "", unix.EFAULT
	}
	return string(path), nil
}

// callerFile names one of the calling thread's files in /proc.
func (r *request) callerFile(name string) string {
	return "/proc/" + strconv.Itoa(int(r.thread)) + "/" + name
}

// descriptorPath names the file of one of this process's descriptors. Reading it as a link gives the file's real path.
func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
