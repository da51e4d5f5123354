package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"forage/api"
	"forage/internal/client/jobfile"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

const submitHelp = `Submit a job and print its ID. Once the ID is printed, the job is never lost.

FILE is a script (plain, or with #SBATCH, #PBS or #$ lines), an HTCondor submit file or DAG, JDL, RSL,
xRSL, JSDL or Forage's TOML. Flags override it. A script takes the current folder along, less what
.forageignore names, and the files that it makes come back there.`

func (a *app) submit() *cobra.Command {
	var flags jobFlags
	var dryRun bool
	var format string
	command := &cobra.Command{
		Use:   "submit [flags] (FILE [ARGUMENT...] | -- COMMAND...)",
		Short: "Submit a job file or a command, and print the job's ID",
		Long:  submitHelp + "\n\n" + jobHelp,
		Example: "  forage submit align.sbatch\n" +
			"  forage submit --array 1-100 --input data/{task}.csv --output fit.json -- ./fit.py data/{task}.csv\n" +
			"  forage submit --each 'reads/*.fa' --output '{stem}.txt' --to hits -- ./search {file} {stem}.txt",
		Args: arguments("a command after --, or a job file", 1, unlimited),
	}
	set := command.Flags()
	flags.register(set)
	set.StringVar(&flags.folder, "to", "", "write the outputs to this `folder` as tasks end, with no fetch")
	set.BoolVar(&flags.InPlace, "in-place", false, "run at home, in the current folder itself")
	set.BoolVar(&flags.builder.Anywhere, "anywhere", false, "let a script travel, whatever paths and modules it seems to need")
	set.Var(sizeFlag(&flags.builder.FolderLimit), "folder-limit", "the most that a script may take along (default 1G)")
	set.StringVar(&format, "format", "", "the file's `format`, if its content misleads: "+jobfile.Formats())
	set.BoolVar(&dryRun, "dry-run", false, "submit nothing; show what was understood and where it could run")
	command.SetFlagErrorFunc(explainStrayFlag)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if flags.InPlace && (flags.builder.Anywhere || flags.folder != "") {
			return usage("--in-place goes with neither --anywhere nor --to; keep one")
		}
		plan, err := flags.plan(args, command.ArgsLenAtDash(), format)
		if err != nil {
			return err
		}
		client := a.client()
		flags.builder.Inputs.Meter = a.meter
		flags.builder.Sites = sync.OnceValues(func() ([]api.Site, error) { return client.Sites(ctx, "") })
		flags.builder.HomeSees = func(folder string) bool { return a.taskSocket() == "" && a.homeSees(ctx, folder) }
		flags.builder.Earlier = func(id job.ID) (api.Details, error) { return client.Details(ctx, id, 0) }
		if err := flags.complete(ctx, plan); err != nil {
			a.warn(plan.Warnings)
			return err
		}
		if dryRun {
			return a.dryRun(ctx, client, plan, &flags.Submission)
		}
		a.warn(plan.Warnings)
		if err := makeFolders(plan); err != nil {
			return err
		}
		receipt, err := flags.builder.Inputs.Submit(ctx, client, &flags.Submission)
		if err != nil {
			return err
		}
		a.warn(receipt.Warnings)
		receipt.Warnings = orEmpty(slices.Concat(plan.Warnings, receipt.Warnings))
		if err := result(a, receipt, func() { fmt.Fprintln(a.stdout, receipt.ID) }); err != nil {
			return fmt.Errorf("job %s is submitted, but its ID could not be printed: %w", receipt.ID, err)
		}
		return nil
	})
}

// explainStrayFlag says where -- goes, for an unknown flag that follows a script or a command.
func explainStrayFlag(command *cobra.Command, err error) error {
	first := command.Flags().Arg(0)
	if _, unknown := errors.AsType[*pflag.NotExistError](err); !unknown || first == "" {
		return err
	}
	if _, missing := os.Stat(first); missing != nil {
		return fmt.Errorf("%w; if %s is a command, put -- before it", err, first)
	}
	return fmt.Errorf("%w; if it is for the script, put -- after %s", err, first)
}

// makeFolders makes those that are to get results, so that a path that cannot be written fails now.
func makeFolders(plan *draft.Plan) error {
	made := map[string]bool{"": true}
	for _, j := range plan.Jobs {
		if made[j.Folder] || j.InPlace {
			continue
		}
		if err := cmp.Or(os.MkdirAll(j.Folder, 0o777), unix.Access(j.Folder, unix.W_OK)); err != nil {
			return fmt.Errorf("the results cannot be written to %s: %w; name another folder with --to", j.Folder, err)
		}
		made[j.Folder] = true
	}
	return nil
}
