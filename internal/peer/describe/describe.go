// Package describe turns a peer's records into the API's types, which are what users see.
//
// The API's answers and the messages about a job's end both use it, so a job reads the same everywhere. It only
// converts, and neither reads the store nor decides who may see what.
package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Names gives the name that a site goes by.
type Names interface {
	Name(scheduling.SiteID) string
}

// Job describes a job of a site that keeps ended jobs for so long.
func Job(j *store.Job, names Names, keepFor time.Duration) api.Job {
	counts := api.TaskCounts{Total: j.Tasks, Running: j.Running, Succeeded: j.Succeeded, Failed: j.Failed, Cancelled: j.Cancelled}
	if rest := j.Tasks - j.Running - j.Succeeded - j.Failed - j.Cancelled; j.State == job.Cancelled {
		counts.Cancelled += rest
	} else {
		counts.Waiting = rest
	}
	described := api.Job{
		ID: j.Job, Number: j.Seq, Name: j.Name, Owner: j.Owner, State: j.State, Tasks: counts,
		Held:      (j.Held || j.HeldByOwner) && !j.State.Ended(),
		Unfetched: j.Unfetched, SubmittedAt: j.SubmittedAt, EndedAt: timeOrNil(j.EndedAt), Warning: j.Warning,
		IsWorkflow: j.IsWorkflow, Workflow: j.Workflow,
	}
	if j.State != job.Waiting && j.Site != "" {
		described.Site = names.Name(j.Site)
	}
	switch {
	case j.State.Ended():
		described.ExitCode, described.Reason = j.ExitCode, j.Reason
		described.KeptUntil = new(j.EndedAt.Add(keepFor))
	case j.Held:
		described.Reason = "it is held, since it is marked no-rerun and may have run after the backup that this site " +
			"was restored from; `forage release` lets it run"
	case j.HeldByOwner && j.KeptFor != "":
		described.Reason = fmt.Sprintf("it is held; `forage release %s` lets its waiting tasks start", j.Job)
	case j.HeldByOwner:
		described.Reason = fmt.Sprintf("it is held; `forage release %d` lets its waiting tasks start", j.Seq)
	}
	return described
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// Attempt describes one attempt of a task, whose job has some needs.
func Attempt(a *store.Attempt, ofJob job.Needs, names Names) api.Attempt {
	described := api.Attempt{
		Task: a.ID.Task, Number: a.ID.Number, Site: names.Name(a.Lender), Phase: a.Phase.String(), Final: a.Final,
		BoundAt: a.At[job.PhaseBound], StartedAt: timeOrNil(a.At[job.PhaseRunning]), EndedAt: timeOrNil(endOf(a)),
		Salvaged: a.Salvaged, Asked: cmp.Or(a.Asked, ofJob),
	}
	if o := a.Outcome; o != nil {
		described.Cause, described.Reason, described.Warnings, described.Outputs = o.Cause, o.Reason, o.Warnings, o.Outputs
		described.Changes, described.InPlace, described.Partial = o.Changes, o.InPlace, o.Partial
		described.OutputBytes, described.Left = o.OutputBytes, o.Left
		described.Node, described.RunSeconds, described.CPUSeconds = o.Node, o.Ran.Seconds(), o.CPU.Seconds()
		described.PeakMemory, described.PeakDisk = o.PeakMemory, o.PeakDisk
		described.Passed, described.LastLine = o.PassedLimit(), store.LastLine(o)
		if o.Cause == job.CauseJob {
			described.ExitCode = &o.ExitCode
		}
	}
	return described
}

// endOf returns when an attempt's command ended. Its home may have heard of that much later.
func endOf(a *store.Attempt) time.Time {
	heard := a.At[job.PhaseEnded]
	if a.Outcome == nil || a.Outcome.Ran == 0 || a.At[job.PhaseRunning].IsZero() {
		return heard
	} else if ended := a.At[job.PhaseRunning].Add(a.Outcome.Ran); ended.Before(heard) {
		return ended
	}
	return heard
}

// History lists what has happened to a job, by time. It is derived from the times of the attempts, so that keeping
// a history costs no write of its own.
func History(j *store.Job, attempts []store.Attempt, isArray bool, home string, names Names) []api.Event {
	events := []api.Event{{Time: j.SubmittedAt, Event: "submitted", Site: home, Detail: "by " + j.Owner}}
	for i := range attempts {
		a := &attempts[i]
		for phase, at := range a.At {
			if at.IsZero() {
				continue
			}
			event := api.Event{Time: at, Event: job.Phase(phase).String(), Attempt: a.ID.Number, Site: names.Name(a.Lender)}
			if isArray {
				event.Task = &a.ID.Task
			}
			if job.Phase(phase) == job.PhaseEnded && a.Outcome != nil {
				event.Detail = outcome(a.Outcome)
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

func outcome(o *job.Outcome) string {
	text := map[job.Cause]string{
		job.CauseJob: fmt.Sprintf("exit code %d", o.ExitCode), job.CauseSite: "the site failed",
		job.CauseEvicted: "evicted", job.CauseRecalled: "stopped",
	}[o.Cause]
	reason := o.Reason
	if o.Cause == job.CauseRecalled && strings.HasPrefix(reason, text) { // the reason says it all
		text, reason = reason, ""
	}
	if o.Ran >= time.Second {
		text += " after " + job.FormatDuration(o.Ran.Round(time.Second))
	}
	if reason != "" {
		text += ": " + reason
	}
	return text
}
