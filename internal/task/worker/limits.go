package worker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/task/proc"
	"forage/job"
)

const (
	memoryPeriod = 200 * time.Millisecond
	diskPeriod   = time.Second
	// unlimitedDiskPeriod is for a task whose disk is only measured.
	unlimitedDiskPeriod = 10 * time.Second
	// costRatio stretches the period of a slow check, so that it takes at most a tenth of one core.
	costRatio = 10
)

// supervise returns when the command has exited, or has been ended for the reason returned.
func (a *attempt) supervise(tree processTree, saver *saver) error {
	// The context within ends when the task goes over a limit. The limits are watched during a warning's grace too.
	within, end := context.WithCancelCause(context.Background())
	defer end(nil)
	allowed, overrun := a.timeLimit()
	pauses := saver != nil && (a.Task.Divided || allowed < a.Task.Time)
	var grace time.Duration
	if pauses {
		grace = min(a.Task.Checkpoint.Grace, allowed/2)
	}
	limit := time.NewTimer(allowed - grace)
	defer limit.Stop()
	defer a.setTimeSignal(tree, allowed)()
	defer watch(within, memoryPeriod, func() error { return a.checkProcesses(tree) }, end)()
	period := diskPeriod
	if a.diskLimit() == 0 && !a.Confined {
		period = unlimitedDiskPeriod
	}
	defer watch(within, period, func() error { return a.watchDisk(within, tree) }, end)()
	select {
	case <-tree.Exited():
		return nil
	case <-limit.C:
		if pauses {
			return saver.interrupt(within, grace, &paused{allowed, overrun})
		}
		a.terminate(tree)
		return overrun
	case <-within.Done():
	case <-a.runCtx.Done():
	}
	select {
	case <-tree.Exited():
		return nil // its result came first
	default:
	}
	cause := context.Cause(a.runCtx)
	switch {
	case cause == nil:
		tree.Signal(syscall.SIGKILL) // any grace would let it take more
		return context.Cause(within)
	case saver != nil && isEviction(cause):
		return saver.interrupt(within, a.Task.Checkpoint.Grace, cause)
	}
	a.terminate(tree)
	return cause
}

// timeLimit returns how long the task may run, and the error with which it ends if it runs longer. A worker stops a task
// just before the batch system stops the worker. Otherwise the task would be evicted and run again for ever.
func (a *attempt) timeLimit() (time.Duration, error) {
	const toReturn = 10 * time.Second
	asked, remaining := a.Task.Time, max(a.worker.timeRemaining()-toReturn, 0).Truncate(time.Second)
	code := exitSignal + int(syscall.SIGTERM)
	switch {
	case !a.worker.inBatchJob() || asked <= remaining:
		return asked,
			&failure{code: code, passed: job.TimeLimit, reason: fmt.Sprintf("passed its time limit of %s; ask for more with --time",
				job.FormatDuration(asked))}
	case asked-remaining <= a.worker.setup.Margin:
		return remaining, &failure{code: code, passed: job.TimeLimit, reason: fmt.Sprintf(
			"passed the batch system's time limit, which left it %s of the %s asked for; run it where the limit is longer",
			job.FormatDuration(remaining), job.FormatDuration(asked))}
	}
	reason := fmt.Sprintf("the batch system's time limit left it only %s", job.FormatDuration(remaining))
	return remaining, &ending{job.CauseSite, reason}
}

// watch repeats check until ctx ends. It has no goroutine between two checks, so a task that ends within a period costs one
// timer, and so does one that sleeps. The function that it returns saves the timer from firing.
func watch(ctx context.Context, period time.Duration, check func() error, fail context.CancelCauseFunc) func() bool {
	var poll func()
	poll = func() {
		if ctx.Err() != nil {
			return
		}
		began := time.Now()
		if err := check(); err != nil {
			fail(err)
		}
		time.AfterFunc(max(period, costRatio*time.Since(began)), poll)
	}
	return time.AfterFunc(period, poll).Stop
}

// terminate sends SIGTERM, and SIGKILL after stopGrace. It waits for all of the task's processes and not only for the
// command, since a shell dies at once while its child tidies up.
func (a *attempt) terminate(tree processTree) {
	a.gauge.noteProcesses(tree.Processes())
	a.signal(tree, syscall.SIGTERM)
	awaitEnd(context.Background(), tree, stopGrace)
	tree.Signal(syscall.SIGKILL)
}

// awaitEnd reports whether all of a task's processes have ended within the grace.
func awaitEnd(ctx context.Context, tree processTree, grace time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	backoff := clock.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for len(tree.Processes()) > 0 {
		if !backoff.Sleep(ctx) {
			return false
		}
	}
	return true
}

// processLimit returns how many processes and threads the task may have, or 0 if it has no limit.
func (a *attempt) processLimit() int {
	if !a.Confined {
		return 0
	}
	return a.Policy.ProcessesPerCore * a.Task.Cores
}

func (a *attempt) limits() proc.Limits {
	return proc.Limits{Memory: a.Task.Memory, Processes: a.processLimit()}
}

// newCgroup returns nil if the task gets none. A batch system has its own cgroups, and must be able to remove them.
func (a *attempt) newCgroup() *proc.Cgroup {
	if !a.Confined || a.worker.inBatchJob() {
		return nil
	}
	return a.worker.family.Cgroup(a.limits())
}

func (a *attempt) enterCgroup() {
	if a.lodging != nil {
		a.cgroup = a.lodging.cgroup
	} else {
		a.cgroup = a.newCgroup()
	}
}

// overLimit returns the failure of a task that has gone over one of its limits.
func overLimit(limit job.Limit, format string, args ...any) error {
	return &failure{code: exitSignal + int(syscall.SIGKILL), passed: limit, reason: "passed " + fmt.Sprintf(format, args...)}
}

func (a *attempt) tooManyProcesses() error {
	return overLimit(job.ProcessLimit, "the site's limit of %d processes and threads; start fewer, or ask for more --cores",
		a.processLimit())
}

func (a *attempt) checkCgroup() error {
	switch memory, processes := a.cgroup.Exceeded(); {
	case memory:
		a.gauge.note(job.Measures{PeakMemory: a.Task.Memory})
		return overLimit(job.MemoryLimit, "its memory limit of %s; ask for more with --memory", job.FormatBytes(a.Task.Memory))
	case processes:
		return a.tooManyProcesses()
	}
	return nil
}

func (a *attempt) checkProcesses(tree processTree) error {
	a.cgroupMu.Lock()
	err := a.checkCgroup()
	a.cgroupMu.Unlock()
	if err != nil {
		return err
	}
	processes, threads := tree.Processes(), 0
	for _, p := range processes {
		threads += p.Threads
	}
	a.gauge.noteProcesses(processes)
	a.traceProcesses(processes)
	if limit := a.processLimit(); limit > 0 && threads > limit {
		return a.tooManyProcesses()
	}
	return a.checkMemory(processes)
}

// leaveCgroup gives the task's cgroup back. It returns an error if the kernel has enforced one of its limits.
func (a *attempt) leaveCgroup(stuck bool) error {
	a.cgroupMu.Lock()
	defer a.cgroupMu.Unlock()
	err := a.checkCgroup()
	if a.lodging == nil { // a lodging keeps its own
		a.worker.family.Recycle(a.cgroup, stuck || err != nil)
	}
	a.cgroup = nil
	return err
}

// checkMemory counts what the kernel could not take back from the task. It leaves out the pages of files on a disk.
func (a *attempt) checkMemory(processes []proc.Process) error {
	limit := cmp.Or(a.Task.Memory, math.MaxInt64)
	var inFiles int64
	if a.Confined {
		_, inFiles = a.unnamed(processes)
	}
	// The cheap measure counts a page once for each forked child that shares it, and counts the pages of files too.
	used := inFiles
	for _, p := range processes {
		used += p.Resident
	}
	// The exact one can count twice while a child is between vfork and exec, so it must agree with itself.
	isMeasured := used > limit || a.gauge.wantsExact(used)
	for try := 0; isMeasured && try < 2 && (try == 0 || used > limit); try++ {
		var private, shared int64
		for _, p := range processes {
			memory := p.Memory()
			private, shared = private+memory.Private, shared+memory.Shared
		}
		used = private + max(shared, inFiles) // files in memory may be mapped as well, so those two cannot be added
	}
	if isMeasured {
		a.gauge.note(job.Measures{PeakMemory: used})
	}
	if used <= limit {
		return nil
	}
	return overLimit(job.MemoryLimit, "its memory limit of %s, with %s in use; ask for more with --memory",
		job.FormatBytes(a.Task.Memory), job.FormatBytes(used))
}
