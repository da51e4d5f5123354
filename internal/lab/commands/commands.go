// Package commands has the laboratory's part of the command line: `forage demo` and `forage testnet`.
//
// Each command reads its flags, calls the package that does the work (testnet, testnet/sim, or a neighbour of this
// one), and prints the report. cmd/forage adds Section to the commands of internal/client/cli, so that the product's
// command line does not depend on the laboratory.
package commands

import (
	"context"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
)

// lab is what the commands of this package share.
type lab struct{ *console.Console }

// Section returns the commands for experiments.
func Section(c *console.Console) console.Section {
	l := lab{c}
	return console.Section{Title: "Experiments", Commands: []*cobra.Command{l.demo(), l.testnet()}}
}

// command gives a command its action. Experiments run on this machine, so it refuses --via.
func (l lab) command(command *cobra.Command, run console.Action) *cobra.Command {
	return l.Command(command, func(ctx context.Context, args []string) error {
		if err := l.RefuseVia(command); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

// reporting is like command, and also adds --json.
func (l lab) reporting(command *cobra.Command, run console.Action) *cobra.Command {
	l.AddJSONFlag(command)
	return l.command(command, run)
}
