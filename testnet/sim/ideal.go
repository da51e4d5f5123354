package sim

import "slices"

// ideal is a baseline that knows everything at once. A free core takes the oldest job of its own site, or else
// a job of the next home in turn that has a backlog. It is a reference, and not an optimum.
type ideal struct {
	e     *experiment
	sites []*plainSite
	// Each list may have sites that no longer belong in it. Such a site is removed when its turn comes.
	roomy, backlogged turns
}

// turns is a queue of sites without repeats.
type turns struct {
	sites  []*plainSite
	listed []bool
}

func (t *turns) add(s *plainSite) {
	if !t.listed[s.index] {
		t.listed[s.index], t.sites = true, append(t.sites, s)
	}
}

func (t *turns) next() *plainSite {
	s := t.sites[0]
	t.listed[s.index], t.sites = false, t.sites[1:]
	return s
}

func newIdeal(e *experiment) *ideal {
	p := &ideal{e: e}
	p.sites = newPlainSites(e, p.fill)
	p.roomy.listed, p.backlogged.listed = make([]bool, len(e.Sites)), make([]bool, len(e.Sites))
	for _, s := range p.sites {
		p.roomy.add(s)
	}
	return p
}

func (p *ideal) submit(job int) {
	home := p.sites[p.e.Jobs[job].Home]
	home.enqueue(job)
	p.share(home)
}

// share starts a home's jobs there, or else wherever there is room.
func (p *ideal) share(home *plainSite) {
	home.serve()
	if len(home.queue) == 0 || home.off {
		return
	}
	p.backlogged.add(home)
	for range len(p.roomy.sites) {
		p.fill(p.roomy.next())
		if len(home.queue) == 0 {
			return
		}
	}
}

func (p *ideal) fill(s *plainSite) {
	reserved := s.serve()
	for misses := 0; s.free > 0 && misses < len(p.backlogged.sites); {
		home := p.backlogged.next()
		at := slices.IndexFunc(home.queue, func(job int) bool {
			return home != s && !home.off && !p.e.Jobs[job].Local && s.admits(job, &reserved)
		})
		if at >= 0 {
			s.start(home.dequeue(at))
			home.serve() // the job may have been the one that its home was saving cores for
			misses = 0
		}
		if len(home.queue) > 0 {
			p.backlogged.add(home)
			if at < 0 {
				misses++
			}
		}
	}
	if s.free > 0 {
		p.roomy.add(s)
	}
}

func (p *ideal) switchOff(site int) {
	for _, job := range p.sites[site].switchOff() {
		p.submit(job)
	}
}

func (p *ideal) switchOn(site int) {
	s := p.sites[site]
	s.switchOn()
	p.share(s)
	p.fill(s)
}
