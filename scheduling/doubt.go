package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

const (
	// quickFailure is how soon a command must fail to suggest that the site lacks something.
	quickFailure = 10 * time.Second
	// doubtFor is how long a site's first quick failures are deferred, in case more follow.
	doubtFor = 30 * time.Second
	// maxStrikes is the number of strikes at which a job avoids a site.
	maxStrikes = 3
	// A job that avoids maxAvoided sites and has succeeded nowhere is taken to be at fault itself.
	maxAvoided = 8
)

// doubtJudge keeps a site that lacks an array's software from failing the whole array. Such a site ends
// tasks fastest, so it would otherwise be given most of them.
//
// When a command fails quickly at a site where the job has yet to succeed, the site gets a strike, and the
// failure is in doubt: it is deferred, and is not yet the task's result. With enough strikes the job avoids the site.
// If the job then succeeds elsewhere, the deferred tasks run again. In any other case their failures count.
// An avoided site still gets one task now and then, as a probe, in case the first tasks were themselves at fault.
//
// This concerns one job's commands. distrustJudge deals with a lender that cannot run tasks at all.
type doubtJudge struct {
	*core
	members *members
	queues  *queueTable
	jobs    *jobTable
	results *resultTracker
}

// doubts is what the doubtJudge knows of one job.
type doubts struct {
	trials   map[SiteID]*trial
	deferred []*attempt
	avoided  int  // how many sites
	rerunOne bool // one task has been run again although the job had succeeded nowhere
	over     bool // no site is likely to do better, so failures count at once
	timer    timer
}

// trial is how a job has fared at one site.
type trial struct {
	strikes   int
	succeeded bool
	exitCode  int  // of the last strike; 0 if that is not known, as after a restart
	probeAt   Time // when the site may have another task, if it is avoided
}

func (t *trial) avoided() bool { return t != nil && !t.succeeded && t.strikes >= maxStrikes }

func (j *openJob) avoids(site SiteID) bool {
	return j.doubts != nil && j.doubts.avoided > 0 && !j.doubts.over && j.doubts.trials[site].avoided()
}

// cannotRun reports whether an exit code is the shell's for a program that is missing or unusable.
func cannotRun(exitCode int) bool { return exitCode == 126 || exitCode == 127 }

// commandEnded deals with an attempt whose command ran to its end, well or badly.
func (dj *doubtJudge) commandEnded(a *attempt) {
	t, j := a.task, a.task.job
	switch {
	case j.count == 1 || !t.lot.isUsual() || j.Spec.Reservation != "" || (j.doubts != nil && j.doubts.over):
		dj.results.retryOrRecord(a)
		return
	case a.Outcome.Succeeded():
		dj.changeTrial(j, a.Lender, func(t *trial) { t.succeeded = true })
	case dj.isSuspect(a):
		dj.strike(a)
		if !j.Spec.NoRerun && !slices.ContainsFunc(t.attempts, func(a *attempt) bool { return a.open() || a.Lost }) {
			j.doubts.deferred = append(j.doubts.deferred, a)
			j.Running--
			dj.jobs.changed(j)
			dj.resolve(j)
			return
		}
	default:
		// The task fails here too, where the site is not suspect. So the sites where it failed before are not to blame.
		for _, earlier := range t.attempts {
			if earlier != a && earlier.Outcome != nil && earlier.Outcome.Cause == job.CauseJob {
				dj.changeTrial(j, earlier.Lender, func(t *trial) { t.strikes = 0 })
			}
		}
	}
	dj.results.retryOrRecord(a)
	dj.resolve(j)
}

// isSuspect reports whether a failure may be the site's fault, and another site could show that.
func (dj *doubtJudge) isSuspect(a *attempt) bool {
	j, d := a.task.job, a.task.job.doubts
	if d != nil && d.trials[a.Lender] != nil && d.trials[a.Lender].succeeded {
		return false
	}
	if a.endedAt > max(a.boundAt, a.runningAt)+quickFailure {
		return false
	}
	return (d != nil && d.avoided > 0) || dj.members.hasAlternative(&j.usual, 0, func(site SiteID) bool { return site == a.Lender })
}

// strike counts a quick failure against its site. A program that could not even run has the site avoided at once.
func (dj *doubtJudge) strike(a *attempt) {
	dj.changeTrial(a.task.job, a.Lender, func(t *trial) {
		t.strikes++
		t.exitCode = a.Outcome.ExitCode
		if cannotRun(t.exitCode) {
			t.strikes += maxStrikes
		}
		t.probeAt = dj.now + backoff(t.strikes)
		if t.avoided() {
			dj.timers.setBy(&a.task.job.doubts.timer, t.probeAt)
		}
	})
}

// changeTrial changes a job's trial at a site, and keeps the job's list of avoided sites in step.
func (dj *doubtJudge) changeTrial(j *openJob, site SiteID, change func(*trial)) {
	if j.doubts == nil {
		j.doubts = &doubts{trials: map[SiteID]*trial{}}
		j.doubts.timer.fire = func() {
			dj.queues.stopSkipping(j.usual.queue)
			dj.resolve(j)
		}
	}
	t := j.doubts.trials[site]
	if t == nil {
		t = &trial{}
		j.doubts.trials[site] = t
	}
	wasAvoided := t.avoided()
	change(t)
	// The list is copied before it changes, because tallies that were flushed earlier share it.
	switch {
	case !wasAvoided && t.avoided():
		j.doubts.avoided++
		if !slices.Contains(j.Avoided, site) {
			j.Avoided = append(slices.Clone(j.Avoided), site)
		}
	case wasAvoided && !t.avoided():
		j.doubts.avoided--
		j.Avoided = without(slices.Clone(j.Avoided), site)
		dj.queues.stopSkipping(j.usual.queue)
	}
}

// takeProbe reports whether a site that a job avoids is due for one fresh task. If so, the caller must bind one.
func (dj *doubtJudge) takeProbe(j *openJob, site SiteID) bool {
	t := j.doubts.trials[site]
	due := dj.now >= t.probeAt && j.countFresh() > 0
	if due {
		t.probeAt = dj.now + maxBackoff // the probe's own strike may bring this forward
	}
	dj.timers.setBy(&j.doubts.timer, max(t.probeAt, dj.now+time.Second))
	return due
}

// ruling is what becomes of a deferred failure.
type ruling uint8

const (
	stayDeferred ruling = iota
	runAgain
	countFailure
)

// resolve decides every deferred failure of a job that can be decided.
func (dj *doubtJudge) resolve(j *openJob) {
	d := j.doubts
	if d == nil || d.over || j.State.Ended() || (len(d.deferred) == 0 && d.avoided == 0) {
		return
	}
	if d.avoided > 0 && dj.hasNowhereBetter(j) {
		d.over, j.Avoided = true, nil
		dj.queues.stopSkipping(j.usual.queue)
	}
	dj.apply(j, dj.ruleByEvidence)
	if j.Running > 0 || j.unbound() > 0 {
		return
	}
	// No task runs or waits, so no more evidence will come. A program that could not even run is worth one try elsewhere.
	first := slices.IndexFunc(d.deferred, func(a *attempt) bool { return cannotRun(a.Outcome.ExitCode) })
	if first < 0 || d.rerunOne {
		dj.apply(j, func(*attempt) ruling { return countFailure })
		return
	}
	chosen := d.deferred[first]
	d.rerunOne = true
	dj.apply(j, func(a *attempt) ruling {
		if a == chosen {
			return runAgain
		}
		return stayDeferred
	})
}

// forgetEnded drops the deferred failures of tasks that have been cancelled, and decides the rest anew.
func (dj *doubtJudge) forgetEnded(j *openJob) {
	if j.doubts != nil {
		j.doubts.deferred = slices.DeleteFunc(j.doubts.deferred, func(a *attempt) bool { return a.task.ended })
		dj.resolve(j)
	}
}

// hasNowhereBetter reports whether a job should give up avoiding sites.
func (dj *doubtJudge) hasNowhereBetter(j *openJob) bool {
	if j.Succeeded == 0 {
		return j.doubts.avoided >= maxAvoided || !dj.members.hasAlternative(&j.usual, 0, j.avoids)
	}
	// The job has succeeded somewhere, so it is worth waiting for a site that is offline.
	return !dj.members.hasAlternative(&j.usual, dj.LostAfter, j.avoids)
}

// ruleByEvidence rules on one deferred failure. If only time will tell, it sets the job's timer.
func (dj *doubtJudge) ruleByEvidence(a *attempt) ruling {
	j, d := a.task.job, a.task.job.doubts
	switch {
	case j.avoids(a.Lender) && j.Succeeded > 0:
		return runAgain
	case j.avoids(a.Lender):
		return stayDeferred
	case !d.over && !d.trials[a.Lender].succeeded && dj.now < a.endedAt+doubtFor:
		dj.timers.setBy(&d.timer, a.endedAt+doubtFor)
		return stayDeferred
	}
	return countFailure
}

// apply carries out a ruling on each of a job's deferred failures.
func (dj *doubtJudge) apply(j *openJob, rule func(*attempt) ruling) {
	j.doubts.deferred = slices.DeleteFunc(j.doubts.deferred, func(a *attempt) bool {
		decided := rule(a)
		if decided == stayDeferred {
			return false
		}
		j.Running++ // both calls below decrement Running, and deferring the failure already did
		if decided == runAgain {
			dj.jobs.requeue(a.task)
		} else {
			dj.results.retryOrRecord(a)
		}
		return true
	})
}

// restoreAvoided rebuilds a job's trials from its stored list of avoided sites.
func (dj *doubtJudge) restoreAvoided(j *openJob) {
	for _, site := range j.Avoided {
		dj.changeTrial(j, site, func(t *trial) { t.strikes = maxStrikes })
	}
}

// restoreDeferred defers a task's failure again after a restart, and reports whether it had one. Deferral is not
// stored. It shows in a last attempt whose command ended, but which gave no result and used up no retry.
func (dj *doubtJudge) restoreDeferred(t *task) bool {
	last := t.attempts[len(t.attempts)-1]
	if last.Outcome.Cause != job.CauseJob || last.Retried || last.Outgrown || last.Past || last.hasPaused() {
		return false
	}
	dj.strike(last)
	d := t.job.doubts
	d.deferred = append(d.deferred, last)
	dj.timers.set(&d.timer, dj.now+doubtFor) // by then the other sites have been heard
	return true
}
