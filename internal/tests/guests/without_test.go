package guests

import (
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// denial makes a system call fail. If it has flags, the call fails only if its first argument has one of them.
type denial struct {
	call, flags uint32
	errno       unix.Errno
}

func denyNamespaces(flags uint32) []denial {
	return []denial{{unix.SYS_CLONE, flags, unix.EPERM}, {unix.SYS_UNSHARE, flags, unix.EPERM}}
}

// features says how a kernel that lacks each one answers.
var features = map[string][]denial{
	"nothing":    nil,
	"landlock":   {{unix.SYS_LANDLOCK_CREATE_RULESET, 0, unix.ENOSYS}},
	"namespaces": denyNamespaces(unix.CLONE_NEWUSER | unix.CLONE_NEWNS),
	"network":    denyNamespaces(unix.CLONE_NEWNET),
	"guard":      {{unix.SYS_PIDFD_GETFD, 0, unix.ENOSYS}},
}

// without replaces this process by a command, for which the kernel seems to lack some features.
func without(lacking string, command []string) error {
	const callAt, firstArgumentAt = 0, 16
	if strings.Contains(lacking, "tracing") { // as root in most containers
		command = append([]string{"setpriv", "--bounding-set=-sys_ptrace"}, command...)
	}
	var program []bpf.Instruction
	for feature := range strings.SplitSeq(lacking, ",") {
		for _, d := range features[feature] {
			test := bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: d.flags, SkipFalse: 1}
			if d.flags == 0 {
				test.SkipFalse = 0
			}
			program = append(program,
				bpf.LoadAbsolute{Off: callAt, Size: 4}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: d.call, SkipFalse: 3},
				bpf.LoadAbsolute{Off: firstArgumentAt, Size: 4}, test, bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(d.errno)})
		}
	}
	code, err := bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	filter := unix.SockFprog{Len: uint16(len(code)), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filter)), 0, 0); err != nil {
		return err
	}
	return unix.Exec("/usr/bin/env", append([]string{"env"}, command...), os.Environ())
}
