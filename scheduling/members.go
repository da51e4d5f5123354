package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// members answers questions about the sites of the federation from their summaries: which of them may
// have a job, and which could run it. check.go has the questions that are asked at submit.
type members struct {
	*core
	view      *View
	startedAt Time                      // when this site was restored
	rounded   map[roundingKey]job.Needs // caches roundIfFree
}

// Expel ends all dealings with a site that is no longer a member, and takes it out of the view. Its
// attempts for this site are bound again at once, and its tasks here are stopped.
func (s *Site) Expel(now Time, site SiteID) {
	s.core.now = now
	s.home.members.view.remove(site)
	s.home.watchdog.expel(site)
	s.home.reserved.expel(site)
	s.home.keeping.expel(site)
	s.lender.expel(site)
}

// Renamed says that the name of a site in the view has changed, as when a second site takes the same name.
// Names decide what is allowed, so tickets are judged afresh.
func (s *Site) Renamed(now Time) {
	s.core.now = now
	s.home.seats.withdrawForbidden()
	s.lender.applyPolicy()
}

// Reapproved says that Policy.Unapproved has a new answer for a site. One that is no longer approved loses the tasks that it
// has, since through those it could still read and change their owners' files.
func (s *Site) Reapproved(now Time, site SiteID) {
	s.core.now = now
	s.home.seats.withdrawForbidden()
	s.home.reserved.reviewAll()
	if unapproved := s.core.Policy.Unapproved; unapproved != nil && unapproved(site) != "" {
		s.home.watchdog.takeBack(site)
	}
}

func (m *members) restarted() { m.startedAt = m.now }

// find visits this site and every other that it knows, online or not, until visit returns true.
func (m *members) find(visit func(*Summary) bool) bool {
	return visit(m.self) || slices.ContainsFunc(m.view.entries, func(e Entry) bool { return e.Site != m.Site && visit(e.Summary) })
}

// summaryOf returns nil for a site that is unknown.
func (m *members) summaryOf(site SiteID) *Summary {
	if site == m.Site {
		return m.self
	}
	entry, _ := m.view.Get(site)
	return entry.Summary
}

func (m *members) nameOf(site SiteID) string {
	if summary := m.summaryOf(site); summary != nil {
		return summary.Name
	}
	return string(site)
}

// allowed reports whether a list of names or IDs admits a site. An empty list admits all.
func allowed(sites []string, summary *Summary) bool {
	return len(sites) == 0 || slices.Contains(sites, summary.Name) || slices.Contains(sites, string(summary.Site))
}

// isDestination reports whether this site's admin lets jobs go to a site.
func (m *members) isDestination(summary *Summary) bool {
	return summary.Site == m.Site || allowed(m.Policy.Destinations, summary)
}

// permits reports whether both the admin and a job's list of sites allow a site.
func (m *members) permits(sites []string, summary *Summary) bool {
	return allowed(sites, summary) && m.isDestination(summary)
}

// unapproved says why a site that is permitted may not have jobs yet, or returns "".
func (m *members) unapproved(site SiteID) string {
	if m.Policy.Unapproved == nil || site == m.Site {
		return ""
	}
	return m.Policy.Unapproved(site)
}

// permitsNow is permits for a ticket. A job may wait for a site that is unapproved, but nothing of it goes there.
func (m *members) permitsNow(sites []string, summary *Summary) bool {
	return m.permits(sites, summary) && m.unapproved(summary.Site) == ""
}

// fitsAny reports whether a shape fits some site that a job with this list of sites may go to.
func (m *members) fitsAny(shape *job.Shape, sites []string) bool {
	return m.find(func(summary *Summary) bool {
		return m.permits(sites, summary) && !isOriginOf(shape, sites, summary) && m.matcher.fitsSite(shape, summary)
	})
}

// hasAlternative reports whether some site that is not ruled out could run a lot. A site that is offline
// still counts until it has been so for the time given as patience. Just after a restart, so does a site
// that has yet to be heard.
func (m *members) hasAlternative(l *lot, patience time.Duration, ruledOut func(SiteID) bool) bool {
	usable := func(summary *Summary) bool {
		return !ruledOut(summary.Site) && !isOriginOf(l.shape, l.job.Spec.Sites, summary) &&
			!l.avoids(summary.Site) && m.permitsNow(l.job.Spec.Sites, summary) &&
			(l.queue == nil || m.now >= l.queue.refusals[summary.Site].until) && m.matcher.fitsSite(l.shape, summary)
	}
	return usable(m.self) || slices.ContainsFunc(m.view.entries, func(e Entry) bool {
		yetToBeHeard := e.At == LongAgo && m.now < m.startedAt+doubtFor
		present := yetToBeHeard || m.now < max(e.At, m.startedAt)+patience || m.view.online(e, m.now)
		return e.Site != m.Site && present && usable(e.Summary)
	})
}

// ShapeOf returns the shape under which a job waits. Time, memory and disk are rounded up so that similar
// jobs share tickets, unless the larger shape would not fit a site that the exact one fits. That happens to
// a job that asks for all the memory or time that a site has. Where a batch system could run the job, its time is rounded only to
// the minute, since a longer pilot may miss a gap before a reservation, or exceed a limit that no one has told of.
//
// What a job needs, capabilities included, is decided by job.Spec.Shape alone. This package only rounds it.
func (s *Site) ShapeOf(owner string, spec *job.Spec) job.Shape {
	return s.home.members.roundIfFree(spec.Shape(owner))
}

// roundingKey is all that roundIfFree depends on.
type roundingKey struct {
	needs        job.Needs
	require      string
	divisible    bool
	capabilities job.Capabilities
	gpus         job.GPUChoice
	route        job.Route
	self         *Summary
	viewVersion  int
}

func (m *members) roundIfFree(exact job.Shape) job.Shape {
	rounded := exact.Rounded()
	if rounded == exact || exact.Reservation != "" { // a reservation has no room to spare
		return exact
	}
	key := roundingKey{
		exact.Needs, exact.Require, exact.Divisible, exact.Capabilities, exact.GPUChoice, exact.Route, m.self, m.view.version,
	}
	exact.Needs = memoized(&m.rounded, key, func() job.Needs {
		if m.find(func(summary *Summary) bool { return m.matcher.fitsBatchOf(&exact, summary) }) {
			rounded.Time = (exact.Time + time.Minute - 1).Truncate(time.Minute)
		}
		if m.roundingIsFree(&exact, &rounded) {
			return rounded.Needs
		}
		return exact.Needs
	})
	return exact
}

// roundingIsFree reports whether the rounded shape fits some site, and every site that the exact one fits.
func (m *members) roundingIsFree(exact, rounded *job.Shape) bool {
	fitsSome := false
	losesSite := m.find(func(summary *Summary) bool {
		if m.matcher.fitsSite(rounded, summary) {
			fitsSome = true
			return false
		}
		return m.matcher.fitsSite(exact, summary)
	})
	return fitsSome && !losesSite
}
