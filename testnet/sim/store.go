package sim

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"forage/job"
	"forage/scheduling"
)

// store is the engine.Store of one simulated peer.
type store struct {
	peer *peer
	// disk is nil at a peer that never crashes, which saves an experiment much memory.
	disk    *disk
	lastSeq int64
	// unwritten is a commit that has been acknowledged too early. Only the planted bug sendsBeforeStoring does that.
	unwritten *scheduling.Changes
}

var errCrashed = errors.New("the peer crashed before its commit")

func (s *store) Commit(changes *scheduling.Changes) error {
	if s.peer.bug == sendsBeforeStoring {
		s.unwritten = changes
		return nil
	}
	return s.write(changes)
}

func (s *store) write(changes *scheduling.Changes) error {
	if !s.peer.survives() {
		return errCrashed
	}
	if s.disk != nil {
		s.disk.commit(changes)
		s.disk.commitCalendar(changes, s.peer.now())
	}
	s.peer.federation.world.stored(s.peer, changes)
	return nil
}

// catchUp writes the unwritten commit, if there is one, and reports whether the peer is still up.
func (s *store) catchUp() bool {
	if changes := s.unwritten; changes != nil {
		s.unwritten = nil
		_ = s.write(changes) // It fails only by a crash.
	}
	return s.peer.isUp()
}

// SetDrain keeps nothing, so a crash ends a drain. A fault run relies on that, since a peer that is down misses
// the order to resume.
func (*store) SetDrain(scheduling.Drain) error { return nil }

// SetSanctions and LentSince are never called, since no simulated site has an admin or a budget.
func (*store) SetSanctions(scheduling.Sanctions) error { return errors.ErrUnsupported }

func (*store) LentSince(time.Time) ([]scheduling.Usage, error) { return nil, errors.ErrUnsupported }

func (s *store) States(ids []job.ID) (map[job.ID]job.State, error) {
	states := map[job.ID]job.State{}
	for _, id := range ids {
		if saved, stored := s.disk.jobs[id]; stored {
			states[id] = saved.Tally.State
		}
	}
	return states, nil
}

func (s *store) TakeNumbers(count int) int64 {
	s.lastSeq += int64(count)
	return s.lastSeq - int64(count) + 1
}

func (s *store) load() *scheduling.Saved {
	if s.disk == nil {
		return &scheduling.Saved{}
	}
	saved := s.disk.load()
	s.disk.loadCalendar(saved, s.peer.now())
	return saved
}

// disk keeps a peer's records. Its transactions are whole, and survive a crash.
type disk struct {
	jobs     map[job.ID]scheduling.SavedJob
	attempts map[job.AttemptID]scheduling.Attempt // Only those that may still change are kept.
	loans    map[job.AttemptID]scheduling.Loan
	pilots   map[scheduling.WorkerID]scheduling.Pilot
	// Each of these is kept with the time of its beginning in the place of BeginsIn.
	pledges      map[scheduling.PledgeID]scheduling.Pledge
	reservations map[job.ID]scheduling.Reservation
	// checkpoints are kept by an ID that has only the job and the task.
	checkpoints map[job.AttemptID]scheduling.TaskCheckpoint
}

func newDisk() *disk {
	return &disk{
		jobs: map[job.ID]scheduling.SavedJob{}, attempts: map[job.AttemptID]scheduling.Attempt{},
		loans: map[job.AttemptID]scheduling.Loan{}, pilots: map[scheduling.WorkerID]scheduling.Pilot{},
		pledges: map[scheduling.PledgeID]scheduling.Pledge{}, reservations: map[job.ID]scheduling.Reservation{},
		checkpoints: map[job.AttemptID]scheduling.TaskCheckpoint{},
	}
}

func (d *disk) commit(changes *scheduling.Changes) {
	for _, j := range changes.Jobs {
		d.jobs[j.ID] = scheduling.SavedJob{Job: j}
	}
	for _, j := range slices.Concat(changes.Gathered, changes.Revised) {
		d.jobs[j.ID] = scheduling.SavedJob{Job: j, Tally: d.jobs[j.ID].Tally}
	}
	for _, tally := range changes.Tallies {
		d.jobs[tally.Job] = scheduling.SavedJob{Job: d.jobs[tally.Job].Job, Tally: tally}
	}
	for _, a := range changes.Attempts {
		d.attempts[a.ID] = a
		if a.Settled() {
			delete(d.attempts, a.ID)
		}
	}
	for _, c := range changes.Checkpoints {
		d.checkpoints[job.AttemptID{Job: c.Job, Task: c.Task}] = c
	}
	for _, loan := range changes.Loans {
		d.loans[loan.Attempt] = loan
	}
	for _, id := range changes.LoansDone {
		delete(d.loans, id)
	}
	for _, pilot := range changes.Pilots {
		d.pilots[pilot.ID] = pilot
	}
	for _, id := range changes.PilotsDone {
		delete(d.pilots, id)
	}
}

func compareAttempts(a, b job.AttemptID) int {
	return cmp.Or(
		cmp.Compare(a.Job, b.Job), cmp.Compare(a.Task, b.Task), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Token, b.Token),
	)
}

func sortedValues[K comparable, V any](m map[K]V, compare func(K, K) int) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.SortedFunc(maps.Keys(m), compare) {
		values = append(values, m[key])
	}
	return values
}

func (d *disk) load() *scheduling.Saved {
	saved := &scheduling.Saved{
		Attempts: sortedValues(d.attempts, compareAttempts),
		Loans:    sortedValues(d.loans, compareAttempts),
		Pilots:   sortedValues(d.pilots, cmp.Compare),
	}
	unsettled := map[job.ID]bool{}
	for id := range d.attempts {
		unsettled[id.Job] = true
	}
	isOpen := func(id job.ID) bool { return !d.jobs[id].Tally.State.Ended() || unsettled[id] }
	for id, j := range d.jobs {
		if isOpen(id) {
			saved.Jobs = append(saved.Jobs, j)
		}
	}
	isOver := func(c scheduling.TaskCheckpoint) bool { return !isOpen(c.Job) }
	saved.Checkpoints = slices.DeleteFunc(sortedValues(d.checkpoints, compareAttempts), isOver)
	slices.SortFunc(saved.Jobs, func(a, b scheduling.SavedJob) int { return cmp.Compare(a.Job.Seq, b.Job.Seq) })
	return saved
}

func (d *disk) commitCalendar(changes *scheduling.Changes, now time.Duration) {
	for _, pledge := range changes.Pledges {
		pledge.BeginsIn += now
		d.pledges[pledge.ID] = pledge
	}
	for _, pledge := range changes.PledgesDone {
		delete(d.pledges, pledge.ID)
	}
	for _, reservation := range changes.Reservations {
		reservation.BeginsIn += now
		d.reservations[reservation.ID()] = reservation
		if reservation.Ended {
			delete(d.reservations, reservation.ID())
		}
	}
}

func (d *disk) loadCalendar(saved *scheduling.Saved, now time.Duration) {
	for _, pledge := range sortedValues(d.pledges, cmp.Compare) {
		pledge.BeginsIn, pledge.Berths = pledge.BeginsIn-now, slices.Clone(pledge.Berths)
		saved.Pledges = append(saved.Pledges, pledge)
	}
	for _, reservation := range sortedValues(d.reservations, cmp.Compare) {
		reservation.BeginsIn, reservation.Parts = reservation.BeginsIn-now, slices.Clone(reservation.Parts)
		saved.Reservations = append(saved.Reservations, reservation)
	}
}
