package check

import (
	"time"

	"forage/job"
)

// calendar is what the lenders have pledged and lent. Its times need agree only within one lender.
type calendar struct {
	sizes   map[string]job.Resources // by worker
	pledges map[string]Pledge
	loans   map[job.AttemptID]Loan
}

// Pledge is one lender's part of a reservation.
type Pledge struct {
	Reservation job.ID
	// Sizes has what is pledged of each worker.
	Sizes       map[string]job.Resources
	From, Until time.Duration
}

// Loan is a slot that a lender has given to a task.
type Loan struct {
	Worker string
	Size   job.Resources
	// Until is the latest that the task will end, or From if it is to be evicted in time.
	From, Until time.Duration
	// Reservation is set for a task that is to run in one.
	Reservation job.ID
}

// Pledged records a pledge under a name, in place of any earlier one of that name.
func (h *History) Pledged(name string, p Pledge) { h.calendar.pledges[name] = p }

// Unpledged records that a lender has ended a pledge.
func (h *History) Unpledged(name string) { delete(h.calendar.pledges, name) }

// Lent checks that no reserved slot is given to another task, and that a reservation's own tasks stay within it.
func (h *History) Lent(attempt job.AttemptID, loan Loan) {
	c := &h.calendar
	if _, isKnown := c.loans[attempt]; isKnown {
		return
	}
	c.loans[attempt] = loan
	if loan.Reservation != "" {
		if !c.leftOf(loan.Reservation, loan.Worker, loan.From).Covers(job.Resources{}) {
			h.violate("%v was given more than its reservation has of %s", attempt, loan.Worker)
		}
		return
	}
	for _, p := range c.pledges {
		at := max(p.From, loan.From)
		if p.Sizes[loan.Worker].Cores > 0 && (at < min(p.Until, loan.Until) || at == loan.From && at < p.Until) &&
			!c.unpledgedLeft(loan.Worker, at, loan.From).Covers(job.Resources{}) {
			h.violate("%v was given a slot of %s that is reserved for %s", attempt, loan.Worker, p.Reservation)
			return
		}
	}
}

// Look checks that other tasks have left a worker's pledges that have begun. Call it only while the worker's lender is at work.
func (h *History) Look(worker string, now time.Duration) {
	for _, p := range h.calendar.pledges {
		if p.Sizes[worker].Cores > 0 && p.From <= now && now < p.Until &&
			!h.calendar.unpledgedLeft(worker, now, now).Covers(job.Resources{}) {
			h.violate("another task is still in a slot of %s that is reserved for %s", worker, p.Reservation)
		}
	}
}

// Returned records that a task has given its slot back.
func (h *History) Returned(attempt job.AttemptID) { delete(h.calendar.loans, attempt) }

// leftOf is what a reservation's tasks leave of its pledges on a worker.
func (c *calendar) leftOf(reservation job.ID, worker string, at time.Duration) (left job.Resources) {
	began := at
	for _, p := range c.pledges {
		if p.Reservation == reservation && p.From <= at && at <= p.Until {
			left, began = left.Plus(p.Sizes[worker]), min(began, p.From)
		}
	}
	for _, loan := range c.loans {
		// An older loan is of an earlier pledge, and is being stopped.
		if loan.Reservation == reservation && loan.Worker == worker && loan.From >= began {
			left = left.Minus(loan.Size)
		}
	}
	return left
}

// unpledgedLeft is what the pledges and all other tasks leave of a worker.
func (c *calendar) unpledgedLeft(worker string, at, now time.Duration) job.Resources {
	left := c.sizes[worker]
	for _, p := range c.pledges {
		if p.From <= at && at < p.Until {
			left = left.Minus(p.Sizes[worker])
		}
	}
	for _, loan := range c.loans {
		if loan.Reservation == "" && loan.Worker == worker && (at == now || at < loan.Until) {
			left = left.Minus(loan.Size)
		}
	}
	return left
}
