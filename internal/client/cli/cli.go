// Package cli has the commands with which people use and run a site.
//
// Main builds the tree of commands, runs one, and turns its error into a message and an exit status. Each command is
// a method of app that declares its flags and returns a cobra.Command. Most commands only talk to the peer, through
// the api.Client that app.client returns: over the site's socket, a task's own socket, or the SSH tunnel of --via.
// Those listed in onlyHere work on this machine's files instead.
//
// Printing and flag types are in package console, and package submit turns flags and job files into a submission.
// The commands for experiments are not here: cmd/forage passes them to Main as an Extension.
//
// Start reading at app.root, and then at a small command such as why.go.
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

	"forage/internal/client/console"
	"forage/internal/net/via"
	"forage/internal/version"
)

// app is what the commands of this package share.
type app struct {
	*console.Console
	tunnel *via.Tunnel // nil without --via
	// givenPath is the PATH that the program was started with.
	givenPath string
}

// Extension adds a section of commands from another package.
type Extension func(*console.Console) console.Section

// Main runs one command and returns its exit status: 0, 1 for a failure, 2 for wrong usage.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer, extensions ...Extension) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	a := &app{Console: &console.Console{Stdin: stdin, Stdout: stdout, Stderr: stderr}}
	a.leaveLookAlikes(args)
	root := a.root(extensions)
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
func Commands(extensions ...Extension) *cobra.Command {
	a := &app{Console: &console.Console{Stdout: io.Discard, Stderr: io.Discard}}
	return a.root(extensions)
}

func (a *app) root(extensions []Extension) *cobra.Command {
	root := console.Group("forage", "Lend and borrow idle cores between sites, with no central broker")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.PersistentFlags().StringVar(&a.DirFlag, "dir", "",
		"the site's `directory` (default: $FORAGE_DIR, else your own site, else the system's)")
	root.PersistentFlags().StringVar(&a.ViaFlag, "via", "", "reach the site over SSH, on this `host` (default: $FORAGE_VIA)")
	root.SetHelpFunc(plainSwitches(root.HelpFunc()))
	root.Version = version.String()
	root.SetVersionTemplate("forage {{.Version}}\n")
	root.AddCommand(append(a.hiddenCommands(), a.slurm(), a.relay(), a.version())...)
	sections := a.sections()
	for _, extension := range extensions {
		sections = append(sections, extension(a.Console))
	}
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.Title, Title: section.Title + ":"})
		for _, command := range section.Commands {
			command.GroupID = section.Title
			root.AddCommand(command)
		}
	}
	return root
}

func (a *app) sections() []console.Section {
	return []console.Section{
		{Title: "Jobs", Commands: []*cobra.Command{
			a.run(), a.submit(), a.jobs(), a.show(), a.stats(), a.why(), a.logs(), a.wait(), a.fetch(),
			a.cancel(), a.retry(), a.hold(), a.release(), a.update(), a.reserve(), a.reservations(), a.sites(),
			a.slurmCommands(),
		}},
		{Title: "Running tasks", Commands: []*cobra.Command{
			a.listTaskFiles(), a.readTaskFile(), a.signalTask(), a.execInTask(), a.forward(),
		}},
		{Title: "Data", Commands: []*cobra.Command{a.mounts(), a.data()}},
		{Title: "Watching", Commands: []*cobra.Command{a.web(), a.status(), a.usageReport()}},
		{Title: "Running a site", Commands: []*cobra.Command{
			a.initSite(), a.serve(), a.invite(), a.join(), a.doctor(), a.nodes(), a.reload(), a.backup(), a.restore(), a.worker(),
		}},
		{Title: "The federation", Commands: []*cobra.Command{a.members(), a.revoke(), a.leave(), a.rotateKey(), a.founder()}},
		{Title: "Guests", Commands: []*cobra.Command{
			a.guests(), a.ban(), a.unban(), a.bans(), a.budgets(), a.drain(), a.resume(), a.searchAudit(),
		}},
	}
}

// refuseUnknownTopics makes an unknown word after `forage help` or `forage completion` wrong usage. By default,
// cobra would print the help and succeed.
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

// plainSwitches removes the "[=true|false]" that pflag prints after each boolean flag in the help.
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

// command gives a command its action. The tunnel of --via is opened first, and a job's ID can be completed by the shell
// or carry a task's index.
func (a *app) command(command *cobra.Command, run console.Action) *cobra.Command {
	if _, operands, _ := strings.Cut(command.Use, " "); strings.HasPrefix(operands, "ID") && command.ValidArgsFunction == nil {
		command.ValidArgsFunction = a.completeJob
	}
	return a.Command(command, func(ctx context.Context, args []string) error {
		if err := a.openTunnel(command); err != nil {
			return err
		}
		if err := takeTask(command, args); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

// reporting is like command, and also adds --json.
func (a *app) reporting(command *cobra.Command, run console.Action) *cobra.Command {
	a.AddJSONFlag(command)
	return a.command(command, run)
}
