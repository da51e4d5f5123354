package scheduling

import (
	"fmt"
	"math"
	"slices"
	"time"

	"forage/job"
)

// pilotSlack is the time that a pilot gets beyond its shape's, in which further tasks can start.
const pilotSlack = 15 * time.Minute

// plan withdraws the pilots that no task waits for, and launches pilots on idle nodes. It also keeps a few in
// the queue of a busy cluster, so that the site gets nodes to lend in its turn. The requests are in serving order.
func (pf *pilotFleet) plan(requests []*request) {
	if !pf.enabled() {
		return
	}
	wanted, mayQueue := pf.countWanted(requests)
	queued := 0
	for i := len(pf.awaited) - 1; i >= 0; i-- { // the newest go first, since the oldest have the best places
		p := pf.awaited[i]
		if len(p.demand.pilots) > wanted[p.demand] && pf.now >= p.keepUntil {
			pf.withdraw(p)
		} else if !p.starting {
			queued++
		}
	}
	requests = pf.launchOnIdleNodes(requests, wanted)
	// A home that has counted on workers must hear how many there are.
	for _, r := range requests {
		r.toldStarting = min(r.toldStarting, r.starting())
		if r.starting() > r.toldStarting || r.wantsMorePilots {
			pf.agenda.oweAnswer(r)
		}
	}
	// Each request gets one in turn, so that the first does not take the whole of MaxQueued.
	for more := true; more; {
		more = false
		for _, r := range requests {
			d, kind := r.demand, pf.nextBatchKind(r, 0)
			wantsMore := len(d.pilots) < min(wanted[d], d.startingPilots()+mayQueue[d])
			if kind >= 0 && queued < pf.Pilots.MaxQueued && wantsMore && pf.mayLaunch(d) {
				pf.launch(d, kind)
				queued, more = queued+1, true
			}
		}
	}
}

// withdraw retires a pilot that has not connected. Its demand gets no other for a moment, so that no turn of events can
// have the batch system take and drop pilots without a pause.
func (pf *pilotFleet) withdraw(p *pilot) {
	p.demand.pausedUntil = pf.now + pilotIdle
	pf.timers.set(&timer{fire: pf.agenda.serveAgain}, p.demand.pausedUntil)
	pf.retire(p)
}

// launchOnIdleNodes shares the idle nodes out. It returns the requests that may have further pilots. Those are all,
// unless one needs more cores than MaxCores leaves: the later ones then wait, or it would never fit.
func (pf *pilotFleet) launchOnIdleNodes(requests []*request, wanted map[*demand]int) []*request {
	var blocked *request
	launch := func(r *request, most int) (launched int) {
		d := r.demand
		for launched < most && len(d.pilots) < wanted[d] && pf.mayLaunch(d) && pf.launchOnIdle(r) {
			launched++
		}
		cores := d.shape.TotalCores()
		if len(d.pilots) == 0 && wanted[d] > 0 && r.want.Pilots > 0 && cores > max(pf.spareCores(), 1) && cores <= pf.Pilots.MaxCores {
			blocked = r
		}
		return launched
	}
	pf.fairShare.deal(requests, launch, func() bool { return blocked != nil })
	if blocked == nil {
		return requests
	}
	pf.fairShare.keepAhead(blocked)
	return requests[:slices.Index(requests, blocked)]
}

// countWanted says how many pilots each demand could use, within its caps, the cache's room and the savings, and how
// many of them its home allows to wait in a busy batch queue.
func (pf *pilotFleet) countWanted(requests []*request) (wanted, mayQueue map[*demand]int) {
	wanted, mayQueue = map[*demand]int{}, map[*demand]int{}
	plannedCores := map[*capGroup]int{}
	want := func(r *request, pilots int) {
		d := r.demand
		pilots = min(pilots, d.slotsUnderCaps(plannedCores), pf.stock.slotsInRoom(&d.shape)-wanted[d])
		pilots = max(pilots, 0)
		for _, g := range d.groups {
			plannedCores[g] += pilots * d.shape.TotalCores()
		}
		wanted[d] += pilots
	}
	// Starting pilots keep their room under the caps. They count in the order, so two users would otherwise take it in turns.
	rest := make([]int, len(requests))
	for i, r := range requests {
		tasks := r.uncovered()
		starting := min(tasks, r.demand.startingPilots()-wanted[r.demand])
		want(r, starting)
		rest[i] = tasks - starting
		mayQueue[r.demand] += r.want.Pilots
	}
	for i, r := range requests {
		if r.want.Pilots > 0 || pf.couldStartAtOnce(r) { // otherwise it gets no pilot, and must keep no room from others
			want(r, min(rest[i], pf.spareBesideSavings(r)-wanted[r.demand]))
		}
	}
	return wanted, mayQueue
}

// spareBesideSavings is how many pilots r may have without taking what is saved under a cap or in the cache.
func (pf *pilotFleet) spareBesideSavings(r *request) int {
	if d := r.demand; r.uncovered() == 0 || (len(d.groups) == 0 && d.shape.Room == 0) {
		return math.MaxInt
	}
	return pf.savings.spareSlots(r, nil)
}

func (pf *pilotFleet) couldStartAtOnce(r *request) bool {
	shape := &r.demand.shape
	for kind := pf.nextBatchKind(r, 0); kind >= 0; kind = pf.nextBatchKind(r, kind+1) {
		if pf.idle.choose(kind, shape) != nil {
			return shape.TotalCores() <= pf.spareCores()
		}
	}
	return false
}

// nextBatchKind returns the first batch kind from an index on that fits r, or -1.
func (pf *pilotFleet) nextBatchKind(r *request, from int) int {
	for kind := from; kind < len(pf.Kinds); kind++ {
		if r.kinds[kind] && pf.Kinds[kind].Batch {
			return kind
		}
	}
	return -1
}

// launchOnIdle launches one pilot for r if there are idle nodes for it, and reports whether it did.
func (pf *pilotFleet) launchOnIdle(r *request) bool {
	for kind := pf.nextBatchKind(r, 0); kind >= 0; kind = pf.nextBatchKind(r, kind+1) {
		if pf.idle.claim(kind, &r.demand.shape) {
			pf.setStarting(pf.launch(r.demand, kind), true)
			return true
		}
	}
	return false
}

func (pf *pilotFleet) launch(d *demand, kind int) *pilot {
	record := Pilot{
		ID: WorkerID(fmt.Sprintf("p%016x", pf.rand.Uint64())), Kind: pf.Kinds[kind].Name,
		Home: d.borrower.site, Shape: d.shape, Time: d.shape.Time + pilotSlack, Account: d.account,
		Avoid: pf.health.nodesToAvoid(d, kind),
	}
	if d.shape.Divisible && pf.Policy.MaxTime > 0 && !d.borrower.own {
		record.Time = min(record.Time, pf.Policy.MaxTime+pilotSlack)
	}
	if limit := pf.Kinds[kind].MaxTime; limit > 0 {
		record.Time = min(record.Time, limit)
		if !d.shape.Divisible { // the task may have asked for the kind's Margin too
			record.Time = max(record.Time, d.shape.Time)
		}
	}
	pf.out.Changes.Pilots = append(pf.out.Changes.Pilots, record)
	pf.out.Launch = append(pf.out.Launch, record)
	return pf.add(record, d)
}

// idleNodes is what the batch system has idle, by kind and node, less what starting pilots will take.
// It is nil at a site without a batch system.
type idleNodes [][]job.Resources

func newIdleNodes(kinds []Kind) idleNodes {
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.Batch }) {
		return nil
	}
	return make(idleNodes, len(kinds))
}

// choose returns the idle nodes that a shape would take, or nil if there are too few.
func (idle idleNodes) choose(kind int, shape *job.Shape) (chosen []int) {
	for i, node := range idle[kind] {
		if node.Covers(shape.Resources) {
			chosen = append(chosen, i)
		}
		if len(chosen) == shape.Nodes {
			return chosen
		}
	}
	return nil
}

// claim takes what a shape needs out of the idle nodes, and reports whether it was there.
func (idle idleNodes) claim(kind int, shape *job.Shape) bool {
	chosen := idle.choose(kind, shape)
	for _, i := range chosen {
		idle[kind][i] = idle[kind][i].Minus(shape.Resources)
	}
	return chosen != nil
}

// renumbered carries the idle nodes over to a new list of kinds, by name.
func (idle idleNodes) renumbered(old, kinds []Kind) idleNodes {
	next := newIdleNodes(kinds)
	for was, nodes := range idle {
		if kind := kindIndex(kinds, old[was].Name); kind >= 0 && kinds[kind].Batch {
			next[kind] = nodes
		}
	}
	return next
}
