package sim

import (
	"fmt"
	"time"

	"forage/internal/lab/check"
	"forage/job"
	"forage/scheduling"
)

// This file gives a fault run its gangs, reservations and kept jobs, and tells the history of them.

// longestDelay is the most by which a late message is late.
const longestDelay = 2 * faultLostAfter

// gangBound is how long a task of a gang may run without the others: two leases and a pulse. Where messages come late, the last
// report and the last pulse each add their delay.
func (r *faultRun) gangBound() time.Duration {
	const bound = 2*time.Minute + 15*time.Second
	if r.late > 0 {
		return bound + 2*longestDelay
	}
	return bound
}

// plainSpec returns a job of one core and no other need, under a new ID.
func (r *faultRun) plainSpec(tasks int, runTime time.Duration) (job.ID, *job.Spec) {
	r.submitted++
	id := job.ID(fmt.Sprintf("job%d", r.submitted))
	spec := &job.Spec{Command: []string{"work"}, Array: job.Array{{First: 1, Last: tasks, Step: 1}}}
	spec.Cores, spec.Nodes, spec.Time, r.runTimes[id] = 1, 1, 2*runTime, runTime
	return id, spec
}

// submitGang submits one that needs up to all that the standing workers lend.
func (r *faultRun) submitGang() {
	slots := 0
	for _, p := range r.peers {
		if cores := (&scheduling.Summary{Kinds: p.config.Kinds}).Cores(); p.machines.cluster == nil {
			slots += min(cores, 4) // which no policy of drawPolicy denies
		}
	}
	runTime := []time.Duration{5 * time.Second, time.Minute, 15 * time.Minute}[r.rand.IntN(3)]
	id, spec := r.plainSpec(1+r.rand.IntN(max(slots, 1)), runTime)
	spec.Together, spec.Seniority, spec.NoRerun = true, int64(r.now), r.rand.IntN(6) == 0
	if !spec.NoRerun && r.rand.IntN(3) == 0 {
		spec.Checkpoint, spec.Retries = &job.Checkpointing{Path: "state", Every: runTime / 8, Signal: "TERM"}, 1
	}
	home := r.anyPeer()
	if r.rand.IntN(8) == 0 {
		r.after(r.upTo(time.Minute), func() { r.cancel(home, id) })
	}
	if !home.paused {
		home.submit(id, "user0", spec)
	}
}

// submitKept hands a job from a site other than the first, which can run any, to another.
func (r *faultRun) submitKept() {
	origin, home := r.peers[1+r.rand.IntN(len(r.peers)-1)], r.anyPeer()
	id, spec := r.plainSpec(1+r.rand.IntN(20), 5*time.Second)
	spec.KeptFor, spec.Confined, spec.Folder = origin.config.Name, true, "/results"
	if home != origin && !home.paused {
		r.origins[id] = origin
		home.submit(id, "user0@"+origin.config.Name, spec)
	}
}

// reserve asks for a reservation, submits a job to it a little later whatever the answer was, and sometimes cancels it.
func (r *faultRun) reserve() {
	home, slots := r.anyPeer(), 1+r.rand.IntN(8)
	id, spec := r.plainSpec(1+r.rand.IntN(2*slots), []time.Duration{5 * time.Second, time.Minute}[r.rand.IntN(2)])
	spec.Reservation = "for-" + id
	record := scheduling.Reservation{Shape: spec.Shape("user0"), Slots: slots, BeginsIn: r.upTo(faultPeriod)}
	record.Shape.Time = time.Second + r.upTo(5*time.Minute)
	home.handle(func() { _ = home.core.Reserve(home.now(), record) }) // a home that knows no site which fits refuses
	r.after(r.upTo(time.Minute), func() {
		if !home.paused {
			home.submit(id, "user0", spec)
		}
	})
	if r.rand.IntN(5) == 0 {
		r.after(r.upTo(faultPeriod), func() { home.handle(func() { home.core.CancelReservation(home.now(), spec.Reservation) }) })
	}
}

// storedPlans tells the history what a commit has pledged and lent. Pilots are their pledge's own, so only standing workers
// count.
func (r *faultRun) storedPlans(p *peer, changes *scheduling.Changes) {
	now, name := p.now(), func(pledge scheduling.Pledge) string { return fmt.Sprint(p.id(), pledge.ID) }
	for _, pledge := range changes.Pledges {
		sizes, from := map[string]job.Resources{}, now+pledge.BeginsIn
		for _, berth := range pledge.Berths {
			sizes[string(berth.Worker)] = sizes[string(berth.Worker)].Plus(pledge.Shape.Times(berth.Slots))
		}
		r.history.Pledged(name(pledge),
			check.Pledge{Reservation: pledge.Shape.Reservation, Sizes: sizes, From: from, Until: from + pledge.Shape.Time})
	}
	for _, loan := range changes.Loans {
		if loan.Outcome != nil {
			r.history.Returned(loan.Attempt)
		}
	}
	for _, id := range changes.LoansDone {
		r.history.Returned(id)
	}
	lend := func(reserved bool) {
		for _, loan := range changes.Loans {
			if loan.Outcome == nil && p.machines.cluster == nil && reserved == (loan.Shape.Reservation != "") {
				until := now + loan.Task.Time
				if loan.IsGamble {
					until = now
				}
				r.history.Lent(loan.Attempt, check.Loan{
					Worker: string(loan.Worker), Size: loan.Shape.Resources, From: now, Until: until,
					Reservation: loan.Shape.Reservation,
				})
			}
		}
	}
	// One commit may end a pledge, and have given its slots both before and after that.
	lend(true)
	for _, pledge := range changes.PledgesDone {
		r.history.Unpledged(name(pledge))
	}
	lend(false)
	for _, reservation := range changes.Reservations {
		if reservation.Ended {
			r.tally.Reservations++
		}
	}
}

// acceptedPlan tells the history what is special about a job that a home has stored.
func (r *faultRun) acceptedPlan(home *peer, j *scheduling.Job) {
	r.history.StoredAt(j.ID, home.config.Name)
	if j.Spec.Together {
		r.tally.Gangs++
		r.history.Together(j.ID, r.gangBound())
	}
	if j.Spec.KeptFor != "" {
		r.tally.Kept++
	}
}
