package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/site/machine"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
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
	var tokenFile, ownerCommand string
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
	flags.Var(console.CheckedFlag(&j.Name, setup.CheckMachineName, "name"), "name",
		"this machine's name in a fleet (default: the host's)")
	flags.StringVar(&j.State, "state", "",
		"the `folder` for the machine's secret and its history of idle periods (default: ~/.local/state/forage-worker)")
	flags.Var(console.TimeFlag(&j.Owner.IdleAfter), "idle-after",
		"lend only once the owner has been away this long (default in a fleet: the site's lending.idle_after)")
	flags.StringVar(&ownerCommand, "owner-command", "", "a shell `command` that exits with 1 while the owner is away")
	flags.BoolVar(&forPeer, forPeerFlag, false, "")
	_ = flags.MarkHidden(forPeerFlag)
	command.AddCommand(a.workerToken(), a.workerRevoke(), a.workerList())
	return a.command(command, func(ctx context.Context, _ []string) (err error) {
		tuneRuntime(ctx)
		if forPeer {
			return worker.Main(ctx, a.Stdin)
		}
		if err := a.readToken(&j, tokenFile); err != nil {
			return err
		}
		if j.Machine, err = describeMachine(size, cmp.Or(j.Scratch, os.TempDir())); err != nil {
			return err
		}
		if err := completeJoining(&j, ownerCommand); err != nil {
			return err
		}
		j.Linked = func(warning string) {
			a.Say("lending %s to site %s, as %s", words.Count(j.Machine.Size.Cores, "core"), j.Token.Site, cmp.Or(j.Name, j.Token.Machine))
			if warning != "" {
				a.Say("warning: %s", warning)
			}
		}
		if err = worker.Join(ctx, j); errors.Is(err, worker.ErrRunning) {
			a.Say("%v; nothing has changed", err)
			return nil
		}
		return err
	})
}

// completeJoining fills in what the flags have left out.
func completeJoining(j *worker.Joining, ownerCommand string) (err error) {
	switch {
	case !j.Token.IsForFleet && j.Name != "":
		return console.Usage("this token names its machine itself; leave out --name, or get a fleet's token with --uses")
	case !j.Token.IsForFleet && ownerCommand != "" && j.Owner.IdleAfter == 0:
		return console.Usage("give --idle-after with --owner-command")
	case j.Token.IsForFleet && j.Name == "":
		host, _ := os.Hostname() // an empty name fails the check
		j.Name, _, _ = strings.Cut(host, ".")
		if err := setup.CheckMachineName(j.Name); err != nil {
			return console.Usage("%v with --name", err)
		}
	}
	if ownerCommand != "" {
		j.Owner.Command = []string{"/bin/sh", "-c", ownerCommand}
	}
	j.State, err = filepath.Abs(cmp.Or(j.State, sitedir.WorkerStateDir()))
	return err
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
