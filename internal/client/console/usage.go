package console

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// UsageError marks an error as the fault of the command line. The program then points to --help, and exits with 2.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }

// Usage formats a UsageError.
func Usage(format string, args ...any) error { return UsageError{Err: fmt.Errorf(format, args...)} }

// Unlimited means that there is no limit on how many arguments a command takes.
const Unlimited = -1

// Arguments checks the number of a command's arguments. If there are too few, the error says "give" and then what.
func Arguments(what string, least, most int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("give %s", what)
		case most != Unlimited && len(args) > most:
			return fmt.Errorf("unexpected argument %q", args[most])
		}
		return nil
	}
}

// Group makes a command that only holds others. Alone it prints its help, and for an unknown word it suggests a near
// one.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %s", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}
