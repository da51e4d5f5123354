package sandbox

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"unsafe"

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
}

// guarded holds the calls on files that a guard judges, by number.
var guarded = func() map[uint32]call {
	calls := legacyCalls()
	maps.Copy(calls, metadataCalls())
	maps.Copy(calls, segmentCalls())
	return calls
}()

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
	judge := (*request).aimAtProcess
	if c, found := guarded[r.number]; found {
		judge = c.judge
	}
	a := judge(&r)
	a.id = r.id
	_, _ = g.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a))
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
