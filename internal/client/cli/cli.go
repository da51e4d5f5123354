// Package cli is the forage command. Results go to standard output, and all else to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"forage/internal/net/via"
	"forage/internal/site/sitedir"
	"forage/internal/version"
)

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	dirFlag        string
	dir            sitedir.Dir
	viaFlag        string
	tunnel         *via.Tunnel // nil without --via
	json           bool
	running        bool // past parsing, so that an error is no longer wrong usage
}

// Main runs one command and returns its exit status: 0, 1 for a failure, 2 for wrong usage.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	refuseUnknownTopics(root)
	command, err := root.ExecuteContextC(ctx)
	if a.tunnel != nil {
		a.tunnel.Close()
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = interrupted
	}
	return a.report(command, err)
}

// Commands returns the tree of commands, from which the reference, man pages and completions are made.
func Commands() *cobra.Command { return (&app{stdout: io.Discard, stderr: io.Discard}).root() }

func (a *app) root() *cobra.Command {
	root := group("forage", "Lend and borrow idle cores between sites, with no central broker")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVar(&a.dirFlag, "dir", "", "the site's `directory` (default: $FORAGE_DIR, else your own site, else the system's)")
	root.PersistentFlags().StringVar(&a.viaFlag, "via", "", "reach the site over SSH, on this `host` (default: $FORAGE_VIA)")
	root.SetHelpFunc(plainSwitches(root.HelpFunc()))
	root.Version = version.String()
	root.SetVersionTemplate("forage {{.Version}}\n")
	root.AddCommand(append(a.hiddenCommands(), a.version())...)
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Jobs", []*cobra.Command{a.run(), a.submit(), a.jobs(), a.show(), a.why(), a.logs(), a.wait(), a.fetch(), a.cancel(), a.retry(), a.release(), a.sites()}},
		{"Running tasks", []*cobra.Command{a.listTaskFiles(), a.readTaskFile(), a.signalTask()}},
		{"Data", []*cobra.Command{a.data()}},
		{"Watching", []*cobra.Command{a.web(), a.status(), a.usageReport()}},
		{"Running a site", []*cobra.Command{
			a.initSite(), a.serve(), a.invite(), a.join(), a.doctor(), a.revoke(), a.leave(), a.reload(), a.drain(), a.resume(), a.backup(), a.restore(), a.worker(),
		}},
		{"Experiments", []*cobra.Command{a.demo(), a.testnet()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	return root
}

// refuseUnknownTopics makes a word that cobra's own two commands do not know wrong usage. They would print help and succeed.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "completion":
			command.Args, command.RunE = root.Args, root.RunE
		case "help":
			command.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err == nil && topic.HasSubCommands() {
					err = root.Args(topic, rest)
				}
				return err
			}
		}
	}
}

// plainSwitches drops from the help the values that pflag shows for every switch.
func plainSwitches(help func(*cobra.Command, []string)) func(*cobra.Command, []string) {
	const values = "[=true|false]"
	return func(command *cobra.Command, args []string) {
		var text strings.Builder
		out := command.OutOrStdout()
		command.SetOut(&text)
		help(command, args)
		command.SetOut(out)
		fmt.Fprint(out, strings.ReplaceAll(text.String(), values, strings.Repeat(" ", len(values))))
	}
}

// group is a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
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

// command fills in what a leaf does.
func (a *app) command(command *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	if command.Args == nil {
		command.Args = arguments("", 0, 0)
	}
	if _, operands, _ := strings.Cut(command.Use, " "); strings.HasPrefix(operands, "ID") && command.ValidArgsFunction == nil {
		command.ValidArgsFunction = a.completeJob
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		a.running = true
		if a.dir, err = sitedir.FindDir(a.dirFlag); err != nil {
			return err
		}
		if err := a.openTunnel(command); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
	return command
}

// reporting is command for one that takes --json.
func (a *app) reporting(command *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return a.command(command, run)
}
