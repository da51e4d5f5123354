package scheduling

import (
	"math"
	"slices"
	"time"

	"forage/job"
)

// PilotPolicy is how a site uses its batch system.
type PilotPolicy struct {
	// MaxQueued bounds the pilots that wait for busy nodes.
	MaxQueued int
	// MaxCores bounds the cores of all pilots together, queued or running; 0 sets no bound.
	MaxCores int
	// SingleUse makes each worker leave after one task.
	SingleUse bool
	// NoGuestSpan, if set, is the reason for which other sites' tasks get no more than one node.
	NoGuestSpan string
}

// check refuses a shape of several nodes for which no pilot may be had. maySpan exempts its owner from NoGuestSpan.
func (p *PilotPolicy) check(shape *job.Shape, maySpan bool) refusal {
	switch {
	case shape.Nodes == 1:
	case !maySpan && p.NoGuestSpan != "":
		return refusal{CodeTooFewNodes, p.NoGuestSpan}
	case p.MaxCores > 0 && shape.TotalCores() > p.MaxCores:
		return refusalf(CodeCoreCap, "the job needs %d cores in all and it lends %d", shape.TotalCores(), p.MaxCores)
	}
	return refusal{}
}

// Pilot is a worker submitted as a batch job, sized for one task of a shape and run for its owner.
// It is stored before it is submitted, so a crash in between cannot leave one unaccounted for.
type Pilot struct {
	ID    WorkerID      `cbor:"1,keyasint"`
	Kind  string        `cbor:"2,keyasint"`
	Home  SiteID        `cbor:"3,keyasint"`
	Shape job.Shape     `cbor:"4,keyasint"`
	Time  time.Duration `cbor:"5,keyasint"` // to ask of the batch system
	// Account, if set, is the one that a rule gave the owner.
	Account string `cbor:"6,keyasint,omitempty"`
	// Avoid are the nodes that it must not be put on, because they are set aside.
	Avoid []string `cbor:"-"`
}

// pilot is a lender's live record of a Pilot. Once it connects, it has a worker too.
type pilot struct {
	Pilot
	kind          int     // an index into the site's Kinds, or -1 if its kind has gone
	demand        *demand // for which it was launched; nil once it has connected or is retired
	starting      bool    // it has idle nodes to start on, so it should not have to wait in the batch queue
	startingSince Time
	retired       bool
	hasFailed     bool // it has failed a task for a reason of its node's, and so gets no other
	// keepUntil lets a pilot from before a restart keep its place in the batch queue until the tickets return.
	keepUntil Time
	timer     timer // runs retireIfUseless
}

// becameIdle gives a pilot a moment to get a task before it is retired.
func (p *pilot) becameIdle(c *core) { c.timers.set(&p.timer, c.now+pilotIdle) }

// startingPilots counts the demand's pilots that should connect soon.
func (d *demand) startingPilots() int {
	n := 0
	for _, p := range d.pilots {
		if p.starting {
			n++
		}
	}
	return n
}

// pilotFleet gets workers from the site's batch system. This file follows a pilot from its launch to its end, and
// pilotplan.go decides which pilots to launch.
type pilotFleet struct {
	*core
	agenda    *agenda
	stock     *stock
	workers   *workerTable
	health    *machineHealth
	fairShare *fairShare
	savings   *savings

	byID     map[WorkerID]*pilot
	awaited  []*pilot // those that have not connected, oldest first
	cores    int      // of all pilots together
	idle     idleNodes
	failures pilotFailures
}

// enabled reports whether the site has a batch system.
func (pf *pilotFleet) enabled() bool { return pf.idle != nil }

// spareCores is how many more cores pilots may ask for.
func (pf *pilotFleet) spareCores() int {
	if pf.Pilots.MaxCores == 0 {
		return math.MaxInt
	}
	return max(pf.Pilots.MaxCores-pf.cores, 0)
}

// addFree adds what new pilots could have at once to a sum for each kind.
func (pf *pilotFleet) addFree(byKind []job.Resources) {
	spare := pf.spareCores()
	for kind, nodes := range pf.idle {
		for _, node := range nodes {
			node.Cores = min(node.Cores, spare)
			spare -= node.Cores
			byKind[kind] = byKind[kind].Plus(node)
		}
	}
}

// setIdle takes the batch system's word on what a kind has idle. The awaited pilots have first claim on that.
func (pf *pilotFleet) setIdle(kindName string, idle []job.Resources) {
	kind := kindIndex(pf.Kinds, kindName)
	if kind < 0 || !pf.Kinds[kind].Batch {
		return
	}
	pf.idle[kind] = slices.Clone(idle)
	for _, p := range pf.awaited {
		if p.kind == kind {
			pf.setStarting(p, pf.idle.claim(kind, &p.Shape))
		}
	}
	pf.agenda.serveAgain()
}

// setStarting counts a starting pilot in its owner's share, since its nodes are as good as given.
func (pf *pilotFleet) setStarting(p *pilot, starting bool) {
	switch {
	case starting && !p.starting:
		p.startingSince = pf.now
		p.demand.chargeShare(1)
	case !starting && p.starting:
		p.demand.chargeShare(-1)
	}
	p.starting = starting
}

func (pf *pilotFleet) kindsChanged(old []Kind) {
	pf.idle = pf.idle.renumbered(old, pf.Kinds)
	for _, p := range pf.awaited {
		p.kind = kindIndex(pf.Kinds, p.Kind)
	}
}

func (pf *pilotFleet) add(record Pilot, d *demand) *pilot {
	p := &pilot{Pilot: record, kind: kindIndex(pf.Kinds, record.Kind), demand: d}
	p.timer.fire = func() { pf.retireIfUseless(p) }
	pf.cores += p.Shape.TotalCores()
	pf.byID[p.ID], pf.awaited, d.pilots = p, append(pf.awaited, p), append(d.pilots, p)
	return p
}

// restore takes a stored pilot to be in the batch queue, until it connects or a loan names it.
func (pf *pilotFleet) restore(record Pilot, d *demand) {
	p := pf.add(record, d)
	p.keepUntil = pf.now + startingWait
	pf.timers.set(&p.timer, p.keepUntil)
}

// findOrAddWorker returns the worker with an ID. A new one is tied to the pilot with that ID, if there is one.
func (pf *pilotFleet) findOrAddWorker(id WorkerID) *worker {
	if w := pf.workers.find(id); w != nil {
		return w
	}
	p := pf.byID[id]
	if p != nil {
		if p.starting {
			pf.batchDelay = smooth(pf.batchDelay, pf.now-p.startingSince)
		}
		pf.stopAwaiting(p)
	}
	return pf.workers.add(id, p)
}

func (pf *pilotFleet) stopAwaiting(p *pilot) {
	if p.demand != nil {
		pf.setStarting(p, false)
		p.demand.pilots, pf.awaited = without(p.demand.pilots, p), without(pf.awaited, p)
		p.demand = nil
	}
}

// connected is called when a pilot's worker comes up.
func (pf *pilotFleet) connected(w *worker) {
	delete(pf.failures, pf.failureKey(w.pilot.Home, &w.pilot.Shape))
	if w.pilot.retired {
		pf.retire(w.pilot) // again, since the first order crossed its start
	} else if len(w.slots) == 0 {
		w.pilot.becameIdle(pf.core)
	}
}

// retireIfUseless retires a pilot that is still idle, or one that waits for a kind of node that has gone.
func (pf *pilotFleet) retireIfUseless(p *pilot) {
	w := pf.workers.find(p.ID)
	if (w != nil && len(w.slots) == 0) || (w == nil && p.kind < 0) {
		pf.retire(p)
	}
	pf.agenda.serveAgain()
}

// retire orders a pilot to end. Its record stays until it is gone.
func (pf *pilotFleet) retire(p *pilot) {
	// A pilot that is withdrawn for being late shows that the delay is longer, although not by how much.
	if took := pf.now - p.startingSince; p.starting && took > pf.batchDelay+pf.batchDelay/8+answerWait {
		pf.batchDelay = min(2*took, maxBackoff)
	}
	pf.stopAwaiting(p)
	p.retired = true
	pf.workers.down(p.ID)
	pf.out.Retire = append(pf.out.Retire, p.ID)
}

// gone forgets the pilot with an ID, if there is one. If it failed to start, the requests that this affects are told why.
func (pf *pilotFleet) gone(id WorkerID, failed bool, reason string, requests []*request) {
	p := pf.byID[id]
	if p == nil {
		return
	}
	if failed && !p.retired {
		pf.noteFailure(p, reason, requests)
	}
	pf.stopAwaiting(p)
	pf.timers.stop(&p.timer)
	delete(pf.byID, p.ID)
	pf.cores -= p.Shape.TotalCores()
	pf.out.Changes.PilotsDone = append(pf.out.Changes.PilotsDone, p.ID)
	pf.agenda.serveAgain()
}

// mayRun reports whether a pilot's worker may take a task of r. A pilot runs one task at a time, under one owner's
// account. It goes on to a further task only if that fits in its time, and if none of the unserved requests, which
// come earlier in the order, has a better claim to its nodes.
func (pf *pilotFleet) mayRun(w *worker, r *request, unserved []*request) bool {
	d, madeFor := r.demand, &w.pilot.Shape
	sameOwner := w.pilot.Home == d.borrower.site && madeFor.Owner == d.shape.Owner && w.pilot.Account == d.account
	if !sameOwner || madeFor.Nodes != d.shape.Nodes || madeFor.Confined != d.shape.Confined || len(w.slots) > 0 {
		return false
	}
	if 2*d.shape.Cores <= madeFor.Cores { // most of its cores would idle, and the task that it was made for would starve
		return false
	}
	needs := d.shape.Time
	if d.shape.Divisible { // it can run for less than its limit, but a short stretch is not worth bringing its state for
		needs = min(needs, w.pilot.Time/2)
	}
	if !w.used {
		return needs <= w.pilot.Time && (needs <= madeFor.Time || pf.now+needs <= w.deadline)
	}
	hasBetterClaim := func(earlier *request) bool {
		rival := earlier.demand
		needsNodes := earlier.kinds[w.kind] && min(earlier.unoffered(), rival.slotsUnderCaps(nil)) > earlier.starting()
		return needsNodes && (rival.owner != d.owner || earlier.want.Priority > r.want.Priority || earlier.favour != 0)
	}
	return !pf.Pilots.SingleUse && !w.pilot.hasFailed && !w.isSetAsideFor(d) &&
		pf.now+needs <= w.deadline && !slices.ContainsFunc(unserved, hasBetterClaim)
}
