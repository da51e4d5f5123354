package chaos

import (
	"context"
	"time"

	"forage/api"
	"forage/internal/lab/check"
	"forage/job"
)

// This file makes some of a run's jobs gangs, jobs in a reservation, and jobs that another site keeps.

const (
	// gangBound is two leases and a pulse, and some time for a busy machine to end the processes.
	gangBound = 2*lostAfter + 4*time.Second
	// reservedFor is how long each reservation lasts.
	reservedFor = 6 * time.Second
)

// addPlan goes by a job's place in the run, so that even a short run has each kind.
func (r *run) addPlan(o *order, index int) {
	switch {
	case o.cancelWithin > 0 || o.mount:
	case index%400 == 5:
		// Its first round outlasts the bound, and it is too wide for one site.
		o.files, o.spec = false, r.spec(o.spec.Name, gangBound+4*time.Second, 0)
		o.spec.Env = append(o.spec.Env, "SLEEPS_ONCE=1")
		o.spec.Together, o.spec.Array = true, job.Array{{First: 0, Last: coresPerSite, Step: 1}}
	case index%100 == 1:
		o.reserves = true
	case index%20 == 3:
		o.home, o.origin = (o.home+1)%r.Sites, o.home
		o.spec.Sites = nil
	}
}

// reserve leaves an order as it is if the cores cannot be had, which is usual on a busy federation.
func (r *run) reserve(ctx context.Context, o *order) {
	made, err := r.net.Sites[o.home].Client.Reserve(ctx, &api.ReservationRequest{
		Cores: 2, TaskCores: o.spec.Cores, Sites: o.spec.Sites,
		At: time.Now().Add(3 * time.Second).Truncate(time.Second), Seconds: reservedFor.Seconds(),
	})
	if err == nil {
		o.spec.Reservation, o.spec.Time = made.ID, reservedFor
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reservedAt[made.ID] = time.Now()
	}
}

// steadyReservations lists those that have had the same parts from first to last. One that was granted late begins with its
// answer.
func (r *run) steadyReservations(ctx context.Context) (steady []api.Reservation, err error) {
	for _, site := range r.net.Sites {
		all, err := site.Client.Reservations(ctx, api.ReservationFilter{All: true})
		if err != nil {
			return nil, err
		}
		for _, made := range all {
			at, isAnswered := r.reservedAt[made.ID]
			if at.After(made.BeginsAt) {
				made.BeginsAt = at
			}
			if isAnswered && len(made.Notes) == 0 {
				steady = append(steady, made)
			}
		}
	}
	return steady, nil
}

// sinceEpoch is a time as the history takes it.
func sinceEpoch(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

func (p *replayer) pledges(reservations []api.Reservation) {
	for _, made := range reservations {
		sizes := map[string]job.Resources{}
		for _, part := range made.Parts {
			sizes[part.Site] = sizes[part.Site].Plus(job.Resources{Cores: part.Cores})
		}
		pledge := check.Pledge{Reservation: made.ID, Sizes: sizes, From: sinceEpoch(made.BeginsAt), Until: sinceEpoch(made.EndsAt)}
		p.pledged[made.ID] = pledge
		p.history.Pledged(string(made.ID), pledge)
		p.report.Reservations++
	}
}

// lent counts a job as an ordinary one once its reservation has ended.
func (p *replayer) lent(start *entry) {
	at := sinceEpoch(start.readAt)
	loan := check.Loan{Worker: start.site, Size: job.Resources{Cores: start.cores}, From: at, Until: at}
	if a := p.records[start.attempt.Job]; a != nil && at < p.pledged[a.reservation].Until {
		loan.Reservation = a.reservation
	}
	// The watch can fall behind on a busy machine, and a task that may have started before a pledge began has not taken its slot.
	for _, pledge := range p.pledged {
		earliest := sinceEpoch(start.writtenAfter)
		if loan.Reservation == "" && pledge.Sizes[start.site].Cores > 0 && earliest < pledge.From && pledge.From <= at {
			loan.From, loan.Until = earliest, earliest
		}
	}
	p.history.Lent(start.attempt, loan)
}
