package scheduling

import (
	"cmp"
	"math"
	"time"

	"forage/job"
)

// PilotPolicy is how a site uses its batch system.
type PilotPolicy struct {
	// MaxQueued bounds the pilots that wait for busy nodes.
	MaxQueued int
	// MaxCores bounds the cores that are allocated to all pilots together, queued or running; 0 sets no bound.
	MaxCores int
	// SingleUse makes each worker leave after one task.
	SingleUse bool
	// NoGuestSpan, if set, is the reason for which other sites' tasks get no more than one node.
	NoGuestSpan string
	// BundleCores bounds a pilot that is made for several tasks, on nodes that are shared. With 0 each is made for one.
	BundleCores int
	// WorkerMemory is what a worker needs beside its tasks.
	WorkerMemory int64
	// Margin is the time that a pilot needs to start and to return its last result, as given to FitBatchLimits.
	Margin time.Duration
	// ReservedCores, if set, are those of a reservation in the batch system that is kept for the pilots of pledges.
	ReservedCores int
}

// Pilot is a worker submitted as a batch job. It is launched for some tasks of one shape, and runs any that belong under
// the same account. It is stored before it is submitted, so a crash in between cannot leave one unaccounted for.
type Pilot struct {
	ID    WorkerID      `cbor:"1,keyasint"`
	Kind  string        `cbor:"2,keyasint"`
	Home  SiteID        `cbor:"3,keyasint"`
	Shape job.Shape     `cbor:"4,keyasint"`
	Time  time.Duration `cbor:"5,keyasint"` // in which its tasks can run
	// Account, if set, is the one that a rule gave the owner.
	Account string `cbor:"6,keyasint,omitempty"`
	// Avoid are the nodes that it must not be put on, because they are set aside.
	Avoid []string `cbor:"-"`

	// A record of the first release lacks the fields below. It is of a pilot for one task, on any route.

	Route job.Route `cbor:"7,keyasint,omitzero"`
	// Slots counts the tasks that it was launched for.
	Slots int `cbor:"8,keyasint,omitempty"`
	// Size is what its tasks can use of each node, and Allocation what the batch system gives it of each.
	Size       job.Resources `cbor:"9,keyasint,omitzero"`
	Allocation job.Resources `cbor:"10,keyasint,omitzero"`
	WholeNodes bool          `cbor:"11,keyasint,omitempty"`
	// MaxTime, if set, is the most that it may ask of the batch system, margin included.
	MaxTime time.Duration `cbor:"12,keyasint,omitempty"`
	// Ran is how long the batch job had run when the record was stored, and Booked what its tasks had used by then.
	Ran    time.Duration `cbor:"13,keyasint,omitempty"`
	Booked Hours         `cbor:"14,keyasint,omitzero"`
	// Edition is that of its kind when it was launched.
	Edition uint32 `cbor:"15,keyasint,omitempty"`
}

// Room is what a pilot's tasks can use of each of its nodes.
func (p *Pilot) Room() job.Resources { return cmp.Or(p.Size, p.Shape.Resources) }

func (p *Pilot) allocation() job.Resources { return cmp.Or(p.Allocation, p.Shape.Resources) }

func (p *Pilot) allocatedCores() int { return p.allocation().Cores * p.Shape.Nodes }

// Needs is what to ask of the batch system.
func (p *Pilot) Needs() job.Needs {
	needs := job.Needs{Resources: p.Room(), Nodes: p.Shape.Nodes, Time: p.Time}
	needs.Memory, needs.Disk = p.allocation().Memory, p.allocation().Disk
	return needs
}

// pilot is a lender's live record of a Pilot. Once it connects, it has a worker too.
type pilot struct {
	Pilot
	kind    int     // an index into the site's Kinds, or -1 if its kind has gone
	demand  *demand // for which it was launched
	awaited bool    // it has neither connected nor been retired
	retired bool
	// keepUntil lets a pilot from before a restart keep its place in the batch queue until the tickets return.
	keepUntil Time
	timer     timer // runs retireIfUseless

	starting      bool // it has idle nodes to start on, so it should not have to wait in the batch queue
	startingSince Time
	modesty       modesty // with which it was sized
	seen          sightings
	tenancy       tenancy
	meter         meter
}

func (p *pilot) route() routeID { return routeID{p.Kind, p.Route} }

// becameIdle gives a pilot a moment to get a task before it is retired.
func (p *pilot) becameIdle(c *core) { c.timers.set(&p.timer, c.now+pilotIdle) }

// startingSlots counts the demand's tasks that should soon have a slot in a pilot.
func (d *demand) startingSlots() int {
	slots := d.extraSlots
	for _, p := range d.pilots {
		if p.starting {
			slots += p.Slots
		}
	}
	return slots
}

// pilotFleet follows the site's pilots from their launch to their end. The pilotPlanner decides which to launch, and
// pilottenancy.go which tasks each may run.
type pilotFleet struct {
	*core
	agenda   *agenda
	workers  *workerTable
	calendar *calendar
	trouble  *pilotTrouble

	byID      map[WorkerID]*pilot
	awaited   []*pilot // oldest first
	cores     int      // that are allocated to all pilots together
	vacancies vacancies
	// proven counts the pilots that have connected as expected, since one last did not or the site had none.
	proven int
	// surprises are the routes on which a pilot got a whole node that it had not asked for.
	surprises map[routeID]surprise
}

// enabled reports whether the site has a batch system.
func (pf *pilotFleet) enabled() bool { return pf.vacancies != nil }

// spareCores is how many more cores pilots may be allocated.
func (pf *pilotFleet) spareCores() int {
	if pf.Pilots.MaxCores == 0 {
		return math.MaxInt
	}
	return max(pf.Pilots.MaxCores-pf.cores, 0)
}

// check refuses a demand for which no pilot can be had, unless a standing worker could run it.
func (pf *pilotFleet) check(d *demand, kinds []bool) refusal {
	if d.shape.Nodes > 1 && !d.borrower.own && len(d.grant.Accounts) == 0 && pf.Pilots.NoGuestSpan != "" {
		return refusal{CodeTooFewNodes, pf.Pilots.NoGuestSpan}
	}
	for i, fits := range kinds {
		if fits && !pf.Kinds[i].Batch {
			return refusal{}
		}
	}
	routes, most := pf.routesOf(d), pf.Pilots.MaxCores
	for _, g := range d.groups {
		if !g.countsGPUs {
			most = tighter(most, g.most)
		}
	}
	if cores := pf.leastCores(d, routes); most > 0 && cores > most {
		return refusalf(CodeCoreCap, "its batch system would allocate %d cores for the job, and it lends %d", cores, most)
	}
	return pf.trouble.finalRefusal(d)
}

// addFree adds what guests, or the site's own users, could have of pilots at once to a sum for each kind.
func (pf *pilotFleet) addFree(byKind []job.Resources, guests bool) {
	spare, kinds := pf.spareCores(), pf.selfFor(guests).Kinds
	for kind, nodes := range pf.vacancies {
		isOpen, onlyWhole := pf.trouble.openness(&kinds[kind], guests)
		for i := 0; isOpen && i < len(nodes); i++ {
			if node := nodes[i].Resources; !onlyWhole || (nodes[i].Empty && kinds[kind].wholeCores() <= spare) {
				node.Cores = min(node.Cores/max(nodes[i].Kinds, 1), spare)
				spare -= node.Cores
				byKind[kind] = byKind[kind].Plus(node)
			}
		}
	}
	for _, w := range pf.workers.all {
		// A smaller pilot that has room is about to leave, or to be filled.
		if p := w.pilot; p != nil && p.WholeNodes && w.takesMore() && p.Shape.Reservation == "" &&
			p.demand.isGuest() == guests && pf.isOpen(w) {
			byKind[w.kind] = byKind[w.kind].Plus(pf.Kinds[w.kind].countable(w.free))
		}
	}
}

// setVacancies takes the batch system's word on what a kind has idle. The awaited pilots have first claim on that.
func (pf *pilotFleet) setVacancies(kindName string, nodes []job.Vacancy) {
	kind := kindIndex(pf.Kinds, kindName)
	if kind < 0 || !pf.Kinds[kind].Batch {
		return
	}
	pf.vacancies.set(kind, nodes, pf.now)
	for _, p := range pf.awaited {
		if p.kind == kind && !p.seen.running {
			pf.claimRoom(p)
		}
	}
	pf.agenda.serveAgain()
}

// claimRoom counts on idle nodes for an awaited pilot, if there are any.
func (pf *pilotFleet) claimRoom(p *pilot) {
	allocation := pf.Kinds[p.kind].countable(p.allocation())
	chosen := pf.vacancies.choose(p.kind, p.Shape.Nodes, allocation, p.WholeNodes, pf.now+p.Time)
	claim(chosen, &p.Pilot)
	p.seen.mayHaveStarted = p.starting && chosen == nil
	p.seen.hasRoom, p.seen.hasRoomForOne = chosen != nil, chosen != nil
	if chosen == nil && p.Slots > 1 {
		one := pf.Kinds[p.kind].countable(p.Shape.Resources)
		p.seen.hasRoomForOne = pf.vacancies.choose(p.kind, 1, one, p.WholeNodes, pf.now+p.Time) != nil
	}
	pf.judgeWait(p)
}

// setStarting counts a starting pilot in its owner's share, since its nodes are as good as given.
func (pf *pilotFleet) setStarting(p *pilot, starting bool) {
	switch {
	case starting && !p.starting:
		p.startingSince = pf.now
		p.demand.chargeShare(p.Slots)
	case !starting && p.starting:
		p.demand.chargeShare(-p.Slots)
	}
	p.starting = starting
}

func (pf *pilotFleet) kindsChanged(old []Kind) {
	pf.vacancies = pf.vacancies.renumbered(old, pf.Kinds)
	for _, p := range pf.awaited {
		p.kind = kindIndex(pf.Kinds, p.Kind)
	}
}

func (pf *pilotFleet) add(record Pilot, d *demand) *pilot {
	p := &pilot{Pilot: record, kind: kindIndex(pf.Kinds, record.Kind), demand: d, awaited: true}
	p.Slots, p.timer.fire = max(p.Slots, 1), func() { pf.retireIfUseless(p) }
	pf.cores += p.allocatedCores()
	pf.byID[p.ID], pf.awaited, d.pilots = p, append(pf.awaited, p), append(d.pilots, p)
	d.launched++
	return p
}

// restore takes a stored pilot to be in the batch queue, until it connects or a loan names it.
func (pf *pilotFleet) restore(record Pilot, d *demand) {
	p := pf.add(record, d)
	p.keepUntil = pf.now + startingWait
	pf.timers.set(&p.timer, p.keepUntil)
	if p.kind >= 0 && pf.Kinds[p.kind].Batch {
		pf.claimRoom(p)
	}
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
			pf.proven++
		}
		pf.stopAwaiting(p)
	}
	return pf.workers.add(id, p)
}

func (pf *pilotFleet) stopAwaiting(p *pilot) {
	if p.awaited {
		pf.setStarting(p, false)
		pf.trouble.setStalled(p, false)
		p.awaited, p.demand.pilots, pf.awaited = false, without(p.demand.pilots, p), without(pf.awaited, p)
	}
}

// connected is called when a pilot's worker comes up.
func (pf *pilotFleet) connected(w *worker) {
	p := w.pilot
	pf.trouble.noteConnected(p)
	p.noteRunning(pf.now, w.Ran)
	p.tenancy.begin(w, pf.now)
	if p.retired {
		pf.retire(p) // again, since the first order crossed its start
	} else if len(w.slots) == 0 {
		p.becameIdle(pf.core)
	}
}

// retireIfUseless retires a pilot that is still idle, or one that waits for a kind of node that has gone.
func (pf *pilotFleet) retireIfUseless(p *pilot) {
	w := pf.workers.find(p.ID)
	isAwaited := w != nil && p.Shape.Reservation != "" && pf.calendar.hasPledgeFor(p.demand) && pf.isOpen(w)
	if (w != nil && len(w.slots) == 0 && !isAwaited) || (w == nil && p.kind < 0) {
		pf.retire(p)
	}
	pf.agenda.serveAgain()
}

// retireIdleOf lets the pilots of a pledge that has ended go. Those with tasks go once they are idle.
func (pf *pilotFleet) retireIdleOf(ended *pledge) {
	for _, w := range pf.workers.all {
		if w.pilot != nil && ended.isFor(w.pilot.demand) {
			w.pilot.becameIdle(pf.core)
		}
	}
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
		pf.trouble.noteFailure(p, reason, requests)
	}
	pf.stopAwaiting(p)
	pf.bookIdle(p)
	pf.timers.stop(&p.timer)
	delete(pf.byID, p.ID)
	pf.cores -= p.allocatedCores()
	p.demand.launched--
	if len(pf.byID) == 0 {
		pf.proven = 0
	}
	pf.out.Changes.PilotsDone = append(pf.out.Changes.PilotsDone, p.ID)
	pf.agenda.serveAgain()
}
