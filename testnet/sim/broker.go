package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// broker is a baseline that chooses a site from gossip, and sends the job there for good without asking first.
type broker struct {
	e      *experiment
	sites  []*plainSite
	choose func(*Choice) int
	heard  []Advert // each site's last summary
}

// Advert is what a site said of itself, in cores.
type Advert struct{ Cores, Free, Queued int }

// Choice is what a broker knows when a job cannot start at home.
type Choice struct {
	// Home is an index of Sites, and Cores what the job needs.
	Home, Cores int
	// Sites holds each site's last summary. Only one with enough Cores may be chosen; a site that
	// is switched off has none.
	Sites []Advert
	// Rand must be the only source of chance, or the same seed would not give the same run.
	Rand *rand.Rand

	broker *broker
	probed time.Duration // the longest round trip
}

// Probe asks a site for its state now. That costs two messages, and the job waits for the answer.
func (c *Choice) Probe(site int) Advert {
	if e := c.broker.e; site != c.Home {
		e.messages += 2
		c.probed = max(c.probed, 2*e.Delay(c.Home, site))
	}
	return c.broker.sites[site].advert()
}

// Draw picks a site that is large enough, at random by weight. It gives the home if there is none.
func (c *Choice) Draw(weight func(Advert) float64) int {
	chosen, total := c.Home, 0.0
	for _, advert := range c.Sites {
		if advert.Cores >= c.Cores {
			total += weight(advert)
		}
	}
	point := c.Rand.Float64() * total
	for site := 0; site < len(c.Sites) && point >= 0; site++ {
		if advert := c.Sites[site]; advert.Cores >= c.Cores {
			chosen, point = site, point-weight(advert)
		}
	}
	return chosen
}

func (a Advert) room() int { return a.Free - a.Queued }

func chooseRandom(c *Choice) int { return c.Draw(func(Advert) float64 { return 1 }) }

func chooseWeighted(c *Choice) int {
	return c.Draw(func(a Advert) float64 { return float64(a.Free) + 0.02*float64(a.Cores) })
}

// chooseGreedy breaks ties at random, which is the kindest reading of the rule.
func chooseGreedy(c *Choice) int {
	best, ties := c.Home, 0
	for site, advert := range c.Sites {
		switch {
		case advert.Cores < c.Cores:
		case ties == 0 || advert.room() > c.Sites[best].room():
			best, ties = site, 1
		case advert.room() == c.Sites[best].room():
			ties++
			if c.Rand.IntN(ties) == 0 {
				best = site
			}
		}
	}
	return best
}

// chooseOfTwo takes the site with more room for its size.
func chooseOfTwo(c *Choice) int {
	bySize := func(a Advert) float64 { return float64(a.Cores) }
	first, second := c.Draw(bySize), c.Draw(bySize)
	if a, b := c.Probe(first), c.Probe(second); b.room()*a.Cores > a.room()*b.Cores {
		return second
	}
	return first
}

func (s *plainSite) advert() Advert {
	if s.off {
		return Advert{}
	}
	return Advert{s.size(), s.free, s.backlog}
}

func newBroker(e *experiment, choose func(*Choice) int) *broker {
	b := &broker{
		e: e, choose: choose, sites: newPlainSites(e, func(s *plainSite) { s.serve() }),
		heard: make([]Advert, len(e.Sites)),
	}
	for i, s := range b.sites {
		b.heard[i] = s.advert()
	}
	if choose != nil {
		e.inTurn(len(b.sites), e.Gossip, e.rand, func(site int) { b.heard[site] = b.sites[site].advert() })
	}
	return b
}

// newLocal returns the broker that runs every job at its home.
func newLocal(e *experiment) (placer, error) {
	for _, j := range e.Jobs {
		if home := e.Sites[j.Home]; j.Cores > home.Cores {
			return nil, fmt.Errorf("under policy local a job of %d cores could never run at %s, which has %d; "+
				"leave that policy out",
				j.Cores, home.Name, home.Cores)
		}
	}
	return newBroker(e, nil), nil
}

func (b *broker) submit(job int) {
	j := &b.e.Jobs[job]
	home := b.sites[j.Home]
	home.enqueue(job)
	home.serve()
	last := len(home.queue) - 1
	if b.choose == nil || j.Local || last < 0 || home.queue[last] != job {
		return
	}
	choice := &Choice{Home: j.Home, Cores: j.Cores, Sites: b.heard, Rand: b.e.rand, broker: b}
	to := b.sites[b.choose(choice)]
	switch {
	case to.size() < j.Cores: // every site that is large enough is off
		home.dequeue(last)
		b.resubmit(job, b.e.Gossip)
	case to != home:
		home.dequeue(last)
		b.e.messages++
		b.e.after(choice.probed+b.e.Delay(j.Home, to.index), func() { b.arrive(job, to) })
	}
}

func (b *broker) arrive(job int, s *plainSite) {
	if s.off {
		b.heard[s.index] = Advert{}
		b.resubmit(job, b.e.Delay(s.index, b.e.Jobs[job].Home))
		return
	}
	s.enqueue(job)
	s.serve()
}

func (b *broker) resubmit(job int, after time.Duration) {
	b.e.after(after, func() { b.e.whenOn(b.e.Jobs[job].Home, func() { b.submit(job) }) })
}

// switchOff gives a site's jobs back to their homes when Forage would: on its return, or after lostAfter.
func (b *broker) switchOff(site int) {
	s, outages := b.sites[site], b.e.Sites[site].Outages
	lost := s.switchOff()
	for len(s.queue) > 0 {
		lost = append(lost, s.dequeue(0))
	}
	for _, outage := range outages {
		if outage.From == b.e.now {
			slices.Sort(lost)
			for _, job := range lost {
				b.resubmit(job, min(outage.Until-outage.From, lostAfter))
			}
		}
	}
}

func (b *broker) switchOn(site int) { b.sites[site].switchOn() }
