package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// awayHolderWait is how long a job waits for outputs that were left at a site which has gone offline. It is as long
// as such a site keeps them by default.
const awayHolderWait = 7 * 24 * time.Hour

// lossJudge fails the jobs that wait for outputs which were left at a lender and are gone for good. Any other missing
// input is waited for, since its owner can put it back.
type lossJudge struct {
	*core
	members   *members
	workflows *workflows
}

// leftOutputs is what the lossJudge knows of a file.
type leftOutputs struct {
	leftAt  []SiteID
	wasLeft bool // it has been left somewhere, although its owner may have given it up since
	// isUnfound says that every search since unfoundSince has found it at no site.
	isUnfound    bool
	unfoundSince Time
	awayAt       Time // of the last search at which one of those sites was offline
}

// LeftAt gives the sites at which a task has left a file. Call it before Located.
func (s *Site) LeftAt(now Time, cid string, sites []SiteID) {
	s.core.now = now
	if r := s.home.replicas.byCID[cid]; r != nil {
		r.leftAt, r.wasLeft = sites, r.wasLeft || len(sites) > 0
	}
}

// searched judges a file after each search for it.
func (lj *lossJudge) searched(r *replica, found bool) {
	if found || lj.cached[r.CID] || slices.ContainsFunc(r.queues, (*queue).hasLenderWithData) {
		r.isUnfound = false
		return
	}
	if !r.isUnfound {
		r.isUnfound, r.unfoundSince = true, lj.now
	}
	why := lj.whyGone(r)
	if why == "" {
		return
	}
	for _, q := range slices.Clone(r.queues) {
		for _, l := range slices.Clone(q.lots) {
			lj.failIfItNeeds(l.job, r, why)
		}
	}
}

func (q *queue) hasLenderWithData() bool {
	return slices.ContainsFunc(q.tickets, func(t *ticket) bool { return t.answered && !t.fetching })
}

// whyGone says what has become of a file that no search finds. It returns "" while the file may yet turn up.
func (lj *lossJudge) whyGone(r *replica) (why string) {
	why = "the site at which they were left is no longer a member"
	if len(r.leftAt) == 0 {
		why = "they were left at a lender, and have been given up"
	}
	mayTurnUp := lj.now < r.unfoundSince+retryWait
	for _, site := range r.leftAt {
		entry, isMember := lj.members.view.Get(site)
		switch {
		case !isMember:
		case !lj.members.view.online(entry, lj.now):
			r.awayAt, mayTurnUp = lj.now, mayTurnUp || lj.now < r.unfoundSince+awayHolderWait
			why = entry.Name + ", where they were left, has been away for " + job.FormatDuration(awayHolderWait)
		default:
			// A site that has crashed counts as online for a while, so only a late summary shows that it was there to ask.
			mayTurnUp = mayTurnUp || entry.At < max(r.unfoundSince, r.awayAt)+refusedFor
			why = entry.Name + ", where they were left, no longer has them"
		}
	}
	if mayTurnUp {
		return ""
	}
	return why
}

// readsUnwatchedOutputs reports whether a job may read left outputs that the home does not search for: those for single
// tasks, and those beyond maxData. Only the lenders' failures to fetch them show that they are gone.
func readsUnwatchedOutputs(spec *job.Spec) bool {
	watched := dataOf(spec)
	return slices.ContainsFunc(spec.Inputs, func(input job.Input) bool {
		isWatched := slices.ContainsFunc(watched, func(file job.File) bool { return file.CID == input.CID })
		return (input.Away && !isWatched) || (input.From != "" && len(input.PerTask) > 0)
	})
}

func (t *task) failedFetches() int {
	return t.countAttempts(func(a *attempt) bool { return a.gaveUpFetching })
}

// failIfItNeeds fails the tasks of a job that have yet to run, once those that had the file in time have ended.
func (lj *lossJudge) failIfItNeeds(j *openJob, r *replica, why string) {
	i := slices.IndexFunc(j.Spec.Inputs, func(input job.Input) bool { return input.CID == r.CID })
	if i < 0 || j.State.Ended() || j.Running+j.undelivered > 0 {
		return
	}
	input := j.Spec.Inputs[i]
	if input.From == "" && !r.wasLeft {
		return
	}
	outputs := "the outputs " + r.CID
	if input.From != "" {
		outputs = "the outputs of job " + string(input.From)
	}
	lj.workflows.fail(j, outputs+", which it reads, are gone: "+why+"; submit both jobs again")
}
