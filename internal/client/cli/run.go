package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/submit"
	"forage/internal/client/userfiles"
	"forage/internal/clock"
	"forage/job"
)

func (a *app) run() *cobra.Command {
	var to string
	var noStdin bool
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a job, show its output live and fetch its files",
		Long: "Submit a job, show its two outputs live, fetch its files and exit with its exit code.\n" +
			"Ctrl-C cancels it. Your standard input goes to its task. An array gets none, and its output is shown task by task.\n\n" + jobHelp,
		Example: "  forage run --input reads.fa --output hits.txt --time 2h -- ./search.sh reads.fa",
		Args:    console.Arguments("a command after --", 1, console.Unlimited),
	}
	flags := submit.Register(command.Flags())
	command.Flags().StringVar(&to, "to", ".", "the `folder` that gets the outputs")
	command.Flags().BoolVar(&noStdin, "no-stdin", false, "leave your standard input unread")
	command.Flags().SetInterspersed(false)
	return a.command(command, func(ctx context.Context, args []string) error {
		plan, err := flags.ReadCommand(args)
		if err != nil {
			return err
		}
		submission, err := flags.Build(ctx, plan)
		if err != nil {
			return err
		}
		inputs := &flags.Builder.Inputs
		inputs.Meter, inputs.Warnings = a.meter, plan.Warnings
		var input io.Reader
		if !noStdin && submission.Stdin == "" && submission.Array.Count() == 1 {
			input = a.inputToFeed()
		}
		submission.Fed = input != nil
		client := a.client()
		receipt, err := inputs.Submit(ctx, client, submission)
		if err != nil {
			return err
		}
		a.Warn(receipt.Warnings)
		return a.attendOrCancel(ctx, client, receipt.ID, &submission.Spec, input, to)
	})
}

// attendOrCancel feeds and attends a job, and cancels it if the user or their input goes away.
func (a *app) attendOrCancel(ctx context.Context, client *api.Client, id job.ID, spec *job.Spec, input io.Reader, to string) error {
	// Whoever closes the terminal or the pipe has no ID to cancel the job by. nohup keeps it running.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that the write fails, and does not kill
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	attending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if input != nil {
		go func() {
			if err := client.Feed(attending, id, input); err != nil {
				stop(err)
			}
		}()
	}
	if err := a.attend(attending, client, id, spec, to); attending.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	if a.cancelRun(context.WithoutCancel(ctx), client, id); ctx.Err() == nil && attending.Err() != nil {
		return context.Cause(attending)
	}
	return interrupted
}

// attend sees a job through to its end.
func (a *app) attend(ctx context.Context, client *api.Client, id job.ID, spec *job.Spec, to string) error {
	if console.IsTerminal(a.Stderr) {
		defer time.AfterFunc(3*time.Second, func() {
			if j, err := client.Job(ctx, id); err == nil && j.State == job.Waiting {
				a.Say("job %s is waiting for a slot; `forage why %s` says why", id, id)
			}
		}).Stop()
	}
	if err := a.copyLogs(ctx, client, id, spec.Array, true); err != nil {
		return fmt.Errorf("cannot show the output of job %s: %w; the job is not cancelled, so go on with `forage logs -f %[1]s` or `forage cancel %[1]s`", id, err)
	}
	ended, err := client.Wait(ctx, id)
	if err == nil && spec.HasOutputs() {
		err = a.fetchEnded(ctx, client, id, to)
	}
	if err != nil {
		return err
	}
	if ended.State == job.Succeeded {
		return nil
	}
	if ended.Reason != "" || len(spec.Array) > 0 {
		a.Say("job %s %s", id, describeState(&ended))
	}
	if code := ended.ExitCode; code != nil && *code > 0 && *code < 256 {
		return exitStatus(*code)
	}
	return exitStatus(1)
}

// fetchEnded writes a job's outputs, and begins again if the peer restarts meanwhile.
func (a *app) fetchEnded(ctx context.Context, client *api.Client, id job.ID, to string) error {
	for {
		fetched, err := userfiles.Fetcher{Client: client, Dir: to, Meter: a.meter, Leave: true}.Fetch(ctx, id)
		if !errors.Is(err, api.ErrUnreachable) {
			a.Warn(fetched.Warnings)
			return err
		}
		clock.Sleep(ctx, 200*time.Millisecond)
		if _, err := client.Wait(ctx, id); err != nil { // which lasts until the peer is back
			return err
		}
	}
}

func (a *app) cancelRun(ctx context.Context, client *api.Client, id job.ID) {
	ended, err := client.Cancel(ctx, id)
	switch {
	case err != nil:
		a.Say("could not cancel job %s: %v; later, run `forage cancel %s`", id, a.explain(err), id)
	case ended.Unfetched:
		a.Say("job %s %s; `forage fetch %[1]s` writes the outputs that it has", id, ended.State)
	default:
		a.Say("job %s %s", id, ended.State)
	}
}
