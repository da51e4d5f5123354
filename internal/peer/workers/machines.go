package workers

import (
	"sync"

	"forage/api"
	"forage/internal/owner"
	"forage/internal/peer/pool"
	"forage/internal/peer/settings"
	"forage/internal/task/workerwire"
	"forage/scheduling"
)

// joinedMachine is what the peer knows of a worker that was started by hand.
type joinedMachine struct {
	kind        string
	isConnected bool
	outlook     workerwire.Outlook
}

// joinedMachines has one for each such worker that has not gone. It is safe for concurrent use.
type joinedMachines struct {
	mu       sync.Mutex
	byWorker map[string]*joinedMachine
}

func (j *joinedMachines) add(worker, kind string, outlook workerwire.Outlook) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.byWorker[worker] = &joinedMachine{kind, true, outlook}
}

// edit does nothing for any other worker.
func (j *joinedMachines) edit(worker string, change func(*joinedMachine)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if machine := j.byWorker[worker]; machine != nil {
		change(machine)
	}
}

func (j *joinedMachines) remove(worker string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.byWorker, worker)
}

func outlookOf(o workerwire.Outlook) scheduling.Outlook {
	if !o.IsWatched {
		return scheduling.Outlook{}
	}
	return scheduling.Outlook{IsWatched: true, OwnerPresent: o.OwnerPresent, LikelyFreeFor: max(o.LikelyFreeFor, 0)}
}

// fleetTerms says when the machines of the site's fleets are free.
func fleetTerms(live *settings.Live) owner.Terms {
	lending := &live.Current().Lending
	return owner.Terms{IdleAfter: lending.IdleAfter.Duration, Command: lending.OwnerCommand}
}

// Machines lists those that may join the site, whether they are connected or not.
func (w *Workers) Machines() ([]api.Machine, error) {
	admitted, err := pool.AdmittedMachines(w.settings.Dir.Workers())
	j, connected := &w.reports.joined, map[string]joinedMachine{}
	j.mu.Lock()
	for worker, machine := range j.byWorker {
		if name, _ := workerwire.MachineOf(worker); machine.isConnected {
			connected[name] = *machine
		}
	}
	j.mu.Unlock()
	machines := []api.Machine{}
	for _, name := range admitted {
		machine := api.Machine{Kind: connected[name].kind, State: "lending"}
		machine.Fleet, machine.Name = workerwire.SplitMachine(name)
		if !connected[name].isConnected {
			machine.State = "offline"
		} else if connected[name].outlook.OwnerPresent {
			machine.State = "in use"
		}
		machines = append(machines, machine)
	}
	return machines, err
}
