package sim

import (
	"fmt"
	"time"

	"forage/job"
	"forage/scheduling"

	"forage/internal/lab/check"
)

// rushJob is a submission of a rush. It is cancelled once it has lasted its time, or else at the end of the rush.
type rushJob struct {
	home           *peer
	owner          string
	spec           job.Spec
	runTime, lasts time.Duration
}

// planJobs picks some of the kinds of load that strain a scheduler, and always adds single jobs of every width.
func (r *rush) planJobs() {
	for range r.rand.IntN(4) {
		r.planFlood(r.upTo(5*time.Minute), 30*time.Second, rushPeriod)
	}
	if r.sometimes(4) {
		r.planFlood(r.upTo(rushPeriod/2), 300*time.Millisecond, time.Minute)
	}
	if r.sometimes(3) {
		r.planLongTasks()
	}
	if r.sometimes(12) {
		r.planShapes(1000 + r.rand.IntN(2000))
	}
	for range 1 + r.rand.IntN(12) {
		j := r.drawJob(20*time.Second, []int{1, 1, 2, 4}[r.rand.IntN(4)])
		r.plan(r.upTo(rushPeriod), j)
		// The same shape with a higher priority finds the tickets of the first job in place.
		if r.sometimes(2) {
			j.spec.Priority += 2
			r.plan(r.upTo(rushPeriod), j)
		}
	}
}

func (r *rush) drawJob(runTime time.Duration, cores int) rushJob {
	j := rushJob{home: r.anyPeer(), owner: fmt.Sprintf("user%d", r.rand.IntN(2)), runTime: runTime, lasts: rushPeriod}
	if !r.sometimes(4) {
		j.home = r.peers[len(r.peers)-1-r.rand.IntN(2)]
	}
	j.spec = job.Spec{Command: []string{"work"}, Priority: r.rand.IntN(2)}
	j.spec.Cores, j.spec.Nodes, j.spec.Memory, j.spec.Time = cores, 1, int64(r.rand.IntN(2))<<30, 2*runTime
	return j
}

// planFlood adds an array that has more tasks than the federation can run.
func (r *rush) planFlood(at, runTime, lasts time.Duration) {
	j := r.drawJob(runTime, []int{1, 1, 1, 2, 4}[r.rand.IntN(5)])
	j.spec.Array, j.lasts = job.Array{{First: 1, Last: 1_000_000, Step: 1}}, lasts
	r.plan(at, j)
}

// planLongTasks puts a task on each site that keeps a wide job from starting there. It ends within the patience, and
// later tasks have as long a limit, so that they cannot slip in before it.
func (r *rush) planLongTasks() {
	for _, p := range r.peers {
		if len(p.config.Kinds) > 0 {
			j := r.drawJob(2*time.Minute, 3)
			j.home, j.spec.Sites = p, []string{p.config.Name}
			r.plan(0, j)
		}
	}
	r.plan(time.Second, r.drawJob(time.Minute, 4))
	r.planFlood(10*time.Second, 2*time.Minute, 5*time.Minute)
}

// needsBusyMachine is the only requirement in a rush, and machineRequired says what it means.
const needsBusyMachine = `kind == "busy.0"`

var machineRequired = map[string]string{needsBusyMachine: "busy.0"}

// planShapes adds a site of two machines, and jobs that wait for the one that stays busy. No two of them share a ticket.
func (r *rush) planShapes(count int) {
	j := r.drawJob(endless, 1)
	const busy = "busy"
	r.addDeclared(scheduling.Config{Name: busy, Kinds: machineKinds(busy, []int{1, 1}, false)}, check.Site{}, 2)
	j.spec.Require = needsBusyMachine
	blocker := j
	blocker.home = r.peers[len(r.peers)-1]
	r.plan(0, blocker)
	j.spec.Time = time.Minute
	for i := range count {
		j.spec.Sites, j.spec.Priority = []string{busy, fmt.Sprintf("former%d", i)}, r.rand.IntN(4)
		r.plan(time.Second, j)
	}
	plain := r.drawJob(20*time.Second, 1)
	plain.home, plain.owner, plain.spec.Priority = j.home, j.owner, 0
	r.plan(r.upTo(rushPeriod/2), plain)
}

func (r *rush) plan(at time.Duration, j rushJob) {
	r.submitted++
	id := job.ID(fmt.Sprintf("job%d", r.submitted))
	r.runTimes[id] = j.runTime
	r.at(at, func() { j.home.submit(id, j.owner, &j.spec) })
	r.at(min(at+j.lasts, rushPeriod), func() { r.cancel(j.home, id) })
}
