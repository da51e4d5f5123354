package engine

import (
	"time"

	"forage/internal/peer/runas"
	"forage/job"
	"forage/scheduling"
)

// Effects are a Core's ways out. Step calls them on the loop, so none but the Store may wait for a disk or a
// network, and none may call the Engine before it returns. Slow work goes on in the background, and ends with an event.
type Effects struct {
	Store   Store
	Network Network
	Workers Workers
	Files   Files
	// Observers hear of each step, once its effects are under way.
	Observers []Observer
}

// Store keeps what the scheduler must find again after a restart.
type Store interface {
	// Commit stores all of the changes or none. It returns a *StallError if the same commit may succeed later.
	Commit(*scheduling.Changes) error
	SetDrain(scheduling.Drain) error
	SetSanctions(scheduling.Sanctions) error
	// LentSince adds up what has been booked at this site, for each owner and use.
	LentSince(time.Time) ([]scheduling.Usage, error)
	// States gives the stored state of those of the jobs that exist.
	States([]job.ID) (map[job.ID]job.State, error)
	// TakeNumbers sets so many rising numbers aside for a new job, and returns the first.
	TakeNumbers(count int) int64
}

// Network reaches the other sites.
type Network interface {
	// Send may lose the message, since the scheduler repeats whatever matters.
	Send(scheduling.Envelope)
	// Malformed is told of a message from another site that the scheduler has refused.
	Malformed(from scheduling.SiteID, err error)
	// Publish spreads the site's summary.
	Publish(*scheduling.Summary)
	// Name gives the name that a site goes by at present.
	Name(scheduling.SiteID) string
	// Excluded lists the sites whose membership has ended.
	Excluded() []scheduling.SiteID
}

// Workers run the site's tasks. They answer with the events in workers.go.
type Workers interface {
	// Start has a loan's task run on a worker, whose account is given.
	Start(*scheduling.Loan, runas.Runner)
	Stop(scheduling.Halt)
	// Cue passes the word of a gang's home on to one of its tasks.
	Cue(scheduling.WorkerCue)
	// Release lets a worker forget an attempt, whose outcome has been stored.
	Release(scheduling.WorkerAttempt)
	// Launch submits a pilot to the batch system, for a node of the given kind.
	Launch(scheduling.Pilot, scheduling.Kind)
	// Retire ends an idle worker, or withdraws a pilot from the batch queue.
	Retire(scheduling.WorkerID)
}

// Files moves inputs and results. Each method that starts work names the event that answers it.
type Files interface {
	// Size gives the bytes of a file that the site has, and 0 for one that it lacks.
	Size(cid string) int64
	// Collect brings a result's files home, and answers with Collected.
	Collect(scheduling.Collection)
	// Locate finds the sites that have a file, and answers with Located.
	Locate(cid string)
	// Prefetch brings a file that a ticket names, and answers with Prefetched. It replaces an earlier prefetch of the file.
	Prefetch(scheduling.Prefetch, PrefetchID)
	// Abandon ends the prefetch of a file.
	Abandon(cid string)
	// Save brings a checkpoint home, and answers with Saved.
	Save(scheduling.Saving)
	// Gather makes a job's inputs from the outputs of the jobs that it has awaited, and answers with Gathered.
	Gather(*scheduling.Job)
	// Deliver writes a task's outputs to its owner's folder, and answers with Delivered.
	Deliver(scheduling.Delivery)
}

// Observer watches what a site does, and takes no part in it. Metrics and the audit log are examples.
type Observer interface {
	// Stepped is given what a step has stored and carried out. The output is valid only during the call.
	Stepped(*scheduling.Output)
}

// StallError says that the store cannot be written just now, although it may be later.
type StallError struct{ Cause error }

func (e *StallError) Error() string { return e.Cause.Error() }
func (e *StallError) Unwrap() error { return e.Cause }
