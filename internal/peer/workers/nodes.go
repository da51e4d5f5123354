package workers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/internal/expr"
	"forage/internal/peer/engine"
	"forage/internal/peer/pool"
	"forage/internal/site/machine"
	"forage/internal/site/setup"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// workerMemory is twice what a worker maps, so that a batch system's limit does not strike before a task's own.
const workerMemory = 64 << 20

// Nodes is what the scheduler has to know of a site's hardware.
type Nodes struct {
	// Kinds are the peer's own machine, if tasks may use it, and then the batch system's kinds of node.
	Kinds []scheduling.Kind
	// JoinedAttributes are for the machines that join later.
	JoinedAttributes expr.Attributes
	Pilots           scheduling.PilotPolicy
}

func describeNodes(o *Options, attributes engine.SoftwareChanged) Nodes {
	own, batch := &o.Settings.Started.Machine, &o.Settings.Started.Batch
	nodes := Nodes{
		JoinedAttributes: attributes.Joined,
		Pilots: scheduling.PilotPolicy{
			MaxQueued: batch.MaxQueued, MaxCores: batch.MaxCores, SingleUse: !batch.ReuseWorkers,
			BundleCores: batch.PilotCores, WorkerMemory: workerMemory, Margin: lrms.Margin, ReservedCores: batch.ReservationCores,
		},
	}
	if !o.Accounts.GuestApart() {
		nodes.Pilots.NoGuestSpan = fmt.Sprintf("it has no separate account for other sites' tasks, which one of several nodes needs; "+
			"its admin can set batch.shared and lending.account, or submit the job at %s itself", o.Credentials.Name)
	}
	if own.Cores > 0 {
		nodes.Kinds = append(nodes.Kinds, scheduling.Kind{
			Name: setup.OwnMachine, Attributes: machine.Detect().Attributes, Nodes: 1, MaxTime: own.MaxTime.Duration,
			Node: job.Resources{Cores: own.Cores, Memory: own.Memory.Bytes, Disk: own.Disk.Bytes, GPUs: own.GPUs},
		})
	}
	if o.Batch != nil {
		nodes.Kinds = append(nodes.Kinds, batchKinds(o.Batch.Kinds(), o.Settings)...)
	}
	nodes.Kinds = withSiteAttributes(nodes.Kinds, attributes.Site)
	return nodes
}

// withSiteAttributes returns copies of some kinds with the site's attributes, and with all that no worker has yet found lacking.
func withSiteAttributes(kinds []scheduling.Kind, site expr.Attributes) []scheduling.Kind {
	kinds = slices.Clone(kinds)
	for i := range kinds {
		kind := &kinds[i]
		kind.Capabilities, kind.Attributes = engine.NodeCapabilities, maps.Clone(kind.Attributes)
		kind.Attributes[levelAttribute], kind.Attributes[job.HomeSystemsAttribute] = expr.Text(""), expr.Bool(true)
		maps.Copy(kind.Attributes, site)
	}
	return kinds
}

func batchOptions(o *Options, r *reports) pool.Batch {
	batch := &o.Settings.Started.Batch
	return pool.Batch{
		Driver: o.Batch, Command: slices.Concat([]string{cmp.Or(batch.Program, o.Command[0])}, o.Command[1:]),
		Interval: batch.PollInterval.Duration, SubmitGap: time.Minute / time.Duration(batch.SubmitsPerMinute),
		Scratch: batch.Scratch, SharedScratch: batch.SharedScratch, Capacity: r.capacity, Sighted: r.sighted,
	}
}
