package worker

import (
	"errors"
	"fmt"
	"time"

	"forage/internal/files"
	"forage/internal/task/apptainer"
)

// trialLifetime is how long a container that has started counts as proof that others can.
const trialLifetime = 10 * time.Minute

// blame returns the error with which an attempt ends. It looks for a fault of the site behind what seems to be the task's
// own failure, since the task might then succeed at another site.
func (a *attempt) blame(err error) error {
	code := a.outcome.ExitCode
	if f, isOwn := errors.AsType[*failure](err); isOwn && !a.outcome.Started {
		code = f.code
	} else if err != nil || code == 0 {
		return err
	}
	if fault := a.worker.node.Load().ScratchFault; fault != "" && code == exitCannotRun && a.work != "" && a.Task.Dir == "" {
		return errors.New(fault)
	}
	if err == nil {
		err = a.worker.checkRoom()
	}
	if err == nil && a.Task.Image != "" {
		err = a.checkApptainer()
	}
	return err
}

func (w *worker) checkRoom() error {
	if err := files.CheckRoom(w.scratch, 0); errors.Is(err, files.ErrFull) {
		return fmt.Errorf("the worker has no scratch space: %w", err)
	}
	return nil
}

// imageTrials remembers when a container last started, for confined tasks and for others.
type imageTrials map[bool]time.Time

// checkApptainer fails if no container at all can start in the way in which the task's was to.
func (a *attempt) checkApptainer() error {
	program, err := apptainer.Find(a.Software.Apptainer)
	if err != nil {
		return err
	}
	w := a.worker
	w.family.Aside(func() {
		if time.Since(w.imageTrials[a.Confined]) < trialLifetime {
			return
		}
		err = apptainer.Trial{Program: program, Credential: a.account.Credential(), Options: a.rightsOptions()}.Run(a.logCtx)
		if err == nil {
			w.imageTrials[a.Confined] = time.Now()
		}
	})
	if err != nil && a.logCtx.Err() == nil {
		w.noteImageFault(err)
	}
	return err
}
