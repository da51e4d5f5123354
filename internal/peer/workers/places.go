package workers

import (
	"cmp"
	"fmt"
	"sync"

	"forage/internal/peer/audit"
	"forage/internal/task/workerwire"
	"forage/scheduling"
)

// places knows where each worker runs. It is safe for concurrent use.
type places struct{ byWorker sync.Map }

func (p *places) note(worker string, self *workerwire.Self) {
	var host, machine string
	if self.Node != nil {
		host = self.Node.Host
	}
	if fullName, joined := workerwire.MachineOf(worker); joined {
		_, machine = workerwire.SplitMachine(fullName)
	}
	p.byWorker.Store(worker, audit.Place{
		Node: fmt.Sprintf("%.255s", cmp.Or(self.NodeName, machine, host)), BatchJob: fmt.Sprintf("%.255s", self.BatchJob),
	})
}

func (p *places) forget(worker string) { p.byWorker.Delete(worker) }

func (p *places) of(worker string) audit.Place {
	stored, _ := p.byWorker.Load(worker)
	place, _ := stored.(audit.Place)
	return place
}

// PlaceOf says where a worker runs. It is empty for one that has not connected since the peer started.
func (w *Workers) PlaceOf(worker scheduling.WorkerID) audit.Place {
	return w.reports.places.of(string(worker))
}
