package service

import (
	"cmp"
	"context"
	"slices"

	"forage/api"
	"forage/internal/peer/describe"
	"forage/internal/peer/store"
	"forage/job"
)

// mostFailureGroups is about what fits on a screen.
const mostFailureGroups = 20

// Failures groups the failed tasks of a job, or of a workflow's steps.
func (js *Jobs) Failures(ctx context.Context, c Caller, name string) (api.Failures, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return api.Failures{}, err
	}
	parts := []store.Step{{Job: *j}}
	if j.IsWorkflow {
		if parts, err = js.store.Steps(ctx, j.Job); err != nil {
			return api.Failures{}, err
		}
	}
	failures := api.Failures{Job: js.describeJob(j), Groups: []api.Failure{}}
	for i := range parts {
		part := &parts[i].Job
		groups, err := js.failuresOf(ctx, part, mostFailureGroups-len(failures.Groups))
		if err != nil {
			return api.Failures{}, err
		}
		others := part.Failed
		for _, group := range groups {
			if j.IsWorkflow {
				group.Step, group.StepName = part.Job, part.Name
			}
			failures.Groups, others = append(failures.Groups, group), others-group.Count
		}
		failures.OtherTasks += max(others, 0) // more may have failed since the job was read
	}
	slices.SortStableFunc(failures.Groups, func(a, b api.Failure) int { return cmp.Compare(b.Count, a.Count) })
	return failures, nil
}

func (js *Jobs) failuresOf(ctx context.Context, j *store.Job, limit int) (groups []api.Failure, err error) {
	if j.Failed == 0 || limit == 0 {
		return nil, nil
	}
	spec, err := js.store.Brief(ctx, j)
	if err != nil {
		return nil, err
	}
	found, err := js.store.Failures(ctx, j, spec.Array, limit)
	for i := range found {
		f := &found[i]
		first := describe.Attempt(&f.First, spec.Needs, js.federation)
		groups = append(groups, api.Failure{
			Key: f.Number, Count: f.Count, Tasks: f.Tasks.String(), Unlisted: max(f.Count-f.Listed, 0),
			ExitCode: first.ExitCode, Reason: first.Reason, Passed: first.Passed, LastLine: first.LastLine, First: first,
		})
	}
	return groups, err
}

// Stats sums up what a job's tasks have used, and suggests what to ask for.
func (js *Jobs) Stats(ctx context.Context, c Caller, name string) (api.Stats, error) {
	j, spec, err := js.findWithTasks(ctx, c, name)
	if err != nil {
		return api.Stats{}, err
	}
	measures, err := js.store.Measures(ctx, j)
	stats := describe.Stats(&measures, &spec)
	stats.Job = js.describeJob(j)
	return stats, err
}

// findWithTasks returns a job that is no workflow, with its brief.
func (js *Jobs) findWithTasks(ctx context.Context, c Caller, name string) (*store.Job, job.Spec, error) {
	j, err := js.find.job(ctx, c, name)
	if err != nil {
		return nil, job.Spec{}, err
	} else if j.IsWorkflow {
		return nil, job.Spec{}, Refuse(api.CodeBadRequest, "job %s is a workflow; name one of its steps, as in %[1]s.NAME", j.Job)
	}
	spec, err := js.store.Brief(ctx, j)
	return j, spec, err
}
