package mounts

import (
	"cmp"
	"context"
	"io"
	"os/exec"

	"forage/internal/client/userfiles"
	"forage/internal/mount"
	"forage/internal/mount/serve"
	"forage/job"
)

// Owners reads files with the rights of their jobs' owners. For any account but the peer's own it starts a process as that
// user, which serves all their jobs and ends soon after the last.
type Owners struct {
	peer    string
	servers kept[string, server]
}

type server interface {
	mount.Source
	Close()
}

// NewOwners returns Owners that never serve the hidden paths. The function command returns `forage deliver` as a user,
// whose process ends with ctx.
func NewOwners(ctx context.Context, peer string, hidden []string, command func(context.Context, string) (*exec.Cmd, error),
) *Owners {
	for i, path := range hidden {
		hidden[i], _ = mount.Resolve(path)
	}
	o := &Owners{peer: peer}
	o.servers.open = func(owner string) server {
		if owner == peer {
			return serve.New(hidden)
		}
		return mount.NewRemote(func(context.Context) (io.ReadWriteCloser, error) {
			process, err := command(ctx, owner)
			if err != nil {
				return nil, err
			}
			return start(process, hidden)
		})
	}
	context.AfterFunc(ctx, o.servers.closeAll)
	return o
}

// ask starts a process again if it has died, since it keeps nothing that a task depends on. One that keeps dying fails
// the attempt.
func (o *Owners) ask(ctx context.Context, owner string, request mount.Request) (reply mount.Reply, err error) {
	const tries = 3
	if request.Root.Kind == job.SystemMount {
		owner = o.peer // only what every account can read is served of it
	}
	from, done := o.servers.use(owner)
	defer done()
	for range tries {
		if reply, err = from.Ask(ctx, request); mount.KindOf(err) != mount.Away || ctx.Err() != nil {
			return reply, err
		}
	}
	return reply, mount.Faultf(mount.Broken, "the process that reads the job's files at its home keeps failing: %v", err)
}

// process is a connection to a child's standard streams.
type process struct {
	io.Reader
	io.WriteCloser
	command *exec.Cmd
}

func start(command *exec.Cmd, hidden []string) (*process, error) {
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := cmp.Or(inErr, outErr); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	_ = userfiles.AskToServeMounts(in, hidden) // if the process has died, the first request shows that
	return &process{out, in, command}, nil
}

// Close ends the process, which exits at the end of its input.
func (p *process) Close() error { return cmp.Or(p.WriteCloser.Close(), p.command.Wait()) }
