package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/client/lookalike"
	"forage/internal/client/session"
	"forage/internal/clock"
	"forage/internal/escape"
	"forage/internal/site/sitedir"
	"forage/internal/slurmnames"
	"forage/job"
)

func (a *app) slurmCommands() *cobra.Command {
	command := &cobra.Command{
		Use:   "slurm-commands",
		Short: "Print a folder that holds Forage's sbatch, squeue and the rest",
		Long: "Print a folder that holds look-alikes of Slurm's commands: sbatch, srun, salloc, squeue, sacct, scancel, sinfo,\n" +
			"scontrol, seff, sacctmgr and sshare. With it first on PATH, scripts and workflow engines that were written for Slurm\n" +
			"submit to Forage. With --dir or --via, the commands are tied to that site.",
		Example: `  export PATH="$(forage slurm-commands):$PATH"` + "\n  snakemake --slurm --jobs 100",
	}
	a.AddJSONFlag(command)
	return a.Command(command, func(context.Context, []string) (err error) {
		var report struct {
			Folder string `json:"folder"`
		}
		if report.Folder, err = lookalike.Install(a.commandsFolder(), a.lookAlikeCode()); err != nil {
			return err
		}
		return a.Result(report, func() { fmt.Fprintln(a.Stdout, report.Folder) })
	})
}

// commandsFolder lies among a task's temporary files, since the task's HOME may be its owner's real one on another machine.
func (a *app) commandsFolder() string {
	if a.taskSocket() != "" {
		return os.TempDir()
	}
	return sitedir.CommandsDir()
}

// lookAlikeCode is what each look-alike runs. It names the site by variables, which a task that finds the folder does not heed.
func (a *app) lookAlikeCode() (code string) {
	if a.DirFlag != "" && a.ViaFlag == "" {
		code = "FORAGE_DIR=" + escape.Shell(string(a.Dir)) + " "
	} else if a.DirFlag != "" {
		code = "FORAGE_DIR=" + escape.Shell(a.DirFlag) + " "
	}
	if a.ViaFlag != "" {
		code += "FORAGE_VIA=" + escape.Shell(a.ViaFlag) + " "
	}
	program, err := os.Executable()
	if err != nil {
		program = "forage"
	}
	return code + "exec " + escape.Shell(program) + " slurm"
}

// slurm is what each look-alike runs, with its own name as the first argument.
func (a *app) slurm() *cobra.Command {
	command := &cobra.Command{Use: "slurm", Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(1)}
	return a.command(command, func(ctx context.Context, args []string) error {
		if args[0] == "srun" && a.taskSocket() != "" {
			return a.srun().RunE(command, args[1:])
		}
		err := a.lookAlikeSite(ctx).Run(ctx, args[0], args[1:])
		if status, isStatus := errors.AsType[lookalike.Status](err); isStatus {
			return exitStatus(status)
		} else if _, isStatus := errors.AsType[exitStatus](err); isStatus || err == nil || ctx.Err() != nil {
			return err
		}
		fmt.Fprintf(a.Stderr, "%s: error: %s\n", args[0], console.Printable(a.explain(err).Error()))
		return exitStatus(1)
	})
}

func (a *app) lookAlikeSite(ctx context.Context) *lookalike.Site {
	client := a.client()
	client.OnAway = nil
	site := &lookalike.Site{
		Console: a.Console, Client: client, InTask: a.taskSocket() != "", Remote: a.tunnel != nil, GivenPath: a.givenPath,
		Relay: a.startRelay,
		NewBuilder: func() *jobfile.Builder {
			builder := &jobfile.Builder{}
			a.connect(ctx, builder, client)
			builder.HomeSees = func(folder string) bool { return a.homeSees(ctx, folder) }
			return builder
		},
		Attend: func(spec *job.Spec, onTerminal bool, submit func() (job.ID, error)) (err error) {
			r := &running{app: a, client: client, spec: spec, onTerminal: onTerminal, isDelivered: true}
			if err = r.takeInput(); err == nil {
				r.id, err = submit()
			}
			if err != nil {
				return err
			}
			return r.followOrCancel(ctx)
		},
		Enter: func(id job.ID, task int, command, env []string, onTerminal bool) error {
			return a.enter(ctx, a.newSession(false), id, task, api.Stream{Command: command, Env: env}, onTerminal)
		},
		SayWarnings: func(ended *api.Job) { a.sayWarnings(ctx, client, ended) },
	}
	if site.InTask || a.holdsSite() {
		site.Patience = time.Minute
	}
	return site
}

// leaveLookAlikes takes them off this process's PATH. Forage must find the real Slurm, and must not pass them on to a job. Only
// the steps of a task keep them.
func (a *app) leaveLookAlikes(args []string) {
	isStep := a.taskSocket() != "" && slices.Contains(args[:min(len(args), 2)], "srun")
	a.givenPath = os.Getenv("PATH")
	if !isStep && slurmnames.Without(a.givenPath) != a.givenPath {
		_ = os.Setenv("PATH", slurmnames.Without(a.givenPath)) // the name is valid
	}
}

// firstRelayed is the descriptor of a relay's first listener.
const firstRelayed = 3

// startRelay starts `forage relay` in a session of its own, since it outlasts sbatch.
func (a *app) startRelay(id job.ID, listeners []*net.TCPListener) error {
	program, err := os.Executable()
	relay := exec.Command(program, "relay", "--dir", string(a.Dir), string(id), fmt.Sprint(len(listeners)))
	relay.Dir, relay.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	for _, listener := range listeners {
		file, fileErr := listener.File()
		relay.ExtraFiles, err = append(relay.ExtraFiles, file), cmp.Or(err, fileErr)
	}
	if err == nil {
		err = relay.Start()
	}
	if err != nil {
		return fmt.Errorf("job %s is submitted, but nothing leads to its ports: %w; cancel it", id, err)
	}
	return nil
}

// relay leads each of the listeners that it inherits to the same port of a job's task.
func (a *app) relay() *cobra.Command {
	command := &cobra.Command{Use: "relay", Hidden: true, Args: cobra.ExactArgs(2)}
	return a.command(command, func(ctx context.Context, args []string) error {
		count, err := console.CountParser(1)(args[1])
		if err != nil {
			return err
		}
		socket, err := os.Stat(a.Dir.Socket())
		if err != nil {
			return err
		}
		client, id := a.client(), job.ID(args[0])
		for i := range count {
			inherited, err := net.FileListener(os.NewFile(uintptr(firstRelayed+i), "listener"))
			listener, isTCP := inherited.(*net.TCPListener)
			if !isTCP {
				return cmp.Or(err, errors.New("only sbatch starts this command"))
			}
			// The peer connects for the owner's other tasks, and under its own account if it cannot use the owner's.
			port, peer := listener.Addr().(*net.TCPAddr).AddrPort().Port(), int(socket.Sys().(*syscall.Stat_t).Uid)
			session.Serve(ctx, listener, a.opener(client, id, api.OnlyTask, port), func(error) {}, os.Getuid(), peer)
		}
		// A relay must not wait for ever for a site that has been removed.
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		go a.stopOnceSiteIsGone(ctx, stop)
		return client.AwaitTaskEnd(ctx, id, api.OnlyTask)
	})
}

func (a *app) stopOnceSiteIsGone(ctx context.Context, stop func()) {
	for a.Dir.HoldsSite() && clock.Sleep(ctx, 10*time.Second) {
		continue
	}
	stop()
}
