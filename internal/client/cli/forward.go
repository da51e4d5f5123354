package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/session"
	"forage/job"
)

// forwarded is how `forage forward --json` shows one port.
type forwarded struct {
	Local string `json:"local"`
	Port  uint16 `json:"port"`
}

func (a *app) forward() *cobra.Command {
	command := &cobra.Command{
		Use:   "forward ID [LOCAL:]PORT...",
		Short: "Lead a local port to a port of a running task",
		Long: "Listen on 127.0.0.1:LOCAL, and lead each connection to a port on which the task listens, on its first node. Only\n" +
			"programs of your own account may connect. It prints each address, waits for the task to start, and goes on until\n" +
			"Ctrl-C or the task's end. LOCAL is PORT unless you give it, and 0 takes a free one.",
		Example: "  forage forward last 8888\n  forage forward 57 --task 3 0:6006",
	}
	task := aboutTask(command, "a job's ID and a port, like 8888 or 9000:8888", 2, console.Unlimited)
	return a.reporting(command, func(ctx context.Context, args []string) error {
		client := a.client()
		j, err := client.Job(ctx, job.ID(args[0]))
		switch {
		case err != nil:
			return err
		case j.State.Ended():
			return fmt.Errorf("job %s has ended, so it has no ports", j.ID)
		case j.Tasks.Total > 1 && *task == api.OnlyTask:
			return console.Usage("job %s has several tasks; choose one with --task, or a step as in %[1]s.NAME", j.ID)
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var report []forwarded
		for _, text := range args[1:] {
			local, port, err := parseForward(text)
			if err != nil {
				return err
			}
			address, err := session.Forward(ctx, local, a.opener(client, j.ID, *task, port), a.sayOnce())
			if err != nil {
				return fmt.Errorf("%w; choose another, as in 0:%d", err, port)
			}
			report = append(report, forwarded{address, port})
		}
		if err := a.Result(report, func() {
			for _, one := range report {
				fmt.Fprintln(a.Stdout, one.Local)
			}
		}); err != nil {
			return err
		}
		if j.State == job.Waiting {
			a.Say("job %s is waiting; connections wait for it", j.ID)
		}
		if err := client.AwaitTaskEnd(ctx, j.ID, *task); err != nil {
			return err
		}
		a.Say("the task of job %s has ended", j.ID)
		return nil
	})
}

func parseForward(text string) (local, port uint16, err error) {
	localText, portText, hasLocal := strings.Cut(text, ":")
	if !hasLocal {
		portText = localText
	}
	localNumber, localErr := strconv.ParseUint(localText, 10, 16)
	portNumber, portErr := strconv.ParseUint(portText, 10, 16)
	if errors.Join(localErr, portErr) != nil || portNumber == 0 {
		return 0, 0, console.Usage("%.40q is not PORT or LOCAL:PORT; give numbers up to 65535, like 8888 or 9000:8888", text)
	}
	return uint16(localNumber), uint16(portNumber), nil
}

// opener returns the function that opens a stream to a task's port, and first waits for the task if it must.
func (a *app) opener(client *api.Client, id job.ID, task int, port uint16) session.Opener {
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		stream, err := client.OpenStream(ctx, id, task, &api.Stream{Port: port})
		if mayPass(err) {
			if _, err := client.AwaitRunning(ctx, id, task); err != nil {
				return nil, err
			}
			stream, err = client.OpenStream(ctx, id, task, &api.Stream{Port: port})
		}
		return stream, err
	}
}

// sayOnce returns a function that prints an error unless it is the same as the last, since a browser tries many times.
func (a *app) sayOnce() func(error) {
	var mu sync.Mutex
	var last string
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if err.Error() != last {
			last = err.Error()
			a.Say("%s", last)
		}
	}
}
