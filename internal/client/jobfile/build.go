package jobfile

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/internal/client/jobfile/sweep"
	"forage/internal/client/userfiles"
	"forage/internal/site/jobdefaults"
	"forage/job"
)

// Builder turns a plan into a submission.
type Builder struct {
	// Sites lists the federation. It is called only for a job that uses absolute paths.
	Sites func() ([]api.Site, error)
	// Earlier looks up a job that a script waits for.
	Earlier func(job.ID) (api.Details, error)
	// Mounts asks the site what the user's jobs can take along. It may be nil.
	Mounts func() (api.Mounts, error)
	// InTask says that the submitter is a running task, and Remote that it reaches the site through --via.
	InTask, Remote bool
	// OtherHome is given the home that a plan names, or "". It returns the other site that is to keep the jobs, or "". It may
	// be nil.
	OtherHome func(named string) (string, error)
	// HomeSees reports whether the job's home has the same folder as this machine, which it may not under --via.
	HomeSees func(folder string) bool
	// FolderLimit is the most bytes that a script may take along. If it is 0, the default applies.
	FolderLimit int64
	// Anywhere lets a script travel, whatever it seems to need.
	Anywhere bool
	// ReusesSizes takes the size of a mount from a recent command, for a program that submits many jobs one by one.
	ReusesSizes bool
	// SealsSecrets makes a secret of each variable that looks like one, for a submitter that has no --secret.
	SealsSecrets bool
	// Inputs collects the scanned files, which the caller uploads.
	Inputs userfiles.Inputs
	// Servers fetches URLs and images. Without it no server is contacted, and those inputs get stand-ins, as for a dry run.
	Servers *userfiles.Servers

	plan *draft.Plan
	// keeper is the answer of OtherHome.
	keeper string
	// homeFolders remembers the answers of HomeSees.
	homeFolders map[string]bool
	// offers remembers the answer of Mounts, and oldPeer says that the peer is from before mounts.
	offers  *api.Mounts
	oldPeer bool
	// sizes has the mounts that have been measured.
	sizes map[string]int64
}

// InvalidError is the error for a job that no peer would accept.
type InvalidError struct{ error }

// Build scans the plan's files, each once, and checks its jobs as far as that is possible without a peer.
func (b *Builder) Build(ctx context.Context, plan *draft.Plan) (*api.Submission, error) {
	b.plan, b.homeFolders, b.sizes = plan, map[string]bool{}, map[string]int64{}
	if n := len(plan.Jobs); n > draft.MaxSteps {
		return nil, fmt.Errorf("there are %d steps and the limit is %d; make arrays of those that are alike", n, draft.MaxSteps)
	}
	if err := resolveLinks(plan.Jobs); err != nil {
		return nil, err
	}
	if err := b.chooseHome(); err != nil {
		return nil, err
	}
	began := time.Now()
	steps := make([]api.Submission, len(plan.Jobs))
	for i, j := range plan.Jobs {
		if err := b.finish(ctx, j); err != nil {
			return nil, err
		}
		if j.Folder != "" {
			j.CopiedAt = began.UnixMilli()
		}
		secrets, err := b.takeSecrets(j)
		if err != nil {
			return nil, InvalidError{err}
		}
		steps[i] = api.Submission{Spec: j.Spec, ID: j.ID, HoldForSite: j.HoldForSite, Home: b.keeper, SecretValues: secrets}
		spec := WithDefaults(j.Spec)
		if err := cmp.Or(spec.Validate(), apiwire.CheckText(&spec)); err != nil {
			return nil, InvalidError{j.At.Wrap(err)}
		}
	}
	if plan.Workflow == nil {
		return &steps[0], nil
	}
	return &api.Submission{Spec: *plan.Workflow, Steps: steps, Home: b.keeper}, nil
}

func (b *Builder) chooseHome() (err error) {
	b.keeper = b.plan.Home
	if b.OtherHome != nil {
		b.keeper, err = b.OtherHome(b.plan.Home)
	}
	if b.keeper != "" {
		b.plan.Note("%s is to be the job's home, so that it can run while this site is off", b.keeper)
	}
	return err
}

// WithDefaults fills in the defaults that a site would, if its admin had changed none.
func WithDefaults(spec job.Spec) job.Spec {
	jobdefaults.BuiltIn().Fill(&spec)
	return spec
}

// resolveLinks replaces the names by which steps refer to each other with their IDs.
func resolveLinks(steps []*draft.Job) error {
	_, byName, err := draft.Order(steps)
	if err != nil {
		return err
	}
	for _, step := range steps {
		for _, link := range step.Links {
			other := steps[byName[link.Step]]
			switch {
			case link.AnyEnd:
				step.AfterAny = append(step.AfterAny, other.ID)
			case link.Path == "":
				step.After = append(step.After, other.ID)
			case !other.HasOutputs():
				return link.At.Errorf("%s takes the outputs of %s, which returns none; declare its outputs, or only wait for it",
					step.Name, other.Name)
			default:
				step.Inputs = append(step.Inputs, job.Input{Path: link.Path, From: other.ID, Layout: link.Layout})
			}
		}
	}
	return nil
}

// finish completes one job, after the reader and the flags have set all that they will.
func (b *Builder) finish(ctx context.Context, j *draft.Job) error {
	if j.Table != nil && len(j.Table.Rows) != j.Array.Count() {
		return InvalidError{j.At.Errorf("the job has values for %d tasks and an array of %d; leave out the array",
			len(j.Table.Rows), j.Array.Count())}
	}
	if len(j.Reach) > 0 && b.Remote {
		b.plan.Warn(j.At, "--reach leads to the machine of the site's peer, and not to this one; `ssh -R` can lead on from there")
	}
	if !j.Folded {
		if err := sweep.KeepAsData(b.plan, j); err != nil {
			return InvalidError{err}
		}
	}
	declareTargets(j)
	if err := b.chooseMounts(j); err != nil {
		return err
	}
	if b.plan.Format == "" && j.Container.Text == "" && j.Nodes <= 1 && !j.InPlace {
		findCommandsEnvironments(j)
	}
	if j.Finalize != nil {
		if err := j.Finalize(); err != nil {
			return err
		}
	}
	if err := refuseStrayURLs(j); err != nil {
		return InvalidError{err}
	}
	if j.Memory == 0 && j.MemoryPerCore > 0 {
		j.Memory = j.MemoryPerCore * int64(WithDefaults(j.Spec).Cores)
	}
	if j.Memory == 0 && j.LeastMemory > 0 && j.LeastMemory > WithDefaults(j.Spec).Memory {
		j.Memory = j.LeastMemory
	}
	for _, name := range j.Withheld {
		if flag := "--env"; !j.HasVariable(name.Text) {
			if script.IsSecret(name.Text, os.Getenv(name.Text)) {
				flag = "--secret"
			}
			b.plan.Warn(name.At, "the script reads $%s, but your value of it stays here; to send it with the job, add %s %[1]s",
				name.Text, flag)
		}
	}
	if err := b.decidePlace(ctx, j); err != nil {
		return err
	}
	if err := b.addDestinations(ctx, j); err != nil {
		return err
	}
	if err := b.addImage(ctx, j); err != nil {
		return err
	}
	var platforms []string
	for _, program := range j.Programs {
		platforms = append(platforms, fmt.Sprintf("os == %q && arch == %q", program.OS, program.Arch))
	}
	j.Need(strings.Join(platforms, " || "))
	j.Require = draft.All(append([]string{j.Require}, j.Conditions...)...)
	if err := wrapCommand(j); err != nil {
		return err
	}
	if err := b.scan(ctx, j); err != nil {
		return err
	}
	return b.completeWorld(ctx, j)
}

// wrapCommand runs the command inside a shell script that makes the job's Aliases before it, and does its Renames
// after it. The script gets the file names as arguments, so that no name is read as code.
func wrapCommand(j *draft.Job) error {
	if len(j.Aliases)+len(j.Renames) == 0 {
		return nil
	}
	if len(j.Programs) > 0 {
		return j.At.Errorf("files cannot be renamed for a job with a program for each platform; have the program use their final names")
	}
	var before, after string
	var names []string
	// pair adds two names to the shell's arguments, and returns the words that expand to them.
	pair := func(move draft.Move) (from, to string) {
		names = append(names, move.From, move.To)
		return `"${` + strconv.Itoa(len(names)-1) + `}"`, `"${` + strconv.Itoa(len(names)) + `}"`
	}
	for _, alias := range j.Aliases {
		from, to := pair(alias)
		before += fmt.Sprintf(`mkdir -p -- "$(dirname -- %[2]s)" && ln -sfn -- "$PWD"/%[1]s %[2]s; `, from, to)
		after += fmt.Sprintf(`[ -L %s ] && rm -- %[1]s; `, to)
	}
	for _, rename := range j.Renames {
		from, to := pair(rename)
		after += fmt.Sprintf(`[ -e %s ] && mkdir -p -- "$(dirname -- %s)" && mv -f -- %[1]s %[2]s; `, from, to)
	}
	script := fmt.Sprintf(`%s(shift %d; exec "$@"); code=$?; %sexit $code`, before, len(names), after)
	j.Name = WithDefaults(j.Spec).Name
	j.Command = slices.Concat([]string{"sh", "-c", script, "sh"}, names, j.Command)
	return nil
}
