package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

// finder finds the job that a caller names. Every use case of a job starts here, so this is where it is decided who
// may see and steer which job: its owner and the admin, and a foreign task only what its own job has submitted.
type finder struct {
	*thisSite
	store *store.Store
}

// job returns the job with a name. The name is an ID, a number, "last" for the caller's newest job, or WORKFLOW.STEP.
func (f *finder) job(ctx context.Context, c Caller, name string) (*store.Job, error) {
	id, stepName, isStep := strings.Cut(name, ".")
	j, err := f.byID(ctx, c, id)
	if err != nil || !isStep {
		return j, err
	}
	step, err := f.store.Step(ctx, j.Job, stepName)
	if errors.Is(err, store.ErrNoJob) {
		err = Refuse(api.CodeNoSuchJob,
			"job %s has no step %q; `forage show %[1]s` lists a workflow's steps, and --task names an array's task", j.Job, stepName)
	}
	return &step, err
}

// jobOrOwn is like job, but also gives a foreign task its own job, and then reports that. The caller must not let the task see or
// steer the job's other tasks.
func (f *finder) jobOrOwn(ctx context.Context, c Caller, name string) (_ *store.Job, isOwn bool, err error) {
	if c.foreign() {
		if j, task, err := f.lookUp(ctx, c.nameHere(name)); err == nil && task == nil && j.Job == c.task.job {
			return &j, true, nil
		}
	}
	j, err := f.job(ctx, c, name)
	return j, false, err
}

func (f *finder) byID(ctx context.Context, c Caller, id string) (*store.Job, error) {
	switch {
	case c.foreign():
		return f.submittedBy(ctx, c, id)
	case id == "last":
		return f.newest(ctx, c)
	}
	j, task, err := f.lookUp(ctx, id)
	if errors.Is(err, store.ErrNoJob) && c.keptFor == "" {
		if sent, err := f.store.Sent(ctx, job.ID(id)); err == nil {
			return nil, Refuse(api.CodeNoSuchJob, "job %s is kept at %s, so a job that awaits it needs --home %[2]s too",
				id, f.federation.Name(sent.Keeper))
		}
	}
	switch {
	case errors.Is(err, store.ErrNoJob) && namesTask(id):
		whole, _, _ := strings.Cut(id, "_")
		return nil, Refuse(api.CodeNoSuchJob, "%s names one task, and this is about a whole job; name the job as %s", id, whole)
	case errors.Is(err, store.ErrNoJob):
		return nil, Refuse(api.CodeNoSuchJob,
			"site %s has no job %q; `forage jobs` lists yours. A job is known only at its home, until %s after its end",
			f.name, id, f.settings.Current().Jobs.KeepFor)
	case err == nil && j.Owner != c.user && !c.admin:
		return nil, Refuse(api.CodeForbidden,
			"job %s belongs to another user; only its owner or this site's admin may see or cancel it", id)
	case task != nil:
		return nil, Refuse(api.CodeNoSuchJob,
			"%s is the number of task %d of job %d; name the job as %[3]d, or that task as %[3]d_%[2]d where a command takes --task",
			id, *task, j.Seq)
	}
	return &j, err
}

// namesTask reports whether a name is like 57_3.
func namesTask(name string) bool {
	whole, index, _ := strings.Cut(name, "_")
	_, err := strconv.ParseUint(index, 10, 32)
	return whole != "" && err == nil
}

// causeOfEnd returns the job whose retry would bring an ended one back. It returns "" if no retry can, since the job awaits the
// failure of one that has succeeded.
func (f *finder) causeOfEnd(ctx context.Context, id job.ID) job.ID {
	j, err := f.store.Job(ctx, id)
	if err != nil || j.Blame == "" {
		return id
	} else if blamed, err := f.store.Job(ctx, j.Blame); err == nil && blamed.State == job.Succeeded {
		return ""
	}
	return j.Blame
}

// lookUp finds a job by its ID or its number. If the number is that of one of an array's later tasks, it also returns that
// task's index.
func (f *finder) lookUp(ctx context.Context, name string) (j store.Job, task *int, err error) {
	j, err = f.store.Job(ctx, job.ID(name))
	number, notNumber := strconv.ParseUint(name, 10, 63)
	if !errors.Is(err, store.ErrNoJob) || notNumber != nil {
		return j, nil, err
	}
	if j, err = f.store.JobAtOrBefore(ctx, int64(number)); err != nil || j.Seq == int64(number) {
		return j, nil, err
	}
	spec, err := f.store.Brief(ctx, &j)
	if position := int64(number) - j.Seq; err == nil && position < int64(spec.Numbers()) {
		return j, new(spec.Array.Index(int(position))), nil
	}
	return j, nil, cmp.Or(err, store.ErrNoJob)
}

// tasks returns a job's array, and the positions in it of a list of indexes. Those are nil if the list is empty.
func (f *finder) tasks(ctx context.Context, j *store.Job, indexes string) (job.Array, job.Positions, error) {
	spec, err := f.store.Brief(ctx, j)
	if err != nil || indexes == "" {
		return spec.Array, nil, err
	} else if j.IsWorkflow {
		return nil, nil, Refuse(api.CodeBadRequest, "job %s is a workflow; name one of its steps, as in %[1]s.NAME", j.Job)
	}
	wanted, err := job.ParseArray(indexes)
	if err != nil {
		return nil, nil, Refuse(api.CodeBadRequest, "%.300v", err)
	}
	chosen, err := spec.Array.Choose(wanted)
	if err != nil {
		return nil, nil, Refuse(api.CodeTooLarge, "%v", err)
	}
	for _, r := range wanted { // a range may span gaps in the array, but one that meets no task is a mistake
		if among, _ := spec.Array.Choose(job.Array{r}); r.Step == 1 && len(among) == 0 || len(chosen) == 0 {
			return nil, nil, checkTask(j, &spec, r.First)
		}
	}
	return spec.Array, chosen, nil
}

// newest passes over the jobs that pausing tasks have submitted, since those are only parts of what the user has.
func (f *finder) newest(ctx context.Context, c Caller) (*store.Job, error) {
	const laterPages = 100
	for filter := (store.Filter{Owner: c.user, Limit: 1}); ; filter.Limit = laterPages {
		page, err := f.store.Jobs(ctx, filter)
		if err != nil {
			return nil, err
		} else if len(page) == 0 {
			return nil, Refuse(api.CodeNoSuchJob, "%s has no job at this site yet; `forage submit` makes one", c.user)
		}
		for i := range page {
			if isPart, err := f.hasPausingParent(ctx, &page[i]); err != nil || !isPart {
				return &page[i], err
			}
		}
		filter.Before = page[len(page)-1].Seq
	}
}

func (f *finder) hasPausingParent(ctx context.Context, j *store.Job) (bool, error) {
	spec, err := f.store.Brief(ctx, j)
	if err != nil || spec.Parent == "" {
		return false, err
	}
	parent, err := f.store.Job(ctx, spec.Parent)
	if err == nil {
		spec, err = f.store.Brief(ctx, &parent)
	} else if errors.Is(err, store.ErrNoJob) {
		return false, nil
	}
	return spec.Pauses, err
}

// submittedBy returns a job that a foreign task's own job has submitted. Its refusal does not tell whether any other exists.
func (f *finder) submittedBy(ctx context.Context, c Caller, id string) (*store.Job, error) {
	j, task, err := f.lookUp(ctx, id)
	var spec job.Spec
	if err == nil && task == nil && j.Owner == c.user {
		spec, err = f.store.Brief(ctx, &j)
	}
	if errors.Is(err, store.ErrNoJob) || err == nil && spec.Parent != c.task.job {
		return nil, Refuse(api.CodeNotForTasks,
			"a task may name only the jobs that its own has submitted, by their IDs, and %q is none of those", id)
	}
	return &j, err
}

// checkTask refuses an index that a job does not have.
func checkTask(j *store.Job, spec *job.Spec, task int) error {
	switch _, has := spec.Array.Position(task); {
	case has:
		return nil
	case len(spec.Array) == 0:
		return Refuse(api.CodeNoSuchTask, "job %s is not an array; leave out --task", j.Job)
	}
	return Refuse(api.CodeNoSuchTask, "job %s has no task %d; its indexes are %v", j.Job, task, spec.Array)
}

// expiryWarning tells a user of a job whose outputs have not been fetched, in the last quarter of the time that it is kept.
func (f *finder) expiryWarning(ctx context.Context, user string) string {
	keepFor := f.settings.Current().Jobs.KeepFor.Duration
	j, err := f.store.OldestUnfetched(ctx, user, time.Now().Add(-keepFor/4*3))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("job %s has outputs that you have not fetched, and will be removed after %s; run `forage fetch %[1]s`",
		j.Job, j.EndedAt.Add(keepFor).Format(time.DateTime))
}
