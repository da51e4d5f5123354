package scheduling

import (
	"cmp"
	"fmt"

	"forage/job"
)

// maxBindings ends a task that is evicted or handed back for ever, which MaxAttempts does not count.
const maxBindings = 1000

// attempt is a home's live record of one binding of a task to a lender. The lender's record is a loan.
type attempt struct {
	Attempt
	task    *task
	contact *contact // while it is open
	changed bool     // it is listed in changedAttempts

	isRestored bool // it was bound before boundAt, which is then the time of a restart or of a lender's return
	boundAt    Time
	runningAt  Time
	endedAt    Time // when its result arrived

	collecting   *job.Outcome // is set while the result's files are on their way home
	collectError string       // why the last collection failed
	use          Use          // as its result gave it

	staging
	gaveUpFetching bool // its lender has given it back while staging it

	// The gangJudge keeps these.
	heardAt          Time // when its lender last told of it
	isHeard, isReady bool

	// The checkpointTracker keeps these.
	reported job.Checkpoint // the newest that the lender has told of
	saving   bool           // a checkpoint is on its way home
}

func (a *attempt) open() bool { return a.Phase != job.PhaseEnded }

// isToStop reports whether an open attempt's lender has been told to stop it, however far it has come.
func (a *attempt) isToStop() bool { return a.TaskEnded || a.Salvaged }

// asked returns what the attempt was given.
func (a *attempt) asked() job.Needs { return cmp.Or(a.Asked, a.task.job.Spec.Needs) }

// attemptTracker follows attempts from their binding to their end, by what their lenders report.
type attemptTracker struct {
	*core
	jobs        *jobTable
	checkpoints *checkpointTracker
	results     *resultTracker
	doubts      *doubtJudge
	gangs       *gangJudge
	grower      *grower
	pauses      *pauseTracker
	distrust    *distrustJudge
	recaller    *recaller
}

// findAt returns an attempt if it is this lender's and the home still cares about it. The home cares about
// an open attempt, and about a lost one whose task has no result yet.
func (at *attemptTracker) findAt(c *contact, id job.AttemptID) *attempt {
	a := at.jobs.findAttempt(id)
	if a != nil && a.Lender == c.site && (a.open() || (a.Lost && !a.TaskEnded)) {
		return a
	}
	return nil
}

func (at *attemptTracker) onReport(c *contact, report *Report) {
	for _, progress := range report.Attempts {
		a := at.findAt(c, progress.Attempt)
		if a == nil {
			at.send(c.site, Message{Stop: &Stop{Attempt: progress.Attempt}})
			continue
		}
		if !a.open() && !a.task.hasOpenAttempt() {
			at.reopen(a, c) // the lender was only cut off, and no other attempt has taken this one's place
		}
		if a.open() && progress.Phase > a.Phase && progress.Phase < job.PhaseEnded {
			a.Phase = progress.Phase
			if a.Phase == job.PhaseRunning {
				a.runningAt = at.now
				at.recaller.started(a)
			}
			at.jobs.attemptChanged(a)
		}
		at.checkpoints.onReported(a, progress.Checkpoint)
		at.gangs.reported(a, progress.Ready)
	}
}

// reopen takes back an attempt that was given up for lost.
func (at *attemptTracker) reopen(a *attempt, c *contact) {
	t, j := a.task, a.task.job
	if !t.hasOpenAttempt() {
		t.lot.again = without(t.lot.again, t)
		j.Running++
		at.jobs.changed(j)
	}
	a.Phase, a.Outcome, a.Lost, a.boundAt, a.isRestored = job.PhaseBound, nil, false, at.now, true
	c.follow(a, at.now)
	at.jobs.attemptChanged(a)
}

// onResult accepts a result, or first asks for its files to be brought home.
func (at *attemptTracker) onResult(c *contact, result *Result) {
	a := at.findAt(c, result.Attempt)
	if a == nil {
		at.send(c.site, Message{Ack: &Ack{Attempt: result.Attempt}})
		return
	}
	if a.collecting != nil {
		return
	}
	if !a.open() {
		at.reopen(a, c)
	}
	outcome := result.Outcome
	// A lender that lost its store would deny a start that it has reported.
	outcome.Started = outcome.Started || a.Phase >= job.PhaseRunning
	a.endedAt, a.heardAt, a.isHeard = at.now, at.now, true
	if outcome.Ran > 0 { // the lender's figure counts only back to the time of binding
		a.runningAt = max(at.now-outcome.Ran, min(a.boundAt, a.runningAt))
		at.recaller.started(a)
	}
	a.use = useOf(&outcome, a.task.ended || a.recalledAt != 0)
	if !a.task.gainsFrom(outcome.Checkpoint) {
		outcome.Checkpoint = job.Checkpoint{}
	}
	outcome.Left = outcome.Left && a.task.job.Spec.LeaveOver > 0
	collection := Collection{Attempt: a.ID, Lender: c.site, Files: outcome.Files()}
	if len(collection.Files) == 0 || c.site == at.Site {
		at.accept(a, outcome)
		return
	}
	a.collecting, a.Phase = &outcome, job.PhaseReturning
	at.jobs.attemptChanged(a)
	if outcome.Left {
		collection.Files, collection.Left = without(collection.Files, outcome.Outputs), outcome.Outputs
	}
	at.out.Collect = append(at.out.Collect, collection)
}

func (at *attemptTracker) collected(id job.AttemptID) {
	if a := at.jobs.findAttempt(id); a != nil && a.collecting != nil {
		at.accept(a, *a.collecting)
	}
}

func (at *attemptTracker) notCollected(id job.AttemptID, lost bool, reason string) {
	a := at.jobs.findAttempt(id)
	if a == nil || a.collecting == nil {
		return
	}
	a.collecting, a.collectError = nil, reason // the lender will repeat its result, which starts a new collection
	if lost {
		at.accept(a, job.Outcome{Cause: job.CauseSite, Started: true, Reason: "the lender could not deliver the results: " + reason})
	}
}

// accept ends an attempt on its lender's word, and lets the lender forget it.
func (at *attemptTracker) accept(a *attempt, outcome job.Outcome) {
	at.send(a.Lender, Message{Ack: &Ack{Attempt: a.ID}})
	at.end(a, outcome)
}

// end closes an attempt and decides what becomes of its task, which gets its result, waits again, or fails.
func (at *attemptTracker) end(a *attempt, outcome job.Outcome) {
	t, j, c := a.task, a.task.job, a.contact
	c.attempts = without(c.attempts, a)
	c.queued.taskEnded()
	a.gaveUpFetching = a.Phase == job.PhaseStaging && outcome.Cause == job.CauseRecalled && !outcome.Started && a.recalledAt == 0
	a.Phase, a.Outcome, a.contact, a.collecting = job.PhaseEnded, &outcome, nil, nil
	at.jobs.attemptChanged(a)
	at.recaller.ended(a)
	at.distrust.attemptEnded(c, a)
	at.book(a)
	if t.gainsFrom(outcome.Checkpoint) {
		at.checkpoints.set(t, outcome.Checkpoint)
	}
	switch {
	case t.ended:
		if a.Salvaged {
			at.results.bringBack(a)
		}
		at.jobs.forgetIfSettled(t)
	case j.gang != nil:
		at.gangs.attemptEnded(a)
	case outcome.Killed && !t.hasOpenAttempt():
		at.results.record(a)
	case at.endRequeued(a):
	case at.pauses.takesPause(a):
	case outcome.Cause == job.CauseJob && at.grower.runsAgainLarger(a):
	case outcome.Cause == job.CauseJob:
		at.doubts.commandEnded(a)
		return
	case t.hasOpenAttempt():
	case at.forbidsRerun(a) && outcome.Started && !j.Held:
		a.Outcome.Reason += "; the task may have started and is marked no-rerun"
		at.results.record(a)
	case t.siteFailures() >= at.MaxAttempts:
		a.Outcome.Reason += fmt.Sprintf("; sites have now failed the task %d times", t.siteFailures())
		at.results.record(a)
	case a.gaveUpFetching && t.failedFetches() >= at.MaxAttempts && readsUnwatchedOutputs(&j.Spec):
		a.Outcome.Reason += fmt.Sprintf("; that has happened %d times, so outputs that it reads, which were left at a lender, "+
			"seem to be gone; submit the job that made them again, or retry once that lender is back", t.failedFetches())
		at.results.record(a)
	case len(t.attempts) >= maxBindings && t.attemptsWithoutProgress() >= maxBindings:
		a.Outcome.Reason += fmt.Sprintf("; the task has now been sent to a site %d times", len(t.attempts))
		at.results.record(a)
	default:
		at.jobs.requeue(t)
	}
	at.doubts.resolve(j)
}

// forbidsRerun reports whether an attempt that has started must be its task's last. Only at its home can a task have worked
// among its owner's own files.
func (c *core) forbidsRerun(a *attempt) bool {
	spec := &a.task.job.Spec
	return spec.NoRerun || spec.NoRerunInPlace && a.Lender == c.Site
}

// book records an ended attempt by its lender's figure, but for no longer than it was bound or than was asked for.
func (at *attemptTracker) book(a *attempt) {
	shape, outcome := a.task.job.Shape, a.Outcome
	shape.Needs = a.asked()
	switch {
	case outcome.Prepaid && outcome.Started:
		at.bookBorrowed(a.Lender, &shape, a.use, 0)
	case outcome.Held > 0 && a.isRestored:
		at.bookBorrowed(a.Lender, &shape, a.use, min(outcome.Held, shape.Time))
	case outcome.Held > 0:
		at.bookBorrowed(a.Lender, &shape, a.use, min(outcome.Held, shape.Time, a.endedAt-a.boundAt))
	case outcome.Cause == job.CauseJob || outcome.Checkpoint.CID != "": // a lender of the first release gives no figure
		at.bookBorrowed(a.Lender, &shape, UseWork, min(max(a.endedAt-a.runningAt, 0), shape.Time))
	}
}

func (t *task) siteFailures() int {
	return t.countAttempts(func(a *attempt) bool { return a.Outcome != nil && a.Outcome.Cause == job.CauseSite })
}

// attemptsWithoutProgress counts the attempts that brought no checkpoint and no pause.
func (t *task) attemptsWithoutProgress() int {
	return t.countAttempts(func(a *attempt) bool { return a.Outcome == nil || a.Outcome.Checkpoint.CID == "" && !a.hasPaused() })
}
