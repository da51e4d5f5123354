package scheduling

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// pilotPlanner decides in each round of serving which pilots to withdraw, and which to launch: on idle nodes (this file),
// and to wait in a busy batch queue (pilotqueue.go).
type pilotPlanner struct {
	*core
	agenda    *agenda
	stock     *stock
	health    *machineHealth
	fairShare *fairShare
	savings   *savings
	fleet     *pilotFleet
}

// pilotRound is what one round knows of the waiting tasks.
type pilotRound struct {
	requests []*request // in serving order
	// wanted counts the tasks of each demand that could use a pilot. Of those, unstarted have no slot in a starting pilot,
	// and uncovered have none in any.
	wanted, unstarted, uncovered map[*demand]int
	// mayQueue is how many pilots each demand's home allows to wait in the batch queue.
	mayQueue map[*demand]int
	// starting and queued count the awaited pilots.
	starting, queued int
}

// plan runs one round. The requests are in serving order.
func (pp *pilotPlanner) plan(requests []*request) {
	if !pp.fleet.enabled() {
		return
	}
	round := pp.countWanted(requests)
	pp.withdrawUnneeded(round)
	pp.trimQueue(round)
	round.requests = pp.launchOnIdleNodes(round)
	// A home that has counted on workers must hear how many there are.
	for _, r := range round.requests {
		r.toldStarting = min(r.toldStarting, r.starting())
		if r.starting() > r.toldStarting || r.wantsMorePilots {
			pp.agenda.oweAnswer(r)
		}
	}
	pp.fillQueue(round)
}

// countWanted says how many slots each demand could use, within its caps, the cache's room and the savings.
func (pp *pilotPlanner) countWanted(requests []*request) *pilotRound {
	round := &pilotRound{requests: requests, wanted: map[*demand]int{}, mayQueue: map[*demand]int{}}
	wanted, planned := round.wanted, map[*capGroup]int{}
	want := func(r *request, slots int) {
		d := r.demand
		slots = max(min(slots, d.slotsUnderCaps(planned), pp.stock.slotsInRoom(&d.shape)-wanted[d]), 0)
		for _, g := range d.groups {
			planned[g] += slots * g.need(&d.shape)
		}
		wanted[d] += slots
	}
	// Starting pilots keep their room under the caps. They count in the order, so two users would otherwise take it in turns.
	rest := make([]int, len(requests))
	for i, r := range requests {
		tasks := r.uncovered()
		starting := max(min(tasks, r.demand.startingSlots()-wanted[r.demand]), 0)
		want(r, starting)
		rest[i] = tasks - starting
		round.mayQueue[r.demand] += r.want.Pilots
	}
	for i, r := range requests {
		if r.want.Pilots > 0 || pp.couldStartAtOnce(r.demand) { // otherwise it gets no pilot, and must keep no room from others
			want(r, min(rest[i], pp.spareBesideSavings(r)-wanted[r.demand]))
		}
	}
	for _, r := range requests {
		r.demand.extraSlots = 0
	}
	round.unstarted, round.uncovered = maps.Clone(wanted), maps.Clone(wanted)
	return round
}

// spareBesideSavings is how many slots r may have without taking what is saved under a cap or in the cache.
func (pp *pilotPlanner) spareBesideSavings(r *request) int {
	if d := r.demand; r.uncovered() == 0 || (len(d.groups) == 0 && d.shape.Room == 0) {
		return math.MaxInt
	}
	return pp.savings.spareSlots(r, nil)
}

// withdrawUnneeded goes through the awaited pilots from the oldest, which has the best place in the batch queue. A queued
// pilot does not make way for a newer one, since that may turn out not to start either.
func (pp *pilotPlanner) withdrawUnneeded(round *pilotRound) {
	for _, p := range slices.Clone(pp.fleet.awaited) {
		switch {
		case p.seen.mayHaveStarted && p.kind >= 0 && p.demand.requests > 0:
			pp.seat(p, round)
			round.count(p, 1)
		case (p.isTooLarge() || !pp.seat(p, round)) && pp.now >= p.keepUntil:
			pp.withdraw(p, round)
		default:
			round.count(p, 1)
		}
	}
}

func (round *pilotRound) count(p *pilot, pilots int) {
	if p.starting {
		round.starting += pilots
	} else {
		round.queued += pilots
	}
}

// seat takes the tasks that will have slots in an awaited pilot off the round's counts, and reports whether there are any.
// A whole node has room for more than it was launched for, so it seats the tasks of every demand that it serves.
func (pp *pilotPlanner) seat(p *pilot, round *pilotRound) (isNeeded bool) {
	waiting, room := round.uncovered, p.Room()
	if p.starting {
		waiting = round.unstarted
	}
	take := func(d *demand, most int) int {
		if waiting[d] <= 0 || most <= 0 || !pp.fleet.serves(p, d) {
			return 0
		}
		tasks := min(waiting[d], most)
		room, isNeeded = room.Minus(d.shape.Times(tasks)), true
		round.uncovered[d] -= tasks
		if p.starting {
			round.unstarted[d] -= tasks
		}
		return tasks
	}
	take(p.demand, p.Slots)
	for i := 0; p.WholeNodes && !pp.Pilots.SingleUse && p.Shape.Nodes == 1 && room.Cores > 0 && i < len(round.requests); i++ {
		d := round.requests[i].demand
		if d != p.demand && leastTime(&d.shape) > p.Time {
			continue
		}
		if tasks := take(d, room.Slots(d.shape.Resources)); p.starting {
			d.extraSlots += tasks
		}
	}
	return isNeeded
}

// withdraw retires a pilot that has not connected. Its demand gets no other for a moment, so that no turn of events can
// have the batch system take and drop pilots without a pause.
func (pp *pilotPlanner) withdraw(p *pilot, round *pilotRound) {
	if round.wanted[p.demand] > 0 {
		pp.fleet.trouble.keepStall(p)
	}
	p.demand.pausedUntil = pp.fleet.trouble.pause(pilotIdle)
	pp.fleet.retire(p)
}

// launchOnIdleNodes shares the idle nodes out. It returns the requests that may have further pilots. Those are all,
// unless one needs more cores than MaxCores leaves: the later ones then wait, or it would never fit.
func (pp *pilotPlanner) launchOnIdleNodes(round *pilotRound) []*request {
	var blocked *request
	launch := func(r *request, most int) (slots int) {
		d := r.demand
		for slots < most && round.unstarted[d] > 0 && pp.mayCountOnMore(round) {
			order := pp.findIdleNodes(d, round.unstarted[d], round.wanted[d])
			if order == nil {
				break
			}
			slots += pp.launch(order, round).Slots
		}
		if len(d.pilots) == 0 && round.unstarted[d] > 0 && r.want.Pilots > 0 && pp.Pilots.MaxCores > 0 {
			if cores := pp.leastCores(d, pp.routesOf(d)); cores > max(pp.fleet.spareCores(), 1) && cores <= pp.Pilots.MaxCores {
				blocked = r
			}
		}
		return slots
	}
	// The sorting of the deal must not change the list under seat.
	requests := round.requests
	round.requests = slices.Clone(requests)
	pp.fairShare.deal(requests, launch, func() bool { return blocked != nil })
	if blocked == nil {
		return requests
	}
	pp.fairShare.keepAhead(blocked)
	return requests[:slices.Index(requests, blocked)]
}

// mayCountOnMore bounds the starting pilots, in case the nodes only look idle. Each that connects allows one more.
func (pp *pilotPlanner) mayCountOnMore(round *pilotRound) bool {
	return pp.Pilots.BundleCores == 0 || round.starting < pp.Pilots.MaxQueued+pp.fleet.proven
}

func (pp *pilotPlanner) couldStartAtOnce(d *demand) bool { return pp.findIdleNodes(d, 1, 1) != nil }

// findIdleNodes returns the order for a pilot that could start at once for up to so many of a demand's tasks, or nil.
func (pp *pilotPlanner) findIdleNodes(d *demand, tasks, wanted int) *pilotOrder {
	return pp.bestOrder(d, tasks, wanted, func(o *pilotOrder) (rank int, isPossible bool) {
		kind := &pp.Kinds[o.route.kind]
		allocation := o.route.allocation(kind, kind.countable(d.shape.Resources))
		until := pp.now + leastTime(&d.shape) + pp.Pilots.Margin + 2*time.Minute // gap takes up to two minutes off
		o.nodes = pp.fleet.vacancies.choose(o.route.kind, d.shape.Nodes, allocation, o.route.WholeNodes, until)
		return 0, o.nodes != nil && pp.fleet.trouble.findStall(d, o.route.id) == nil
	})
}

// bestOrder chooses among the routes that judge finds possible. Whole nodes that would stay half empty come last, and before
// them routes that have just refused. Otherwise the lowest rank wins, and then the site's preference.
func (pp *pilotPlanner) bestOrder(d *demand, tasks, wanted int, judge func(*pilotOrder) (int, bool)) (best *pilotOrder) {
	if pp.now < d.pausedUntil {
		return nil
	}
	const refusedRank, wastefulRank = 1 << 20, 1 << 21
	bestRank, trouble, maxCores := math.MaxInt, pp.fleet.trouble, -1
	for _, route := range pp.routesOf(d) {
		refusals := trouble.refusalsOf(d, route.id)
		route.Terms = pp.fleet.termsOf(&route)
		o := pilotOrder{demand: d, route: route, tasks: tasks, wanted: wanted, modesty: refusals.modesty}
		rank, isPossible := judge(&o)
		if route.WholeNodes && 2*tasks*d.shape.Cores <= pp.Kinds[route.kind].Node.Cores {
			rank += wastefulRank
		}
		if refusals.rounds > 0 {
			rank += refusedRank
		}
		if !isPossible || rank >= bestRank || !trouble.mayLaunch(d, route.id, pp.fleet.awaited) {
			continue
		}
		if maxCores < 0 {
			maxCores = pp.allocatableCores(d)
		}
		o.maxCores = maxCores
		if _, fits := pp.size(&o); fits {
			best, bestRank = new(o), rank
		}
	}
	return best
}

// allocatableCores is the most that a new pilot of a demand may be allocated. What pilots hold beyond their tasks counts
// under the caps of the demands that they were launched for.
func (pp *pilotPlanner) allocatableCores(d *demand) int {
	if d.shape.Reservation != "" && pp.Pilots.ReservedCores > 0 {
		return pp.Pilots.ReservedCores
	}
	cores := pp.fleet.spareCores()
	for _, g := range d.groups {
		if g.countsGPUs {
			continue
		}
		spare := g.spare()
		for _, w := range pp.fleet.workers.all {
			if p := w.pilot; p != nil && !p.retired && slices.Contains(p.demand.groups, g) {
				spare -= p.allocatedCores() - (w.Size.Cores-w.free.Cores)*p.Shape.Nodes
			}
		}
		for _, p := range pp.fleet.awaited {
			if slices.Contains(p.demand.groups, g) {
				spare -= p.allocatedCores()
			}
		}
		cores = min(cores, spare)
	}
	return max(cores, 0)
}

// launch starts a pilot for an order that bestOrder has returned.
func (pp *pilotPlanner) launch(o *pilotOrder, round *pilotRound) *pilot {
	record, _ := pp.size(o)
	record.ID, record.Avoid = WorkerID(fmt.Sprintf("p%016x", pp.rand.Uint64())), pp.health.nodesToAvoid(o.demand, o.route.kind)
	pp.out.Changes.Pilots = append(pp.out.Changes.Pilots, record)
	pp.out.Launch = append(pp.out.Launch, record)
	p := pp.fleet.add(record, o.demand)
	p.modesty, p.seen.hasRoom, p.seen.hasRoomForOne = o.modesty, len(o.nodes) > 0, len(o.nodes) > 0
	if p.Slots == 1 {
		p.modesty = max(p.modesty, single)
	}
	claim(o.nodes, &p.Pilot)
	pp.fleet.setStarting(p, p.seen.hasRoom)
	pp.seat(p, round)
	round.count(p, 1)
	return p
}
