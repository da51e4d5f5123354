package worker

import (
	"context"
	"errors"

	"forage/internal/task/workerwire"
	"forage/job"
)

// Joining describes a worker that is started by hand.
type Joining struct {
	Token   workerwire.MachineToken
	Machine workerwire.Machine
	Scratch string
	// Hidden are paths that a confined task must not reach, like the token's file.
	Hidden []string
	// Linked is called whenever the peer has accepted the worker. The warning is empty unless it cannot use all its cores.
	Linked func(warning string)
}

// Join is like Main, and adds this machine to a site for as long as it runs.
func Join(ctx context.Context, j Joining) error {
	for {
		err := (&worker{machine: &j.Machine, linked: j.Linked, setup: workerwire.Setup{
			Worker: workerwire.JoinedID(j.Token.Machine), Token: j.Token.Secret, Site: j.Token.Site, Peer: &j.Token.Peer,
			Scratch: j.Scratch, Hidden: j.Hidden,
		}}).main(ctx)
		// A machine that was given up while it was cut off is welcome as a new worker.
		if refusal, ok := errors.AsType[*workerwire.Refusal](err); !ok || refusal.Cause != job.CauseRecalled {
			return err
		}
	}
}
