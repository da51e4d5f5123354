package service

import (
	"context"
	"math"
	"slices"
	"sort"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/peer/store"
	"forage/job"
)

// TaskRange chooses the tasks of an array whose attempts are wanted.
type TaskRange struct {
	// Only, if set, is the index of the one task. Otherwise a page of tasks begins at the index From.
	Only *int
	From int
	// Brief leaves out the spec's lists that have an item for each task.
	Brief bool
}

// Details gives a job's spec, attempts and history, and the steps of a workflow.
func (js *Jobs) Details(ctx context.Context, c Caller, name string, tasks TaskRange) (api.Details, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Details{}, err
	}
	read := js.store.Spec
	if tasks.Brief {
		read = js.store.Brief
	}
	spec, err := read(ctx, j)
	if err != nil {
		return api.Details{}, err
	}
	first, last := tasks.From, math.MaxInt
	if tasks.Only != nil {
		first, last = *tasks.Only, *tasks.Only
		if err := checkTask(j, &spec, first); err != nil {
			return api.Details{}, err
		}
	}
	attempts, err := js.store.Attempts(ctx, j, first, last, maxPage)
	if err != nil {
		return api.Details{}, err
	}
	// A workflow has no command, which JSON should show as an empty list and not as null.
	spec.Command = append([]string{}, spec.Command...)
	details := api.Details{
		Job: js.describeWithHoldup(ctx, j), Spec: spec, Attempts: make([]api.Attempt, len(attempts)),
		Events: describe.History(j, attempts, len(spec.Array) > 0, js.name, js.federation),
	}
	for i := range attempts {
		details.Attempts[i] = describe.Attempt(&attempts[i], spec.Needs, js.federation)
	}
	if tasks.Only != nil && j.Tasks > 1 && j.State.Ended() { // the job's end tells of another task
		details.Events = slices.DeleteFunc(details.Events, func(e api.Event) bool { return e.Event == string(j.State) })
	}
	if len(attempts) >= maxPage && first != last {
		details.NextTask = new(attempts[len(attempts)-1].ID.Task + 1)
	}
	if spec.Checkpoint != nil {
		err = js.addCheckpoints(ctx, j, details.Attempts)
	}
	if err == nil && j.IsWorkflow {
		details.Steps, err = js.steps(ctx, j)
	}
	return details, err
}

// addCheckpoints shows each task's checkpoint on the last of that task's attempts.
func (js *Jobs) addCheckpoints(ctx context.Context, j *store.Job, attempts []api.Attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	checkpoints, err := js.store.Checkpoints(ctx, j, attempts[0].Task, attempts[len(attempts)-1].Task)
	for _, checkpoint := range checkpoints {
		if next := sort.Search(len(attempts), func(i int) bool { return attempts[i].Task > checkpoint.Task }); next > 0 {
			attempts[next-1].Checkpoint = checkpoint.CID
		}
	}
	return err
}

func (js *Jobs) steps(ctx context.Context, workflow *store.Job) ([]api.Step, error) {
	found, err := js.store.Steps(ctx, workflow.Job)
	steps := make([]api.Step, len(found))
	for i := range found {
		steps[i] = api.Step{Job: js.describeJob(&found[i].Job), After: append([]job.ID{}, found[i].Awaits...)}
	}
	return steps, err
}
