package scheduling

import (
	"maps"
	"slices"

	"forage/job"
)

// Rerun is the whole record of jobs that have ended, and are to run again.
type Rerun struct {
	// Jobs are in the order of Seq. They include the workflow of each step, unless that is open.
	Jobs []SavedJob
	// Attempts are all those of the tasks that have not succeeded, each task's in the order of Number.
	Attempts    []Attempt
	Checkpoints []TaskCheckpoint
	// Blocked maps a job among Jobs to a job that it awaits and that stays failed or cancelled.
	Blocked map[job.ID]job.ID
}

// StateOf returns the state of an open job, which the store may not have yet. A job is open until it
// and all its attempts have ended.
func (s *Site) StateOf(id job.ID) (job.State, bool) {
	if j := s.home.jobs.byID[id]; j != nil {
		return j.State, true
	}
	return "", false
}

// Unsettled names a job whose records in a Rerun may still change, or have changed since they were read.
// The caller must then read the records again. It returns "" if the Rerun can be retried.
func (s *Site) Unsettled(rerun *Rerun) job.ID {
	for i := range rerun.Attempts {
		if a := &rerun.Attempts[i]; !a.Settled() {
			return a.ID.Job
		}
	}
	open := s.home.jobs.byID
	inRerun := map[job.ID]bool{"": true}                // a job outside a workflow names the workflow ""
	for _, saved := range slices.Backward(rerun.Jobs) { // a workflow comes after its steps
		j := saved.Job
		inRerun[j.ID] = true
		if open[j.ID] != nil {
			return j.ID
		}
		// The step's workflow was open when the records were read, and has ended since.
		if w := open[j.Workflow]; !inRerun[j.Workflow] && (w == nil || w.State.Ended()) {
			return j.Workflow
		}
	}
	return ""
}

// Retry lets the tasks that have not succeeded wait again. None of the jobs may be Unsettled.
func (s *Site) Retry(now Time, rerun *Rerun) {
	s.core.now = now
	s.home.loader.retry(rerun)
}

// GiveUpStopping ends the attempts of a cancelled job at lenders that cannot be reached, so that its owner can run it
// again. Such a lender is told to stop them when it returns. It reports whether there were any.
func (s *Site) GiveUpStopping(now Time, id job.ID) bool {
	s.core.now = now
	j := s.home.jobs.byID[id]
	if j == nil || j.Spec.NoRerun { // two runs of a no-rerun task must never overlap
		return false
	}
	ended := false
	for _, index := range slices.Sorted(maps.Keys(j.tasks)) {
		for _, a := range j.tasks[index].attempts {
			if a.open() && a.TaskEnded && s.home.isOutOfReach(a.contact) {
				const reason = "cancelled while its lender was out of reach"
				s.home.attempts.end(a, job.Outcome{Cause: job.CauseRecalled, Started: true, Reason: reason})
				ended = true
			}
		}
	}
	return ended
}

func (h *home) isOutOfReach(c *contact) bool {
	entry, known := h.members.view.Get(c.site)
	return c.site != h.members.Site && (!known || !h.explainer.reachable(entry, h.members.now) || c.silence >= 2*retryWait)
}
