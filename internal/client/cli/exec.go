package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/session"
	"forage/internal/clock"
	"forage/job"
)

func (a *app) execInTask() *cobra.Command {
	var onTerminal, noStdin bool
	command := &cobra.Command{
		Use:   "exec ID [--task N] [--pty] -- COMMAND...",
		Short: "Run a command inside a running task",
		Long: "Run a command inside a running task, on its first node, and exit with its exit code. It has the task's directory and\n" +
			"variables, is confined as the task is, and counts against the task's limits. It ends with the task, or when you go away.",
		Example:               "  forage exec last --pty -- bash\n  forage exec 57 --task 3 -- ps aux",
		DisableFlagsInUseLine: true,
	}
	task := aboutTask(command, "a job's ID, and a command after --", 2, console.Unlimited)
	command.Flags().BoolVar(&onTerminal, "pty", false, "give the command a terminal")
	command.Flags().BoolVar(&noStdin, "no-stdin", false, "leave your standard input unread")
	command.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		if c.Flags().NArg() > 1 {
			return fmt.Errorf("%w; put -- before the command", err)
		}
		return err
	})
	return a.command(command, func(ctx context.Context, args []string) error {
		return a.enter(ctx, a.newSession(noStdin), job.ID(args[0]), *task, api.Stream{Command: args[1:]}, onTerminal)
	})
}

// enter runs a command inside a task, and returns its exit status.
func (a *app) enter(ctx context.Context, s *session.Session, id job.ID, task int, wanted api.Stream, onTerminal bool) error {
	if onTerminal {
		size, env := s.Terminal()
		wanted.Terminal, wanted.Env = size, append(wanted.Env, env...)
	}
	stream, err := a.client().OpenStream(ctx, id, task, &wanted)
	if err != nil {
		return err
	}
	code, err := s.Carry(ctx, stream)
	switch {
	case errors.Is(err, session.ErrBroken):
		return fmt.Errorf("%w; the command is ended, and `forage show %s` says where its task stands", err, id)
	case err != nil || code == 0:
		return err
	}
	return exitStatus(code)
}

func (a *app) newSession(noStdin bool) *session.Session {
	s := &session.Session{Stdout: a.Stdout, Stderr: a.Stderr}
	if !noStdin {
		s.Input, s.Keyboard = a.inputToFeed(), a.Stdin
	}
	return s
}

// attach joins a session to a job's terminal until its task has ended, and does so again whenever the stream breaks. It
// then writes the output that it has not been sent.
func (a *app) attach(ctx context.Context, client *api.Client, id job.ID, s *session.Session) error {
	for {
		running, err := client.AwaitRunning(ctx, id, api.OnlyTask)
		if err != nil {
			return err
		} else if running.Attempt == 0 {
			return client.Log(ctx, api.LogRequest{Job: id, Task: running.Task, Follow: true}, s.Rest())
		}
		stream, err := client.OpenStream(ctx, id, api.OnlyTask, &api.Stream{Attach: true, Offset: s.Received()})
		if err == nil {
			_, err = s.Carry(ctx, stream)
		}
		if !mayPass(err) && !errors.Is(err, session.ErrBroken) {
			return err
		} else if !clock.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// mayPass reports whether a stream could not be opened for a reason that may soon be gone.
func mayPass(err error) bool {
	refusal, refused := errors.AsType[*api.Error](err)
	return errors.Is(err, api.ErrUnreachable) || refused &&
		(refusal.Code == api.CodeNotRunning || refusal.Code == api.CodeSiteUnreachable)
}
