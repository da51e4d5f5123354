package scheduling

import (
	"iter"
	"slices"

	"forage/job"
)

// lot is those of a job's tasks that have the same needs, and so wait in the same queue. Most jobs have only their usual
// lot. Tasks that their owner has run again with needs of their own are in resized ones.
type lot struct {
	job    *openJob
	resize job.Resize
	shape  *job.Shape
	again  []*task // the tasks that wait to be bound again

	// The queueTable keeps these.
	queue     *queue // while tasks wait
	heapIndex int
	queued    int // the tasks that the queue counts
}

func (l *lot) isUsual() bool { return l == &l.job.usual }

func (l *lot) needs() job.Needs { return l.resize.Over(l.job.Spec.Needs) }

// avoids reports whether the lot keeps away from a site. A resized one never does, since no other site may fit it.
func (l *lot) avoids(site SiteID) bool { return l.isUsual() && l.job.avoids(site) }

// unbound counts the lot's tasks that still need a slot.
func (l *lot) unbound() int {
	if l.isUsual() {
		return l.job.countFresh() + len(l.again)
	}
	return len(l.again)
}

// lots yields the resized lots first, so that a limit on the tasks at once cannot keep a repair waiting to the end.
func (j *openJob) lots() iter.Seq[*lot] {
	return func(yield func(*lot) bool) {
		for _, l := range j.resized {
			if !yield(l) {
				return
			}
		}
		yield(&j.usual)
	}
}

// foremostLot returns the first of a job's lots that waits in a queue, or nil.
func (j *openJob) foremostLot() *lot {
	for l := range j.lots() {
		if l.queue != nil {
			return l
		}
	}
	return nil
}

// lotFor returns a job's lot with a resize, and makes it if there is none.
func (jt *jobTable) lotFor(j *openJob, resize job.Resize) *lot {
	if resize == (job.Resize{}) {
		return &j.usual
	}
	if i := slices.IndexFunc(j.resized, func(l *lot) bool { return l.resize == resize }); i >= 0 {
		return j.resized[i]
	}
	l := &lot{job: j, resize: resize}
	l.shape = new(jt.shapeFor(j.Job, l.needs()))
	j.resized = append(j.resized, l)
	return l
}

// shapeFor returns the shape that a job's tasks have with some needs.
func (jt *jobTable) shapeFor(record *Job, needs job.Needs) job.Shape {
	shape := record.Spec.Shape(record.Shape.Owner)
	shape.Needs = needs
	shape = jt.members.roundIfFree(shape)
	shape.Organisations = record.Shape.Organisations
	return shape
}

// These are about a job's fresh tasks, which have never been bound and have no record of their own.

func (j *openJob) countFresh() int {
	if len(j.Fresh.Cancelled)+len(j.Fresh.Waiting) == 0 {
		return j.count - j.Bound
	}
	return j.Fresh.Waiting.Count()
}

// takeFresh returns the first fresh task that waits, which from then on has a record.
func (j *openJob) takeFresh() *task {
	position := j.Bound
	if waiting := j.Fresh.Waiting; len(waiting) > 0 {
		position = waiting[0].From
		j.Fresh.Waiting = waiting.Minus(job.Between(position, position+1))
	}
	j.Bound++
	return j.addTask(j.Spec.Array.Index(position), &j.usual)
}

// setFresh lists the fresh tasks only if their count does not tell which they are.
func (j *openJob) setFresh(fresh Fresh) {
	if len(fresh.Cancelled) == 0 && slices.Equal(fresh.Waiting, job.Between(j.Bound, j.count)) {
		fresh = Fresh{}
	}
	j.Fresh = fresh
}
