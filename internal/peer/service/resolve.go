package service

import (
	"context"
	"errors"

	"forage/api"
	"forage/internal/files"
	"forage/job"
)

// resolver looks up the data and the earlier jobs that one plan names, with the rights of one caller.
type resolver struct {
	data   *Data
	find   *finder
	caller Caller
	plan   *plan
	// isPreview says that the uploads are still to come, so the sizes that the caller gives for them are believed.
	isPreview bool
	// The steps of a workflow name the same things again and again, so each is looked up once.
	inputs map[string]job.Input
	jobs   map[job.ID]job.ID
}

// resolve replaces the names in a plan with CIDs and real IDs, and refuses whatever the caller may not use.
func (s *Submissions) resolve(ctx context.Context, c Caller, p *plan, isPreview bool) error {
	r := &resolver{
		data: s.data, find: s.find, caller: c, plan: p, isPreview: isPreview, inputs: map[string]job.Input{}, jobs: map[job.ID]job.ID{},
	}
	for _, j := range p.sorted {
		if err := r.resolveSpec(ctx, &j.Spec); err != nil {
			return p.about(j, err)
		}
	}
	return nil
}

func (r *resolver) resolveSpec(ctx context.Context, spec *job.Spec) error {
	for i := range spec.Inputs {
		if err := r.resolveInput(ctx, &spec.Inputs[i]); err != nil {
			return err
		}
	}
	for _, awaited := range [...][]job.ID{spec.After, spec.AfterAny, spec.AfterFailure} {
		for i := range awaited {
			if err := r.resolveJob(ctx, &awaited[i], false); err != nil {
				return err
			}
		}
	}
	for _, id := range spec.AfterFailure {
		if !spec.Accepts(id, job.Failed) {
			return Refuse(api.CodeBadJob, "the job awaits both the success and the failure of job %s; use --after-any for either", id)
		} else if r.plan.isWorkflow() && r.plan.byID[id] != nil {
			return Refuse(api.CodeBadJob, "a step cannot await the failure of another, since the workflow could then never succeed; "+
				"use after_any, or submit it apart with --after-failure")
		}
	}
	return nil
}

// resolveJob gives a job that is awaited its real ID. With forOutputs, the job's outputs are wanted too.
func (r *resolver) resolveJob(ctx context.Context, name *job.ID, forOutputs bool) error {
	if r.plan.isWorkflow() && r.plan.byID[*name] != nil {
		return nil
	}
	if r.jobs[*name] == "" || forOutputs {
		j, isOwn, err := r.find.jobOrOwn(ctx, r.caller, string(*name))
		switch {
		case err != nil:
			return err
		case isOwn && forOutputs:
			return Refuse(api.CodeNotForTasks, "a task may await its own job, but not take its outputs")
		case j.IsWorkflow && forOutputs:
			return Refuse(api.CodeBadJob, "job %s is a workflow and has no outputs of its own; name a step, as in %[1]s.NAME", j.Job)
		}
		r.jobs[*name], r.plan.awaited = j.Job, append(r.plan.awaited, j.Job)
	}
	*name = r.jobs[*name]
	return nil
}

// resolveInput gives an input its CID and its size, and notes whether this site lacks it.
func (r *resolver) resolveInput(ctx context.Context, input *job.Input) error {
	if input.From != "" {
		if input.CID != "" || len(input.PerTask) > 0 {
			return Refuse(api.CodeBadJob, "the input %.200q is the outputs of job %s, and so takes no CID", input.Path, input.From)
		}
		return r.resolveJob(ctx, &input.From, true)
	}
	givenSize := input.Size
	if len(input.PerTask) == 0 {
		found, err := r.lookUp(ctx, input.CID, givenSize)
		input.CID, input.Size, input.Away = found.CID, found.Size, found.Away
		return err
	}
	input.Size, input.Away = 0, false
	for task, ref := range input.PerTask {
		found, err := r.lookUp(ctx, ref, givenSize)
		if err != nil {
			return err
		} else if found.Away {
			return Refuse(api.CodeBadJob,
				"the input %s of one task is not at this site; upload it first, or bring it with `forage data pin`", ref)
		}
		input.PerTask[task], input.Size = found.CID, max(input.Size, found.Size)
	}
	return nil
}

func (r *resolver) lookUp(ctx context.Context, ref string, givenSize int64) (job.Input, error) {
	if r.isPreview && givenSize > 0 && files.CheckCID(ref) == nil {
		return job.Input{CID: ref, Size: givenSize}, nil
	}
	if found, known := r.inputs[ref]; known {
		return found, nil
	}
	found, err := r.data.asInput(ctx, r.caller, ref)
	if err == nil {
		r.inputs[ref] = found
	}
	return found, err
}

// asInput finds the file that a CID or a name stands for, and refuses one that the caller may not read.
func (d *Data) asInput(ctx context.Context, c Caller, ref string) (job.Input, error) {
	input := job.Input{CID: ref}
	if files.CheckCID(ref) != nil || c.keptFor != "" {
		data, err := d.lookUpToRead(ctx, c, ref)
		if err != nil {
			return job.Input{}, err
		}
		input.CID = data.CID
	}
	readable, err := d.curator.MayRead(ctx, c.user, input.CID)
	if err != nil {
		return job.Input{}, err
	}
	here := d.cache.Has(input.CID)
	if !readable || !here {
		// If no site seems to have the file, then the job waits for it. The right to it is checked once a site has it.
		found, err := d.curator.Survey(ctx, c.user, input.CID)
		switch {
		case err != nil && !readable && (here || errors.Is(err, files.ErrRefused)):
			return job.Input{}, d.unavailable(c.user, input.CID, err)
		case len(found) > 0:
			input.Size = found[0].Size
		case !here && d.curator.HasUploaded(c.user, input.CID):
			return job.Input{}, Refuse(api.CodeUploadExpired, "the upload %s has left the cache since it came; "+
				"submit again, and store large inputs first with `forage data put`", input.CID)
		}
	}
	input.Away = !here
	if here {
		input.Size = d.cache.Size(input.CID)
	}
	return input, nil
}
