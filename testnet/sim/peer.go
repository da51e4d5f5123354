package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
)

// peer is a simulated site. It runs the real engine, and takes the place of that engine's goroutine and clock.
type peer struct {
	federation *federation
	index      int
	config     scheduling.Config
	view       *scheduling.View
	// core is nil while the peer is down.
	core *engine.Core

	// These three are the engine's Store, Workers and Files. They outlive a crash.
	store    store
	machines machines
	cache    cache

	// summary is the last one, for as long as nothing has happened since.
	summary *scheduling.Summary
	// wakeAt is the time of the planned step, or 0.
	wakeAt time.Duration
	// skew is how far the peer's clock has jumped.
	skew time.Duration
	// A paused peer handles nothing. What happens meanwhile is deferred, and then shares one step.
	paused    bool
	deferred  []func()
	observers []engine.Observer
	bug       bug
}

// bug is a fault that a test plants, to show that the checks can fail.
type bug int

const (
	sendsBeforeStoring bug = iota + 1
	losesLoans
	losesWaitingJobs
	ignoresStops
	neverReleases
	overstatesCores
	givesUpEarly
	losesPledges
	ignoresLeases
)

func (f *federation) addPeer(config scheduling.Config) *peer {
	config.Site = scheduling.SiteID(config.Name)
	config.Capabilities = job.NewCapabilities(string(scheduling.MakesPledges), string(job.RunsGangs))
	p := &peer{federation: f, index: len(f.peers), config: config, view: &f.view}
	p.store.peer, p.machines.peer, p.cache.peer = p, p, p
	f.peers, f.byID[config.Site] = append(f.peers, p), p
	return p
}

func (p *peer) id() scheduling.SiteID { return p.config.Site }
func (p *peer) now() scheduling.Time  { return p.federation.now + p.skew }
func (p *peer) isUp() bool            { return p.core != nil }

// boot starts the peer from what its store has.
func (p *peer) boot() {
	f := p.federation
	p.config.FirstSeq = uint64(f.now)
	config, saved := p.config, p.store.load()
	switch p.bug {
	case givesUpEarly:
		config.LostAfter /= 4
	case overstatesCores:
		config.Kinds = slices.Clone(config.Kinds)
		for i := range config.Kinds {
			config.Kinds[i].Node.Cores++
		}
	case losesPledges:
		saved.Pledges = nil
	case losesLoans:
		saved.Loans = nil
	case losesWaitingJobs:
		saved.Jobs = slices.DeleteFunc(saved.Jobs, func(j scheduling.SavedJob) bool { return j.Tally.Bound == 0 })
	default:
	}
	p.core = engine.NewCore(p.now(), engine.Options{
		Config: config, View: p.view, Rand: rand.New(rand.NewPCG(f.rand.Uint64(), 0)), Saved: saved,
		Effects: engine.Effects{Store: &p.store, Network: network{p}, Workers: &p.machines, Files: &p.cache, Observers: p.observers},
	})
	p.handle(func() {
		p.cache.report()
		p.machines.reconnect(saved)
	})
}

// crash loses all that is not in the store. The workers carry on.
func (p *peer) crash() { p.core, p.paused, p.deferred, p.store.unwritten = nil, false, nil, nil }

// handle runs a function that tells the engine of something, and then has the engine take a step.
// A peer that is down misses it.
func (p *peer) handle(tell func()) {
	switch {
	case !p.isUp():
	case p.paused:
		p.deferred = append(p.deferred, tell)
	default:
		tell()
		p.step()
	}
}

// apply gives the engine an event. It is for use inside handle.
func (p *peer) apply(event engine.Event) { p.core.Apply(p.now(), event) }

// post is handle for a single event.
func (p *peer) post(event engine.Event) {
	if p.isUp() && !p.paused {
		p.apply(event)
		p.step()
	} else {
		p.handle(func() { p.apply(event) })
	}
}

// later is handle after a delay, for an answer to one of the engine's effects. A crash in between loses the answer.
func (p *peer) later(delay time.Duration, tell func()) {
	core := p.core
	p.federation.after(delay, func() {
		if p.core == core {
			p.handle(tell)
		}
	})
}

func (p *peer) resume() {
	deferred := p.deferred
	p.paused, p.deferred = false, nil
	p.handle(func() {
		for _, tell := range deferred {
			tell()
		}
	})
}

// step has the engine take a step, in the middle of which the peer may crash.
func (p *peer) step() {
	p.summary = nil
	if p.core.Step(p.now()) == nil && p.store.catchUp() {
		p.planWake()
	}
}

// survives comes before each of the engine's effects. It reports false if the peer has crashed by then, so that
// neither this effect nor any later one of the step takes place.
func (p *peer) survives() bool { return p.isUp() && p.federation.world.survives(p) }

// acts is survives for every effect but the sending of a message.
func (p *peer) acts() bool { return p.store.catchUp() && p.survives() }

func (p *peer) planWake() {
	next, ok := p.core.NextStep()
	if at := max(next-p.skew, 1); ok && (p.wakeAt == 0 || at < p.wakeAt) {
		p.wakeAt = at
		p.federation.at(at, p.wake)
	}
}

func (p *peer) wake() {
	if p.wakeAt == 0 || p.wakeAt > p.federation.now {
		return // An earlier wake-up has taken the place of this one.
	}
	p.wakeAt = 0
	if !p.isUp() {
		return
	}
	if next, ok := p.core.NextStep(); ok && next <= p.now() {
		p.handle(func() {})
	} else {
		p.planWake()
	}
}

// submit skips the engine's check that some site fits the job, which the workloads make sure of.
func (p *peer) submit(id job.ID, owner string, spec *job.Spec) {
	p.handle(func() {
		p.core.Accept(p.now(), &engine.Submission{Owner: owner, Jobs: []engine.NewJob{{ID: id, Spec: spec}}})
	})
}

func (p *peer) drain(order scheduling.Drain) {
	p.handle(func() { _ = p.core.Drain(p.now(), order) }) // The simulated store never refuses a drain.
}
