package scheduling

import "forage/job"

// Output is what the caller must do. Changes must be durable before any of the rest is done: every
// promise rests on that order.
type Output struct {
	Changes  Changes
	Send     []Envelope
	Exports  []Export        // for the site's audit log
	Start    []Loan          // run these; a worker ignores one that it already has
	Stop     []Halt          // a worker answers each with an outcome, even if it never had it
	Release  []WorkerAttempt // the outcome is stored, so the worker may forget it
	Cues     []WorkerCue     // pass these on to the tasks of gangs
	Collect  []Collection
	Launch   []Pilot    // submit these to the batch system
	Retire   []WorkerID // end these idle workers, or withdraw them from the batch queue
	Summary  *Summary   // to gossip, if not nil
	SetAside []SetAside // machines that have been set aside, or are in use again, for the site's log

	Locate   []string // find the sites that have these CIDs, and answer each with Located
	Abandon  []string // end the prefetches of these CIDs, before beginning those of Prefetch
	Prefetch []Prefetch
	Save     []Saving
	Gather   []*Job // make other jobs' outputs into these jobs' inputs, and answer each with Gathered
	Deliver  []Delivery
	Refused  []RefusedReservation // each answers a Reserve, as does a new record among the Changes
	Notify   bool                 // a job has ended whose owner wants to hear of that, or there are Notices
}

// Envelope is a message and its addressee.
type Envelope struct {
	To      SiteID
	Message Message
}

// Export says that a job's first task is being sent to another site. It is repeated after a restart.
type Export struct {
	Job    *Job
	Lender SiteID
}

// WorkerAttempt names an attempt on a worker.
type WorkerAttempt struct {
	Worker  WorkerID
	Attempt job.AttemptID
}

// WorkerCue renews the lease of a task of a gang. With Run, the task's command may start. Without, a worker that is ready
// answers with Ready.
type WorkerCue struct {
	WorkerAttempt
	Run bool
}

// Notice is news of a reservation that its owner should hear at once.
type Notice struct {
	Reservation job.ID
	Owner, Text string
}

// Halt is an order to stop an attempt. With Save, a task that keeps checkpoints is first warned, and its state saved.
// With Salvage, the outcome has the files that the task has written so far.
type Halt struct {
	Worker  WorkerID
	Attempt job.AttemptID
	Save    bool
	Salvage bool
}

// Prefetch asks for a file that a home's ticket names. Answer with Holds or NotFetched.
type Prefetch struct {
	Home SiteID
	File job.File
}

// Saving asks for a checkpoint to be brought home. Answer with CheckpointArrived.
type Saving struct {
	Attempt    job.AttemptID
	Lender     SiteID
	Checkpoint job.Checkpoint
}

// Delivery asks for a task's outputs to be written to its job's folder. Answer with Delivered.
type Delivery struct {
	Attempt job.AttemptID
	Job     *Job
	// Outputs and Changes are the CIDs of what is to be written. Either may be empty.
	Outputs, Changes string
	// Lender is the site that they have come from.
	Lender SiteID
}

// Collection asks for a result's files to be brought home. Answer with Collected or NotCollected.
type Collection struct {
	Attempt job.AttemptID
	Lender  SiteID
	Files   []string
	// Left, if set, is the CID of outputs that stay at the lender.
	Left string
}

// reset empties the output, and keeps the memory of its slices for the next flush.
func (o *Output) reset() {
	c := &o.Changes
	*o = Output{
		Changes: Changes{
			Jobs: c.Jobs[:0], Gathered: c.Gathered[:0], Revised: c.Revised[:0],
			Tallies: c.Tallies[:0], Attempts: c.Attempts[:0], Checkpoints: c.Checkpoints[:0],
			Loans: c.Loans[:0], LoansDone: c.LoansDone[:0], Pilots: c.Pilots[:0], PilotsDone: c.PilotsDone[:0],
			Pledges: c.Pledges[:0], PledgesDone: c.PledgesDone[:0], Reservations: c.Reservations[:0],
			Notices:  c.Notices[:0],
			Balances: c.Balances[:0], Usage: c.Usage[:0],
		},
		Send: o.Send[:0], Exports: o.Exports[:0], Start: o.Start[:0], Stop: o.Stop[:0], Release: o.Release[:0],
		Collect: o.Collect[:0], Launch: o.Launch[:0], Retire: o.Retire[:0], SetAside: o.SetAside[:0],
		Locate: o.Locate[:0], Abandon: o.Abandon[:0], Prefetch: o.Prefetch[:0],
		Save: o.Save[:0], Gather: o.Gather[:0], Deliver: o.Deliver[:0], Cues: o.Cues[:0],
		Refused: o.Refused[:0],
	}
}
