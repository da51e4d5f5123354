package scheduling

import (
	"fmt"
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
}

// pilotSlack is the time that a pilot gets beyond its shape's, in which further tasks can start.
const pilotSlack = 15 * time.Minute

type pilot struct {
	Pilot
	kind     int
	demand   *demand // until it connects or is retired
	starting bool    // it has idle nodes to start on
	retired  bool
	// keepUntil lets a pilot from before a restart hold its place in the queue until tickets return.
	keepUntil Time
	timer     timer
}

// batch is a lender's state of its batch system.
type batch struct {
	idle    [][]job.Resources // by kind and node, less what starting pilots will take
	pilots  map[WorkerID]*pilot
	cores   int      // of those
	waiting []*pilot // those that have not connected, oldest first
	// troubles are kept apart by account, so that one user whom the batch system refuses stops no other.
	troubles map[string]*trouble
}

func (b *batch) init(l *lender) {
	b.idle, b.pilots, b.troubles = noneIdle(l.Kinds), map[WorkerID]*pilot{}, map[string]*trouble{}
}

func noneIdle(kinds []Kind) [][]job.Resources {
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.Batch }) {
		return nil
	}
	return make([][]job.Resources, len(kinds))
}

func (b *batch) enabled() bool { return b.idle != nil }

func (l *lender) capacity(name string, idle []job.Resources) {
	kind := l.kindIndex(name)
	if kind < 0 || !l.Kinds[kind].Batch {
		return
	}
	l.batch.idle[kind], l.changed = slices.Clone(idle), true
	for _, p := range l.batch.waiting {
		if p.kind == kind {
			p.starting = l.batch.claim(kind, &p.Shape)
		}
	}
}

// claim takes a shape's nodes out of the idle ones, if they are there.
func (b *batch) claim(kind int, shape *job.Shape) bool {
	var chosen []int
	for i, node := range b.idle[kind] {
		if node.Covers(shape.Resources) {
			if chosen = append(chosen, i); len(chosen) == shape.Nodes {
				for _, i := range chosen {
					b.idle[kind][i] = b.idle[kind][i].Minus(shape.Resources)
				}
				return true
			}
		}
	}
	return false
}

// spareCores is how many more cores pilots may ask for.
func (l *lender) spareCores() int {
	if l.Pilots.MaxCores == 0 {
		return math.MaxInt
	}
	return max(l.Pilots.MaxCores-l.batch.cores, 0)
}

// refusal says why no pilot may be had for a shape that the nodes fit, if none may.
func (p *PilotPolicy) refusal(shape *job.Shape, own bool) refusal {
	switch {
	case shape.Nodes == 1:
		return refusal{}
	case !own && p.NoGuestSpan != "":
		return refusal{CodeTooFewNodes, p.NoGuestSpan}
	case p.MaxCores > 0 && shape.TotalCores() > p.MaxCores:
		return refusal{CodeCoreCap, fmt.Sprintf("the job needs %d cores in all and it lends %d", shape.TotalCores(), p.MaxCores)}
	}
	return refusal{}
}

func (d *demand) starting() int {
	n := 0
	for _, p := range d.pilots {
		if p.starting {
			n++
		}
	}
	return n
}

// planPilots withdraws pilots that no task waits for, starts workers on idle nodes, and keeps a
// few in the queue of a busy cluster so that it lends in its turn.
func (l *lender) planPilots() {
	if !l.batch.enabled() {
		return
	}
	wanted, mayQueue := map[*demand]int{}, map[*demand]int{}
	promised := map[*group]int{}
	for _, r := range l.requests {
		slots := min(max(r.unoffered(), 0), r.demand.slotsUnderCaps(promised), l.slotsInRoom(&r.demand.shape))
		for _, g := range r.demand.groups {
			promised[g] += slots * r.demand.shape.TotalCores()
		}
		wanted[r.demand] += slots
		mayQueue[r.demand] += r.want.Pilots
	}
	queued := 0
	for i := len(l.batch.waiting) - 1; i >= 0; i-- {
		if p := l.batch.waiting[i]; len(p.demand.pilots) > wanted[p.demand] && l.now >= p.keepUntil {
			l.retire(p)
		} else if !p.starting {
			queued++
		}
	}
	for _, r := range l.requests {
		for len(r.demand.pilots) < wanted[r.demand] && l.mayLaunch(r.demand) && l.launchOnIdle(r) {
			l.oweReply(r)
		}
	}
	// One each in turn, so that the first ticket does not take the whole queue.
	for more := true; more; {
		more = false
		for _, r := range l.requests {
			kind := l.batchKind(r, 0)
			if d := r.demand; kind >= 0 && queued < l.Pilots.MaxQueued && len(d.pilots) < min(wanted[d], d.starting()+mayQueue[d]) && l.mayLaunch(d) {
				l.launch(d, kind)
				queued, more = queued+1, true
			}
		}
	}
}

// batchKind returns the first batch kind from an index on that fits r, or -1.
func (l *lender) batchKind(r *request, from int) int {
	for kind := from; kind < len(l.Kinds); kind++ {
		if r.kinds[kind] && l.Kinds[kind].Batch {
			return kind
		}
	}
	return -1
}

func (l *lender) launchOnIdle(r *request) bool {
	for kind := l.batchKind(r, 0); kind >= 0; kind = l.batchKind(r, kind+1) {
		if l.batch.claim(kind, &r.demand.shape) {
			l.launch(r.demand, kind).starting = true
			return true
		}
	}
	return false
}

func (l *lender) launch(d *demand, kind int) *pilot {
	record := Pilot{
		ID: WorkerID(fmt.Sprintf("p%016x", l.rand.Uint64())), Kind: l.Kinds[kind].Name,
		Home: d.borrower.site, Shape: d.shape, Time: d.shape.Time + pilotSlack, Account: d.account,
	}
	if d.shape.Divisible && l.Policy.MaxTime > 0 && !d.borrower.own {
		record.Time = min(record.Time, l.Policy.MaxTime+pilotSlack)
	}
	if limit := l.Kinds[kind].MaxTime; limit > 0 {
		if record.Time = min(record.Time, limit); !d.shape.Divisible {
			record.Time = max(record.Time, d.shape.Time)
		}
	}
	l.out.Changes.Pilots = append(l.out.Changes.Pilots, record)
	l.out.Launch = append(l.out.Launch, record)
	return l.addPilot(record, d)
}

func (l *lender) addPilot(record Pilot, d *demand) *pilot {
	p := &pilot{Pilot: record, kind: l.kindIndex(record.Kind), demand: d}
	p.timer.fire = func() {
		if w := l.findWorker(p.ID); w != nil && len(w.slots) == 0 || p.kind < 0 && w == nil {
			l.retire(p)
		}
		l.changed = true
	}
	l.batch.cores += p.Shape.TotalCores()
	l.batch.pilots[p.ID], l.batch.waiting, d.pilots = p, append(l.batch.waiting, p), append(d.pilots, p)
	return p
}

// restorePilot takes a pilot for queued, until it connects or a loan names it.
func (l *lender) restorePilot(record Pilot) {
	p := l.addPilot(record, l.demand(l.borrower(record.Home), record.Shape))
	if record.Account != "" {
		l.leases[record.Account] = p.demand
	}
	p.keepUntil = l.now + startingWait
	l.timers.set(&p.timer, p.keepUntil)
}

func (l *lender) stopAwaiting(p *pilot) {
	if p.demand != nil {
		p.demand.pilots, l.batch.waiting = without(p.demand.pilots, p), without(l.batch.waiting, p)
		p.demand = nil
	}
}

func (l *lender) retire(p *pilot) {
	l.stopAwaiting(p)
	p.retired = true
	l.workerDown(p.ID)
	l.out.Retire = append(l.out.Retire, p.ID)
}

func (l *lender) pilotUp(w *worker) {
	delete(l.batch.troubles, l.account(w.pilot.Home, &w.pilot.Shape))
	if w.pilot.retired {
		l.retire(w.pilot)
	} else if len(w.slots) == 0 {
		l.timers.set(&w.pilot.timer, l.now+pilotIdle)
	}
}

func (l *lender) pilotGone(p *pilot, failed bool, reason string) {
	if failed && !p.retired {
		l.pilotFailed(p, reason)
	}
	l.stopAwaiting(p)
	l.timers.stop(&p.timer)
	delete(l.batch.pilots, p.ID)
	l.batch.cores -= p.Shape.TotalCores()
	l.out.Changes.PilotsDone = append(l.out.Changes.PilotsDone, p.ID)
	l.changed = true
}

// pilotMayRun reports whether a worker may take a task of a demand. A pilot runs under one owner's
// account, and goes on to further tasks only while they fit its time and no one has a better claim.
func (p *pass) pilotMayRun(w *worker, d *demand) bool {
	if w.pilot == nil {
		return true
	}
	made := &w.pilot.Shape
	if w.pilot.Home != d.borrower.site || made.Owner != d.shape.Owner || w.pilot.Account != d.account ||
		made.Nodes != d.shape.Nodes || made.Confined != d.shape.Confined || len(w.slots) > 0 {
		return false
	}
	needs := d.shape.Time
	if d.shape.Divisible { // a shorter stretch is not worth bringing the state for
		needs = min(needs, w.pilot.Time/2)
	}
	if !w.used {
		return needs <= w.pilot.Time && (needs <= made.Time || p.now+needs <= w.deadline)
	}
	return !p.Pilots.SingleUse && p.now+needs <= w.deadline &&
		!slices.ContainsFunc(p.passedOver, func(r *request) bool { return r.kinds[w.kind] && r.demand.owner != d.owner })
}
