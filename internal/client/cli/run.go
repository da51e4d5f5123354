package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/session"
	"forage/internal/client/submit"
	"forage/internal/client/userfiles"
	"forage/internal/clock"
	"forage/job"
)

// running is one `forage run`.
type running struct {
	*app
	flags               *submit.Flags
	to                  string
	noStdin, onTerminal bool
	// isDelivered says that the peer writes the job's files, so they need not be fetched.
	isDelivered bool

	// These are set once the job is submitted. A job has at most one of input and terminal.
	client   *api.Client
	id       job.ID
	spec     *job.Spec
	fetcher  userfiles.Fetcher
	input    io.Reader
	terminal *session.Session
}

func (a *app) run() *cobra.Command {
	r := &running{app: a}
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a job, show its output live and fetch its files",
		Long: "Submit a job, show its standard output and error as it runs, fetch its output files, and exit with its\n" +
			"exit code. Ctrl-C cancels the job. Your standard input goes to its task. An array gets no standard input,\n" +
			"and its output is shown one task after another. With --pty the task has a terminal, which gets your Ctrl-C.\n\n" +
			jobHelp + "\n\n" + submit.SlurmHelp,
		Example: "  forage run --input reads.fa --output hits.txt --time 2h -- ./search.sh reads.fa\n" +
			"  forage run --pty --gpus 1 --time 1h -- bash",
		Args: console.Arguments("a command after --", 1, console.Unlimited),
	}
	r.flags = submit.Register(command.Flags())
	command.Flags().StringVar(&r.to, "to", ".", "the `folder|URL` that gets the outputs")
	command.Flags().BoolVar(&r.noStdin, "no-stdin", false, "leave your standard input unread")
	command.Flags().BoolVar(&r.onTerminal, "pty", false, "give the command a terminal; it is then never run a second time")
	command.Flags().SetInterspersed(false)
	command.SetFlagErrorFunc(explainStrayFlag)
	return a.command(command, func(ctx context.Context, args []string) error {
		if err := r.submit(ctx, args); err != nil {
			return err
		}
		return r.followOrCancel(ctx)
	})
}

func (r *running) submit(ctx context.Context, command []string) (err error) {
	plan, err := r.flags.ReadCommand(command)
	if err != nil {
		return err
	}
	r.client = r.app.client()
	if r.fetcher, err = r.fetcherTo(r.client, r.to); err != nil {
		return err
	}
	servers := r.servers(ctx, r.client)
	defer func() { servers.Close(err == nil) }()
	r.flags.Builder.Servers, r.fetcher.Leave = servers, true
	r.connect(ctx, &r.flags.Builder, r.client)
	r.flags.Builder.OtherHome = r.otherHome(ctx, r.client, false)
	submission, err := r.flags.Build(ctx, plan)
	if err != nil {
		return err
	}
	r.spec = &submission.Spec
	if err := cmp.Or(r.takeInput(), r.checkTarget(ctx, servers)); err != nil {
		return err
	}
	inputs := &r.flags.Builder.Inputs
	inputs.Warnings = plan.Warnings
	r.sayWhatLeaves(plan)
	receipt, err := inputs.Submit(ctx, r.client, submission)
	if err == nil {
		r.Warn(receipt.Warnings)
	}
	r.id = receipt.ID
	return err
}

// checkTarget refuses, before the job has run, a URL that its outputs could not be written to.
func (r *running) checkTarget(ctx context.Context, servers *userfiles.Servers) error {
	target := r.fetcher.Target
	if target == nil {
		return nil
	} else if target.Path != "" && !slices.Contains(r.spec.Outputs, target.Path) {
		r.spec.Outputs = append(r.spec.Outputs, target.Path)
	}
	if _, err := target.KeptApart(r.spec); err != nil {
		return console.UsageError{Err: err}
	} else if !r.spec.HasOutputs() {
		r.Warn([]string{"the job has no outputs, so nothing goes to " + target.To.String() + "; name them with --output"})
	}
	_, doubt, err := servers.Prepare(ctx, target.To)
	if doubt != "" {
		r.Warn([]string{doubt})
	}
	return err
}

// takeInput decides how the user's standard input reaches the task.
func (r *running) takeInput() error {
	spec := r.spec
	switch {
	case r.onTerminal && (len(spec.Array) > 0 || spec.Retries > 0 || spec.MaxMemory > 0 || spec.Checkpoint != nil):
		return console.Usage("--pty is for one task that runs once; leave out the array, --retries, --max-memory and --checkpoint")
	case r.onTerminal:
		r.terminal = r.newSession(r.noStdin)
		size, env := r.terminal.Terminal()
		spec.Terminal, spec.Env, spec.NoRerun = size, append(env, spec.Env...), true
	case !r.noStdin && spec.Stdin == "" && spec.Array.Count() == 1:
		r.input = r.inputToFeed()
		spec.Fed = r.input != nil
	}
	return nil
}

// followOrCancel sends the input, if there is one, to a job's task and follows the job. It cancels the job if the
// user goes away, or if the input cannot be sent.
func (r *running) followOrCancel(ctx context.Context) error {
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
	if r.input != nil {
		go func() {
			if err := r.client.Feed(following, r.id, r.input); err != nil {
				stop(err)
			}
		}()
	}
	if err := r.follow(following); following.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	r.cancel(context.WithoutCancel(ctx))
	if ctx.Err() == nil && following.Err() != nil {
		return context.Cause(following)
	}
	return interrupted
}

// follow shows a job's logs until the job ends, fetches its outputs, and returns its exit status.
func (r *running) follow(ctx context.Context) error {
	client, id, spec := r.client, r.id, r.spec
	if console.IsTerminal(r.Stderr) {
		defer time.AfterFunc(3*time.Second, func() {
			if j, err := client.Job(ctx, id); err == nil && j.State == job.Waiting {
				r.Say("job %s is waiting; `forage why %s` says why", id, id)
			}
		}).Stop()
	}
	defer r.tellRefusals(ctx, client, id)()
	if r.terminal != nil {
		if err := r.attach(ctx, client, id, r.terminal); err != nil && ctx.Err() == nil {
			r.cancel(ctx)
			return err
		}
	} else if err := r.copyLogs(ctx, client, id, spec.Array, true); err != nil {
		return fmt.Errorf("cannot show the output of job %s: %w; the job is not cancelled, "+
			"so go on with `forage logs -f %[1]s` or `forage cancel %[1]s`", id, err)
	}
	ended, err := client.Wait(ctx, id)
	fetches := (spec.HasOutputs() || spec.WritesToMounts()) && !r.isDelivered
	if err == nil && fetches {
		err = r.fetchEnded(ctx)
	}
	if err != nil {
		return err
	}
	if r.isDelivered {
		r.sayWarnings(ctx, client, &ended)
	}
	if ended.State == job.Succeeded {
		return nil
	}
	if !fetches && !r.isDelivered && len(spec.Array) == 0 { // fetching has shown them otherwise
		if details, err := client.Brief(ctx, id, 0); err == nil && len(details.Attempts) > 0 {
			r.Warn(details.Attempts[len(details.Attempts)-1].Warnings)
		}
	}
	if ended.Reason != "" || len(spec.Array) > 0 {
		r.Say("job %s %s", id, describeEnd(&ended))
	}
	if code := ended.ExitCode; code != nil && *code > 0 && *code < 256 {
		return exitStatus(*code)
	}
	return exitStatus(1)
}

// fetchEnded writes a job's outputs, and begins again if the peer restarts meanwhile.
func (r *running) fetchEnded(ctx context.Context) error {
	for {
		fetched, err := r.fetcher.Fetch(ctx, r.id)
		if !errors.Is(err, api.ErrUnreachable) {
			r.Warn(fetched.Warnings)
			return err
		}
		clock.Sleep(ctx, 200*time.Millisecond)
		if _, err := r.client.Wait(ctx, r.id); err != nil { // Wait does not return until the peer is back.
			return err
		}
	}
}

func (r *running) cancel(ctx context.Context) {
	client, id, spec := r.client, r.id, r.spec
	ended, err := client.CancelTasks(ctx, id, api.Cancellation{Discard: !spec.HasOutputs() && !spec.WritesToMounts()})
	if err == nil && ended.Returning > 0 {
		r.awaitReturning(ctx, &ended)
	}
	switch {
	case err != nil:
		r.Say("could not cancel job %s: %v; later, run `forage cancel %s`", id, r.explain(err), id)
	case ended.Unfetched:
		r.Say("job %s %s; `forage fetch %[1]s` writes the outputs that it has", id, ended.State)
	default:
		r.Say("job %s %s", id, ended.State)
	}
}
