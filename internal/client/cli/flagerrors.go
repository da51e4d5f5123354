package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"forage/internal/client/submit"
)

// explainStrayFlag adds advice to an unknown flag of a command that submits: where -- goes, or what stands for an option of
// Slurm's.
func explainStrayFlag(command *cobra.Command, err error) error {
	stray, unknown := errors.AsType[*pflag.NotExistError](err)
	if !unknown {
		return submit.ByLetter(err)
	}
	first := command.Flags().Arg(0)
	if advice := submit.ExplainSlurmOption(stray.GetSpecifiedName()); first == "" && advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	} else if first == "" {
		return err
	} else if _, missing := os.Stat(first); missing != nil {
		return fmt.Errorf("%w; if %s is a command, put -- before it", err, first)
	}
	return fmt.Errorf("%w; if it is for the script, put -- after %s", err, first)
}

// explainUnchangeable tells a flag of `forage submit` that cannot be changed later from one that does not exist.
func explainUnchangeable(_ *cobra.Command, err error) error {
	ofSubmit := pflag.NewFlagSet("", pflag.ContinueOnError)
	submit.Register(ofSubmit).RegisterBatch()
	stray, unknown := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !unknown || ofSubmit.Lookup(stray.GetSpecifiedName()) == nil:
		return submit.ByLetter(err)
	case stray.GetSpecifiedName() == "hold":
		return errors.New("use `forage hold` for that")
	}
	return fmt.Errorf("--%s cannot be changed once a job is submitted; cancel the job, and submit it again",
		stray.GetSpecifiedName())
}
