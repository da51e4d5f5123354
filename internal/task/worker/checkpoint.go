package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/task/proc"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/job"
)

const (
	// retrySave is how soon a state that was being written is looked at again.
	retrySave = time.Second
	// lastSavePatience is how long a worker that must exit waits for its tasks' last checkpoints to be sent.
	lastSavePatience = 5 * time.Minute
)

// paused ends a task that has had all the time that it can get here, and is to go on later.
type paused struct {
	after time.Duration
	// overrun is how the attempt ends instead, if the task has saved nothing.
	overrun error
}

func (p *paused) Error() string {
	return fmt.Sprintf("it has had the %s that the site gives at a time", job.FormatDuration(p.after))
}

func isEviction(err error) bool {
	e, ok := errors.AsType[*ending](err)
	return ok && e.cause == job.CauseEvicted
}

// saver sends a task's checkpoints. It is nil for a task that keeps none.
type saver struct {
	*attempt
	running processTree
	began   time.Time
	ran     time.Duration // set once the task has ended
	halt    func()        // ends the goroutine that begin starts, and waits for it

	// These belong to the goroutine that begin starts, until end has returned.
	stamps  stamps // of the state that was last sent, or resumed from
	last    job.Checkpoint
	trouble error // why the last try to save failed

	warned  atomic.Bool
	warning *warning // nil unless the task got one
}

// warning records the state of a task at the moment when it was warned of an eviction. That decides later whether
// its last checkpoint is whole.
type warning struct {
	signal syscall.Signal
	// ignored says that all its processes ignore the signal, and killed that it outlasted the grace.
	ignored, killed bool
	state           stamps
	// writing is the files that were open for writing when the signal came, and cutOff those when the grace ended.
	writing, cutOff proc.Written
}

// newSaver must be called before the command starts, so that it sees the state that the task resumes from.
func (a *attempt) newSaver() *saver {
	if a.Task.Checkpoint == nil {
		return nil
	}
	s := &saver{attempt: a}
	if a.Task.Resume.CID != "" {
		s.stamps = s.look()
		a.awaitFileClock(s.stamps)
	}
	return s
}

// look returns the stamps of what is now at the checkpoint's path.
func (s *saver) look() (found stamps) {
	_ = s.inRoot(func(root *os.Root) error { // a directory that is gone holds no state
		found = takeStamps(root, s.Task.Checkpoint.Path)
		return nil
	})
	return found
}

// begin starts the goroutine that saves at intervals, until end is called.
func (s *saver) begin(tree processTree) {
	if s == nil {
		return
	}
	ctx, cancel := context.WithCancel(s.checkpointCtx)
	done := make(chan struct{})
	s.running, s.began, s.halt = tree, time.Now(), func() { cancel(); <-done }
	go func() {
		defer close(done)
		every := max(s.Task.Checkpoint.Every, 10*time.Millisecond)
		for wait := every; clock.Sleep(ctx, wait); {
			err := s.saveRunning(ctx)
			wait = every
			if errors.Is(err, errBeingWritten) {
				wait = min(every, retrySave)
			}
			if ctx.Err() == nil {
				s.trouble = err
			}
		}
	}()
}

// end stops the saving at intervals. The task's processes must be gone.
func (s *saver) end() {
	if s != nil {
		s.ran = time.Since(s.began)
		s.halt()
	}
}

func (s *saver) saveRunning(ctx context.Context) error {
	fresh, err := s.save(ctx, time.Since(s.began), func() (proc.Written, error) {
		// A process that has died may have left its file half-written, which conclude is to judge.
		if written := s.writing(); s.running.Running() && !s.warned.Load() {
			return written, nil
		}
		return nil, errBeingWritten
	})
	if fresh {
		s.worker.mu.Lock()
		defer s.worker.mu.Unlock()
		s.saved = s.last
		s.worker.link.send(workerwire.Report{Attempt: s.Attempt, Checkpoint: s.last})
	}
	return err
}

// save sends the state if it has changed, and reports whether s.last is a new checkpoint. The function unfinished
// names the files that may be half-written.
func (s *saver) save(ctx context.Context, ran time.Duration,
	unfinished func() (proc.Written, error),
) (fresh bool, err error) {
	found := s.look()
	if len(found) == 0 || maps.Equal(found, s.stamps) {
		return false, nil
	}
	tree, discard, err := s.copyState(ctx, found, unfinished)
	defer discard()
	if err != nil {
		return false, err
	}
	fresh = tree.CID() != cmp.Or(s.last.CID, s.Task.Resume.CID)
	if fresh {
		if _, err := s.send(ctx, tree, s.account.Do); err != nil {
			return false, fmt.Errorf("%w: %w", errNotStored, err)
		}
		s.last = job.Checkpoint{CID: tree.CID(), Size: tree.Size(), Ran: s.Task.Resume.Ran + ran}
	}
	s.stamps = found
	return fresh, nil
}

// interrupt warns the task, kills it after the grace, and returns why. It returns nil if the task had finished first.
// If the task goes over one of its limits during the grace, that ends within, and its cause is returned instead.
func (s *saver) interrupt(within context.Context, grace time.Duration, why error) error {
	signal, known := questions.ParseSignal(s.Task.Checkpoint.Signal)
	if !known {
		signal = syscall.SIGTERM
	}
	// The task is frozen first, so that what is recorded of it is still true when the signal arrives.
	s.freeze()
	if !s.running.Running() {
		return nil
	}
	s.warned.Store(true)
	processes := s.processes(s.running)
	w := &warning{signal: signal, writing: s.writing(), state: s.look()}
	s.awaitFileClock(w.state)
	// Whatever ends the worker may have signalled the task too, which then ignores signals while it saves.
	w.ignored = s.worker.acceptsWork() && len(processes) > 0 &&
		!slices.ContainsFunc(processes, func(p proc.Process) bool { return !p.Ignores(signal) })
	s.warning = w
	s.signal(s.running, signal)
	s.signal(s.running, syscall.SIGCONT)

	ctx, cancel := context.WithCancel(within)
	defer cancel()
	defer context.AfterFunc(s.checkpointCtx, cancel)()
	if !awaitEnd(ctx, s.running, grace) {
		s.freeze()
		w.cutOff, w.killed = s.writing(), true
		s.running.Signal(syscall.SIGKILL)
	}
	return cmp.Or(context.Cause(within), why)
}

// finished reports whether a task that was warned has done its work all the same. Its exit code alone
// cannot tell, since a program that saves and stops may well exit with 0.
func (s *saver) finished() bool {
	w := s.warning
	return w != nil && !w.killed && s.outcome.ExitCode == 0 && (w.ignored || len(w.state) > 0 && len(s.look()) == 0)
}

// unfinished returns the files that the task's end may have cut short.
func (s *saver) unfinished() (proc.Written, error) {
	w, written := s.warning, proc.Written{}
	if w == nil { // the batch system signalled it
		if s.running.Status().Signaled() {
			return nil, errBeingWritten
		}
		return written, nil
	}
	maps.Copy(written, w.cutOff)
	if s.outcome.ExitCode != 0 {
		maps.Copy(written, w.writing)
	}
	status := s.running.Status()
	crashed := !w.killed && status.Signaled() && status.Signal() != w.signal
	for at, now := range s.look() {
		then, existed := w.state[at]
		// The warning may kill a writer whose parent then exits with 0.
		abandoned := now == then && w.writing.Has(now.file)
		inPlace := now != then && (!existed || now.file == then.file)
		if now.mode.IsRegular() && (abandoned || crashed && inPlace) {
			written[now.file] = true
		}
	}
	return written, nil
}

// conclude takes the last checkpoint of a task that is to run again, and returns how the attempt ends.
func (s *saver) conclude(end error) error {
	if s == nil {
		return end
	}
	limit, isPause := errors.AsType[*paused](end)
	switch {
	case !isPause && !isEviction(end):
	case s.finished():
		return nil
	case s.checkpointCtx.Err() != nil:
		return recalled
	default:
		_, s.trouble = s.save(s.checkpointCtx, s.ran, s.unfinished)
		s.outcome.Checkpoint = s.last
	}
	if s.trouble != nil && (isPause || isEviction(end) || !errors.Is(s.trouble, errBeingWritten)) {
		s.warn(fmt.Sprintf("the latest state at %.200q was not saved: %v", s.Task.Checkpoint.Path, s.trouble))
	}
	switch {
	case !isPause:
		return end
	case s.last.CID != "":
		return &ending{job.CauseEvicted, limit.Error()}
	case errors.Is(s.trouble, errNotStored):
		return s.trouble
	case limit.after < s.Task.Time:
		return limit.overrun
	}
	return &failure{
		code: exitFailed,
		reason: fmt.Sprintf("it made no new checkpoint at %.200q in the %s that the site gives at a time, "+
			"and so would never finish; have it save there more often, or on the warning signal",
			s.Task.Checkpoint.Path, job.FormatDuration(limit.after)),
	}
}

// timeToSave is how much longer a worker that must exit stays for checkpoints. The caller must hold mu.
func (w *worker) timeToSave() (longest time.Duration) {
	for _, a := range w.attempts {
		if c := a.Task.Checkpoint; c != nil && a.phase == job.PhaseRunning && isEviction(context.Cause(w.working)) {
			longest = max(longest, c.Grace+lastSavePatience)
		}
	}
	return longest
}
