package scheduling

import "time"

// announcer decides when the site gossips its summary. It does so once a period, and sooner when its free
// cores have changed, as far as the federation's size allows.
type announcer struct {
	*core
	due           bool
	period, early timer

	announcedAt Time
	freeCores   int  // as last announced
	changedAt   Time // since when the free cores have differed from that, or never
}

// Announce makes the site put its summary in Output from now on. Without it the caller chooses
// when to ask for one, as an experiment with a fixed gossip period does.
func (s *Site) Announce() {
	a := &announcer{core: s.core, due: true}
	a.period.fire = func() { a.due = true }
	a.early.fire = func() {} // it only has to cause a flush
	s.announcer = a
}

func (s *Site) announceSoon() {
	if s.announcer != nil {
		s.announcer.due = true
	}
}

func (s *Site) announceIfDue() {
	a := s.announcer
	if a == nil {
		return
	}
	sites := len(s.home.members.view.entries) + 1
	a.watch((&Load{Free: s.lender.lendable()}).FreeCores(), sites)
	if a.due {
		a.announce(s.Summary(), sites)
	}
}

// watch makes a summary due once a change in the free cores has lasted, and the last summary is old enough.
func (a *announcer) watch(freeCores, sites int) {
	if freeCores == a.freeCores {
		a.changedAt = never
		a.timers.stop(&a.early)
		return
	}
	a.changedAt = min(a.changedAt, a.now)
	soonest := max(a.announcedAt+gossipGap(sites), a.changedAt+changeLasts)
	a.due = a.due || a.now >= soonest
	a.timers.set(&a.early, soonest)
}

func (a *announcer) announce(summary *Summary, sites int) {
	a.out.Summary = summary
	a.due, a.announcedAt, a.freeCores, a.changedAt = false, a.now, summary.FreeCores(), never
	a.timers.stop(&a.early)
	// The jitter keeps sites that started together from staying in step.
	period := GossipPeriod(sites)
	a.timers.set(&a.period, a.now+period-time.Duration(a.rand.Int64N(int64(period/10))))
}

// gossipGap is the least time between a site's summaries, so that each peer hears about ten a
// second at most.
func gossipGap(sites int) time.Duration {
	return max(time.Second, time.Duration(sites)*time.Second/10)
}

// GossipPeriod is the most time between a site's summaries, in a federation of so many sites.
func GossipPeriod(sites int) time.Duration { return max(10*time.Second, gossipGap(sites)) }
