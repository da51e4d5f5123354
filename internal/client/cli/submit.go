package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/submit"
	"forage/job"
)

const submitHelp = `Submit a job and print its ID. Once the ID is printed, the job is never lost.

FILE is a script (plain, or with #SBATCH, #PBS or #$ lines), an HTCondor submit file or DAG, JDL, RSL,
xRSL, JSDL or Forage's TOML. Flags override what the file says. A script is sent together with the current
folder, except for what .forageignore names, and the files that it makes are written back to that folder.`

const jobHelp = `A command starts in an empty directory that holds only its inputs. A command given as ./script is sent
with the job. In arguments, inputs and outputs, {task} is replaced by the array index, {file} by the file
from --each, and {HEADING} by that column's value from --table. The command sees FORAGE_JOB, FORAGE_TASK,
FORAGE_ATTEMPT, FORAGE_SITE and FORAGE_CORES. It gets none of your environment unless you give --env.`

func (a *app) submit() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "submit [flags] (FILE [ARGUMENT...] | -- COMMAND...)",
		Short: "Submit a job file or a command, and print the job's ID",
		Long:  submitHelp + "\n\n" + jobHelp,
		Example: "  forage submit align.sbatch\n" +
			"  forage submit --array 1-100 --input data/{task}.csv --output fit.json -- ./fit.py data/{task}.csv\n" +
			"  forage submit --each 'reads/*.fa' --output '{stem}.txt' --to hits -- ./search {file} {stem}.txt",
		Args: console.Arguments("a command after --, or a job file", 1, console.Unlimited),
	}
	set := command.Flags()
	flags := submit.Register(set)
	flags.RegisterBatch()
	set.BoolVar(&dryRun, "dry-run", false, "submit nothing; show what was understood and where it could run")
	command.SetFlagErrorFunc(explainStrayFlag)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		plan, err := flags.Read(args, command.ArgsLenAtDash())
		if err != nil {
			return err
		}
		client := a.client()
		flags.Builder.Inputs.Meter = a.meter
		flags.Builder.Sites = sync.OnceValues(func() ([]api.Site, error) { return client.Sites(ctx, "") })
		flags.Builder.HomeSees = func(folder string) bool { return a.taskSocket() == "" && a.homeSees(ctx, folder) }
		flags.Builder.Earlier = func(id job.ID) (api.Details, error) { return client.Details(ctx, id, 0) }
		submission, err := flags.Build(ctx, plan)
		if err != nil {
			a.Warn(plan.Warnings)
			return err
		}
		if dryRun {
			return a.dryRun(ctx, client, plan, submission)
		}
		a.Warn(plan.Warnings)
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
