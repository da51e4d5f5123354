package scheduling

import (
	"cmp"
	"math"
	"time"

	"forage/job"
)

const (
	// pilotSlack is the time that a pilot gets beyond its shape's, in which further tasks can start.
	pilotSlack = 15 * time.Minute
	// A pilot of several slots gets the time for up to maxTurns tasks in each, and at most maxExtension for those after the
	// first. Its cores idle one by one at its end, so that should come seldom.
	maxTurns     = 4
	maxExtension = 12 * time.Hour
	// A pilot's slots idle at its end until the last task is done. So it gets several only if each will have leastTurns
	// tasks, or if a burst would otherwise take more than manyPilots.
	leastTurns = 4
	manyPilots = 200
	// unknownDisk stands for the disk of a node whose batch system does not count any.
	unknownDisk = math.MaxInt64 / 4
)

// pilotOrder is what a pilot is to be sized for.
type pilotOrder struct {
	demand *demand
	route  kindRoute
	// tasks is the most that it is for, and wanted counts all that the demand could use slots for.
	tasks, wanted int
	// maxCores bounds its allocation.
	maxCores int
	// nodes are the idle ones that it is to start on. Without any, it will wait in the batch queue.
	nodes []*vacancy
	// precedent is the most slots that it may have if it waits. A small job finds room soonest, so only the successor of a
	// large pilot is large too.
	precedent int
	modesty   modesty
}

// size returns the record of a pilot, without its ID. It reports false if even one for a single task is too large.
func (c *core) size(o *pilotOrder) (Pilot, bool) {
	d, route, kind := o.demand, &o.route, &c.Kinds[o.route.kind]
	p := Pilot{Kind: kind.Name, Home: d.borrower.site, Shape: d.shape, Account: d.account, Route: route.Route.Route}
	p.WholeNodes, p.Edition = route.WholeNodes, kind.Edition
	for p.Slots = c.mostSlots(o); p.Slots > 0; p.Slots-- {
		p.Allocation = route.allocation(kind, kind.countable(d.shape.Resources).Times(p.Slots))
		fitsNode := p.Slots == 1 || p.WholeNodes || len(o.nodes) == 0 || o.nodes[0].Covers(p.Allocation)
		if fitsNode && p.allocatedCores() <= o.maxCores {
			break
		}
	}
	if p.Slots == 0 {
		return p, false
	}
	c.setRoom(&p, o)
	c.setTime(&p, o)
	return p, true
}

// mostSlots is for how many tasks a pilot may be made.
func (c *core) mostSlots(o *pilotOrder) int {
	shape, kind := &o.demand.shape, &c.Kinds[o.route.kind]
	most := min(o.tasks, o.route.largest(kind).Slots(kind.countable(shape.Resources)))
	switch {
	case c.Pilots.SingleUse || shape.Nodes > 1:
		return 1
	case o.route.WholeNodes:
		return most
	case o.modesty > ample || shape.GPUs > 0 || c.Pilots.BundleCores == 0:
		return 1 // a GPU is too dear to idle until a neighbour's task has ended
	case len(o.nodes) == 0:
		most = min(most, o.precedent)
	}
	slots := (o.wanted + manyPilots - 1) / manyPilots
	if turns := c.turns(o); turns >= leastTurns {
		slots = max(slots, turns)
	}
	cores := roundUp(slots*shape.Cores, max(o.route.CoreStep, 1))
	return max(min(most, min(cores, c.Pilots.BundleCores)/shape.Cores), 1)
}

// turns is how many of the waiting tasks there are for each slot that the batch system could give their demand.
func (c *core) turns(o *pilotOrder) int {
	shape, slots, isCounted := &o.demand.shape, 0, make([]bool, len(c.Kinds))
	for _, route := range c.routesOf(o.demand) {
		if !isCounted[route.kind] {
			slots, isCounted[route.kind] = slots+c.Kinds[route.kind].slots(shape), true
		}
	}
	return o.wanted / max(tighter(slots, c.Pilots.MaxCores/shape.Cores), 1)
}

// setRoom gives the tasks all that comes with the allocation, and the worker some memory where that costs no core.
func (c *core) setRoom(p *Pilot, o *pilotOrder) {
	kind := &c.Kinds[o.route.kind]
	largest := o.route.largest(kind)
	switch {
	case c.Pilots.SingleUse || p.Shape.Nodes > 1:
		p.Size = p.Shape.Resources
	case p.WholeNodes:
		p.Size, p.Allocation.Disk = largest, kind.countable(p.Shape.Resources).Disk*int64(p.Slots)
	default:
		p.Size = p.Shape.Times(p.Slots)
		p.Size.Cores = min(p.Allocation.Cores, largest.Cores)
	}
	if kind.Node.Disk == 0 && (p.Size.Disk > 0 || p.WholeNodes || p.Slots > 1) {
		p.Size.Disk = unknownDisk
	}
	if share := largest.Memory / int64(largest.Cores) * int64(p.Size.Cores); p.Allocation.Memory > 0 && !p.WholeNodes {
		if len(o.nodes) > 0 {
			share = min(share, o.nodes[0].Memory)
		}
		p.Allocation.Memory = max(p.Allocation.Memory, min(p.Allocation.Memory+c.Pilots.WorkerMemory, share))
	}
}

// setTime fits a pilot into its route's limit, and into the gap before a reservation of its nodes.
func (c *core) setTime(p *Pilot, o *pilotOrder) {
	d, kind := o.demand, &c.Kinds[o.route.kind]
	p.Time, p.MaxTime = d.shape.Time+pilotSlack, tighter(o.route.MaxTime, gap(o.nodes, c.now))
	if p.Slots > 1 && len(o.nodes) > 0 && o.modesty == ample {
		p.Time += min(d.shape.Time*time.Duration(min(c.turns(o), maxTurns-1)), maxExtension)
	}
	if d.shape.Divisible && c.Policy.MaxTime > 0 && !d.borrower.own {
		p.Time = min(p.Time, c.Policy.MaxTime+pilotSlack)
	}
	if o.modesty == bare {
		p.MaxTime = tighter(p.MaxTime, leastTime(&d.shape))
	}
	if p.MaxTime > 0 {
		p.Time = min(p.Time, p.MaxTime-min(max(kind.Margin, c.Pilots.Margin), p.MaxTime/2))
	}
	if !d.shape.Divisible { // the task may have asked for the margin too
		p.Time = max(p.Time, d.shape.Time)
	}
}

// leastTime is the shortest pilot that is of use to a shape. A task that keeps checkpoints can do with less than its limit.
func leastTime(shape *job.Shape) time.Duration {
	if shape.Divisible {
		return min(shape.Time, pilotSlack)
	}
	return shape.Time
}

// FitBatchLimits makes a kind of batch node describe only what tasks can have of it. Call it once, while MaxTime
// is still the batch system's own limit.
//
// A pilot needs time to start and to return its last result, so up to margin is set aside from MaxTime, and never
// more than half. If maxCores is not 0, the kind shrinks to the nodes that so many cores fill.
func (k *Kind) FitBatchLimits(margin time.Duration, maxCores int) {
	k.Margin = min(margin, k.MaxTime/2)
	k.MaxTime -= k.Margin
	if maxCores > 0 {
		k.Node.Cores = min(k.Node.Cores, maxCores)
		k.Nodes = min(k.Nodes, (maxCores+k.Node.Cores-1)/k.Node.Cores)
	}
}

// BatchTime returns the time limit to ask of the batch system for a pilot on a kind of node, and how long before that
// limit the pilot must stop its tasks. The usual margin is the one that was given to FitBatchLimits.
func (p *Pilot) BatchTime(kind *Kind, usualMargin time.Duration) (limit, margin time.Duration) {
	most := p.MaxTime
	if kind.MaxTime > 0 {
		most = cmp.Or(most, kind.TimeLimit())
	}
	return tighter(p.Time+usualMargin, most), tighter(usualMargin, most/2)
}

// LeastTime is the part of Time without which a pilot is not worth starting. It leaves a few minutes for further tasks.
func (p *Pilot) LeastTime() time.Duration { return min(p.Time, leastTime(&p.Shape)+pilotSlack/3) }
