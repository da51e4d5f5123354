// Package sandbox decides as whom a task runs and what it can reach. It restricts one disposable thread and forks the
// task from that thread, so the rest of the process stays unrestricted.
//
// A confined task meets up to five walls. Examine finds out which a kernel has (kernel.go), and Choose picks among them,
// so that each makes up for what the others lack (walls.go).
//
//   - Its Account limits it to the rights of one user (account.go).
//   - A jail gives it namespaces and a root of its own. Package jail builds that, and then calls this package inside it.
//   - Landlock limits the files that it can open (landlock.go and rules.go, with the lists of paths in visible.go).
//   - A seccomp filter denies the system calls that those do not cover (filter.go, compiled in bpf.go).
//   - A guard answers the calls that a filter cannot judge by their numbers alone, such as chmod, connect or a signal to
//     another process (guard.go). It is one goroutine for each task, and ends with the task's last process.
//
// Sandbox.mu guards only what is cached: the rules for the system's folders, and the filters. Start reading at Choose,
// and then at Sandbox.Confine.
package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/cores"
	"forage/internal/task/gate"
	"forage/internal/task/proc"
)

// rulesLifetime is how long the opened system folders are reused. They are opened anew after that, since one may have
// been replaced or mounted over.
const rulesLifetime = time.Minute

// ErrRoot refuses to confine a task under root's account.
var ErrRoot = errors.New("another site's task never runs as root; give the site an ordinary account for them")

// Sandbox confines tasks. It is safe for concurrent use.
type Sandbox struct {
	hidden []string
	tools  []string

	mu      sync.Mutex
	system  []rule
	opened  time.Time
	filters map[filterKey]compiledFilter
}

// filterKey is all that a task's filter depends on.
type filterKey struct {
	Walls
	hasGPUs bool
}

type compiledFilter struct {
	program program
	guarded map[uint32]call
}

// New returns a sandbox whose tasks cannot reach the hidden paths, but can run the tools wherever those
// lie. It makes this process not dumpable, so that no task of the same account can read its memory or
// descriptors.
func New(hidden []string, tools ...string) (*Sandbox, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("shield the worker from its tasks: %w", err)
	}
	return &Sandbox{hidden: hidden, tools: tools, filters: map[filterKey]compiledFilter{}}, nil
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
	Walls
	// Folders are its own, even if they lie below a hidden path. Tmp is the one that stands in for /dev/shm.
	Folders []string
	Tmp     string
	// Readable and Writable are the admin's paths, and Devices those of its GPUs.
	Readable, Writable, Devices []string
	// OtherGPUs are the devices of the GPUs that it was not given.
	OtherGPUs []string
	// Processors are those that it starts on. With none, it starts on any.
	Processors []int
	// Gate judges its connections in a GuardedNetwork.
	Gate *gate.Gate
	// Processes lists its own, which it may signal or change.
	Processes func() []proc.Process
}

// Confine is like a.Do, but also confines any process that run forks. Run must fork on the goroutine that calls it.
func (s *Sandbox) Confine(a *Account, c Confinement, run func() error) error {
	if a.UID == 0 {
		return ErrRoot
	}
	ruleset, err := s.ruleset(&c)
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
		cores.Bind(c.Processors)
		err := restrictThread(ruleset)
		if err == nil && c.Filter {
			err = s.filterThread(a, c)
		}
		if err != nil {
			return fmt.Errorf("confine the task: %w", err)
		}
		return run()
	})
}

func (s *Sandbox) filterThread(a *Account, c Confinement) error {
	f, flags := s.filterFor(filterKey{c.Walls, len(c.Devices) > 0}), kernelSeccomp().plain
	if c.needsGuard() {
		flags = kernelSeccomp().listening
	}
	listener, err := f.program.install(flags)
	if err != nil {
		return fmt.Errorf("filter its system calls: %w", err)
	}
	if c.needsGuard() {
		go (&guard{Confinement: c, account: a, hidden: s.hidden, listener: listener, calls: f.guarded}).serve()
	}
	return nil
}

func (s *Sandbox) filterFor(key filterKey) compiledFilter {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, found := s.filters[key]
	if !found {
		f.guarded = guardedCalls(&key.Walls, key.hasGPUs)
		f.program = filter(&key.Walls, f.guarded)
		s.filters[key] = f
	}
	return f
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
