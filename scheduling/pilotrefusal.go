package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

const (
	// refusalLasts is how long a route's refusals of a shape are remembered.
	refusalLasts = time.Hour
	// finalRounds is how often each route must have refused the barest pilot before the home is told to go elsewhere.
	finalRounds = 2
)

// modesty is how little a pilot asks for. A refusal may be of what Forage has added to a task's needs, so that goes first.
type modesty uint8

const (
	ample  modesty = iota
	single         // it is for one task at a time
	bare           // it also has no time beyond the task's own
)

// routeRefusals are one route's refusals of one demand's pilots.
type routeRefusals struct {
	modesty modesty // for the next pilot
	// rounds counts the refusals of a bare pilot. Each is followed by a pause.
	rounds     int
	pauseUntil Time
	// reason is that of the last refusal, and empty once a pilot has connected.
	reason string
	at     Time
}

func (pt *pilotTrouble) refusalsOf(d *demand, id routeID) routeRefusals {
	if r := d.refusals[id]; pt.now < r.at+refusalLasts {
		return r
	}
	return routeRefusals{}
}

// noteRefusal makes the demand's next pilot on the route more modest. If that cannot help, the route rests for the demand.
func (pt *pilotTrouble) noteRefusal(p *pilot, reason string) {
	d, r, isForbidden := p.demand, pt.refusalsOf(p.demand, p.route()), p.seen.last == BatchForbidden
	if pt.now < r.pauseUntil || p.modesty < r.modesty { // it was launched before the last refusal
		return
	}
	if route := p.Route.String(); route != "" {
		reason += " (" + route + ")"
	}
	r.modesty, r.reason, r.at = p.modesty+1, reason, pt.now
	if p.modesty == bare || isForbidden {
		r.modesty, r.rounds = ample, r.rounds+1
		if isForbidden {
			r.rounds = max(r.rounds, finalRounds)
		}
		r.pauseUntil = pt.pause(backoff(r.rounds + 2))
		if d.shape.Route == (job.Route{}) { // a user's own choice says nothing of the site
			pt.extendStreak(p, reason, d)
		}
	}
	if d.refusals == nil {
		d.refusals = map[routeID]routeRefusals{}
	}
	for _, route := range pt.routesOf(d) {
		if route.id.Route == p.Route && (isForbidden || route.id.kind == p.Kind) {
			d.refusals[route.id] = r
		}
	}
}

func (pt *pilotTrouble) isRefusedEverywhere(d *demand) bool {
	routes := pt.routesOf(d)
	isLeft := func(r kindRoute) bool { return pt.refusalsOf(d, r.id).rounds < finalRounds }
	return len(routes) > 0 && !slices.ContainsFunc(routes, isLeft)
}

// finalRefusal refuses a demand that has nothing here, and that every route has refused. Once they have all rested,
// it may try again.
func (pt *pilotTrouble) finalRefusal(d *demand) refusal {
	isResting := func(route kindRoute) bool { return pt.now < pt.refusalsOf(d, route.id).pauseUntil }
	if d.slots+len(d.pilots) > 0 || !pt.isRefusedEverywhere(d) || !slices.ContainsFunc(pt.routesOf(d), isResting) {
		return refusal{}
	}
	return refusal{CodeBatchRefused, "its workers are failing: the batch system refuses them on every route: " + pt.lastFailure(d)}
}
