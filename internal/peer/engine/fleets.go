package engine

import (
	"slices"

	"forage/internal/expr"
	"forage/job"
	"forage/scheduling"
)

// Machine is what a joined machine says of itself.
type Machine struct {
	// Kind is shared by the machines of a fleet that are alike. Any other machine is a kind by itself.
	Kind       string
	Size       job.Resources
	Attributes expr.Attributes
}

// MachineChanged says that a worker which was started by hand has joined the site. If Machine is nil, then it has gone.
type MachineChanged struct {
	Worker  scheduling.WorkerID
	Machine *Machine
}

func (e MachineChanged) apply(c *Core, now scheduling.Time) {
	m := &c.machines
	if e.Machine != nil && m.kindOf[e.Worker] == e.Machine.Kind {
		return // it has only connected again
	}
	m.kinds = slices.Clone(m.kinds)
	m.removeJoined(e.Worker)
	if e.Machine != nil {
		m.addJoined(e.Worker, e.Machine)
	}
	c.site.SetKinds(now, m.kinds)
}

func (m *machines) addJoined(worker scheduling.WorkerID, machine *Machine) {
	m.kindOf[worker], m.joined[machine.Kind] = machine.Kind, true
	if i := m.kindIndex(machine.Kind); i >= 0 {
		m.kinds[i].Nodes++
		return
	}
	m.kinds = append(m.kinds, scheduling.Kind{
		Name: machine.Kind, Attributes: merged(merged(machine.Attributes, m.joinedAttributes), m.examined[machine.Kind]),
		Node: machine.Size, Nodes: 1, Capabilities: NodeCapabilities,
	})
}

func (m *machines) removeJoined(worker scheduling.WorkerID) {
	name, known := m.kindOf[worker]
	delete(m.kindOf, worker)
	switch i := m.kindIndex(name); {
	case !known || i < 0:
	case m.kinds[i].Nodes > 1:
		m.kinds[i].Nodes--
	default:
		m.kinds = slices.Delete(m.kinds, i, i+1)
		delete(m.joined, name)
	}
}

// OutlookChanged brings what a workstation now says of its owner.
type OutlookChanged struct {
	Worker  scheduling.WorkerID
	Outlook scheduling.Outlook
}

func (e OutlookChanged) apply(c *Core, now scheduling.Time) {
	c.site.WorkerOutlook(now, e.Worker, e.Outlook)
}
