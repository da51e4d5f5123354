package scheduling

import (
	"time"

	"forage/job"
)

// Changes are the records to store in one transaction. Each replaces the one with its key.
type Changes struct {
	Jobs         []*Job
	Gathered     []*Job // jobs again, with the inputs that have come from other jobs
	Revised      []*Job // jobs again, with another spec; to store after Gathered
	Tallies      []Tally
	Attempts     []Attempt
	Checkpoints  []TaskCheckpoint
	Loans        []Loan
	LoansDone    []job.AttemptID // to delete
	Pilots       []Pilot
	PilotsDone   []WorkerID // to delete, after Pilots are stored
	Balances     []Balance
	Pledges      []Pledge
	PledgesDone  []Pledge // to delete, after Pledges are stored
	Reservations []Reservation
	Notices      []Notice // to send
	Usage        []Usage  // to add up
}

// Empty reports whether there is nothing to store.
func (c *Changes) Empty() bool {
	ofHome := len(c.Jobs) + len(c.Gathered) + len(c.Revised) + len(c.Tallies) + len(c.Attempts) + len(c.Checkpoints) +
		len(c.Reservations) + len(c.Notices)
	ofLender := len(c.Loans) + len(c.LoansDone) + len(c.Pilots) + len(c.PilotsDone) + len(c.Pledges) + len(c.PledgesDone)
	return ofHome+ofLender+len(c.Balances)+len(c.Usage) == 0
}

// Job is the part of a job's record that seldom changes. A new one then takes its place.
type Job struct {
	ID    job.ID
	Seq   int64     // the job's number, which rises in the order of submission
	Shape job.Shape // from Site.ShapeOf
	Spec  job.Spec
	// Steps, if set, makes the job a workflow of so many jobs, each of which names it as its Workflow.
	Steps    int
	Workflow job.ID
	// Delay is set by the caller, as the time from now until the spec's BeginAt. It is not stored.
	Delay time.Duration
}

// Count is the number of the job's tasks, or of a workflow's steps.
func (j *Job) Count() int { return max(j.Steps, j.Spec.Array.Count()) }

// TaskCheckpoint is the state that a task resumes from. One without a CID deletes the record.
type TaskCheckpoint struct {
	Job  job.ID
	Task int
	job.Checkpoint
}

// Tally is the part of a job's record that changes. Tasks that were never bound have no record of
// their own, so an array of any size is one Job and one Tally.
type Tally struct {
	Job   job.ID
	State job.State
	// Held and HeldByOwner each keep the tasks from being bound until Site.Release. Held comes from the restore of a backup.
	Held, HeldByOwner bool
	// Bound counts the tasks that have had an attempt. They are the first of the array, unless Fresh lists the others.
	Bound                      int
	Fresh                      Fresh
	Running, Succeeded, Failed int
	// Cancelled counts a workflow's cancelled steps, or the tasks that were cancelled apart from their job.
	Cancelled int
	// Blame is the job for whose failure this one was cancelled.
	Blame job.ID
	// Warning is the first warning that any result had.
	Warning string
	// Avoided are the sites that seem to lack the job's software.
	Avoided []SiteID
	// Site, ExitCode and Reason are those of the first task to fail, or else of the latest attempt.
	Site     SiteID
	ExitCode *int
	Reason   string
}

// Fresh lists the tasks that have never been bound. It is empty unless some tasks were cancelled apart from the rest.
type Fresh struct {
	Waiting   job.Positions `cbor:"1,keyasint,omitempty"`
	Cancelled job.Positions `cbor:"2,keyasint,omitempty"`
}

// FreshTasks returns Fresh for a job of so many tasks, with the lists filled in even where Bound alone tells them.
func (t *Tally) FreshTasks(count int) Fresh {
	if len(t.Fresh.Waiting)+len(t.Fresh.Cancelled) == 0 {
		return Fresh{Waiting: job.Between(t.Bound, count)}
	}
	return t.Fresh
}

// Attempt is a home's record of one binding. A task's state follows from its attempts.
type Attempt struct {
	ID      job.AttemptID
	Lender  SiteID
	Offer   OfferID
	Phase   job.Phase
	Outcome *job.Outcome // once ended
	// Lost marks an attempt that was ended for its lender's silence, and may yet bring a result.
	Lost bool
	// Final marks the attempt whose outcome is the task's result.
	Final bool
	// TaskEnded is set once the task has its result or is cancelled.
	TaskEnded bool
	// Retried marks a failure that used up one of the job's retries.
	Retried bool
	// Past marks an attempt from before the owner had the task run again.
	Past bool
	// Undelivered is set while the outputs have yet to be written to the job's folder, and Delivered once they are.
	Undelivered, Delivered bool
	// Outgrown marks a failure for lack of memory, after which the task was given more.
	Outgrown bool
	// Salvaged marks an attempt whose task was cancelled or requeued, and whose files are wanted all the same.
	Salvaged bool
	// Asked is what the attempt was given. It is zero in a record from before a job's needs could change.
	Asked job.Needs
	// Resize, on a task's last attempt, is how the needs of its next one differ from its job's.
	Resize job.Resize
	// Ran is set by the store, as the time since the attempt began to run.
	Ran time.Duration
}

// Settled reports whether the record will never change again.
func (a *Attempt) Settled() bool { return a.TaskEnded && a.Phase == job.PhaseEnded && !a.Undelivered }

// Loan is a lender's record of an attempt. It is stored before the task starts, and deleted once
// the home has the outcome.
type Loan struct {
	Attempt job.AttemptID `cbor:"1,keyasint"`
	Home    SiteID        `cbor:"2,keyasint"`
	Shape   job.Shape     `cbor:"3,keyasint"`
	Task    job.Task      `cbor:"4,keyasint"`
	Worker  WorkerID      `cbor:"5,keyasint"`
	GPUs    []int         `cbor:"6,keyasint,omitempty"` // indexes among the worker's
	Outcome *job.Outcome  `cbor:"7,keyasint,omitempty"`
	// Account, if set, is the one that a rule gave the task's owner.
	Account string `cbor:"8,keyasint,omitempty"`
	// Checkpoint is the last state that the task has saved here.
	Checkpoint job.Checkpoint `cbor:"9,keyasint,omitzero"`
	// HomeSystem says that the task runs in the system that its home has offered.
	HomeSystem bool `cbor:"10,keyasint,omitempty"`
	// Pledge, if set, is the one in which it runs.
	Pledge PledgeID `cbor:"11,keyasint,omitempty"`
	// IsGamble says that its time limit reaches into a pledge, for which it will be evicted if it lasts so long.
	IsGamble bool `cbor:"12,keyasint,omitempty"`
	// Ran is set by the store, as the time since the loan was made.
	Ran time.Duration `cbor:"-"`
}

// Saved is what a site needs of its store to carry on after a restart.
type Saved struct {
	// Jobs are those that have not ended or have unsettled attempts, in the order of Seq.
	Jobs []SavedJob
	// Attempts are the unsettled ones, each task's in the order of Number.
	Attempts []Attempt
	// Checkpoints are those of the Jobs.
	Checkpoints []TaskCheckpoint
	Loans       []Loan
	Pilots      []Pilot
	Balances    []Balance
	Pledges     []Pledge
	// Reservations are those that are open.
	Reservations []Reservation
	Sanctions    Sanctions
	// FromCopy says that the store was lately put back from a copy, so it may lack loans that were made.
	FromCopy bool
}

// SavedJob is a job's whole record.
type SavedJob struct {
	Job   *Job
	Tally Tally
}

// Restore loads the stored records into a new Site. Lenders' silence is counted afresh,
// so the site's own downtime loses no task.
func (s *Site) Restore(now Time, saved *Saved) {
	s.core.now = now
	s.core.ledger.restore(saved.Balances, now)
	s.home.restore(saved)
	s.lender.restore(saved)
}
