package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"forage/internal/task/account"
)

// Account is a local user that this process can run tasks as.
type Account account.Account

// LookupAccount finds a user that this process can act as. The empty name means the process's own user.
// It may start and wait for child processes.
func LookupAccount(name string) (*Account, error) {
	if name == "" {
		return (*Account)(account.Own()), nil
	}
	found, err := account.Named(name)
	if err != nil {
		return nil, fmt.Errorf("this machine has no account %q; create it, or have the site use another", name)
	}
	a := (*Account)(found)
	if a.other() && os.Geteuid() != 0 {
		return nil, fmt.Errorf("only root can run a task as %s; run the peer as root or as %[1]s", name)
	}
	return a, nil
}

// other reports whether a is not this process's own account.
func (a *Account) other() bool { return a.UID != os.Getuid() }

// Credential is what a child needs to run as a; nil if that is this process's own account.
func (a *Account) Credential() *syscall.Credential {
	if !a.other() {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(a.UID), Gid: uint32(a.GID)}
	for _, group := range a.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// Do calls run with the account's rights to files. What run makes then belongs to the account, and a link that a task
// has planted cannot borrow root's rights. Goroutines that run starts do not share the account's rights.
func (a *Account) Do(run func() error) error {
	if !a.other() {
		return run()
	}
	return onDisposableThread(func() error {
		if err := a.assume(); err != nil {
			return err
		}
		return run()
	})
}

// become is like Do, but run also has the account's identity towards other processes, and none of root's privileges.
func (a *Account) become(run func() error) error {
	return a.Do(func() error {
		if a.other() { // the functions of package unix would change every thread
			const unchanged = ^uintptr(0)
			_, _, groupErr := unix.RawSyscall(unix.SYS_SETRESGID, unchanged, uintptr(a.GID), unchanged)
			_, _, userErr := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(a.UID), unchanged)
			if groupErr != 0 || userErr != 0 {
				return unix.EPERM
			}
		}
		return run()
	})
}

// assume gives the calling thread, and no other, the account's rights to files. That cannot be undone.
func (a *Account) assume() error {
	if !a.other() {
		return nil
	}
	err := errors.Join(unix.Setgroups(a.Groups), unix.Setfsgid(a.GID), unix.Setfsuid(a.UID))
	// setfsuid reports no failure, but does return the value that it finds.
	if now, _ := unix.SetfsuidRetUid(a.UID); err == nil && now != a.UID {
		err = unix.EPERM
	}
	if err != nil {
		return fmt.Errorf("act as %s: %w; the worker needs CAP_SETUID and CAP_SETGID", a.Name, err)
	}
	return nil
}
