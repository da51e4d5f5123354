package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// stallLasts is how long a stall counts once its pilot has gone.
const stallLasts = time.Minute

// stall is a route on which idle nodes are not given to a submitter's tasks of some size.
type stall struct {
	submitter submitter
	route     routeID
	needs     job.Needs
	reason    string
	pilot     *pilot // nil once it has gone
	until     Time
	// isFull says that the batch system takes no further job at all.
	isFull bool
}

func (s *stall) holdsBack(d *demand, id routeID, now Time) bool {
	return now < s.until && s.covers(id) && s.submitter == d.submitter() && s.needs.Within(d.shape.Needs)
}

// covers reports whether a stall is of a route. A limit on submits holds whatever the nodes are.
func (s *stall) covers(id routeID) bool {
	return s.route == id || (s.isFull && s.route.Route == id.Route)
}

// findStall returns what would hold a demand's pilot back on a route although nodes are idle, or nil.
func (pt *pilotTrouble) findStall(d *demand, id routeID) *stall {
	for _, s := range pt.stalls {
		if s.holdsBack(d, id, pt.now) {
			return s
		}
	}
	return nil
}

func (pt *pilotTrouble) stallReason(d *demand) string {
	for _, route := range pt.routesOf(d) {
		if s := pt.findStall(d, route.id); s != nil {
			return s.reason
		}
	}
	return ""
}

func (pt *pilotTrouble) setStalled(p *pilot, stalled bool) {
	pt.stalls = slices.DeleteFunc(pt.stalls, func(s *stall) bool { return s.pilot == p || pt.now >= s.until })
	if stalled {
		pt.stalls = append(pt.stalls, &stall{
			submitter: p.submitter(), route: p.route(), needs: p.Shape.Needs, reason: p.seen.reason, pilot: p, until: never,
		})
	}
}

// keepStall lets a pilot's stall, if it has one, outlast the pilot for a while.
func (pt *pilotTrouble) keepStall(p *pilot) {
	for _, s := range pt.stalls {
		if s.pilot == p {
			s.pilot, s.until = nil, pt.pause(stallLasts)
		}
	}
}
