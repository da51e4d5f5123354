package server

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

func (s *server) details(r *request) (details api.Details, err error) {
	j, err := s.named(r)
	if err != nil {
		return details, err
	}
	if details.Spec, err = s.Store.Spec(r.Context(), j); err != nil {
		return details, err
	}
	details.Spec.Command = append([]string{}, details.Spec.Command...) // a workflow has none
	first, err := r.number("from")
	last := math.MaxInt
	if r.URL.Query().Has("task") {
		first, err = taskOf(r, j, &details.Spec)
		last = first
	}
	if err != nil {
		return details, err
	}
	attempts, err := s.Store.Attempts(r.Context(), j, first, last, maxPage)
	details.Job, details.Attempts = s.describeLive(r, j), make([]api.Attempt, len(attempts))
	for i := range attempts {
		details.Attempts[i] = s.describeAttempt(&attempts[i])
	}
	if len(attempts) >= maxPage && first != last {
		details.NextTask = new(attempts[len(attempts)-1].ID.Task + 1)
	}
	details.Events = s.history(j, attempts, len(details.Spec.Array) > 0)
	if err == nil && details.Spec.Checkpoint != nil {
		err = s.addCheckpoints(r, j, details.Attempts)
	}
	if err == nil && j.IsWorkflow {
		details.Steps, err = s.steps(r, j)
	}
	return details, err
}

func (s *server) addCheckpoints(r *request, j *store.Job, attempts []api.Attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	checkpoints, err := s.Store.Checkpoints(r.Context(), j, attempts[0].Task, attempts[len(attempts)-1].Task)
	for _, c := range checkpoints {
		if next := sort.Search(len(attempts), func(i int) bool { return attempts[i].Task > c.Task }); next > 0 {
			attempts[next-1].Checkpoint = c.CID
		}
	}
	return err
}

func (s *server) steps(r *request, workflow *store.Job) ([]api.Step, error) {
	found, err := s.Store.Steps(r.Context(), workflow.Job)
	steps := make([]api.Step, len(found))
	for i := range found {
		steps[i] = api.Step{Job: s.describe(&found[i].Job), After: append([]job.ID{}, found[i].Awaits...)}
	}
	return steps, err
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

func (s *server) describeAttempt(a *store.Attempt) api.Attempt {
	described := api.Attempt{
		Task: a.ID.Task, Number: a.ID.Number, Site: s.SiteName(a.Lender), Phase: a.Phase.String(), Final: a.Final,
		BoundAt: a.At[job.PhaseBound], StartedAt: timeOrNil(a.At[job.PhaseRunning]), EndedAt: timeOrNil(a.At[job.PhaseEnded]),
	}
	if o := a.Outcome; o != nil {
		described.Cause, described.Reason, described.Warnings, described.Outputs = o.Cause, o.Reason, o.Warnings, o.Outputs
		described.OutputBytes, described.Left = o.OutputBytes, o.Left
		if o.Cause == job.CauseJob {
			described.ExitCode = &o.ExitCode
		}
	}
	return described
}

// history is derived from the attempts' times, so that recording it costs no write of its own.
func (s *server) history(j *store.Job, attempts []store.Attempt, isArray bool) []api.Event {
	events := []api.Event{{Time: j.SubmittedAt, Event: "submitted", Site: s.Credentials.Name, Detail: "by " + j.Owner}}
	for i := range attempts {
		a := &attempts[i]
		for phase, at := range a.At {
			if at.IsZero() {
				continue
			}
			event := api.Event{Time: at, Event: job.Phase(phase).String(), Attempt: a.ID.Number, Site: s.SiteName(a.Lender)}
			if isArray {
				event.Task = &a.ID.Task
			}
			if job.Phase(phase) == job.PhaseEnded && a.Outcome != nil {
				event.Detail = describeOutcome(a.Outcome)
			}
			events = append(events, event)
		}
	}
	if j.State.Ended() {
		events = append(events, api.Event{Time: j.EndedAt, Event: string(j.State), Detail: j.Reason})
	}
	slices.SortStableFunc(events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	return events
}

func describeOutcome(o *job.Outcome) string {
	text := map[job.Cause]string{
		job.CauseJob: fmt.Sprintf("exit code %d", o.ExitCode), job.CauseSite: "the site failed",
		job.CauseEvicted: "evicted", job.CauseRecalled: "recalled",
	}[o.Cause]
	if o.Reason != "" && o.Reason != text {
		text += ": " + o.Reason
	}
	return text
}
