package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// mostSlowRecalls is how often one task is taken back for slow staging. If the home's own link is the slow one, no
// lender does better, and each recall only throws bytes away.
const mostSlowRecalls = 2

// recaller takes tasks back from a lender that is slow to fetch their inputs, while another lender has nothing to do.
type recaller struct {
	*core
	replicas   *replicaTable
	candidates *candidateFinder

	staging []*attempt // those at other sites that have inputs to fetch, oldest first
	timer   timer
	// ownLoad gives what this site's own lender has free.
	ownLoad func() Load
}

// staging is what the recaller knows of an attempt.
type staging struct {
	stagingBytes int64 // 0 once the command has started
	recalledAt   Time  // 0 if it has not been
}

// bound begins to watch an attempt.
func (rc *recaller) bound(a *attempt, resumed job.Checkpoint) {
	spec := &a.task.job.Spec
	a.stagingBytes = stagingBytes(spec.Inputs) + resumed.Size
	for _, m := range environmentsOf(spec) {
		if !rc.replicas.environments[environmentAt{a.Lender, a.task.job.Shape.Owner, m.Path}] {
			a.stagingBytes += m.Size
		}
	}
	if a.stagingBytes > 0 && a.Lender != rc.Site {
		rc.staging = append(rc.staging, a)
		rc.timers.setBy(&rc.timer, rc.now+slowStaging)
	}
}

// started records how long an attempt took from its binding to the start of its command.
func (rc *recaller) started(a *attempt) {
	rc.replicas.staged(a.Lender, a.stagingBytes, a.runningAt-a.boundAt)
	a.stagingBytes = 0
}

// ended gives a recalled attempt its reason.
func (rc *recaller) ended(a *attempt) {
	if a.recalledAt != 0 && a.Outcome.Cause == job.CauseRecalled {
		a.Outcome.Reason = "its inputs were slow to reach the lender, and another site was idle"
	}
}

// check recalls as many slow attempts of each job as quicker lenders have free slots for. The youngest go first,
// since they have come least far.
func (rc *recaller) check() {
	rc.staging = slices.DeleteFunc(rc.staging, func(a *attempt) bool { return a.TaskEnded || a.Phase > job.PhaseStaging })
	if len(rc.staging) == 0 {
		return
	}
	rc.timers.set(&rc.timer, rc.now+time.Second)
	slow := slices.DeleteFunc(slices.Clone(rc.staging), func(a *attempt) bool {
		return a.Phase != job.PhaseStaging || rc.now < a.boundAt+slowStaging || a.contact.silence >= retryWait+recallAfter
	})
	for _, a := range slow {
		// An attempt that is still staging is taken to be half way.
		if took := 2 * (rc.now - a.boundAt); took > rc.replicas.stagingTime(a.Lender, a.stagingBytes) {
			rc.replicas.staged(a.Lender, a.stagingBytes, took)
		}
	}
	idle, taken := map[*openJob][]Candidate{}, map[SiteID]int{}
	for _, a := range slices.Backward(slow) {
		j := a.task.job
		if !a.mayBeRecalled() {
			continue
		}
		if _, searched := idle[j]; !searched {
			idle[j] = rc.findIdle(j)
		}
		if rc.takeQuickerSlot(a, idle[j], taken) && (a.recalledAt == 0 || rc.now >= a.recalledAt+recallAfter) {
			a.recalledAt = rc.now
			rc.send(a.Lender, Message{Stop: &Stop{Attempt: a.ID, Recall: true, Staging: true}})
		}
	}
}

// mayBeRecalled leaves a no-rerun task alone, since its command may start while the recall is on its way. While other
// tasks of the job wait, they are the ones to fill idle lenders.
func (a *attempt) mayBeRecalled() bool {
	j := a.task.job
	recalls := a.task.countAttempts(func(other *attempt) bool { return other != a && other.recalledAt != 0 })
	return !j.Spec.NoRerun && j.gang == nil && j.Spec.Reservation == "" &&
		a.task.lot.isUsual() && j.usual.queued == 0 && recalls < mostSlowRecalls
}

// findIdle lists the lenders that seem to have a free slot for a job, this site among them.
func (rc *recaller) findIdle(j *openJob) []Candidate {
	q := &queue{queueKey: queueKey{shape: j.Shape}, sites: j.Spec.Sites, data: rc.replicas.of(&j.Spec)}
	q.priority, q.environments = j.Spec.Priority, environmentsOf(&j.Spec)
	idle := slices.Clone(rc.candidates.find(q, true))
	self := *rc.self
	self.Load = rc.ownLoad()
	if own, isFree := rc.candidates.describeIfFit(q, Entry{&self, rc.now}); isFree && own.FreeSlots > 0 {
		idle = append(idle, own)
	}
	return slices.DeleteFunc(idle, func(c Candidate) bool { return j.avoids(c.Summary.Site) })
}

// takeQuickerSlot finds an idle slot at which a's task would start much sooner than it has taken so far. It counts
// the cores that it takes of each lender.
func (rc *recaller) takeQuickerSlot(a *attempt, idle []Candidate, taken map[SiteID]int) bool {
	cores := a.task.job.Shape.TotalCores()
	for i := range idle {
		c, site := &idle[i], idle[i].Summary.Site
		tasks := taken[site]/cores + 1
		// The tasks that go to one lender share its link.
		atBest := time.Duration(float64(a.stagingBytes) * float64(tasks) / assumedRate * float64(time.Second))
		there := c.Fetch + c.Start + max(atBest, rc.replicas.stagingTime(site, a.stagingBytes))
		if site != a.Lender && tasks <= c.FreeSlots && muchQuicker*there < rc.now-a.boundAt {
			taken[site] += cores
			return true
		}
	}
	return false
}
