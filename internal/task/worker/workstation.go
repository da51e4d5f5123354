package worker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/owner"
	"forage/internal/task/workerwire"
	"forage/job"
)

var ownerIsBack = &ending{job.CauseEvicted, "the machine's owner is using it"}

// workstation watches the owner of a machine that was added by hand. It outlasts each worker that Join starts. It needs no word
// from the peer to vacate the machine, since the owner must get that back even while the peer is away.
type workstation struct {
	// given are the terms from the command line. They take the place of the site's.
	given  owner.Terms
	sensor *owner.Sensor

	mu sync.Mutex
	// ofSite are the site's terms for its fleets. knowsTerms is false until a fleet's machine has been told them.
	ofSite     owner.Terms
	knowsTerms bool
	outlook    workerwire.Outlook
}

// takeTerms is for the site's terms, which come with each link and each reload.
func (s *workstation) takeTerms(terms owner.Terms) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ofSite, s.knowsTerms = terms, true
}

// present returns the outlook as it was last sensed. A worker that is no workstation has a nil one.
func (s *workstation) present() workerwire.Outlook {
	if s == nil {
		return workerwire.Outlook{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outlook
}

// sense reports whether the outlook has changed.
func (s *workstation) sense(ctx context.Context) (changed bool) {
	const step = 5 * time.Minute // a finer forecast would only make more reports
	s.mu.Lock()
	terms, knowsTerms := s.ofSite, s.knowsTerms
	s.mu.Unlock()
	terms.IdleAfter = cmp.Or(s.given.IdleAfter, terms.IdleAfter)
	if len(s.given.Command) > 0 {
		terms.Command = s.given.Command
	}
	outlook := workerwire.Outlook{IsWatched: !knowsTerms, OwnerPresent: !knowsTerms}
	if knowsTerms && terms.IdleAfter > 0 {
		reading := s.sensor.Read(ctx, terms)
		outlook = workerwire.Outlook{
			IsWatched: true, OwnerPresent: reading.Idle < terms.IdleAfter,
			LikelyFreeFor: cmp.Or(reading.LikelyFreeFor.Truncate(step), reading.LikelyFreeFor),
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, s.outlook = outlook != s.outlook, outlook
	return changed
}

// watchOwner senses the owner once a second, until the worker must exit.
func (w *worker) watchOwner() {
	for {
		var changed bool
		w.family.Aside(func() { changed = w.workstation.sense(w.working) })
		if changed {
			w.tellOutlook()
		}
		if !clock.Sleep(w.working, time.Second) {
			return
		}
	}
}

// tellOutlook ends the tasks only after it has told the peer, which would otherwise send them straight back.
func (w *worker) tellOutlook() {
	w.mu.Lock()
	defer w.mu.Unlock()
	outlook := w.workstation.present()
	w.link.send(workerwire.Report{Outlook: &outlook})
	if outlook.OwnerPresent {
		for _, a := range w.attempts {
			a.stop(ownerIsBack)
		}
	}
}
