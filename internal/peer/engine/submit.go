package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
	"forage/scheduling"
)

// MaxOpenJobs bounds the peer's memory. An array counts as one job.
const MaxOpenJobs = 500_000

// Submission is one job, or a workflow with its steps. Every spec must be valid.
type Submission struct {
	Owner string
	// Organisations are those that the site vouches for the owner to belong to, joined by commas.
	Organisations string
	// Jobs has each job after those that it awaits.
	Jobs []NewJob
	// Workflow is set if the jobs are its steps.
	Workflow *NewJob
	// Chosen are the IDs that the submitter has chosen, and so may have sent before.
	Chosen []job.ID
	// Awaited are the earlier jobs that these await.
	Awaited []job.ID
	// KeepWarnings adds the warnings of admission to each job's spec.
	KeepWarnings bool
	// Number is set by Accept, to that of the workflow or of the one job.
	Number int64
}

// NewJob is one job of a Submission.
type NewJob struct {
	ID   job.ID
	Spec *job.Spec
	// HoldForSite accepts the job even if no present member could run it.
	HoldForSite bool
	// Delay is the time from now until the spec's BeginAt.
	Delay time.Duration
}

// TooManyJobsError refuses a submission that would take the site past MaxOpenJobs.
type TooManyJobsError struct{ Open int }

func (e *TooManyJobsError) Error() string {
	return fmt.Sprintf("the site may have %d open jobs and has %d", MaxOpenJobs, e.Open)
}

// DuplicateError refuses a job whose ID is taken.
type DuplicateError struct{ Job job.ID }

func (e *DuplicateError) Error() string { return fmt.Sprintf("there is a job %s already", e.Job) }

// HopelessWaitError refuses a job that would await one which has ended in a way that it does not accept.
type HopelessWaitError struct {
	Awaited job.ID
	State   job.State
}

func (e *HopelessWaitError) Error() string {
	return fmt.Sprintf("job %s has ended as %s", e.Awaited, e.State)
}

// PlacementError refuses a job that the scheduler could not place. It wraps scheduling.ErrNoSite if the job is
// sound, and no member fits it.
type PlacementError struct {
	Job   job.ID
	Cause error
}

func (e *PlacementError) Error() string { return e.Cause.Error() }
func (e *PlacementError) Unwrap() error { return e.Cause }

// ErrUnreadable is wrapped by the error of a request for which the store could not be read.
var ErrUnreadable = errors.New("the site's records cannot be read")

// admit checks a submission against the site's jobs and the federation's members.
func (c *Core) admit(s *Submission) (warnings []string, err error) {
	if open := c.site.OpenJobs(); open+len(s.Jobs) > MaxOpenJobs {
		return nil, &TooManyJobsError{open}
	}
	if err := c.checkIDs(s); err != nil {
		return nil, err
	}
	warn := func(warning string) {
		if warning != "" && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	for _, j := range s.Jobs {
		warn(c.site.FitToNode(j.Spec))
		warn(c.site.Caution(j.Spec))
		if err := c.site.Check(j.Spec); errors.Is(err, scheduling.ErrNoSite) && j.HoldForSite {
			warn(err.Error() + "; it waits for one that can")
		} else if err != nil {
			return nil, &PlacementError{j.ID, err}
		}
		if s.KeepWarnings {
			j.Spec.Warnings = job.SomeWarnings(j.Spec.Warnings, warnings)
		}
	}
	return warnings, nil
}

func (c *Core) checkIDs(s *Submission) error {
	states, err := c.states(slices.Concat(s.Chosen, s.Awaited))
	if err != nil {
		return err
	}
	for _, id := range s.Chosen {
		if _, taken := states[id]; taken {
			return &DuplicateError{id}
		}
	}
	for i := 0; i < len(s.Jobs) && len(s.Awaited) > 0; i++ {
		if id := awaitedInVain(s.Jobs[i].Spec, states); id != "" {
			return &HopelessWaitError{id, states[id]}
		}
	}
	return nil
}

// states gives the present state of jobs, whether they are open or only stored. It has to read the store on the loop,
// since only there can no job end or appear between the reading and the decision that rests on it.
func (c *Core) states(ids []job.ID) (map[job.ID]job.State, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	states, err := c.effects.Store.States(ids)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	for _, id := range ids {
		if state, open := c.site.StateOf(id); open {
			states[id] = state
		}
	}
	return states, nil
}

// awaitedInVain returns a job that a spec awaits, and that has ended in a way that the spec does not accept, or "".
func awaitedInVain(spec *job.Spec, states map[job.ID]job.State) job.ID {
	for _, id := range spec.Awaits() {
		if state := states[id]; state.Ended() && !spec.Accepts(id, state) {
			return id
		}
	}
	return ""
}

// Accept gives the scheduler a submission without checking it. Engine.Submit checks it first.
func (c *Core) Accept(now scheduling.Time, s *Submission) {
	records := make([]*scheduling.Job, len(s.Jobs), len(s.Jobs)+1)
	for i, j := range s.Jobs {
		shape := c.site.ShapeOf(s.Owner, j.Spec)
		shape.Organisations = s.Organisations
		records[i] = &scheduling.Job{
			ID: j.ID, Seq: c.effects.Store.TakeNumbers(j.Spec.Numbers()), Shape: shape, Spec: *j.Spec,
			Delay: j.Delay,
		}
	}
	if workflow := s.Workflow; workflow != nil {
		for _, step := range records {
			step.Workflow = workflow.ID
		}
		records = append(records, &scheduling.Job{
			ID: workflow.ID, Seq: c.effects.Store.TakeNumbers(1), Shape: job.Shape{Owner: s.Owner},
			Spec: *workflow.Spec, Steps: len(s.Jobs),
		})
	}
	s.Number = records[len(records)-1].Seq
	c.site.Submit(now, records...)
}

// Cancel ends a job and stops its attempts. It reports false if the job had ended already.
func (c *Core) Cancel(now scheduling.Time, id job.ID) bool { return c.site.Cancel(now, id) }

// StillOpenError refuses a retry while a job that it concerns has attempts that are being stopped.
// The caller should read the job's records again, and try once more.
type StillOpenError struct{ Job job.ID }

func (e *StillOpenError) Error() string {
	return fmt.Sprintf("job %s has tasks that are still being stopped", e.Job)
}

// retry opens the ended jobs of a rerun again. It refuses if the job that the user named could still not run.
func (c *Core) retry(now scheduling.Time, rerun *scheduling.Rerun) error {
	if id := c.site.Unsettled(rerun); id != "" {
		return &StillOpenError{id}
	}
	included := map[job.ID]bool{}
	for _, saved := range rerun.Jobs {
		included[saved.Job.ID] = true
	}
	var outside []job.ID
	for _, saved := range rerun.Jobs {
		outside = append(outside, slices.DeleteFunc(saved.Job.Spec.Awaits(), func(id job.ID) bool { return included[id] })...)
	}
	states, err := c.states(outside)
	if err != nil {
		return err
	}
	for _, saved := range rerun.Jobs {
		if id := awaitedInVain(&saved.Job.Spec, states); id != "" {
			rerun.Blocked[saved.Job.ID] = id
		}
	}
	if awaited := rerun.Blocked[rerun.Repair.Job]; awaited != "" {
		return &HopelessWaitError{awaited, states[awaited]}
	}
	c.site.Retry(now, rerun)
	return nil
}
