package scheduling

import (
	"slices"

	"forage/job"
)

// maxQueuedShapes bounds what is remembered of one lender. With so many, it counts as having room for nothing.
const maxQueuedShapes = 256

// queuedShapes are the shapes that a lender has had no slot for, although it had free cores. A summary cannot show all
// that stands in the way, such as a user's cap or free cores that are spread over nodes. Without this record, a home
// with thousands of shapes would try each of them there, again and again.
type queuedShapes struct {
	shapes []queuedShape
	// The record holds until the lender has more than these cores free, or until its time is up.
	freeCores    int
	since, until Time
}

type queuedShape struct {
	owner    string
	needs    job.Needs
	room     int64
	priority int
	kinds    uint64 // a bit for each of the lender's kinds that fits
}

func queuedShapeOf(q *queue, kinds uint64) queuedShape {
	return queuedShape{q.shape.Owner, q.shape.Needs, q.shape.Room, q.priority, kinds}
}

// isEasierThan reports whether a lender that has no slot for s can have none for the other.
func (s *queuedShape) isEasierThan(other *queuedShape) bool {
	return s.owner == other.owner && s.needs.Within(other.needs) && s.room <= other.room && s.priority >= other.priority &&
		other.kinds&^s.kinds == 0
}

func (qs *queuedShapes) holds(load *Load, now Time) bool {
	return len(qs.shapes) > 0 && load.FreeCores() <= qs.freeCores && now < qs.until
}

// add records a lender's answer that it has no slot, and the load that came with it.
func (qs *queuedShapes) add(shape queuedShape, load *Load, now Time) {
	if load.FreeCores() == 0 {
		return
	}
	if !qs.holds(load, now) {
		qs.shapes, qs.freeCores, qs.since, qs.until = qs.shapes[:0], load.FreeCores(), now, now+refusedFor
	}
	if !qs.rulesOut(shape, load, now) {
		qs.shapes = append(qs.shapes, shape)
	}
}

// taskEnded cuts the record short, since that task of this home may have been what stood in the way. It still holds for
// a moment, or a stream of short tasks would have every shape tried again after each.
func (qs *queuedShapes) taskEnded() { qs.until = min(qs.until, qs.since+retryWait) }

func (qs *queuedShapes) rulesOut(shape queuedShape, load *Load, now Time) bool {
	isEasier := func(queued queuedShape) bool { return queued.isEasierThan(&shape) }
	return qs.holds(load, now) && (len(qs.shapes) >= maxQueuedShapes || slices.ContainsFunc(qs.shapes, isEasier))
}
