package scheduling

import (
	"cmp"
	"slices"
	"time"
)

const (
	// alarmingFailures are so many pilots in a row that have not connected. They count for alarmLasts after the last.
	alarmingFailures = 3
	alarmLasts       = maxBackoff + 5*time.Minute
)

// pilotTrouble remembers what has gone wrong with pilots, each kind of trouble as narrowly as its cause allows:
//
//   - A refusal by the batch system counts for one route and one demand, and is kept on the demand (pilotrefusal.go).
//   - A stall, in which idle nodes are not given out, counts for one route, one submitter, and tasks that are no smaller
//     (pilotstall.go).
//   - A failure, in which a pilot ends before it has connected, counts for one kind and one submitter.
type pilotTrouble struct {
	*core
	agenda *agenda

	stalls   []*stall
	failures map[failureKey]*failureRun
	// streaks has one for the site's own users, and one for guests.
	streaks map[bool]*streak
}

// submitter groups the demands whose pilots the batch system treats alike. Each of the site's own users is one. Guests
// are one for each account that they run as.
type submitter struct {
	guest bool
	name  string
}

func (d *demand) submitter() submitter {
	if d.isGuest() {
		return submitter{true, d.account}
	}
	return submitter{false, d.shape.Owner}
}

func (p *pilot) submitter() submitter {
	if p.demand.isGuest() {
		return submitter{true, p.Account}
	}
	return submitter{false, p.Shape.Owner}
}

type failureKey struct {
	submitter submitter
	kind      string
}

type failureRun struct {
	count      int
	reason     string // of the last one that was counted
	pauseUntil Time
}

// streak is the pilots that have failed or been refused since one last connected.
type streak struct {
	count     int
	reason    string
	at        Time
	hasWorked bool
	// lone is the one demand that has had only refusals, if that is all that has happened.
	lone *demand
}

// mayLaunch pauses pilots after a refusal or a failure. After the pause, one at a time finds out whether the fault has gone.
func (pt *pilotTrouble) mayLaunch(d *demand, id routeID, awaited []*pilot) bool {
	who := d.submitter()
	if r := pt.refusalsOf(d, id); r.reason != "" {
		if pt.now < r.pauseUntil || slices.ContainsFunc(d.pilots, func(p *pilot) bool { return p.route() == id }) {
			return false
		}
	}
	if run := pt.failures[failureKey{who, id.kind}]; run != nil {
		isTrial := func(p *pilot) bool { return p.Kind == id.kind && p.submitter() == who }
		if pt.now < run.pauseUntil || slices.ContainsFunc(awaited, isTrial) {
			return false
		}
	}
	return !slices.ContainsFunc(pt.stalls, func(s *stall) bool { return s.isFull && s.holdsBack(d, id, pt.now) })
}

// holdsBack reports whether a demand would get no pilot even if nodes came free.
func (pt *pilotTrouble) holdsBack(d *demand) bool {
	isOpen := func(route kindRoute) bool { return pt.findStall(d, route.id) == nil }
	routes := pt.routesOf(d)
	return pt.lastFailure(d) != "" || (len(routes) > 0 && !slices.ContainsFunc(routes, isOpen))
}

// pause returns the end of a pause, and has the site served again then.
func (pt *pilotTrouble) pause(lasts time.Duration) Time {
	pt.timers.set(&timer{fire: pt.agenda.serveAgain}, pt.now+lasts)
	return pt.now + lasts
}

// openness says whether a kind has a route on which guests, or the site's own users, can count on idle nodes. It also
// says whether all such routes give only whole nodes.
func (pt *pilotTrouble) openness(kind *Kind, guests bool) (isOpen, onlyWhole bool) {
	for key, run := range pt.failures {
		if key.kind == kind.Name && guests && key.submitter.guest && pt.now < run.pauseUntil {
			return false, false
		}
	}
	onlyWhole = true
	for _, route := range kind.allRoutes() {
		isStalled := slices.ContainsFunc(pt.stalls, func(s *stall) bool {
			return pt.now < s.until && s.submitter.guest == guests && s.covers(routeID{kind.Name, route.Route})
		})
		if !isStalled && kind.Nodes > 0 {
			isOpen, onlyWhole = true, onlyWhole && route.WholeNodes
		}
	}
	return isOpen, onlyWhole
}

// noteFailure records a pilot that has ended before it connected, and owes an answer to the requests that this affects.
func (pt *pilotTrouble) noteFailure(p *pilot, reason string, requests []*request) {
	isAffected := func(d *demand) bool { return d.submitter() == p.submitter() }
	switch p.seen.last {
	case BatchOverLimit:
		pt.stalls = append(pt.stalls, &stall{
			submitter: p.submitter(), route: p.route(), reason: reason, until: pt.pause(stallLasts), isFull: true,
		})
	case BatchRefused, BatchForbidden:
		isAffected = func(d *demand) bool { return d == p.demand }
		pt.noteRefusal(p, reason)
	default:
		key := failureKey{p.submitter(), p.Kind}
		run := cmp.Or(pt.failures[key], &failureRun{})
		if pt.now < run.pauseUntil { // pilots that fail during one pause count once
			return
		}
		pt.failures[key] = &failureRun{count: run.count + 1, reason: reason, pauseUntil: pt.pause(backoff(run.count + 1))}
		pt.extendStreak(p, reason, nil)
	}
	for _, r := range requests {
		if isAffected(r.demand) {
			pt.agenda.oweAnswer(r) // so that the home can tell its user why the job waits
		}
	}
}

func (pt *pilotTrouble) streakOf(p *pilot) *streak { return pt.streaks[p.demand.isGuest()] }

// extendStreak counts a failure, or the refusal of a demand.
func (pt *pilotTrouble) extendStreak(p *pilot, reason string, refused *demand) {
	s := pt.streakOf(p)
	if pt.now >= s.at+alarmLasts {
		s.count = 0
	}
	if s.count > 0 && s.lone != refused {
		refused = nil
	}
	s.count, s.reason, s.at, s.lone = s.count+1, reason, pt.now, refused
}

func (pt *pilotTrouble) noteConnected(p *pilot) {
	delete(pt.failures, failureKey{p.submitter(), p.Kind})
	*pt.streakOf(p) = streak{hasWorked: true}
	if r, found := p.demand.refusals[p.route()]; found {
		p.demand.refusals[p.route()] = routeRefusals{modesty: r.modesty, at: r.at}
	}
}

// lastFailure says why a demand gets no pilot, if every one of its routes is in trouble. Otherwise it returns "".
func (pt *pilotTrouble) lastFailure(d *demand) (first string) {
	for _, route := range pt.routesOf(d) {
		reason := pt.refusalsOf(d, route.id).reason
		if run := pt.failures[failureKey{d.submitter(), route.id.kind}]; run != nil {
			reason = cmp.Or(reason, run.reason)
		}
		if reason == "" {
			return ""
		}
		first = cmp.Or(first, reason)
	}
	return first
}

// problems says for whom pilots keep failing. One job that is refused where others have run is no problem of the site's.
func (pt *pilotTrouble) problems(now Time) (problems []string) {
	for _, guests := range [...]bool{false, true} {
		s := pt.streaks[guests]
		isAlarming := s.count >= alarmingFailures
		if s.lone != nil {
			isAlarming = !s.hasWorked && pt.isRefusedEverywhere(s.lone)
		}
		if !isAlarming || s.count == 0 || now >= s.at+alarmLasts {
			continue
		}
		subject := "this site's own tasks get no workers"
		if guests {
			subject = "lending is backed off"
		}
		problems = append(problems, subject+", since pilots keep failing to start: "+s.reason)
	}
	return problems
}
