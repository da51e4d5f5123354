package scheduling

import (
	"time"

	"forage/job"
)

// BatchState is where a pilot stands with the batch system.
type BatchState uint8

// The states of a pilot's batch job. WorkerGone follows each of the last four.
const (
	BatchPending   BatchState = iota + 1
	BatchRunning              // or its nodes are being made ready
	BatchEnded                // for any reason but the next three
	BatchRefused              // it would never start, on its route and at its size
	BatchForbidden            // its route is closed to its account, at any size
	BatchOverLimit            // its account may submit no more jobs just now
)

// Sighting is what one look at the batch system has shown of a pilot.
type Sighting struct {
	State BatchState
	// Reason is the batch system's own for a wait, if it gives one.
	Reason string
	// Cores and GPUs are those allocated on all nodes together, and Ran is for how long. Each is 0 if it is not known.
	Cores, GPUs int
	Ran         time.Duration
}

// Sighted tells what the batch system says of a pilot.
func (s *Site) Sighted(now Time, id WorkerID, sighting Sighting) {
	s.core.now = now
	if p := s.lender.pilots.byID[id]; p != nil {
		s.lender.pilots.sighted(p, sighting)
	}
}

// reasonlessWait is how long a pilot may be pending for no given reason, and still count as starting. Some batch systems
// look at their queue only once a minute.
const reasonlessWait = 90 * time.Second

// sightings are what the surveys of the batch system have shown of a pilot.
type sightings struct {
	last BatchState
	// hasRoom says that the last survey showed idle nodes for it, and hasRoomForOne that it did for one of its tasks.
	hasRoom, hasRoomForOne bool
	running                bool
	// mayHaveStarted says that its nodes were first seen taken in the last survey. They may have gone to the pilot itself, just
	// after the query for pilots.
	mayHaveStarted bool
	// pendingSince is when it was first seen pending. isQueued says that it has stayed so, and reason says why.
	pendingSince Time
	isQueued     bool
	reason       string
}

func (pf *pilotFleet) sighted(p *pilot, s Sighting) {
	seen := &p.seen
	switch {
	case s.State == BatchPending && seen.last != BatchPending:
		// One sighting proves little, since it may fall between the submit and the batch system's next pass.
		seen.pendingSince = pf.now
	case s.State == BatchPending:
		seen.isQueued = seen.isQueued || s.Reason != "" || pf.now-seen.pendingSince >= max(2*pf.batchDelay, reasonlessWait)
	case s.State == BatchRunning:
		seen.running, seen.isQueued = true, false
		p.noteRunning(pf.now, s.Ran)
	case s.Ran > 0:
		p.noteEnded(s.Ran)
	}
	if p.awaited && s.Reason != seen.reason {
		pf.oweAnswers(p.demand)
	}
	seen.last, seen.reason = s.State, s.Reason
	pf.correctAllocation(p, s)
	if p.awaited {
		pf.judgeWait(p)
		pf.agenda.serveAgain()
	}
}

func (pf *pilotFleet) oweAnswers(d *demand) {
	for _, r := range d.borrower.requests {
		if r.demand == d {
			pf.agenda.oweAnswer(r)
		}
	}
}

// isTooLarge reports whether a pilot of several slots waits beside idle nodes, on which smaller ones may yet start.
func (p *pilot) isTooLarge() bool {
	return p.Slots > 1 && !p.WholeNodes && !p.starting && p.seen.hasRoomForOne
}

// judgeWait decides whether an awaited pilot is starting. One that stays pending beside idle nodes has stalled: something
// that the site cannot see holds it back, such as a limit or another job's priority.
func (pf *pilotFleet) judgeWait(p *pilot) {
	starting, stalled := p.seen.running || (p.seen.hasRoom && !p.seen.isQueued), p.seen.hasRoom && p.seen.isQueued
	if p.starting && !starting {
		pf.oweAnswers(p.demand)
	}
	if stalled {
		pf.proven = 0
	}
	pf.setStarting(p, starting)
	pf.trouble.setStalled(p, stalled)
}

// waitReason is the batch system's reason for keeping a demand's oldest queued pilot waiting, or "".
func (pf *pilotFleet) waitReason(d *demand) string {
	for _, p := range d.pilots {
		if !p.starting && p.seen.reason != "" {
			return p.seen.reason
		}
	}
	return pf.trouble.stallReason(d)
}

// surprise is a route on which a pilot has got a whole node, although the batch system's description did not say so.
type surprise struct {
	cores int
	until Time
}

// correctAllocation takes the batch system's word on what a pilot holds, so that the caps and the usage count that.
func (pf *pilotFleet) correctAllocation(p *pilot, s Sighting) {
	expected, actual := p.allocation(), p.allocation()
	actual.Cores, actual.GPUs = max(actual.Cores, s.Cores/p.Shape.Nodes), max(actual.GPUs, s.GPUs/p.Shape.Nodes)
	if actual == expected {
		return
	}
	pf.cores += (actual.Cores - expected.Cores) * p.Shape.Nodes
	p.Allocation = actual
	pf.store(p)
	if kind := kindIndex(pf.Kinds, p.Kind); kind >= 0 && actual.Cores >= max(pf.Kinds[kind].Node.Cores, 2*expected.Cores) {
		const rememberedFor = time.Hour // pilots that ask for whole nodes can never show that the rule has gone
		pf.surprises[p.route()] = surprise{actual.Cores, pf.now + rememberedFor}
	}
}

// termsOf returns a route's terms, corrected by what its pilots have been allocated.
func (pf *pilotFleet) termsOf(route *kindRoute) job.Terms {
	terms := route.Terms
	if s := pf.surprises[route.id]; pf.now < s.until {
		terms.WholeNodes, terms.CoreStep = true, s.cores
	}
	return terms
}
