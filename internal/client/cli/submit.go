package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/submit"
	"forage/internal/client/userfiles"
	"forage/job"
)

const submitHelp = `Submit a job and print its ID. Once the ID is printed, the job is never lost.

FILE is a script (plain, or with #SBATCH, #PBS or #$ lines), an HTCondor submit file or DAG, JDL, RSL,
xRSL, JSDL or Forage's TOML. Flags override what the file says. A script is sent together with the current
folder, except for what .forageignore names, and the files that it makes are written back to that folder.
It also takes its conda or Python environments along, and the folders that "forage mounts" lists. At your
own site it runs in the folder itself.`

const jobHelp = `A command starts in an empty directory that holds only its inputs. A command given as ./script is sent
with the job. In arguments, inputs and outputs, {task} is replaced by the array index, {file} by the file
from --each, and {HEADING} by that column's value from --table. The command sees FORAGE_JOB, FORAGE_TASK,
FORAGE_ATTEMPT, FORAGE_SITE and FORAGE_CORES. It gets none of your variables unless you give --env, but
for those of an active conda or Python environment that it uses, which is taken along.`

func (a *app) submit() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "submit [flags] (FILE [ARGUMENT...] | -- COMMAND...)",
		Short: "Submit a job file or a command, and print the job's ID",
		Long:  submitHelp + "\n\n" + jobHelp + "\n\n" + submit.SlurmHelp + " So do -n and -N.",
		Example: "  forage submit align.sbatch\n" +
			"  forage submit --array 1-100 --input data/{task}.csv --output fit.json -- ./fit.py data/{task}.csv\n" +
			"  forage submit --each 'reads/*.fa' --output '{stem}.txt' --to hits -- ./search {file} {stem}.txt",
		Args: cobra.ArbitraryArgs,
	}
	set := command.Flags()
	flags := submit.Register(set)
	flags.RegisterBatch()
	set.BoolVar(&dryRun, "dry-run", false, "submit nothing; show what was understood and where it could run")
	command.SetFlagErrorFunc(explainStrayFlag)
	return a.reporting(command, func(ctx context.Context, args []string) (err error) {
		plan, err := flags.Read(args, command.ArgsLenAtDash())
		if err != nil {
			return err
		}
		client := a.client()
		a.connect(ctx, &flags.Builder, client)
		flags.Builder.OtherHome = a.otherHome(ctx, client, true)
		if !dryRun {
			flags.Builder.Servers = a.servers(ctx, client)
			defer func() { flags.Builder.Servers.Close(err == nil) }()
		}
		submission, err := flags.Build(ctx, plan)
		if err != nil {
			a.Warn(plan.Warnings)
			return err
		}
		if dryRun {
			return a.dryRun(ctx, client, plan, submission)
		}
		a.Warn(plan.Warnings)
		a.sayWhatLeaves(plan)
		if err := submit.MakeFolders(plan); err != nil {
			return err
		}
		receipt, err := flags.Builder.Inputs.Submit(ctx, client, submission)
		if err != nil {
			return err
		}
		a.Warn(receipt.Warnings)
		receipt.Warnings = orEmpty(slices.Concat(plan.Warnings, receipt.Warnings))
		if err := a.Result(receipt, func() { fmt.Fprintln(a.Stdout, receipt.ID) }); err != nil {
			return fmt.Errorf("job %s is submitted, but its ID could not be printed: %w", receipt.ID, err)
		}
		if console.IsTerminal(a.Stdout) && !a.JSON && receipt.Number > 0 {
			a.Say("its number is %d, which commands take in place of the ID", receipt.Number)
		}
		return nil
	})
}

// connect lets a builder ask the site what it needs to know.
func (a *app) connect(ctx context.Context, builder *jobfile.Builder, client *api.Client) {
	builder.Inputs.Meter, builder.InTask, builder.Remote = a.meter, a.taskSocket() != "", a.tunnel != nil
	builder.Inputs.CacheLimit = userfiles.CacheLimitAt(ctx, client)
	builder.Sites = sync.OnceValues(func() ([]api.Site, error) { return client.Sites(ctx, "") })
	builder.Mounts = func() (api.Mounts, error) { return client.Mounts(ctx) }
	builder.HomeSees = func(folder string) bool { return a.taskSocket() == "" && a.homeSees(ctx, folder) }
	builder.Earlier = func(id job.ID) (api.Details, error) { return client.Brief(ctx, id, 0) }
}

// otherHome returns a Builder's OtherHome. With byDefault, a job that names no home gets the one in the site's config.
func (a *app) otherHome(ctx context.Context, client *api.Client, byDefault bool) func(string) (string, error) {
	return func(named string) (string, error) {
		if named == "" && (!byDefault || a.tunnel != nil || a.taskSocket() != "") {
			return "", nil
		}
		peer, _ := client.Peer(ctx) // a peer that is away fails the submit itself, and a dry run can do without
		named = cmp.Or(named, peer.DefaultHome)
		switch {
		case named == "" || named == peer.Name || named == peer.ID:
			return "", nil
		case a.tunnel != nil:
			return "", console.Usage("--home and --via do not go together; with --via the job is kept at that site already")
		}
		return named, nil
	}
}

// servers returns the means to reach URLs and registries. The caller closes it once the inputs have been uploaded.
func (a *app) servers(ctx context.Context, client *api.Client) *userfiles.Servers {
	return &userfiles.Servers{Meter: a.meter, CacheLimit: userfiles.CacheLimitAt(ctx, client)}
}

// sayWhatLeaves prints a plan's notes, and names all that its jobs take along beyond their folders and inputs.
func (a *app) sayWhatLeaves(plan *draft.Plan) {
	var mounts, environments []string
	anyWritable := false
	for _, j := range plan.Jobs {
		for _, m := range j.Mounts {
			anyWritable = anyWritable || m.Writable && m.Kind == job.DataMount
			list := &mounts
			if m.Kind == job.EnvironmentMount {
				list = &environments
			}
			if text := describeMount(&m); m.Kind != job.FolderMount && !slices.Contains(*list, text) {
				*list = append(*list, text)
			}
		}
	}
	if len(mounts) > 0 {
		plan.Note("a site that runs the job can read %s", strings.Join(mounts, ", "))
	}
	if anyWritable {
		plan.Note("it can also change and delete what is in those with :rw")
	}
	if len(environments) > 0 {
		plan.Note("these environments go along: %s", strings.Join(environments, ", "))
	}
	for _, note := range plan.Notes {
		a.Say("%s", note)
	}
}
