// Package console has what all of forage's commands share: printing, the types of flags, and errors of usage.
//
// A Console stands for one run of the program. It holds the standard streams and the flags that every command
// takes. Results go to standard output, through Result, and everything else goes to standard error, through Say
// and Warn. Text that comes from other people goes through Printable first.
//
// The commands themselves are in internal/client/cli and internal/lab/commands, which do not import each other.
package console

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"forage/internal/site/sitedir"
)

// Console is one run of the program. Say and Warn may be called from any goroutine. The rest belongs to the
// goroutine that runs the command.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// DirFlag, ViaFlag and JSON are the values of --dir, --via and --json.
	DirFlag, ViaFlag string
	JSON             bool

	// Dir is the site's directory, from --dir or its defaults. It is set before an Action is called.
	Dir sitedir.Dir
	// Started is true once the command line has been accepted. Any error before that is wrong usage.
	Started bool
}

// Section is a titled group of commands in the program's help.
type Section struct {
	Title    string
	Commands []*cobra.Command
}

// Action is what a command does with its arguments.
type Action func(ctx context.Context, args []string) error

// Command gives a command its action, and returns it. A command that does not say which arguments it takes takes none.
func (c *Console) Command(command *cobra.Command, run Action) *cobra.Command {
	if command.Args == nil {
		command.Args = Arguments("", 0, 0)
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		c.Started = true
		if err := refuseURLs(command, args); err != nil {
			return err
		}
		if c.Dir, err = sitedir.FindDir(c.DirFlag); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
	return command
}

// AddJSONFlag lets a command take --json, which Result heeds.
func (c *Console) AddJSONFlag(command *cobra.Command) {
	command.Flags().BoolVar(&c.JSON, "json", false, "print JSON")
}

// RefuseVia returns an error if --via was given. It is for commands that work on this machine, not through a peer.
func (c *Console) RefuseVia(command *cobra.Command) error {
	if c.ViaFlag == "" {
		return nil
	}
	return Usage("`forage %s` works on the machine where it runs; log in to %s and run it there", TopName(command), c.ViaFlag)
}

// TopName returns the word after "forage" in a command's path: "data" for `forage data put`.
func TopName(command *cobra.Command) string { return strings.Fields(command.CommandPath())[1] }

// DirArgument returns the text that repeats the user's --dir in a command that is suggested to them.
func (c *Console) DirArgument() string {
	if c.DirFlag == "" {
		return ""
	}
	return " --dir " + ShellWord(c.DirFlag)
}
