package sandbox

import (
	"slices"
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

// These are the first versions of Landlock that can allow renames between folders, and that keep a task from
// truncating, from signals and abstract sockets, and from all Unix sockets.
const reparentABI, truncateABI, signalsABI, socketsABI = 2, 3, 6, 9

// handled returns all that a version of Landlock can deny, the network aside.
func handled(abi int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER - 1}
	for _, added := range [...]struct {
		abi          int
		right, scope uint64
	}{
		{abi: reparentABI, right: unix.LANDLOCK_ACCESS_FS_REFER},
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
func (s *Sandbox) ruleset(c *Confinement) (int, error) {
	attr := handled(c.Landlock)
	if c.Contained && c.Landlock >= signalsABI { // any rule for files would keep a container's runtime from mounting
		return createRuleset(unix.LandlockRulesetAttr{Scoped: attr.Scoped})
	} else if c.Contained || c.Landlock == 0 {
		return -1, nil
	}
	own, err := s.ownRules(c)
	defer closeRules(own)
	if err != nil {
		return -1, err
	}
	ruleset, err := createRuleset(attr)
	if err != nil {
		return -1, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.opened) > rulesLifetime {
		closeRules(s.system)
		s.system, s.opened = s.systemRules(c.Jail), time.Now()
	}
	for _, r := range slices.Concat(s.system, own) {
		beneath := unix.LandlockPathBeneathAttr{Allowed_access: r.rights & attr.Handled_access_fs, Parent_fd: int32(r.fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH,
			uintptr(unsafe.Pointer(&beneath)), 0, 0, 0)
		if errno != 0 {
			_ = unix.Close(ruleset)
			return -1, errno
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
