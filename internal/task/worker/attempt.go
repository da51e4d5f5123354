package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"forage/internal/task/dialect"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/job"
)

const (
	// maxReasonChars keeps an outcome small, whatever names a reason quotes.
	maxReasonChars = 1000
	// startReportDelay holds back the report that a task has started. A task that ends sooner is then reported
	// only once, which saves its peer a commit. The delay is too short for a person to notice.
	startReportDelay = 50 * time.Millisecond
)

// ending is an error that ends an attempt through no fault of the job, so the task may run again.
type ending struct {
	cause  job.Cause
	reason string
}

func (e *ending) Error() string { return e.reason }

var (
	recalled = &ending{job.CauseRecalled, "stopped on request"}
	evicted  = &ending{job.CauseEvicted, "the site took its cores back"}
)

// failure is an error that is the job's own fault, and so gives the task its result. The code becomes the exit
// code, unless the command has already failed with one of its own.
type failure struct {
	code   int
	reason string
	passed job.Limit // if it has gone over one
}

func (f *failure) Error() string { return f.reason }

// attempt is the worker's record of one attempt, from its first order until the peer releases it. Each group of
// fields has its own owner.
type attempt struct {
	// These fields are set by addAttempt and never replaced, so any goroutine may read them. The logs, the feed,
	// the gauge and the tracer have locks of their own. Only run changes the Task, before and after the command runs.
	*workerwire.Assignment
	worker         *worker
	stdout, stderr *log
	feed           feed
	gauge          gauge
	tracer         tracer
	gang           gangMember
	// salvaging says that the task's owner has cancelled it, and wants its files all the same.
	salvaging atomic.Bool
	// runCtx ends when the task should stop: on a Stop or Release order, or when the worker must exit. Its cause
	// says why.
	runCtx context.Context
	stop   context.CancelCauseFunc
	// checkpointCtx ends when a checkpoint would be of no use: on a recall, or with logCtx. It outlasts an eviction.
	checkpointCtx     context.Context
	cancelCheckpoints context.CancelFunc
	// logCtx ends when not even the logs are wanted: on a Release order, or when the worker gives up its peer.
	logCtx     context.Context
	cancelLogs context.CancelFunc

	// These fields belong to the goroutine that calls run. Once the task is running, the account and the folders
	// are fixed and others may read them. Once the phase is ended, the outcome is under the worker's mu.
	account *sandbox.Account
	// held says that the attempt counts among those that the worker holds.
	held bool
	// work gets the inputs, and tmp is the task's TMPDIR. private holds what the worker keeps for the task, such as
	// a copy of its checkpoint. It is empty for a task that needs no such folder.
	work, tmp, private string
	// lodging is nil unless the task has a jail. seen has the folders' names as the task knows them.
	lodging *lodging
	seen    places
	share
	mounted mounted
	// visit is nil unless the worker has chosen to run the task in its submit folder.
	visit     *visit
	stdin     *os.File
	apiSocket *apiSocket
	// secrets are variables that must reach nothing but the task's processes.
	secrets []string
	// stampsAtStart describes the directory as the command found it, for ReturnChanged.
	stampsAtStart stamps
	outcome       job.Outcome

	// These fields are for the owner's streams (inside.go). admitting is locked while the command starts, and to set admitsNoMore
	// once it has ended. env and terminal are fixed once the task is running.
	admitting    sync.RWMutex
	admitsNoMore bool
	env          []string
	terminal     *terminal
	streams      atomic.Int32
	reach        reaching

	// cgroupMu guards cgroup, which may be nil. A last poll may outlast the task, and must not read a cgroup that
	// has gone to another task by then.
	cgroupMu sync.Mutex
	cgroup   *proc.Cgroup

	// These fields belong to the goroutine that calls watchDisk.
	// diskBaselineBytes is the task's use of the disk at the last poll that found enough free space.
	diskBaselineBytes int64
	// diskGrowthBytes is how much the task has added since. The polls of other attempts read it.
	diskGrowthBytes atomic.Int64

	// These fields are under the worker's mu.
	phase job.Phase
	// startReport is the timer that reports the task as running, after startReportDelay.
	startReport *time.Timer
	// tree is nil until the command has started.
	tree processTree
	// saved is the last checkpoint that the peer has stored.
	saved job.Checkpoint
}

// addAttempt makes the record of an attempt, but does not start it. The caller must hold mu.
func (w *worker) addAttempt(assignment *workerwire.Assignment) *attempt {
	a := &attempt{Assignment: assignment, worker: w, phase: job.PhaseStaging}
	a.stdout, a.stderr = newLog(w.scratch), newLog(w.scratch)
	a.runCtx, a.stop = context.WithCancelCause(w.working)
	a.logCtx, a.cancelLogs = context.WithCancel(w.alive)
	a.checkpointCtx, a.cancelCheckpoints = context.WithCancel(a.logCtx)
	w.attempts[a.Attempt] = a
	a.joinGang()
	return a
}

// dir is the task's directory.
func (a *attempt) dir() string { return cmp.Or(a.Task.Dir, a.work) }

// recall stops the task without taking a last checkpoint.
func (a *attempt) recall() {
	a.stop(recalled)
	a.cancelCheckpoints()
}

// release stops the task, and discards everything that it would still have sent.
func (a *attempt) release() {
	a.recall()
	a.cancelLogs()
	a.stdout.discard()
	a.stderr.discard()
}

func (a *attempt) log(stream job.Stream) *log {
	if stream == job.Stderr {
		return a.stderr
	}
	return a.stdout
}

// run takes the attempt through its whole life. It reports the outcome only when the task's processes and files are gone.
func (a *attempt) run() {
	a.outcome.Cause, a.outcome.Node = job.CauseJob, a.worker.nodeName
	err := a.stage()
	if err == nil {
		err = a.execute()
	}
	a.recordError(a.blame(err))
	a.closeStreams()
	a.closeAPISocket()

	if warning := a.reach.close(); warning != "" && !a.outcome.Succeeded() {
		a.warn(warning)
	}
	var made results
	alone := a.worker.visits.end(a.visit)
	if a.outcome.Started && a.outcome.Cause == job.CauseJob {
		a.explainMissing()
		if a.HomeSystem && a.outcome.ExitCode != 0 { // its owner may now install what it lacked, and try again at once
			a.worker.mounts.systems.Remove(a.Home)
		}
		made = a.findResults(alone)
	} else if a.outcome.Started && a.outcome.Cause == job.CauseRecalled && a.salvaging.Load() {
		made = a.findResults(alone)
	}
	if !made.empty() || a.stdout.isSpooled() || a.stderr.isSpooled() {
		a.advance(job.PhaseReturning)
	}
	if !made.empty() {
		err := a.returnResults(&made)
		if err != nil && a.outcome.Cause != job.CauseJob {
			a.warn("the cancelled task's files could not be brought back: " + err.Error())
		}
		a.recordError(err)
	}
	a.outcome.Stdout = a.returnLog(a.stdout)
	a.outcome.Stderr = a.returnLog(a.stderr)
	a.removeFolders()
	a.giveBack()
	a.freeDescriptors()
	a.advance(job.PhaseEnded)
}

// stage makes the task's directories and brings its inputs.
func (a *attempt) stage() (err error) {
	if err := context.Cause(a.runCtx); err != nil {
		return err
	}
	dialect.NameLogs(&a.Task, a.Attempt)
	if err := a.Task.Validate(); err != nil {
		return &failure{code: exitCannotRun, reason: err.Error()}
	}
	if err := a.awaitDescriptors(); err != nil {
		return err
	}
	if a.account, err = a.worker.account(a.Account); err != nil {
		return err
	}
	steps := [...]func() error{
		a.settleAtHome, a.chooseWalls, a.worker.checkRoom, a.openReach, a.takeShare, a.bringMounts, a.makeFolders,
		a.writeStartup, a.bringAllInputs, a.prepareFiles, a.noteInputs, a.hashScript, a.openAPISocket, a.fetchSecrets,
		a.awaitGang,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// recordError puts an error into the outcome, unless the outcome already has a cause other than the job. An error of
// no known kind counts as the site's failure.
func (a *attempt) recordError(err error) {
	o := &a.outcome
	if err == nil || o.Cause != job.CauseJob {
		return
	}
	o.Reason = fmt.Sprintf("%.*s", maxReasonChars, err.Error())
	if f, ok := errors.AsType[*failure](err); ok {
		o.ExitCode, o.Passed = cmp.Or(o.ExitCode, f.code), f.passed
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

// advance moves the attempt to a new phase, and tells the peer. A start is reported only after startReportDelay.
func (a *attempt) advance(phase job.Phase) {
	a.worker.mu.Lock()
	defer a.worker.mu.Unlock()
	a.phase = phase
	if phase != job.PhaseRunning {
		a.report()
		return
	}
	a.startReport = time.AfterFunc(startReportDelay, func() {
		a.worker.mu.Lock()
		defer a.worker.mu.Unlock()
		if a.phase == job.PhaseRunning {
			a.report()
		}
	})
}

// report sends the attempt's phase, or its outcome if it has ended. The caller must hold the worker's mu.
func (a *attempt) report() {
	if a.startReport != nil {
		a.startReport.Stop()
	}
	if a.worker.attempts[a.Attempt] != a {
		return
	}
	a.worker.sayLeaving()
	if a.phase >= job.PhaseRunning {
		a.sendTrace()
	}
	if a.phase == job.PhaseEnded {
		outcome := a.outcome // a copy, since the link encodes it later and without the lock
		a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Outcome: &outcome})
	} else if a.phase >= job.PhaseRunning {
		a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Phase: a.phase})
	}
}
