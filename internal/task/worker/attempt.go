package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"forage/internal/files"
	"forage/internal/task/dialect"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/job"
)

const (
	// maxReasonChars keeps an outcome small, whatever names a reason quotes.
	maxReasonChars = 1000
	// startNews is too short for a person to notice.
	startNews = 50 * time.Millisecond
)

// ending is a reason to end an attempt that is not the job's own.
type ending struct {
	cause  job.Cause
	reason string
}

func (e *ending) Error() string { return e.reason }

var (
	recalled = &ending{job.CauseRecalled, "stopped on request"}
	evicted  = &ending{job.CauseEvicted, "the site took its slot back"}
)

// failure is the job's own, with the exit code to give unless the command has failed by itself.
type failure struct {
	code   int
	reason string
}

func (f *failure) Error() string { return f.reason }

// attempt is held from its first order until it is released.
type attempt struct {
	*workerwire.Assignment
	worker *worker
	// wanted ends when the attempt is stopped, worthSaving when its state is of no use either, and held
	// when not even its logs are.
	wanted, worthSaving, held context.Context
	stop                      context.CancelCauseFunc
	waive, forget             context.CancelFunc
	stdout, stderr            *log
	feed                      feed

	// These belong to run until the phase is ended. The account and folders are fixed once it is running.
	account *sandbox.Account
	// work gets the inputs. own is for what the worker keeps for the task, and is made when needed.
	work, tmp, own string
	stdin          *os.File
	door           io.Closer // the task's socket
	found          stamps    // the directory before the command, for ReturnChanged
	outcome        job.Outcome

	// A last poll may outlast the task, and must not read a cgroup that is another's by then.
	cgroupMu sync.Mutex
	cgroup   *proc.Cgroup // may be nil
	// roomyUse is its use of the disk when that last had room, and belongs to watchDisk.
	roomyUse int64
	// filling is how much it has added since.
	filling atomic.Int64

	// These are under the worker's mu.
	phase  job.Phase
	untold *time.Timer // reports the start
	tree   *proc.Tree  // once it is running
	saved  job.Checkpoint
}

// hold needs mu.
func (w *worker) addAttempt(assignment *workerwire.Assignment) *attempt {
	a := &attempt{Assignment: assignment, worker: w, phase: job.PhaseStaging, stdout: newLog(w.scratch), stderr: newLog(w.scratch)}
	a.wanted, a.stop = context.WithCancelCause(w.working)
	a.held, a.forget = context.WithCancel(w.alive)
	a.worthSaving, a.waive = context.WithCancel(a.held)
	w.attempts[a.Attempt] = a
	return a
}

// dir is the task's directory.
func (a *attempt) dir() string { return cmp.Or(a.Task.Dir, a.work) }

func (a *attempt) recall() {
	a.stop(recalled)
	a.waive()
}

func (a *attempt) release() {
	a.recall()
	a.forget()
	a.stdout.discard()
	a.stderr.discard()
}

func (a *attempt) log(stream job.Stream) *log {
	if stream == job.Stderr {
		return a.stderr
	}
	return a.stdout
}

// run is the attempt's life. Its outcome goes out only when its processes and files are gone.
func (a *attempt) run() {
	a.outcome.Cause = job.CauseJob
	err := a.stage()
	if err == nil {
		err = a.execute()
	}
	if err == nil && a.outcome.ExitCode != 0 {
		err = a.worker.checkRoom() // the likeliest cause, and one that another site would not share
	}
	a.settle(err)
	a.closeStreams()
	if a.door != nil {
		_ = a.door.Close()
	}

	hasOutputs := a.outcome.Started && a.outcome.Cause == job.CauseJob
	if hasOutputs {
		a.Task.Outputs = a.outputPatterns()
		hasOutputs = len(a.Task.Outputs) > 0
	}
	if hasOutputs || a.stdout.spooled() || a.stderr.spooled() {
		a.advance(job.PhaseReturning)
	}
	if hasOutputs {
		a.settle(a.returnOutputs())
	}
	a.outcome.Stdout = a.returnLog(a.stdout)
	a.outcome.Stderr = a.returnLog(a.stderr)
	a.removeFolders()
	a.advance(job.PhaseEnded)
}

// stage makes the task's directories and brings its inputs.
func (a *attempt) stage() (err error) {
	if err := context.Cause(a.wanted); err != nil {
		return err
	}
	dialect.NameLogs(&a.Task, a.Attempt)
	if err := a.Task.Validate(); err != nil {
		return &failure{exitCannotRun, err.Error()}
	}
	if a.account, err = a.worker.account(a.Account); err != nil {
		return err
	}
	if err := cmp.Or(a.checkRights(), a.worker.checkRoom()); err != nil {
		return err
	}
	for _, step := range [...]func() error{a.makeFolders, a.bringInputsAndState, a.prepareFiles, a.noteInputs, a.openDoor} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// checkRights refuses a task that cannot be held to what it is allowed.
func (a *attempt) checkRights() error {
	switch {
	case a.Task.Dir != "" && (a.Confined || a.Apart || !filepath.IsAbs(a.Task.Dir)):
		return &failure{exitCannotRun, "it is to run in its submit folder, which takes a worker at its home that runs as its owner; " +
			"send what it needs as inputs, or ask the site's admin to run the peer as root or with batch.shared"}
	case a.Confined:
		return a.worker.sandbox.Check(a.account, a.confinement())
	case a.Apart && a.Policy.NoNetwork:
		return errors.New("the site forbids network use, and a task of several nodes cannot be held to that; run it at another site")
	}
	return nil
}

func (w *worker) checkRoom() error {
	if err := files.CheckRoom(w.scratch, 0); errors.Is(err, files.ErrFull) {
		return fmt.Errorf("the worker has no scratch space: %w", err)
	}
	return nil
}

// settle puts an error into the outcome. One that is of no known kind is the site's.
func (a *attempt) settle(err error) {
	o := &a.outcome
	if err == nil || o.Cause != job.CauseJob {
		return
	}
	o.Reason = fmt.Sprintf("%.*s", maxReasonChars, err.Error())
	if f, ok := errors.AsType[*failure](err); ok {
		if o.ExitCode == 0 {
			o.ExitCode = f.code
		}
	} else if e, ok := errors.AsType[*ending](err); ok {
		o.Cause = e.cause
	} else if r, ok := errors.AsType[*workerwire.Refusal](err); ok && r.Cause == job.CauseRecalled {
		o.Cause = r.Cause
	} else {
		o.Cause = job.CauseSite
	}
}

func (a *attempt) warn(text string) {
	a.outcome.Warnings = append(a.outcome.Warnings, fmt.Sprintf("%.*s", maxReasonChars, text))
}

// advance tells the peer of a new phase. A start is told only after startNews, since the outcome of
// a task that has ended by then says it all.
func (a *attempt) advance(phase job.Phase) {
	a.worker.mu.Lock()
	defer a.worker.mu.Unlock()
	if a.phase = phase; phase != job.PhaseRunning {
		a.report()
		return
	}
	a.untold = time.AfterFunc(startNews, func() {
		a.worker.mu.Lock()
		defer a.worker.mu.Unlock()
		if a.phase == job.PhaseRunning {
			a.report()
		}
	})
}

// report needs the worker's mu.
func (a *attempt) report() {
	if a.untold != nil {
		a.untold.Stop()
	}
	if a.worker.attempts[a.Attempt] != a {
		return
	}
	a.worker.sayLeaving()
	if a.phase == job.PhaseEnded {
		outcome := a.outcome // a copy, since the link encodes it later and without the lock
		a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Outcome: &outcome})
	} else if a.phase >= job.PhaseRunning {
		a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Phase: a.phase})
	}
}
