package scheduling

import (
	"slices"

	"forage/job"
)

// pilotFailures remembers pilots that ended before they connected. They are kept apart by failureKey, so that one
// user whom the batch system refuses stops no other. A pilot that connects clears its key.
type pilotFailures map[string]failureRun

// failureRun is the failures in a row under one key.
type failureRun struct {
	count      int
	reason     string // of the last one that was counted
	pauseUntil Time
}

// failureKey groups the pilots that fail together. Each of the site's own users has a key, and all confined tasks share one.
func (pf *pilotFleet) failureKey(home SiteID, shape *job.Shape) string {
	if home == pf.Site && !shape.Confined {
		return shape.Owner
	}
	return ""
}

// lastFailure says why pilots for a demand are failing, or returns "".
func (pf *pilotFleet) lastFailure(d *demand) string {
	return pf.failures[pf.failureKey(d.borrower.site, &d.shape)].reason
}

// mayLaunch keeps pilots within MaxCores, and pauses them after a failure. After the pause, one pilot at a time
// finds out whether the fault has gone.
func (pf *pilotFleet) mayLaunch(d *demand) bool {
	if d.shape.TotalCores() > pf.spareCores() || pf.now < d.pausedUntil {
		return false
	}
	key := pf.failureKey(d.borrower.site, &d.shape)
	run := pf.failures[key]
	if run.count == 0 {
		return true
	}
	hasKey := func(p *pilot) bool { return pf.failureKey(p.Home, &p.Shape) == key }
	return pf.now >= run.pauseUntil && !slices.ContainsFunc(pf.awaited, hasKey)
}

// noteFailure starts a pause that doubles each time. Pilots that fail during one pause count once.
func (pf *pilotFleet) noteFailure(p *pilot, reason string, requests []*request) {
	key := pf.failureKey(p.Home, &p.Shape)
	run := pf.failures[key]
	if pf.now < run.pauseUntil {
		return
	}
	run = failureRun{count: run.count + 1, reason: reason, pauseUntil: pf.now + backoff(run.count+1)}
	pf.failures[key] = run
	pf.timers.set(&timer{fire: pf.agenda.serveAgain}, run.pauseUntil)
	for _, r := range requests {
		if pf.failureKey(r.home(), &r.demand.shape) == key {
			pf.agenda.oweAnswer(r) // so that the home can tell its user why the job waits
		}
	}
}
