package jobfile

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/job"
)

// ErrNothingToRefresh is returned for a job that has taken no copy of its submitter's files.
var ErrNothingToRefresh = errors.New("the job has no copy of your files that could be read again")

// source says where an input has come from, so that Refresh can read it again. It returns "" if no one path does.
func (b *Builder) source(j *draft.Job, send draft.Send) (string, job.Role) {
	b.homeOffers() // which finds out whether the peer is old
	if b.oldPeer { // it refuses fields that it does not know
		return "", job.PlainRole
	}
	switch {
	case send.Text != "" && send.Source == "":
	case send.Text != "":
		return b.plan.Abs(send.Source), job.ScriptRole
	case send.Image:
		return b.plan.Abs(send.Source), job.ImageRole
	case send.Program:
		return b.plan.Abs(send.Source), job.ProgramRole
	case send.PerTask == nil:
		return b.plan.Abs(send.Source), job.PlainRole
	case slices.EqualFunc(send.PerTask, j.ForTasks(send.Path), func(a, c string) bool { return b.plan.Abs(a) == b.plan.Abs(c) }):
		return b.plan.Abs(send.Path), job.PlainRole
	}
	return "", job.PlainRole
}

// Refresh scans a submitted job's folder, script and input files as they are now. The spec must be whole. The warnings are in
// the plan.
func (b *Builder) Refresh(ctx context.Context, plan *draft.Plan, spec *job.Spec) (*job.Refresh, error) {
	if !slices.ContainsFunc(spec.Inputs, job.Input.Refreshable) {
		return nil, ErrNothingToRefresh
	}
	if spec.Confined && spec.Parent != "" && !b.InTask { // its lender could have named any file or URL of the owner's
		return nil, errors.New("a task at another site has submitted the job, so its files are not yours to read again; " +
			"leave out --refresh")
	}
	b.plan = plan
	refresh, j := &job.Refresh{CopiedAt: time.Now().UnixMilli()}, draft.NewJob(draft.Place{})
	j.Spec, j.Needed = *spec, map[string]bool{}
	for _, input := range spec.Inputs {
		if input.Source == "" {
			continue
		}
		send := draft.Send{Source: input.Source, Path: input.Path}
		send.Program, send.Image = input.Role == job.ProgramRole, input.Role == job.ImageRole
		if input.Role == job.ScriptRole {
			var err error
			if send.Text, err = scriptText(spec, input.Source); err != nil {
				return nil, err
			}
		}
		j.Sends = append(j.Sends, send)
	}
	if spec.Origin != nil {
		j.Origin = new(*spec.Origin)
		if slices.ContainsFunc(spec.Inputs, func(input job.Input) bool { return input.Part }) {
			parts, err := b.snapshot(ctx, j)
			if err != nil {
				return nil, err
			}
			refresh.Inputs = parts
		}
		refresh.Linked = j.Origin.Linked
	}
	for _, send := range j.Sends {
		input, err := b.input(ctx, j, send)
		if err != nil {
			return nil, err
		}
		refresh.Inputs = append(refresh.Inputs, input)
	}
	return refresh, nil
}

// scriptText returns what a submit would now send of a script. Its directives are not applied.
func scriptText(spec *job.Spec, path string) (string, error) {
	file, err := draft.Open(path)
	if err != nil {
		return "", err
	}
	plan, err := draft.NewPlan()
	if err != nil {
		return "", err
	}
	plan.Folder = cmp.Or(spec.Folder, filepath.Dir(path))
	if spec.Origin != nil {
		plan.Folder = spec.Origin.Folder
	}
	if err := Read(plan, file, cmp.Or(string(spec.Dialect), script.Plain)); err != nil {
		return "", err
	}
	return plan.Jobs[0].Sends[0].Text, nil
}
