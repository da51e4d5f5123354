package sandbox

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls are made here because go-landlock's rules confine every thread of a process.

const (
	readFile  = unix.LANDLOCK_ACCESS_FS_READ_FILE
	writeFile = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE

	readAndRun = readFile | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE
	useDevice  = readFile | writeFile | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	ownFolder  = ^uint64(unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
	// fileRights are those that a rule may give to something other than a folder.
	fileRights = useDevice | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

// ABI returns the kernel's version of Landlock, or 0 if it has none. From 6 on, a confined task can
// reach no outside process by signal or abstract socket; from 9 on, by no Unix socket at all.
func ABI() int { return kernelABI() }

var kernelABI = sync.OnceValue(func() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
})

// handled returns all that a version of Landlock can deny, the network aside.
func handled(abi int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER - 1}
	for _, added := range [...]struct {
		abi          int
		right, scope uint64
	}{
		{abi: 2, right: unix.LANDLOCK_ACCESS_FS_REFER},
		{abi: truncateABI, right: unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		{abi: 5, right: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		{abi: signalsABI, scope: unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET},
		{abi: socketsABI, right: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if abi >= added.abi {
			attr.Handled_access_fs |= added.right
			attr.Scoped |= added.scope
		}
	}
	return attr
}

func createRuleset(attr unix.LandlockRulesetAttr) (int, error) {
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return -1, errno
	}
	return int(ruleset), nil
}

// ruleset returns a descriptor for the rules of one task, or -1 if the kernel has none for it.
func (s *Sandbox) ruleset(c Confinement) (int, error) {
	if c.Contained && s.abi >= signalsABI { // any rule for files would keep a container's runtime from mounting
		return createRuleset(unix.LandlockRulesetAttr{Scoped: handled(s.abi).Scoped})
	} else if c.Contained || s.abi == 0 {
		return -1, nil
	}
	var own []rule
	defer func() { closeRules(own) }()
	for _, folder := range [...]string{c.Work, c.Tmp} {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		own = append(own, rule{fd, ownFolder})
	}
	own = slices.Concat(own, addedRules(c.Readable, readAndRun, s.hidden), addedRules(c.Writable, ownFolder, s.hidden))
	if c.GPUs {
		own = append(own, gpuRules()...)
	}

	attr := handled(s.abi)
	ruleset, err := createRuleset(attr)
	if err != nil {
		return -1, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.opened) > rulesLifetime {
		closeRules(s.system)
		s.system, s.opened = systemRules(s.hidden), time.Now()
		for _, path := range s.tools {
			s.system = append(s.system, give(resolve(path), readAndRun, nil)...)
		}
	}
	for _, rules := range [...][]rule{s.system, own} {
		for _, r := range rules {
			beneath := unix.LandlockPathBeneathAttr{Allowed_access: r.rights & attr.Handled_access_fs, Parent_fd: int32(r.fd)}
			_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH,
				uintptr(unsafe.Pointer(&beneath)), 0, 0, 0)
			if errno != 0 {
				_ = unix.Close(ruleset)
				return -1, errno
			}
		}
	}
	return ruleset, nil
}

// restrictThread keeps setuid programs from giving rights, and applies the ruleset if there is one.
func restrictThread(ruleset int) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil || ruleset < 0 {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
