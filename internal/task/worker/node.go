package worker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/job"
)

// examine tries all that a confined task will need, so that the peer learns of a fault before any task meets it.
func (w *worker) examine() {
	node := &workerwire.Node{KnowsMounts: true, KnowsStreams: true}
	node.Capabilities = job.NewCapabilities(string(job.FetchesSecrets), string(job.SignalsInTime), string(job.AppendsLogs),
		string(job.RunsGangs))
	node.Host, _ = os.Hostname()
	w.family.Aside(func() { sandbox.Examine(node) })
	w.jails.builder.Examine(node)
	if errors.Is(unix.Access(w.tools.srun(), unix.X_OK), unix.EACCES) {
		node.ScratchFault = fmt.Sprintf("no program can run from its scratch folder %s, which is mounted noexec; "+
			"choose another with machine.scratch, batch.scratch or --scratch", w.scratchParent())
	}
	w.node.Store(node)
}

// noteImageFault tells the peer that containers do not start here.
func (w *worker) noteImageFault(fault error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	node := *w.node.Load()
	node.ImageFault = fault.Error()
	w.node.Store(&node)
	w.link.send(workerwire.Report{Node: &node})
}

// Examine finds out what a worker would, if it ran here with its tasks' folders below scratch. The process must start
// no other child meanwhile.
func Examine(scratch string) (*workerwire.Node, error) {
	w := &worker{setup: workerwire.Setup{Worker: "doctor-" + rand.Text(), Scratch: scratch}}
	if err := w.open(); err != nil {
		return nil, err
	}
	return w.node.Load(), w.close()
}
