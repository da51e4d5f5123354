package sim

import (
	"slices"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// cluster is a batch system of one pool of cores. It starts the jobs that fit in the order they
// came, each after a delay. Its methods do nothing on nil, which stands for a site without one.
type cluster struct {
	machines *machines
	delay    time.Duration
	free     job.Resources
	queue    []*batchJob
	starting []*batchJob
}

// batchJob is a pilot, or the job of a user who does not go through Forage.
type batchJob struct {
	id    scheduling.WorkerID
	size  job.Resources
	begin func()
}

func (p *peer) addCluster(delay time.Duration) {
	p.machines.cluster = &cluster{machines: &p.machines, delay: delay, free: p.config.Kinds[0].Node}
}

func (c *cluster) submit(pilot scheduling.Pilot) {
	m, f := c.machines, c.machines.peer.federation
	c.enqueue(&batchJob{id: pilot.ID, size: pilot.Shape.Resources, begin: func() {
		// A driver asks for a margin, so that a task of the full time fits.
		limit := pilot.Time + time.Minute
		w := m.add(scheduling.Worker{ID: pilot.ID, Kind: pilot.Kind, Size: pilot.Shape.Resources}, f.now+pilot.Time)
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
	p.apply(engine.BatchSurveyed{Idle: map[string][]job.Resources{p.config.Kinds[0].Name: {idle}}})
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
		size = c.starting[i].size
		c.starting = slices.Delete(c.starting, i, i+1)
	}
	c.giveBack(size)
	return true
}

func (c *cluster) vacate(w *worker) {
	if c != nil {
		c.giveBack(w.Size)
	}
}

func (c *cluster) giveBack(size job.Resources) {
	c.free = c.free.Plus(size)
	c.dispatch()
	c.machines.peer.later(0, c.report)
}
