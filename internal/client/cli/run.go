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
		Long: "Submit a job, show its standard output and error as it runs, fetch its output files, and exit with its\n" +
			"exit code. Ctrl-C cancels the job. Your standard input goes to its task. An array gets no standard input,\n" +
			"and its output is shown one task after another.\n\n" + jobHelp + "\n\n" + submit.SlurmHelp,
		Example: "  forage run --input reads.fa --output hits.txt --time 2h -- ./search.sh reads.fa",
		Args:    console.Arguments("a command after --", 1, console.Unlimited),
	}
	flags := submit.Register(command.Flags())
	command.Flags().StringVar(&to, "to", ".", "the `folder` that gets the outputs")
	command.Flags().BoolVar(&noStdin, "no-stdin", false, "leave your standard input unread")
	command.Flags().SetInterspersed(false)
	command.SetFlagErrorFunc(explainStrayFlag)
	return a.command(command, func(ctx context.Context, args []string) error {
		plan, err := flags.ReadCommand(args)
		if err != nil {
			return err
		}
		client := a.client()
		a.connect(ctx, &flags.Builder, client)
		submission, err := flags.Build(ctx, plan)
		if err != nil {
			return err
		}
		inputs := &flags.Builder.Inputs
		inputs.Warnings = plan.Warnings
		a.sayWhatLeaves(plan)
		var input io.Reader
		if !noStdin && submission.Stdin == "" && submission.Array.Count() == 1 {
			input = a.inputToFeed()
		}
		submission.Fed = input != nil
		receipt, err := inputs.Submit(ctx, client, submission)
		if err != nil {
			return err
		}
		a.Warn(receipt.Warnings)
		return a.followOrCancel(ctx, client, receipt.ID, &submission.Spec, input, to)
	})
}

// followOrCancel sends the input, if there is one, to a job's task and follows the job. It cancels the job if the
// user goes away, or if the input cannot be sent.
func (a *app) followOrCancel(
	ctx context.Context, client *api.Client, id job.ID, spec *job.Spec, input io.Reader, to string,
) error {
	// Someone who closes the terminal or the pipe has never seen the job's ID, so the job is cancelled for them.
	// Under nohup, which ignores SIGHUP, it keeps running.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A write to a closed pipe then fails instead of killing the program.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	following, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if input != nil {
		go func() {
			if err := client.Feed(following, id, input); err != nil {
				stop(err)
			}
		}()
	}
	if err := a.follow(following, client, id, spec, to); following.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	a.cancelRun(context.WithoutCancel(ctx), client, id, spec)
	if ctx.Err() == nil && following.Err() != nil {
		return context.Cause(following)
	}
	return interrupted
}

// follow shows a job's logs until the job ends, fetches its outputs, and returns its exit status.
func (a *app) follow(ctx context.Context, client *api.Client, id job.ID, spec *job.Spec, to string) error {
	if console.IsTerminal(a.Stderr) {
		defer time.AfterFunc(3*time.Second, func() {
			if j, err := client.Job(ctx, id); err == nil && j.State == job.Waiting {
				a.Say("job %s is waiting; `forage why %s` says why", id, id)
			}
		}).Stop()
	}
	defer a.tellRefusals(ctx, client, id)()
	if err := a.copyLogs(ctx, client, id, spec.Array, true); err != nil {
		return fmt.Errorf("cannot show the output of job %s: %w; the job is not cancelled, "+
			"so go on with `forage logs -f %[1]s` or `forage cancel %[1]s`", id, err)
	}
	ended, err := client.Wait(ctx, id)
	fetches := spec.HasOutputs() || spec.WritesToMounts()
	if err == nil && fetches {
		err = a.fetchEnded(ctx, client, id, to)
	}
	if err != nil {
		return err
	}
	if ended.State == job.Succeeded {
		return nil
	}
	if !fetches && len(spec.Array) == 0 { // fetching has shown them otherwise
		if details, err := client.Brief(ctx, id, 0); err == nil && len(details.Attempts) > 0 {
			a.Warn(details.Attempts[len(details.Attempts)-1].Warnings)
		}
	}
	if ended.Reason != "" || len(spec.Array) > 0 {
		a.Say("job %s %s", id, describeEnd(&ended))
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
		if _, err := client.Wait(ctx, id); err != nil { // Wait does not return until the peer is back.
			return err
		}
	}
}

func (a *app) cancelRun(ctx context.Context, client *api.Client, id job.ID, spec *job.Spec) {
	ended, err := client.CancelTasks(ctx, id, api.Cancellation{Discard: !spec.HasOutputs() && !spec.WritesToMounts()})
	if err == nil && ended.Returning > 0 {
		a.awaitReturning(ctx, &ended)
	}
	switch {
	case err != nil:
		a.Say("could not cancel job %s: %v; later, run `forage cancel %s`", id, a.explain(err), id)
	case ended.Unfetched:
		a.Say("job %s %s; `forage fetch %[1]s` writes the outputs that it has", id, ended.State)
	default:
		a.Say("job %s %s", id, ended.State)
	}
}
