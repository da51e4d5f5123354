package worker

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"forage/internal/owner"
	"forage/internal/task/workerwire"
	"forage/job"
)

// Joining describes a worker that is started by hand.
type Joining struct {
	Token   workerwire.MachineToken
	Machine workerwire.Machine
	// Name is the machine's own, among those of a fleet.
	Name string
	// State is a folder that keeps a fleet's machine's secret, and the history of a workstation's idle periods.
	State   string
	Scratch string
	// Owner says when the machine is free. A fleet's machine takes what that leaves out from its site.
	Owner owner.Terms
	// Hidden are paths that a confined task must not reach, like the token's file.
	Hidden []string
	// Linked is called whenever the peer has accepted the worker. The warning is empty unless it cannot use all its cores.
	Linked func(warning string)
}

// ErrRunning says that another worker has the machine's state, so that there is nothing to do.
var ErrRunning = errors.New("this machine's worker is running already")

// Join is like Main, and adds this machine to a site for as long as it runs.
func Join(ctx context.Context, j Joining) error {
	machine, setup := j.Token.Machine, workerwire.Setup{
		Token: j.Token.Secret, Site: j.Token.Site, Peer: &j.Token.Peer, Scratch: j.Scratch, Hidden: j.Hidden,
	}
	var station *workstation
	var enrolWith []byte
	if j.Token.IsForFleet || j.Owner.IdleAfter > 0 {
		if j.Token.IsForFleet {
			machine = workerwire.InFleet(j.Token.Machine, j.Name)
		}
		secret, lock, err := openState(j.State, j.Token.Site+"."+machine)
		if err != nil {
			return err
		}
		defer lock.Close()
		if j.Token.IsForFleet {
			// What the peer stores changes with its key, so a copy from before a theft is of no use once the machine enrols again.
			forPeer := sha256.Sum256(append(secret, j.Token.Peer.Key...))
			enrolWith, setup.Token = j.Token.Secret, forPeer[:]
		}
		setup.Hidden = append(setup.Hidden, j.State)
		station = &workstation{
			given: j.Owner, sensor: owner.NewSensor(lock.Name() + ".history"), knowsTerms: !j.Token.IsForFleet,
			outlook: workerwire.Outlook{IsWatched: true, OwnerPresent: true},
		}
		defer station.sensor.Interrupt()
	}
	for {
		setup.Worker = workerwire.JoinedID(machine)
		err := (&worker{machine: &j.Machine, linked: j.Linked, setup: setup, enrolWith: enrolWith, workstation: station}).main(ctx)
		// A machine that was given up while it was cut off is welcome as a new worker.
		if refusal, ok := errors.AsType[*workerwire.Refusal](err); !ok || refusal.Cause != job.CauseRecalled {
			return err
		}
	}
}

// openState returns the secret by which a site knows this machine, and makes one the first time. The file is locked until it
// is closed.
func openState(dir, name string) (secret []byte, file *os.File, err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		file, err = os.OpenFile(filepath.Join(dir, filepath.Base(name)), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return nil, nil, fmt.Errorf("%w; give --state a folder that this account can write to", err)
	} else if err != nil {
		return nil, nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil, errors.Join(ErrRunning, file.Close())
	}
	if secret, err = os.ReadFile(file.Name()); err == nil && len(secret) == 0 {
		secret = []byte(rand.Text())
		_, err = file.Write(secret)
		err = errors.Join(err, file.Sync())
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return secret, file, nil
}
