package sim

import (
	"math/rand/v2"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// federation is a set of simulated peers, each of which runs the real engine.
type federation struct {
	*clock
	rand  *rand.Rand
	peers []*peer
	byID  map[scheduling.SiteID]*peer
	// view is shared by peers that have none of their own, which lets thousands of sites fit.
	view  scheduling.View
	world world
	files *files
}

// world is what surrounds a federation. It carries the messages, decides how tasks behave, and is told of all that
// happens. The lab measures what it is told. A fault run and a rush check that, and also cause faults.
type world interface {
	// carry calls deliver, at a later time, as often as the message arrives.
	carry(from, to *peer, m *scheduling.Message, deliver func())
	// gossip spreads a summary.
	gossip(from *peer, summary *scheduling.Summary)
	// behaviour says how long an attempt runs, and how it ends if left alone.
	behaviour(w *worker, loan *scheduling.Loan) (time.Duration, job.Outcome)
	// survives is asked before each commit and each effect of a peer's engine. It may crash the peer, and then says false.
	survives(p *peer) bool
	stored(p *peer, changes *scheduling.Changes)
	workerStarted(w *worker)
	started(w *worker, loan *scheduling.Loan)
	// ended is called with nil if the outcome is destroyed.
	ended(w *worker, loan *scheduling.Loan, outcome *job.Outcome)
}

func newFederation(c *clock, random *rand.Rand, w world, gossip time.Duration) *federation {
	return &federation{
		clock: c, rand: random, world: w, files: &files{}, byID: map[scheduling.SiteID]*peer{}, view: scheduling.View{Period: gossip},
	}
}

// start boots every peer. All know each other from the beginning.
func (f *federation) start() {
	for _, p := range f.peers {
		p.boot()
	}
	for site := range f.peers {
		f.publish(site)
	}
	f.inTurn(len(f.peers), f.view.Period, f.rand, f.publish)
}

func (f *federation) publish(site int) {
	if p := f.peers[site]; p.isUp() && !p.paused {
		if p.summary == nil || p.summary.Saved > 0 { // the time for which cores are saved runs down
			p.summary = p.core.Summary()
		}
		f.world.gossip(p, p.summary)
	}
}

// upTo draws a time below limit.
func (f *federation) upTo(limit time.Duration) time.Duration {
	return time.Duration(f.rand.Int64N(int64(limit)))
}

// announce tells every other peer that the connections of one peer have opened or closed.
func (f *federation) announce(p *peer, connected bool) {
	var event engine.Event = engine.Disconnected{Site: p.id()}
	if connected {
		event = engine.Connected{Site: p.id()}
	}
	for _, other := range f.peers {
		if other != p {
			other.post(event)
		}
	}
}
