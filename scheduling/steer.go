package scheduling

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/job"
)

// steering carries out an owner's orders for an open job: to hold it, to amend it, or to cancel some of its tasks.
type steering struct {
	*core
	jobs    *jobTable
	results *resultTracker
	doubts  *doubtJudge
}

// Cancellation says what to cancel of a job.
type Cancellation struct {
	// Tasks, if set, are the only ones to cancel.
	Tasks job.Positions
	// Salvage brings back what the running tasks have written so far.
	Salvage bool
}

// ErrTooScattered refuses a cancellation after which a job's record would be too large.
var ErrTooScattered = fmt.Errorf("the tasks that have yet to start would be cut into more than %d separate runs", job.MaxSpans)

// ErrNotOpen refuses an order for a job that has ended.
var ErrNotOpen = errors.New("the job has ended")

// CancelTasks ends a job or some of its tasks, and stops their attempts. It reports false if all of those had ended.
func (s *Site) CancelTasks(now Time, id job.ID, order Cancellation) (bool, error) {
	s.core.now = now
	j := s.home.jobs.findOpen(id)
	switch {
	case j == nil:
		return false, nil
	case order.Tasks == nil:
		s.home.workflows.cancelOnRequest(j, order.Salvage)
		return true, nil
	case j.gang != nil:
		return false, ErrGang
	}
	return s.home.steering.cancelTasks(j, order)
}

// Hold keeps a job's waiting tasks, or those of a workflow's steps, from being bound until Release. It reports false if
// the job had ended.
func (s *Site) Hold(now Time, id job.ID) bool {
	s.core.now = now
	return s.home.steering.setHeld(s.home.jobs.findOpen(id), true)
}

// Release lets a held job's tasks be bound. It reports false if the job was not held.
func (s *Site) Release(now Time, id job.ID) bool {
	s.core.now = now
	return s.home.steering.setHeld(s.home.jobs.findOpen(id), false)
}

// Amend changes an open job. The amended spec must be valid, and delay is the time until its BeginAt. Amend refuses
// as Check does, or with ErrNotOpen.
func (s *Site) Amend(now Time, id job.ID, amendment *job.Amendment, delay time.Duration) error {
	s.core.now = now
	j := s.home.jobs.findOpen(id)
	if j == nil {
		return ErrNotOpen
	}
	spec := j.Spec
	amendment.Apply(&spec)
	// A job that waits for a site that fits must still be able to change its priority, for example.
	if err := s.Check(&spec); err != nil && (!errors.Is(err, ErrNoSite) || s.Check(&j.Spec) == nil) {
		return err
	}
	s.home.steering.amend(j, &spec, amendment.Resize)
	if amendment.BeginAt != nil {
		s.home.jobs.delay(j, delay)
	}
	return nil
}

func (st *steering) setHeld(j *openJob, held bool) (changed bool) {
	if j == nil || j.State.Ended() {
		return false
	}
	for _, step := range slices.Concat(j.steps, j.children) {
		changed = st.setHeld(step, held) || changed
	}
	if j.HeldByOwner == held && (held || !j.Held) {
		return changed
	}
	j.HeldByOwner, j.Held = held, j.Held && held
	st.jobs.changed(j)
	return true
}

// amend gives a job a new spec. The needs that it names also replace those that single tasks have of their own.
func (st *steering) amend(j *openJob, spec *job.Spec, named job.Resize) {
	st.jobs.revise(j, spec)
	for _, l := range slices.Clone(j.resized) {
		rest := withoutNamed(l.resize, named)
		if rest == l.resize {
			continue
		}
		to := st.jobs.lotFor(j, rest)
		for _, t := range j.tasksInOrder() {
			if t.lot == l && !t.ended {
				st.jobs.moveTask(t, to)
			}
		}
		to.again, l.again = append(to.again, l.again...), nil
	}
	st.jobs.changed(j)
}

// withoutNamed clears the fields of a resize that are set in another.
func withoutNamed(resize, named job.Resize) job.Resize {
	clearIfSet(&resize.Cores, named.Cores)
	clearIfSet(&resize.Memory, named.Memory)
	clearIfSet(&resize.Disk, named.Disk)
	clearIfSet(&resize.Time, named.Time)
	return resize
}

func clearIfSet[T comparable](field *T, given T) {
	var zero T
	if given != zero {
		*field = zero
	}
}

func (st *steering) cancelTasks(j *openJob, order Cancellation) (bool, error) {
	fresh := j.FreshTasks(j.count)
	cut := fresh.Waiting.Among(order.Tasks)
	fresh = Fresh{Waiting: fresh.Waiting.Minus(cut), Cancelled: fresh.Cancelled.Plus(cut)}
	if len(fresh.Cancelled) > job.MaxSpans {
		return false, ErrTooScattered
	}
	j.setFresh(fresh)
	cancelled := cut.Count()
	for _, t := range j.tasksInOrder() {
		if position, _ := j.Spec.Array.Position(t.index); !t.ended && order.Tasks.Has(position) {
			if t.hasOpenAttempt() {
				j.Running--
			}
			cancelled++
			st.jobs.cancelTask(t, order.Salvage)
		}
	}
	if cancelled == 0 {
		return false, nil
	}
	j.Cancelled += cancelled
	for l := range j.lots() {
		l.again = slices.DeleteFunc(l.again, func(t *task) bool { return t.ended })
	}
	st.doubts.forgetEnded(j)
	st.results.endJobIfDone(j)
	return true, nil
}

func (j *openJob) tasksInOrder() []*task {
	return slices.SortedFunc(maps.Values(j.tasks), func(a, b *task) int { return a.index - b.index })
}
