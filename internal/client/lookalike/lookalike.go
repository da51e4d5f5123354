// Package lookalike has the commands that stand in for Slurm's, so that programs which were written for Slurm run on Forage.
//
// Programs read these commands' output, so its form is Slurm's, and nothing else is printed unless a command fails. Each command
// has a file of its name. Those that report turn the peer's ledger into records (record.go), and print those through columns
// (columns.go). Those that submit share a request (request.go), which the reader of scripts and jobfile.Builder turn into a job.
//
// Start reading at Run, and then at squeue.go.
package lookalike

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile"
	"forage/internal/clock"
	"forage/job"
)

// slurmVersion is the one whose commands these are compared with.
const slurmVersion = "24.11.5"

// Site is what the commands need of the program around them.
type Site struct {
	*console.Console
	Client *api.Client
	// InTask says that the caller is a running task, and Remote that it reaches the site through --via.
	InTask, Remote bool
	// GivenPath is the PATH that the command was started with. Its own lacks the look-alikes.
	GivenPath string
	// Patience is how long a command waits for a peer that is away.
	Patience time.Duration

	// NewBuilder returns a builder that can ask the peer.
	NewBuilder func() *jobfile.Builder
	// Attend joins the user's streams or terminal to a job until that ends. It changes the spec for that before it calls submit.
	Attend func(spec *job.Spec, onTerminal bool, submit func() (job.ID, error)) error
	// Enter runs a command inside a running task, with some more variables.
	Enter func(id job.ID, task int, command, env []string, onTerminal bool) error
	// SayWarnings prints those of a job that has ended, such as of a file that was set aside.
	SayWarnings func(ended *api.Job)
	// Relay starts a process that leads each listener to the same port of a job's task, until that job ends.
	Relay func(id job.ID, listeners []*net.TCPListener) error
}

// Status ends a command with an exit status, and no further message.
type Status int

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Run runs the command of a name.
func (s *Site) Run(ctx context.Context, name string, args []string) error {
	command := map[string]func(context.Context, *options, []string) error{
		"sbatch": s.sbatch, "srun": s.srun, "salloc": s.salloc, "squeue": s.squeue, "sacct": s.sacct, "scancel": s.scancel,
		"sinfo": s.sinfo, "scontrol": s.scontrol, "seff": s.seff, "sacctmgr": s.sacctmgr, "sshare": s.sshare,
	}[name]
	if command == nil {
		return fmt.Errorf("Forage has no look-alike of %.40q", name) //nolint:staticcheck // It begins with a proper name.
	}
	return command(ctx, newOptions(name, s.Stdout), args)
}

// patiently repeats a call while the peer is away, since a program may take one failure for the end of all its jobs.
func (s *Site) patiently(ctx context.Context, call func() error) error {
	for began := time.Now(); ; {
		err := call()
		if !errors.Is(err, api.ErrUnreachable) || time.Since(began) >= s.Patience || !clock.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// ask is patiently for a call that has an answer.
func ask[T any](ctx context.Context, s *Site, call func(context.Context) (T, error)) (answer T, err error) {
	err = s.patiently(ctx, func() error {
		answer, err = call(ctx)
		return err
	})
	return answer, err
}

func hasCode(err error, code api.ErrorCode) bool {
	refusal, refused := errors.AsType[*api.Error](err)
	return refused && refusal.Code == code
}
