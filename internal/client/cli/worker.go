package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/site/machine"
	"forage/internal/site/setup"
	"forage/internal/task/worker"
	"forage/internal/task/workerwire"
	"forage/internal/words"
	"forage/job"
)

const (
	// forPeerFlag is how a peer starts its own workers, which read their setup from standard input.
	forPeerFlag   = "for-peer"
	tokenVariable = "FORAGE_WORKER_TOKEN"
)

const workerHelp = `Add this machine to a site, until SIGINT or SIGTERM. Tasks that are running then start again elsewhere.
The site's admin gets the token from "forage worker token NAME". The token is read from a file or from
$` + tokenVariable + `, and never from an argument, because tasks could read the arguments.`

func (a *app) worker() *cobra.Command {
	var forPeer bool
	var tokenFile string
	var j worker.Joining
	size := job.Resources{GPUs: -1}
	command := &cobra.Command{
		Use: "worker --token-file FILE", Short: "Add this machine to a site", Long: workerHelp,
		Example: "  forage worker token lab-7 > token     # at the site\n  forage worker --token-file token      # on the machine",
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&tokenFile, "token-file", "", "the `file` that holds the token; - is standard input")
	flags.Var(console.CountFlag(&size.Cores, 1), "cores", "cores for tasks (default: all)")
	flags.Var(console.SizeFlag(&size.Memory), "memory", "memory for tasks (default: nine tenths)")
	flags.Var(console.CountFlag(&size.GPUs, 0), "gpus", "GPUs for tasks (default: all)")
	flags.StringVar(&j.Scratch, "scratch", "", "the `folder` in which tasks get their directories (default: $TMPDIR, or /tmp)")
	flags.BoolVar(&forPeer, forPeerFlag, false, "")
	_ = flags.MarkHidden(forPeerFlag)
	command.AddCommand(a.workerToken(), a.workerRevoke())
	return a.command(command, func(ctx context.Context, _ []string) (err error) {
		if forPeer {
			return worker.Main(ctx, a.Stdin)
		}
		if err := a.readToken(&j, tokenFile); err != nil {
			return err
		}
		if j.Machine, err = describeMachine(size, cmp.Or(j.Scratch, os.TempDir())); err != nil {
			return err
		}
		j.Linked = func(warning string) {
			a.Say("lending %s to site %s, as %s", words.Count(j.Machine.Size.Cores, "core"), j.Token.Site, j.Token.Machine)
			if warning != "" {
				a.Say("warning: %s", warning)
			}
		}
		return worker.Join(ctx, j)
	})
}

func (a *app) readToken(j *worker.Joining, file string) (err error) {
	text := []byte(os.Getenv(tokenVariable))
	switch {
	case file == "-":
		text, err = io.ReadAll(io.LimitReader(a.Stdin, 1<<16))
	case file != "":
		if file, err = filepath.Abs(file); err == nil {
			j.Hidden = []string{file}
			text, err = os.ReadFile(file)
		}
	case len(text) == 0:
		return console.Usage("give --token-file or set %s; "+
			"the site's admin gets a token from `forage worker token NAME`", tokenVariable)
	}
	if err == nil {
		j.Token, err = workerwire.ParseMachineToken(string(text))
	}
	return err
}

// describeMachine returns what this machine offers. It detects each resource that the flags did not give.
func describeMachine(given job.Resources, scratch string) (workerwire.Machine, error) {
	detected := machine.Detect()
	disk, err := machine.FreeDisk(scratch)
	size := job.Resources{
		Cores: cmp.Or(given.Cores, detected.Cores), Memory: cmp.Or(given.Memory, detected.Memory/10*9),
		Disk: disk / 10 * 9, GPUs: given.GPUs,
	}
	if size.GPUs < 0 {
		size.GPUs = detected.GPUs
	}
	return workerwire.Machine{Size: size, Attributes: detected.Attributes}, err
}

func (a *app) workerToken() *cobra.Command {
	command := &cobra.Command{
		Use: "token NAME", Short: "Print the token with which one machine joins this site",
		Long: "Print the token with which one machine joins this site. Any earlier token for that name stops working.\n" +
			"Whoever has the token can run and read this site's tasks, so send it privately.",
		Args: console.Arguments("a name for the machine", 1, 1),
	}
	return a.reporting(command, func(_ context.Context, args []string) error {
		token, err := setup.MachineToken(string(a.Dir), args[0])
		if err != nil {
			return err
		}
		return a.Result(struct {
			Token string `json:"token"`
		}{token}, func() { fmt.Fprintln(a.Stdout, token) })
	})
}

func (a *app) workerRevoke() *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a machine's token, and drop the machine",
		Args:  console.Arguments("the machine's name", 1, 1),
	}
	return a.command(command, func(_ context.Context, args []string) error { return setup.RevokeMachine(string(a.Dir), args[0]) })
}
