package scheduling

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
)

const (
	// usualGangLease is how long a task of a gang runs without a word from its home, and how long the home waits for a word
	// of the task. So no task runs for more than about twice that without the others.
	usualGangLease, maxGangLease = time.Minute, 10 * time.Minute
	// pulsesPerLease lets several pulses in a row be lost.
	pulsesPerLease = 6
	// stagingPatience is how long the tasks of a gang may wait, each in its slot, for one that is still fetching its inputs.
	stagingPatience = time.Hour
)

// ErrGang refuses an order that would part the tasks of a gang.
var ErrGang = errors.New("the job's tasks start together, so this can be done only to all of them")

func (c *core) gangLease() time.Duration { return min(usualGangLease, c.LostAfter) }

// gang is what a home knows of a job whose tasks start together. They are bound in rounds. A round's outcomes become results
// only once all of its attempts have ended, since the loss of any one makes all run again.
type gang struct {
	tries int // to gather its slots, that have failed in a row
	// pulse runs the gangPulser while a round is under way.
	pulse   timer
	beganAt Time
	// brokenAt is when the home began to stop the round, or never.
	brokenAt Time
}

func (g *gang) begin(c *core) {
	g.tries, g.beganAt, g.brokenAt = 0, c.now, never
	c.timers.set(&g.pulse, c.now+c.gangLease()/pulsesPerLease)
}

// round lists the last attempt of each task of a gang.
func (j *openJob) round() (attempts []*attempt) {
	for _, t := range j.tasksInOrder() {
		attempts = append(attempts, t.attempts[len(t.attempts)-1])
	}
	return attempts
}

func (a *attempt) hasFailed() bool { return !a.open() && !a.Outcome.Succeeded() }

// isReadyToRun counts a task that is past the start, too.
func (a *attempt) isReadyToRun() bool { return a.isReady || a.Phase >= job.PhaseRunning }

// isInDoubt reports whether an attempt may have been lost while its home was down. No lease is renewed until that is known, or
// a home that kept restarting would keep the others running.
func (a *attempt) isInDoubt() bool { return a.open() && a.isRestored && !a.isHeard }

// gangJudge decides what becomes of a gang once a round has ended.
type gangJudge struct {
	*core
	jobs        *jobTable
	checkpoints *checkpointTracker
	results     *resultTracker
}

// reported has a pulse sent as soon as the last task is ready, or has been heard of after a restart.
func (gj *gangJudge) reported(a *attempt, isReady bool) {
	j, isNews := a.task.job, isReady && !a.isReady || a.isInDoubt()
	a.heardAt, a.isHeard, a.isReady = gj.now, true, a.isReady || isReady
	holdsUp := func(other *attempt) bool { return !other.isReadyToRun() || other.isInDoubt() }
	if j.gang != nil && isNews && j.gang.pulse.isSet() && !slices.ContainsFunc(j.round(), holdsUp) {
		gj.timers.set(&j.gang.pulse, gj.now)
	}
}

// attemptEnded is told of each attempt of a gang that ends before its task.
func (gj *gangJudge) attemptEnded(a *attempt) {
	j := a.task.job
	a.Lost = false // an attempt that comes back would run without the others
	round := j.round()
	if slices.ContainsFunc(round, (*attempt).open) {
		if a.hasFailed() && j.gang.brokenAt == never {
			gj.timers.set(&j.gang.pulse, gj.now)
		}
		return
	}
	gj.timers.stop(&j.gang.pulse)
	culprit := culpritOf(round)
	if culprit == nil {
		for _, a := range round {
			gj.results.record(a)
		}
		return
	}
	if o := culprit.Outcome; o.Cause == job.CauseJob && o.CutOff {
		o.Cause, o.Reason = job.CauseSite, "its connection to another task of the gang broke"
	}
	isLast, why := gj.isLastRound(culprit, round)
	for _, a := range round {
		gj.jobs.attemptChanged(a)
		if a != culprit && (a.Outcome.Cause == job.CauseRecalled || a.Outcome.Succeeded()) {
			a.Outcome.Cause = job.CauseRecalled
			a.Outcome.Reason = fmt.Sprintf("its gang was stopped because of task %d", culprit.ID.Task)
		}
	}
	if !isLast {
		gj.startAgain(j, culprit)
		return
	}
	culprit.Outcome.Reason += why
	gj.results.record(culprit)
	for _, a := range without(round, culprit) {
		gj.results.record(a)
	}
}

// culpritOf returns the attempt that best explains why a round has failed, or nil if it has not. When a task is lost, the
// commands of the others often fail too, so a loss comes before any failure.
func culpritOf(round []*attempt) *attempt {
	for _, explains := range [...]func(*job.Outcome) bool{
		func(o *job.Outcome) bool { return o.Killed },
		func(o *job.Outcome) bool { return o.Cause == job.CauseSite },
		func(o *job.Outcome) bool { return o.Cause == job.CauseEvicted },
		func(o *job.Outcome) bool { return o.Cause == job.CauseJob && !o.CutOff },
		func(o *job.Outcome) bool { return o.Cause == job.CauseJob },
		func(o *job.Outcome) bool { return !o.Started },
		func(*job.Outcome) bool { return true },
	} {
		if i := slices.IndexFunc(round, func(a *attempt) bool { return a.hasFailed() && explains(a.Outcome) }); i >= 0 {
			return round[i]
		}
	}
	return nil
}

// isLastRound reports whether a gang may not run again, and what is then to be added to the culprit's reason.
func (gj *gangJudge) isLastRound(culprit *attempt, round []*attempt) (isLast bool, why string) {
	t, o, spec := culprit.task, culprit.Outcome, &culprit.task.job.Spec
	retries, siteFailures := 0, map[int]bool{}
	for _, a := range round {
		retries += a.task.retriesUsed()
		for _, earlier := range a.task.attempts {
			if !earlier.Past && earlier.Outcome.Cause == job.CauseSite {
				siteFailures[earlier.ID.Number] = true
			}
		}
	}
	forbidsRerun := func(a *attempt) bool { return a.Outcome.Started && gj.forbidsRerun(a) }
	switch {
	case o.Killed, o.Cause == job.CauseJob && (retries >= spec.Retries || o.ExitCode == spec.FinalExitCode):
		return true, ""
	case o.Cause != job.CauseJob && !t.job.Held && slices.ContainsFunc(round, forbidsRerun):
		return true, "; the gang may have started and is marked no-rerun"
	case len(siteFailures) >= gj.MaxAttempts:
		return true, fmt.Sprintf("; sites have now failed the gang %d times", len(siteFailures))
	case t.attemptsWithoutProgress() >= maxBindings:
		return true, fmt.Sprintf("; the gang has now been sent out %d times", len(t.attempts))
	}
	return false, ""
}

// startAgain lets all tasks wait again, after a pause that keeps a gang which cannot start from going round in a tight loop.
func (gj *gangJudge) startAgain(j *openJob, culprit *attempt) {
	const longestPause = 30 * time.Second
	culprit.Retried = culprit.Outcome.Cause == job.CauseJob
	gj.jobs.delay(j, min(backoff(len(culprit.task.attempts)), longestPause))
	for _, t := range j.tasksInOrder() {
		if culprit.Retried {
			gj.checkpoints.resetClock(t)
		}
		gj.jobs.requeue(t)
	}
}

// gangPulser keeps the tasks of a round in step. It tells them when to start, renews their leases, and stops all of them once
// one has failed or is silent.
type gangPulser struct {
	*core
	attempts *attemptTracker
}

func (gp *gangPulser) pulse(j *openJob) {
	if j.State.Ended() {
		return
	}
	g, lease, round := j.gang, gp.gangLease(), j.round()
	isSilent := func(a *attempt) bool { return a.open() && a.collecting == nil && gp.now >= a.heardAt+lease }
	isUnready := func(a *attempt) bool { return !a.isReadyToRun() }
	cue, next := CueRun, gp.now+lease/pulsesPerLease
	switch {
	case slices.ContainsFunc(round, (*attempt).isInDoubt):
		cue, next = CueAsk, min(next, gp.now+answerWait)
	case slices.ContainsFunc(round, isUnready):
		cue = CueWait
	case slices.ContainsFunc(round, func(a *attempt) bool { return a.Phase < job.PhaseRunning }):
		next = min(next, gp.now+answerWait) // the word to start may be lost
	}
	if g.brokenAt == never && (slices.ContainsFunc(round, (*attempt).hasFailed) || slices.ContainsFunc(round, isSilent) ||
		cue == CueWait && gp.now >= g.beganAt+stagingPatience) {
		g.brokenAt = gp.now
	}
	if g.brokenAt != never {
		cue = CueStop
	}
	gp.timers.set(&g.pulse, next)
	gp.sendCue(round, cue)
	// A task that has had no pulse for a whole lease has stopped by itself.
	for _, a := range round {
		if cue == CueStop && gp.now >= g.brokenAt+lease && isSilent(a) {
			reason := "its lender was silent for " + job.FormatDuration((gp.now - a.heardAt).Round(time.Second))
			gp.attempts.end(a, job.Outcome{Cause: job.CauseSite, Started: true, Reason: reason})
		}
	}
}

func (gp *gangPulser) sendCue(round []*attempt, cue Cue) {
	byLender := map[SiteID]*Pulse{}
	for _, a := range round {
		if !a.open() {
			continue
		}
		if byLender[a.Lender] == nil {
			byLender[a.Lender] = &Pulse{Cue: cue}
			gp.send(a.Lender, Message{Pulse: byLender[a.Lender]})
		}
		byLender[a.Lender].Attempts = append(byLender[a.Lender].Attempts, a.ID)
	}
}
