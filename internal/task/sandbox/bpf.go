package sandbox

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// auditArch names this machine's architecture to seccomp. It is 0 where the filter would be unsafe: the filter assumes a
// little-endian machine on which socket(2) is the only way to make a socket.
var auditArch = map[string]uint32{
	"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
}[runtime.GOARCH]

// program is code for seccomp that ends in a verdict.
type program []unix.SockFilter

func verdict(action uint32) program { return program{{Code: unix.BPF_RET, K: action}} }

func fail(errno unix.Errno) program { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

var (
	allow = verdict(unix.SECCOMP_RET_ALLOW)
	ask   = verdict(unix.SECCOMP_RET_USER_NOTIF) // the task's guard
)

// word is an offset in seccomp_data.
type word uint32

const callNumber, callArch word = 0, 4

func low(argument int) word  { return word(16 + 8*argument) }
func high(argument int) word { return low(argument) + 4 }

func (w word) load() program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(w)}}
}

func (w word) is(value uint32, then, otherwise program) program {
	return append(w.load(), branch(unix.BPF_JEQ, value, then, otherwise)...)
}

func (w word) hasAny(bits uint32, then, otherwise program) program {
	return append(w.load(), branch(unix.BPF_JSET, bits, then, otherwise)...)
}

// branch tests the word that was loaded last.
func branch(test uint16, value uint32, then, otherwise program) program {
	return slices.Concat(program{{Code: unix.BPF_JMP | test, K: value, Jf: distance(len(then))}}, then, otherwise)
}

func distance(instructions int) uint8 {
	if instructions > math.MaxUint8 {
		panic("a seccomp jump is too long")
	}
	return uint8(instructions)
}

// compile allows every call that has no program. The kernel translates a filter anew for each task,
// and runs it for each call number, so it is kept short and its search is binary.
func compile(calls map[uint32]program) program {
	const otherABI = 1 << 30 // x32's calls
	type span struct {
		first uint32
		code  program
	}
	spans := []span{{0, allow}}
	for number := range slices.Max(slices.Collect(maps.Keys(calls))) + 2 {
		code, listed := calls[number]
		if !listed {
			code = allow
		}
		if !slices.Equal(code, spans[len(spans)-1].code) {
			spans = append(spans, span{number, code})
		}
	}
	var search func([]span) program
	search = func(s []span) program {
		if half := len(s) / 2; half > 0 {
			return branch(unix.BPF_JGE, s[half].first, search(s[half:]), search(s[:half]))
		}
		return s[0].code
	}
	native := append(callNumber.load(), search(append(spans, span{otherABI, fail(unix.ENOSYS)}))...)
	sameArch := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: auditArch, Jt: 1}
	return slices.Concat(callArch.load(), program{sameArch}, fail(unix.ENOSYS), native).shortened()
}

// shortened returns an equal program that keeps only the last copy of any code that occurs more than once.
func (p program) shortened() program {
	type step struct {
		code            uint16
		value           uint32
		then, otherwise int
	}
	// Places count from the end, since jumps go only forward.
	var reversed program
	known, places := map[step]int{}, make([]int, len(p))
	for i, instruction := range slices.Backward(p) {
		s, class := step{code: instruction.Code, value: instruction.K}, instruction.Code&7
		if class != unix.BPF_RET {
			s.then, s.otherwise = places[i+1+int(instruction.Jt)], places[i+1+int(instruction.Jf)]
		}
		if _, found := known[s]; !found {
			if last := len(reversed) - 1; class == unix.BPF_JMP {
				instruction.Jt, instruction.Jf = distance(last-s.then), distance(last-s.otherwise)
			} else if class == unix.BPF_LD && s.then != last {
				reversed = append(reversed, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(last - s.then)})
			}
			known[s], reversed = len(reversed), append(reversed, instruction)
		}
		places[i] = known[s]
	}
	slices.Reverse(reversed)
	return reversed
}

// install filters the calling thread and what it forks. It returns a listener if flags ask for one.
func (p program) install(flags uintptr) (listener int, err error) {
	header := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
