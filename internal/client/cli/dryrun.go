package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/words"
	"forage/job"
)

// maxStepsShown keeps the text of a dry run readable. Its JSON has all steps.
const maxStepsShown = 20

type dryRunReport struct {
	Format   string          `json:"format,omitempty"`
	Jobs     []understoodJob `json:"jobs"`
	Warnings []string        `json:"warnings"`
	Notes    []string        `json:"notes,omitempty"`
}

// understoodJob is how `forage submit --dry-run --json` shows one job.
type understoodJob struct {
	Name    string   `json:"name"`
	Command []string `json:"command"`
	job.Resources
	Nodes       int      `json:"nodes"`
	NTasks      int      `json:"ntasks,omitempty"`
	TimeSeconds float64  `json:"time_seconds"`
	Count       int      `json:"count"`
	Array       string   `json:"array,omitempty"`
	AtOnce      int      `json:"at_once,omitempty"`
	Env         []string `json:"env"`
	Inputs      []string `json:"inputs"`
	Outputs     []string `json:"outputs"`
	job.Launch
	Folder  string `json:"folder,omitempty"`
	InPlace bool   `json:"in_place"`
	// Downloads has the URL of each input that comes from a server or a registry, by its path.
	Downloads    map[string]string `json:"downloads,omitempty"`
	Destinations []job.Destination `json:"destinations,omitempty"`
	// Mounts are those that the user has given or allowed, and Environments the paths of those that go along unasked.
	Mounts       []understoodMount `json:"mounts"`
	Environments []string          `json:"environments"`
	// System is "home" or "lender", or is left out if that depends on the lender. SystemPaths are what it may read of the home's.
	System      job.System `json:"system,omitempty"`
	SystemPaths []string   `json:"system_paths,omitempty"`
	// After has the names of steps, and the IDs of other jobs. AfterAny and AfterFailure repeat those that need not succeed.
	After        []string           `json:"after,omitempty"`
	AfterAny     []job.ID           `json:"after_any,omitempty"`
	AfterFailure []job.ID           `json:"after_failure,omitempty"`
	Hold         bool               `json:"hold,omitempty"`
	BeginAt      int64              `json:"begin_at_ms,omitempty"`
	MaxMemory    int64              `json:"max_memory_bytes,omitempty"`
	Priority     int                `json:"priority,omitempty"`
	Retries      int                `json:"retries,omitempty"`
	NoRerun      bool               `json:"no_rerun,omitempty"`
	Checkpoint   *job.Checkpointing `json:"checkpoint,omitempty"`
	Notify       *job.Notify        `json:"notify,omitempty"`
	Table        *job.Table         `json:"table,omitempty"`
	Require      string             `json:"require"`
	Rank         string             `json:"rank"`
	OnlyAt       []string           `json:"only_at,omitempty"`
	Sites        []api.Verdict      `json:"sites"`
}

type understoodMount struct {
	Path     string   `json:"path"`
	Writable bool     `json:"writable"`
	Sites    []string `json:"sites,omitempty"`
}

func (a *app) dryRun(ctx context.Context, client *api.Client, plan *draft.Plan, submission *api.Submission) error {
	previews, warnings, refusal, err := a.preview(ctx, client, submission)
	if err != nil {
		return err
	}
	names := map[job.ID]string{}
	for _, step := range submission.Steps {
		names[step.ID] = step.Name
	}
	report := dryRunReport{Format: plan.Format, Notes: plan.Notes, Warnings: orEmpty(slices.Concat(plan.Warnings, warnings))}
	for i := range previews {
		report.Jobs = append(report.Jobs, understand(&previews[i], names))
	}
	return errors.Join(a.Result(report, func() {
		for i := range previews[:min(len(previews), maxStepsShown)] {
			if i > 0 {
				fmt.Fprintln(a.Stdout)
			}
			a.printPreview(&previews[i], names)
		}
		if more := len(previews) - maxStepsShown; more > 0 {
			fmt.Fprintf(a.Stdout, "\nand %s; --json shows all\n", words.Count(more, "more step"))
		}
		a.Warn(report.Warnings)
		a.sayWhatLeaves(plan)
	}), refusal)
}

// preview asks the peer what would become of each job. It also returns the refusal that a submit would get for a job that fits no
// site. Without a peer it returns the jobs with the usual defaults, and a warning.
func (a *app) preview(
	ctx context.Context, client *api.Client, submission *api.Submission,
) (previews []api.Preview, warnings []string, refusal, err error) {
	preview, err := client.Preview(ctx, submission)
	if unfit, refused := errors.AsType[*api.Error](err); refused && unfit.Code == api.CodeNoSiteFits {
		// HoldForSite makes the peer say how each site falls short.
		refusal, submission.HoldForSite = err, true
		preview, err = client.Preview(ctx, submission)
		preview.Warnings = slices.DeleteFunc(preview.Warnings, func(w string) bool {
			return strings.HasSuffix(w, "waits for one that can")
		})
	}
	if errors.Is(err, api.ErrUnreachable) {
		preview = api.Preview{Spec: jobfile.WithDefaults(submission.Spec)}
		for i := range submission.Steps {
			preview.Steps = append(preview.Steps, api.Preview{Spec: jobfile.WithDefaults(submission.Steps[i].Spec)})
		}
		const unchecked = "no site or expression was checked, and the defaults are the usual ones: "
		preview.Warnings = []string{unchecked + a.explain(err).Error()}
		err = nil
	}
	if len(preview.Steps) == 0 {
		return []api.Preview{preview}, preview.Warnings, refusal, err
	}
	return preview.Steps, preview.Warnings, refusal, err
}

func understand(preview *api.Preview, names map[job.ID]string) understoodJob {
	spec := &preview.Spec
	u := understoodJob{
		Name: spec.Name, Command: spec.Command, Resources: spec.Resources,
		Nodes: spec.Nodes, NTasks: spec.NTasks, TimeSeconds: spec.Time.Seconds(),
		Count: spec.Array.Count(), Array: spec.Array.String(), AtOnce: spec.AtOnce, Table: spec.Table,
		Env: orEmpty(spec.Env), Inputs: inputPaths(spec), Outputs: orEmpty(spec.Outputs), Launch: spec.Launch,
		Folder: spec.Folder, InPlace: spec.InPlace,
		Priority: spec.Priority, Retries: spec.Retries, NoRerun: spec.NoRerun, Checkpoint: spec.Checkpoint, Notify: spec.Notify,
		Require: spec.Require, Rank: spec.Rank, OnlyAt: spec.Sites, Sites: orEmpty(preview.Sites),
	}
	u.Downloads, u.Destinations = map[string]string{}, spec.Destinations
	for _, input := range spec.Inputs {
		if input.URL != "" {
			u.Downloads[input.Path] = input.URL
		}
	}
	u.Mounts, u.Environments, u.System = []understoodMount{}, []string{}, spec.System
	for _, m := range spec.AllMounts() {
		switch m.Kind {
		case job.EnvironmentMount:
			u.Environments = append(u.Environments, m.Path)
		case job.SystemMount:
			u.SystemPaths = append(u.SystemPaths, m.Path)
		default:
			u.Mounts = append(u.Mounts, understoodMount{m.Path, m.Writable, m.Sites})
		}
	}
	for _, id := range spec.Awaits() {
		u.After = append(u.After, string(named(id, names)))
	}
	slices.Sort(u.After)
	for _, id := range spec.AfterAny {
		u.AfterAny = append(u.AfterAny, named(id, names))
	}
	u.AfterFailure, u.Hold, u.BeginAt, u.MaxMemory = spec.AfterFailure, spec.Hold, spec.BeginAt, spec.MaxMemory
	return u
}

// named returns a step's name in place of its ID. The ID of any other job stays as it is.
func named(id job.ID, names map[job.ID]string) job.ID {
	if name, isStep := names[id]; isStep {
		return job.ID(name)
	}
	return id
}

func (a *app) printPreview(preview *api.Preview, names map[job.ID]string) {
	spec := &preview.Spec
	// The steps' IDs would mean nothing, since nothing is submitted.
	for _, awaited := range [...][]job.ID{spec.After, spec.AfterAny} {
		for i, id := range awaited {
			awaited[i] = named(id, names)
		}
	}
	spec.Stdout, spec.Stderr = draft.ShowLog(spec.Stdout, "NUMBER", "NUMBER"), draft.ShowLog(spec.Stderr, "NUMBER", "NUMBER")
	for i, input := range spec.Inputs {
		spec.Inputs[i].From = named(input.From, names)
	}
	fields := a.Table()
	fields.Field("Name", spec.Name)
	describeSpec(fields, spec)
	if spec.Table != nil {
		first := spec.Task(spec.Array.Index(0))
		fields.Field("First task", console.ShellWords(first.Command))
	}
	fields.Print()
	a.printVerdicts(preview.Sites)
}
