package sim

import (
	"slices"
	"time"

	"forage/internal/lab/check"
	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// bundleCores is the default of a real site.
const bundleCores = 32

// cluster is a batch system of one pool of cores. It starts the jobs that fit in the order they
// came, each after a delay. Its methods do nothing on nil, which stands for a site without one.
type cluster struct {
	machines *machines
	delay    time.Duration
	free     job.Resources
	queue    []*batchJob
	starting []*batchJob
	// maxPilots, if set, is the most pilots that it lets start or run at once, as a limit on an account does.
	maxPilots, pilots int
	isSurveyDue       bool
	running           map[scheduling.WorkerID]scheduling.Pilot
}

// batchJob is a pilot, or the job of a user who does not go through Forage.
type batchJob struct {
	id    scheduling.WorkerID
	size  job.Resources
	begin func()
}

func (p *peer) addCluster(delay time.Duration) {
	p.machines.cluster = &cluster{machines: &p.machines, delay: delay, free: p.config.Kinds[0].Node}
	p.machines.cluster.running = map[scheduling.WorkerID]scheduling.Pilot{}
}

func (c *cluster) submit(pilot scheduling.Pilot) {
	m, f := c.machines, c.machines.peer.federation
	c.enqueue(&batchJob{id: pilot.ID, size: pilot.Allocation, begin: func() {
		c.running[pilot.ID] = pilot
		// A driver asks for a margin, so that a task of the full time fits.
		limit := pilot.Time + time.Minute
		w := m.add(scheduling.Worker{ID: pilot.ID, Kind: pilot.Kind, Size: pilot.Room()}, f.now+pilot.Time)
		f.after(limit, func() { m.end(w, job.CauseEvicted, "the worker's time ran out") })
		m.peer.handle(w.connect)
	}})
}

func (c *cluster) enqueue(j *batchJob) {
	c.queue = append(c.queue, j)
	c.dispatch()
}

func (c *cluster) dispatch() {
	p := c.machines.peer
	for len(c.queue) > 0 && c.free.Covers(c.queue[0].size) {
		j := c.queue[0]
		if j.id != "" && c.maxPilots > 0 && c.pilots == c.maxPilots {
			c.surveyLater()
			return
		} else if j.id != "" {
			c.pilots++
		}
		c.queue, c.starting, c.free = c.queue[1:], append(c.starting, j), c.free.Minus(j.size)
		p.federation.after(c.delay, func() {
			if i := slices.Index(c.starting, j); i >= 0 {
				c.starting = slices.Delete(c.starting, i, i+1)
				j.begin()
				p.handle(c.report)
			}
		})
	}
}

// report counts the nodes of pilots that have yet to connect as idle, as the scheduler expects.
func (c *cluster) report() {
	if c == nil {
		return
	}
	idle := c.free
	for _, j := range c.starting {
		if j.id != "" {
			idle = idle.Plus(j.size)
		}
	}
	p := c.machines.peer
	kind := &p.config.Kinds[0]
	p.apply(engine.BatchSurveyed{Idle: map[string][]job.Vacancy{kind.Name: {{Resources: idle, Empty: idle == kind.Node}}}})
}

// surveyLater shows the peer the pilots that the limit keeps pending, every ten seconds for as long as there are any.
func (c *cluster) surveyLater() {
	p := c.machines.peer
	if c.isSurveyDue {
		return
	}
	c.isSurveyDue = true
	p.federation.after(10*time.Second, func() {
		c.isSurveyDue = false
		for _, j := range slices.Clone(c.queue) {
			p.post(engine.PilotSighted{Worker: j.id, Sighting: scheduling.Sighting{State: scheduling.BatchPending, Reason: "a limit"}})
		}
		c.dispatch()
	})
}

// stranded implements check.Site.Stranded. All guests have one account.
func (c *cluster) stranded(j *check.Job) (cores int) {
	p := c.machines.peer
	for _, w := range c.machines.workers {
		pilot, free := c.running[w.ID], w.Size
		for _, r := range w.runs {
			if r.outcome == nil {
				free = free.Minus(r.loan.Shape.Resources)
			}
		}
		isOwn := pilot.Home == p.id()
		isSameAccount := isOwn == (j.User.Home == p.config.Name) && (!isOwn || pilot.Shape.Owner == j.User.Name)
		if free != w.Size && (!isSameAccount || free.Memory < j.Needs.Memory || p.federation.now+j.Needs.Time > w.deadline) {
			cores += free.Cores
		}
	}
	return cores
}

func (c *cluster) has(id scheduling.WorkerID) bool {
	named := func(j *batchJob) bool { return j.id == id }
	return c != nil && (slices.ContainsFunc(c.queue, named) || slices.ContainsFunc(c.starting, named))
}

// withdraw takes a pilot out of the queue. It reports false if the pilot is not waiting there.
func (c *cluster) withdraw(id scheduling.WorkerID) bool {
	if !c.has(id) {
		return false
	}
	named := func(j *batchJob) bool { return j.id == id }
	c.queue = slices.DeleteFunc(c.queue, named)
	var size job.Resources
	if i := slices.IndexFunc(c.starting, named); i >= 0 {
		size, c.pilots = c.starting[i].size, c.pilots-1
		c.starting = slices.Delete(c.starting, i, i+1)
	}
	c.giveBack(size)
	return true
}

func (c *cluster) vacate(w *worker) {
	if c != nil {
		c.pilots--
		c.giveBack(c.running[w.ID].Allocation)
		delete(c.running, w.ID)
	}
}

func (c *cluster) giveBack(size job.Resources) {
	c.free = c.free.Plus(size)
	c.dispatch()
	c.machines.peer.later(0, c.report)
}
