package worker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"forage/internal/files"
	"forage/internal/task/apptainer"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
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

// imageTrials remembers when a container last started within some walls. It is under the worker's mu.
type imageTrials map[sandbox.Walls]time.Time

// checkApptainer fails if no container at all can start in the way in which the task's was to.
func (a *attempt) checkApptainer() error {
	w := a.worker
	w.mu.Lock()
	proven := time.Since(w.imageTrials[a.walls]) < trialLifetime
	w.mu.Unlock()
	if proven || a.lodging != nil && !a.lodging.Open() { // only a container that has started can have spoiled its jail
		return nil
	}
	printed, failed, err := a.tryContainer()
	if err != nil {
		return fmt.Errorf("try whether containers can start: %w", err)
	} else if failed {
		err = apptainer.Fault(printed)
		w.noteImageFault(err)
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.imageTrials[a.walls] = time.Now()
	return nil
}

// tryContainer runs a trial as the task itself was run.
func (a *attempt) tryContainer() (printed []byte, failed bool, err error) {
	program, err := apptainer.Find(a.Software.Apptainer)
	if err != nil {
		return nil, false, err
	}
	home, trial := filepath.Join(a.private, "trial"), proc.Command{}
	var output *os.File
	err = a.account.Do(func() (err error) {
		trial, err = apptainer.Trial(program, home, a.rightsOptions())
		if err == nil {
			output, err = os.Create(filepath.Join(home, "output"))
		}
		return err
	})
	if err != nil {
		return nil, false, err
	}
	defer output.Close()
	tree, _, err := a.startCommand(trial, []uintptr{a.worker.null.Fd(), output.Fd(), output.Fd()})
	if err != nil {
		return nil, false, err
	}
	tooSlow := time.AfterFunc(apptainer.Patience, func() { tree.Signal(syscall.SIGKILL) })
	failed = tree.Status() != 0 && tooSlow.Stop()
	tooSlow.Stop()
	printed, _ = io.ReadAll(io.NewSectionReader(output, 0, maxReasonChars))
	return printed, failed, tree.End()
}
