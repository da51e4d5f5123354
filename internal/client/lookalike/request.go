package lookalike

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
	"forage/internal/client/userfiles"
	"forage/job"
)

// secretsVariable lists the variables that every job gets as secrets.
const secretsVariable = "FORAGE_SBATCH_SECRETS"

func standingSecrets() []string {
	return strings.FieldsFunc(os.Getenv(secretsVariable), func(r rune) bool { return r == ',' || r == ' ' })
}

// request is a job that sbatch, srun or salloc is asked for.
type request struct {
	*Site
	script *draft.File
	args   []string
	// options are those of the environment, and then those of the command line.
	options [2][]script.Option

	// These are set by prepare.
	plan       *draft.Plan
	left       map[string]script.Option
	submission *api.Submission
	inputs     *userfiles.Inputs
	// servers has the job's image until it is submitted. A command that ends sooner leaves that for the next to clear up.
	servers userfiles.Servers
	// awaitsParent says that the job cannot start before the task that submits it has ended.
	awaitsParent bool
}

// optionVariables has the options that a variable can give, by the end of its name.
var optionVariables = map[string]string{
	"ACCOUNT": "account", "PARTITION": "partition", "QOS": "qos", "TIMELIMIT": "time", "CONSTRAINT": "constraint", "GRES": "gres",
	"GPUS": "gpus", "GPUS_PER_NODE": "gpus-per-node", "MEM_PER_NODE": "mem", "MEM_PER_CPU": "mem-per-cpu", "EXPORT": "export",
	"JOB_NAME": "job-name", "OUTPUT": "output", "ERROR": "error", "ARRAY_INX": "array", "SIGNAL": "signal",
	"OPEN_MODE": "open-mode", "RESERVATION": "reservation", "CLUSTERS": "clusters",
}

// switchedOn is the value of a switch that is given without one. No argument can hold a NUL.
const switchedOn = "\x00"

// addOptions adds sbatch's options to a command line, except those that are listed. A variable such as SBATCH_ACCOUNT, whose
// name begins with the prefix, gives an option too.
func (r *request) addOptions(o *options, prefix, except string) {
	o.SetInterspersed(false)
	for _, form := range script.SbatchOptions() {
		if draft.OneOf(form.Name, except) || o.Lookup(form.Name) != nil {
			continue
		} else if form.Letter != "" && o.ShorthandLookup(form.Letter) != nil {
			form.Letter = ""
		}
		o.FuncP(form.Name, form.Letter, "", func(value string) error {
			r.options[1] = append(r.options[1], script.Option{Name: form.Name, Value: strings.TrimPrefix(value, switchedOn)})
			return nil
		})
		if form.IsSwitch {
			o.Lookup(form.Name).NoOptDefVal = switchedOn
		}
	}
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		if ending, found := strings.CutPrefix(name, prefix); found && optionVariables[ending] != "" && value != "" {
			r.options[0] = append(r.options[0], script.Option{Name: optionVariables[ending], Value: value})
		}
	}
}

func (r *request) has(option string) bool {
	_, has := r.left[option]
	return has
}

// prepare makes the submission. Before the job is built, it calls adjust.
func (r *request) prepare(ctx context.Context, adjust func(*draft.Job)) (err error) {
	if r.plan, err = draft.NewPlan(); err != nil {
		return err
	}
	submitFolder := r.plan.Folder
	left, err := script.ReadForSbatch(r.plan, r.script, r.options[:]...)
	if err != nil {
		return err
	}
	r.left = map[string]script.Option{}
	for _, option := range left {
		r.left[option.Name] = option
	}
	j := r.plan.Jobs[0]
	j.Command = append(j.Command, r.args...)
	j.Secrets = append(j.Secrets, standingSecrets()...)
	adjust(j)
	// The builder would go on without the standing mounts if the peer were away.
	mounts, err := ask(ctx, r.Site, r.Client.Mounts)
	if err == nil {
		err = r.place(ctx, j)
	}
	if err == nil && r.InTask {
		err = r.shareFolder(ctx, j)
	}
	if err != nil {
		return err
	}
	if j.SentFolder != submitFolder {
		j.Env = append(j.Env, "SLURM_SUBMIT_DIR="+submitFolder)
	}
	builder := r.NewBuilder()
	builder.ReusesSizes, builder.SealsSecrets = !r.InTask, true
	builder.Mounts, builder.Inputs.Meter, r.inputs = func() (api.Mounts, error) { return mounts, nil }, nil, &builder.Inputs
	if !r.has("test-only") {
		builder.Servers, r.servers.CacheLimit = &r.servers, builder.Inputs.CacheLimit
	}
	if r.submission, err = builder.Build(ctx, r.plan); err != nil {
		return r.withWarnings(err)
	}
	if j.InPlace && j.FolderUse == draft.AlwaysCopied { // the peer then refuses it, since the folder is the task's alone
		r.submission.InParentsFolder = false
	}
	r.submission.KeepWarnings, r.submission.Warnings = true, job.SomeWarnings(r.plan.Warnings, r.inputs.Warnings, r.plan.Notes)
	return nil
}

// submit returns once the job is stored. The job's ID is chosen beforehand, so sending it again does no harm.
func (r *request) submit(ctx context.Context) (api.Receipt, error) {
	receipt, err := ask(ctx, r.Site, func(ctx context.Context) (api.Receipt, error) {
		receipt, err := r.inputs.Submit(ctx, r.Client, r.submission)
		if hasCode(err, api.CodeDuplicateJob) {
			j, err := r.Client.Job(ctx, r.submission.ID)
			return api.Receipt{ID: j.ID, Number: j.Number}, err
		}
		return receipt, err
	})
	r.servers.Close(err == nil)
	if err != nil {
		return receipt, r.withWarnings(err)
	}
	if console.IsTerminal(r.Stdout) && console.IsTerminal(r.Stderr) && !r.has("quiet") { // so no program is reading
		r.Warn(slices.Concat(r.plan.Warnings, receipt.Warnings))
	}
	return receipt, nil
}

// withWarnings adds to a refusal why the job had to stay at home, which may well be its cause.
func (r *request) withWarnings(err error) error {
	if hasCode(err, api.CodeNoSiteFits) { // the peer's advice is a flag of `forage submit`
		cause, _, _ := strings.Cut(err.Error(), "; change the job")
		err = fmt.Errorf("%s; change the job, and see `sinfo` for what the sites have", cause)
	}
	if _, isInvalid := errors.AsType[jobfile.InvalidError](err); isInvalid || !r.plan.Jobs[0].InPlace {
		return err
	}
	for _, warning := range r.plan.Warnings {
		err = fmt.Errorf("%w; %s", err, warning)
	}
	return err
}
