// Package sandbox decides as whom a task runs and what it can reach. It restricts one disposable thread and forks the
// task from that thread, so no helper program runs and the rest of the worker stays unrestricted.
//
// A confined task meets four walls:
//
//   - Its Account limits it to the rights of one user (account.go).
//   - Landlock limits the files that it can open (landlock.go, with the lists of paths in rules.go).
//   - A seccomp filter denies the system calls that Landlock does not cover (filter.go, compiled in bpf.go).
//   - A guard answers the calls that a filter cannot judge by their numbers alone, such as chmod or a signal to
//     another process (guard.go). It is one goroutine of the worker for each task, and ends with the task's last process.
//
// On an older kernel, the later walls make up for what its Landlock lacks, and Check refuses a task that they cannot
// confine. Sandbox.mu guards only the cached rules for the system's folders. Start reading at Sandbox.Confine.
package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
)

// rulesLifetime is how long the opened system folders are reused. They are opened anew after that, since one may have
// been replaced or mounted over.
const rulesLifetime = time.Minute

// Available reports whether the kernel has Landlock.
func Available() bool { return ABI() > 0 }

// Sandbox confines tasks. It is safe for concurrent use.
type Sandbox struct {
	hidden  []string
	tools   []string
	abi     int
	seccomp seccomp
	// online is the filter for a task that may use the network, and offline for one that may not.
	online, offline program

	mu     sync.Mutex
	system []rule
	opened time.Time
}

// New returns a sandbox whose tasks cannot reach the hidden paths, but can run the tools wherever those
// lie. It makes this process not dumpable, so that no task of the same account can read its memory or
// descriptors.
func New(hidden []string, tools ...string) (*Sandbox, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("shield the worker from its tasks: %w", err)
	}
	s := forKernel(hidden, ABI(), kernelSeccomp())
	s.tools = tools
	return s, nil
}

func forKernel(hidden []string, abi int, seccomp seccomp) *Sandbox {
	s := &Sandbox{hidden: hidden, abi: abi, seccomp: seccomp}
	if seccomp.filters {
		s.online, s.offline = s.filter(false), s.filter(true)
	}
	return s
}

// Close releases what the sandbox has opened.
func (s *Sandbox) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeRules(s.system)
	s.system, s.opened = nil, time.Time{}
}

// Confinement is what a confined task may use besides the system's folders and plain devices.
type Confinement struct {
	workerwire.Policy
	Work, Tmp string // its own folders, even if they lie below a hidden path
	// Processes lists those that it may signal or change.
	Processes func() []proc.Process
	GPUs      bool
	// Apart says that this process's account serves only other sites' tasks.
	Apart bool
	// InBatchJob says that the task must be kept from Unix sockets: Slurm knows its users through one.
	InBatchJob bool
	// Contained says that the command is a container's runtime, which sets what the task can reach.
	Contained bool
}

// AllowsSockets reports whether a confined task can make Unix sockets.
func (s *Sandbox) AllowsSockets() bool { return s.abi >= socketsABI || !s.seccomp.filters }

// Check refuses a task that cannot be confined under an account on this machine.
func (s *Sandbox) Check(a *Account, c Confinement) error {
	switch {
	case a.UID == 0:
		return errors.New("another site's task never runs as root; give the site an ordinary account for them")
	case c.Contained:
	case s.abi == 0 && !a.other() && !c.Apart && !c.WithoutLandlock:
		return errors.New("this kernel has no Landlock and the site no separate account, so the task cannot be confined; " +
			"enable Landlock (Linux 5.13 or later), or set confinement.lend_without_landlock")
	case !s.seccomp.filters && c.NoNetwork:
		return errors.New("the site forbids network use, which takes seccomp on amd64, arm64 or riscv64, " +
			"and this machine lacks that; set confinement.network, or lend other machines")
	case !s.seccomp.filters && c.InBatchJob && s.abi < socketsABI:
		return fmt.Errorf("keeping a task from the batch system without seccomp needs Landlock %d; upgrade the kernel", socketsABI)
	}
	return nil
}

// Confine is like a.Do, but also confines any process that run forks. Run must fork on the goroutine that calls it.
func (s *Sandbox) Confine(a *Account, c Confinement, run func() error) error {
	if err := s.Check(a, c); err != nil {
		return err
	}
	ruleset, err := s.ruleset(c)
	if err != nil {
		return fmt.Errorf("prepare Landlock's rules: %w", err)
	}
	if ruleset >= 0 {
		defer func() { _ = unix.Close(ruleset) }()
	}
	return onDisposableThread(func() error {
		if err := a.assume(); err != nil {
			return err
		}
		err := restrictThread(ruleset)
		if err == nil && s.seccomp.filters && !c.Contained {
			err = s.filterThread(a, c)
		}
		if err != nil {
			return fmt.Errorf("confine the task: %w", err)
		}
		return run()
	})
}

func (s *Sandbox) filterThread(a *Account, c Confinement) error {
	filter := s.online
	if c.NoNetwork {
		filter = s.offline
	}
	listener, err := filter.install(s.seccomp.flags)
	if err != nil {
		return fmt.Errorf("filter its system calls: %w", err)
	}
	if s.seccomp.asks() {
		go (&guard{Confinement: c, account: a, hidden: s.hidden, listener: listener}).serve()
	}
	return nil
}

// onDisposableThread calls run on a thread that ends with it.
func onDisposableThread(run func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- run()
			return // still locked, so the runtime ends the thread
		}
		// The main thread cannot end, and stands for the process. Keeping it locked keeps the next try off it.
		defer runtime.UnlockOSThread()
		result <- onDisposableThread(run)
	}()
	return <-result
}
