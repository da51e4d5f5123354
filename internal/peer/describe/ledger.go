package describe

import (
	"slices"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

// LedgerSpec keeps of a spec what says how a job waits and where it writes.
func LedgerSpec(s *job.Spec) job.Spec {
	kept := job.Spec{
		Name: s.Name, Command: s.Command[:min(len(s.Command), 1)], Needs: s.Needs, Array: s.Array, NTasks: s.NTasks, AtOnce: s.AtOnce,
		Priority: s.Priority, NoRerun: s.NoRerun, NoRerunInPlace: s.NoRerunInPlace, Comment: s.Comment, Folder: s.Folder,
		Route: s.Route, GPUChoice: s.GPUChoice, Sites: s.Sites, Parent: s.Parent,
		After: s.After, AfterAny: s.AfterAny, AfterFailure: s.AfterFailure, BeginAt: s.BeginAt,
		Launch: job.Launch{Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, WorkDir: s.WorkDir, Dialect: s.Dialect},
	}
	if s.Folder == "" && s.Origin != nil {
		kept.Folder = s.Origin.Folder
	}
	return kept
}

// LedgerRows describes the tasks that have had some attempts, which are in order.
func LedgerRows(attempts []store.Attempt, spec *job.Spec, names Names) (rows []api.LedgerRow) {
	for len(attempts) > 0 {
		index := attempts[0].ID.Task
		count := slices.IndexFunc(attempts, func(a store.Attempt) bool { return a.ID.Task != index })
		if count < 0 {
			count = len(attempts)
		}
		shown, state := standingOf(attempts[:count])
		row := api.LedgerRow{State: state, Attempt: new(Attempt(shown, spec.Needs, names))}
		if len(spec.Array) > 0 {
			row.Indexes = job.ArrayOf([]int{index})
		}
		rows, attempts = append(rows, row), attempts[count:]
	}
	return rows
}

// standingOf takes the attempts of one task. Programs that watch a task take a return to waiting for its loss, and its end
// for the sign that its files can be read.
func standingOf(attempts []store.Attempt) (shown *store.Attempt, state job.State) {
	hasStarted := func(a store.Attempt) bool {
		return !a.Past && (!a.At[job.PhaseRunning].IsZero() || !a.At[job.PhaseReturning].IsZero())
	}
	shown = &attempts[len(attempts)-1]
	if i := slices.IndexFunc(attempts, func(a store.Attempt) bool { return a.Final }); i >= 0 {
		shown = &attempts[i]
	}
	switch {
	case shown.Final && shown.Undelivered:
		return shown, job.Running
	case shown.Final && shown.Outcome.Succeeded():
		return shown, job.Succeeded
	case shown.Final:
		return shown, job.Failed
	case shown.TaskEnded:
		return shown, job.Cancelled
	case slices.ContainsFunc(attempts, hasStarted):
		return shown, job.Running
	}
	return shown, job.Waiting
}
