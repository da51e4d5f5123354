package scheduling

import (
	"cmp"
	"time"

	"forage/job"
)

// This file has what both sides do about machines whose owners come and go. A home says how long it expects a queue's tasks
// to run. A lender gives those only to a workstation that is likely to be free for so long.

const (
	// aNight is as long as any task holds out for. Otherwise one that is longer than a night would wait for the weekend.
	aNight = 10 * time.Hour
	// patienceForWorkstations is how long a queue holds out at all. After that it takes its chance on any machine.
	patienceForWorkstations = 24 * time.Hour
)

// Outlook is what a workstation says of its owner.
type Outlook struct {
	// IsWatched is false for a machine that has no owner to watch. The other fields then mean nothing.
	IsWatched    bool
	OwnerPresent bool
	// LikelyFreeFor is 0 if there is no forecast.
	LikelyFreeFor time.Duration
}

// WorkerOutlook says that a worker's Outlook has changed. A worker whose owner has come back ends its tasks by itself.
func (s *Site) WorkerOutlook(now Time, id WorkerID, outlook Outlook) {
	s.core.now = now
	if w := s.lender.workers.find(id); w != nil {
		w.Outlook = outlook
		s.reviewClosure()
	}
}

func (s *Site) reviewClosure() {
	if s.lender.applyClosure() {
		s.home.asker.ownLenderChanged()
		s.announceSoon()
	}
}

// applyOwners gives each standing worker the outlook that holds for guests: its own if it watches its owner, and otherwise
// that of the peer's machine. It reports whether any has changed.
func (wt *workerTable) applyOwners(conditions *Conditions) (changed bool) {
	var ofPeer Outlook
	if wt.Policy.IdleAfter > 0 {
		ofPeer = Outlook{true, conditions.OwnerIdle < wt.Policy.IdleAfter, conditions.LikelyFreeFor}
	}
	for _, w := range wt.all {
		outlook := ofPeer
		if w.IsWatched {
			outlook = w.Outlook
		}
		if w.pilot == nil && w.forGuests != outlook {
			w.forGuests, changed = outlook, true
		}
	}
	return changed
}

// anyWatchesItsOwner reports whether the site has workstations that do not go by the owner of the peer's machine.
func (wt *workerTable) anyWatchesItsOwner() bool {
	for _, w := range wt.all {
		if w.IsWatched {
			return true
		}
	}
	return false
}

// outlookFor leaves the owner of the peer's machine out for the site's own users, who are that owner and their colleagues.
func (w *worker) outlookFor(d *demand) Outlook {
	if d.borrower.own {
		return w.Outlook
	}
	return w.forGuests
}

// lastsFor reports whether w's owner is away, and will probably stay so for as long as a task of r needs.
func (w *worker) lastsFor(r *request) bool {
	outlook := w.outlookFor(r.demand)
	return !outlook.OwnerPresent && (outlook.LikelyFreeFor == 0 || outlook.LikelyFreeFor >= r.holdsOutFor())
}

// holdsOutFor is how long a workstation must be likely to stay free for a request to get it.
func (r *request) holdsOutFor() time.Duration {
	if r.patientUntil == 0 {
		return 0
	}
	return min(r.want.Expects, aNight)
}

func (rt *requestTable) setPatience(r *request, patience time.Duration) {
	if patience > 0 {
		r.patientUntil = rt.now + min(patience, patienceForWorkstations)
	} else if r.patientUntil > 0 {
		r.patientUntil = 0
		rt.agenda.serveAgain()
	}
}

// endPatience lets the requests that have held out for long enough have any workstation.
func (rt *requestTable) endPatience() {
	for _, r := range rt.all {
		if r.patientUntil > 0 && r.patientUntil <= rt.now {
			rt.setPatience(r, 0)
		}
	}
}

// compareOutlooks puts first the better of two workstations that both last for r. A task of known length takes the one that is
// free for the least time, which leaves the others to longer tasks. Any other task takes the safest.
func compareOutlooks(a, b *worker, r *request) int {
	lasts := func(w *worker) time.Duration { return cmp.Or(w.outlookFor(r.demand).LikelyFreeFor, never) }
	if limit := r.demand.shape.Time; r.want.Expects > 0 && lasts(a) >= limit && lasts(b) >= limit {
		return cmp.Compare(lasts(a), lasts(b))
	}
	return cmp.Compare(lasts(b), lasts(a))
}

// awaitsLongerAbsence reports whether a worker has room for r, and is kept from it only by its forecast.
func (wt *workerTable) awaitsLongerAbsence(r *request) bool {
	for _, w := range wt.all {
		if w.hasRoomFor(r) && !w.outlookFor(r.demand).OwnerPresent && !w.lastsFor(r) {
			return true
		}
	}
	return false
}

// likelyFreeFor is the longest forecast among the free workers. It is rounded down far, so that it tells little of any owner.
// It is 0 if some free worker has no forecast.
func (wt *workerTable) likelyFreeFor() (longest time.Duration) {
	for _, w := range wt.all {
		if w.isFreeFor(true) && w.free.Cores > 0 {
			if w.forGuests.LikelyFreeFor == 0 {
				return 0
			}
			longest = max(longest, w.forGuests.LikelyFreeFor)
		}
	}
	for _, step := range [...]time.Duration{16 * time.Hour, 4 * time.Hour, time.Hour, 15 * time.Minute} {
		if longest >= step {
			return step
		}
	}
	return min(longest, time.Minute)
}

// spaceCheckpoints has a task's state sent several times before its workstation's owner is likely to come back. A machine
// that is then switched off gives no warning.
func spaceCheckpoints(task *job.Task, likelyFreeFor time.Duration) {
	const checkpoints, shortest = 4, 5 * time.Minute
	if task.Checkpoint != nil && likelyFreeFor > 0 {
		spaced := *task.Checkpoint // the job's other tasks share the original
		spaced.Every = min(spaced.Every, max(likelyFreeFor/checkpoints, shortest))
		task.Checkpoint = &spaced
	}
}

// absenceNeeded is how long a workstation's owner should stay away for a lot's next task.
// It is 0 if the home has no idea, or if the task
// keeps checkpoints and so loses nothing by an eviction.
func (l *lot) absenceNeeded(defaultTime time.Duration) (expected time.Duration) {
	j, limit := l.job, l.shape.Time
	switch {
	case l.shape.Divisible:
		return 0
	case j.usualRun > 0:
		expected = j.usualRun
	case j.Spec.Time != defaultTime: // people ask for a few times what they need, and a gamble that may succeed is worth its cost
		expected = l.needs().Time / 4
	}
	if len(l.again) > 0 {
		for _, a := range l.again[0].attempts {
			if a.Outcome != nil && a.Outcome.Cause == job.CauseEvicted {
				expected = max(expected, 2*a.Outcome.Held)
			}
		}
	}
	return min(expected, limit).Truncate(time.Minute)
}

// absenceNeeded is that of the foremost lot. A queue that is only explained has none.
func (q *queue) absenceNeeded() time.Duration {
	if len(q.lots) == 0 {
		return 0
	}
	return q.lots[0].absenceNeeded(q.defaultTime)
}

// hasForecast may be called on a nil load.
func (l *Load) hasForecast() bool { return l != nil && l.LikelyFreeFor > 0 }
