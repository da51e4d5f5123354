package native

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/sweep"
	"forage/job"
)

func (r *reader) inputs(j *draft.Job, s *settings) error {
	for _, source := range s.Inputs {
		sources := []string{source}
		if strings.ContainsAny(source, "*?[") && !j.Varies(source) && !strings.Contains(source, "://") {
			sources, _ = sweep.Glob(r.folder, source)
			if len(sources) == 0 {
				return r.at("inputs").Errorf("no file matches %q; check the pattern", source)
			}
			for i, match := range sources {
				sources[i] = r.plan.Abs(match)
			}
		}
		for _, source := range sources {
			if err := r.plan.AddInput(j, r.at("inputs"), r.folder, source); err != nil {
				return err
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.Data)) {
		j.Inputs = append(j.Inputs, job.Input{Path: path, CID: s.Data[path]})
	}
	return nil
}

// destinations adds the URLs that the job's outputs go to.
func (r *reader) destinations(j *draft.Job, s *settings) (err error) {
	switch at := r.at("to"); {
	case draft.IsURL(s.Folder):
		return r.at("folder").Errorf("folder takes a path; write to in its place, which takes a URL")
	case s.To == "":
	case s.Folder != "":
		return at.Errorf("to and folder both say where the outputs go; keep one")
	case r.sharesURL:
		err = r.plan.AddStepsURL(j, at, s.To)
	default:
		err = r.plan.AddURLOutput(j, at, "", s.To)
	}
	for _, path := range slices.Sorted(maps.Keys(s.Destinations)) {
		err = cmp.Or(err, r.plan.AddURLOutput(j, r.at("destinations"), path, s.Destinations[path]))
	}
	return err
}

// awaitJobs adds the earlier jobs that a job or a whole workflow waits for.
func (r *reader) awaitJobs(spec *job.Spec, s *settings) error {
	for _, list := range [...]struct {
		key   string
		names []string
		ids   *[]job.ID
	}{
		{"after", s.After, &spec.After},
		{"after_any", s.AfterAny, &spec.AfterAny},
		{"after_failure", s.AfterFailure, &spec.AfterFailure},
	} {
		for _, name := range list.names {
			id, err := draft.JobID(name)
			if err != nil {
				return r.at(list.key).Wrap(err)
			}
			*list.ids = append(*list.ids, id)
		}
	}
	return nil
}

// await adds what a job waits for. A step names other steps.
func (r *reader) await(j *draft.Job, s *settings) error {
	if r.step == "" {
		return r.awaitJobs(&j.Spec, s)
	} else if len(s.AfterFailure) > 0 {
		return r.at("after_failure").Errorf("a step cannot await the failure of another, " +
			"since the workflow could then never succeed; " +
			"use after_any, or submit it apart with --after-failure")
	}
	for _, name := range s.After {
		j.Links = append(j.Links, draft.Link{At: r.at("after"), Step: name})
	}
	for _, name := range s.AfterAny {
		j.Links = append(j.Links, draft.Link{At: r.at("after_any"), Step: name, AnyEnd: true})
	}
	return nil
}

// links adds the steps and earlier jobs that the job takes outputs from.
func (r *reader) links(j *draft.Job, s *settings) error {
	for _, from := range s.From {
		at, path := r.at("from"), cmp.Or(from.Path, ".")
		layout, known := layouts[from.Layout]
		switch {
		case !known:
			return at.Errorf("%q is not a layout; use by-index, flat or same-task", from.Layout)
		case (from.Step == "") == (from.Job == ""):
			return at.Errorf(`each entry of from names either a step or a job, like { step = "split", path = "parts" }`)
		case from.Step != "":
			j.Links = append(j.Links, draft.Link{At: at, Step: from.Step, Path: path, Layout: layout})
		default:
			id, err := draft.JobID(from.Job)
			if err != nil {
				return at.Wrap(err)
			}
			j.Inputs = append(j.Inputs, job.Input{Path: path, From: id, Layout: layout})
		}
	}
	return nil
}

var layouts = map[string]job.Layout{"": job.ByIndex, "by-index": job.ByIndex, "flat": job.Flat, "same-task": job.SameTask}

func (r *reader) command(j *draft.Job, s *settings) error {
	switch {
	case s.Shell != "" && (s.Command != nil || s.Programs != nil):
		return r.at("shell").Errorf("shell takes the place of command and programs; keep one")
	case s.Shell != "":
		j.Command = []string{"bash", "-e", "-c", s.Shell}
	case len(s.Command) == 0:
		return j.At.Errorf(`there is no command; add one like command = ["./fit", "data.csv"], or shell = "sort in > out"`)
	default:
		j.Command = slices.Clone(s.Command)
	}
	for _, platform := range slices.Sorted(maps.Keys(s.Programs)) {
		program, err := draft.Platform(platform, s.Programs[platform])
		if err != nil {
			return r.at("programs").Wrap(err)
		}
		j.Programs = append(j.Programs, program)
	}
	if err := r.plan.AddPrograms(j, r.at("command"), r.folder); err != nil {
		return err
	}
	if len(s.Modules) > 0 {
		return r.load(j, s)
	}
	return nil
}

// load wraps the command in a shell that first loads the job's modules.
func (r *reader) load(j *draft.Job, s *settings) error {
	line := "module load"
	for _, name := range s.Modules {
		quoted, err := syntax.Quote(name, syntax.LangBash)
		if err != nil || len(j.Programs) > 0 {
			return r.at("modules").Errorf("the module %q cannot be loaded for this job; load it in a script", name)
		}
		line += " " + quoted
	}
	if s.Shell != "" {
		j.Command[len(j.Command)-1] = line + "; " + s.Shell
	} else {
		j.Command = append([]string{"bash", "-e", "-c", line + `; exec "$@"`, "bash"}, j.Command...)
	}
	return nil
}
