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
		Pilots:           scheduling.PilotPolicy{MaxQueued: batch.MaxQueued, MaxCores: batch.MaxCores, SingleUse: !batch.ReuseWorkers},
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
		for _, found := range o.Batch.Kinds() {
			kind := scheduling.Kind{
				Name: found.Name, Attributes: found.Attributes, Node: found.Node, Nodes: found.Nodes,
				MaxTime: found.MaxTime, Batch: true, MaxSpan: found.MaxNodes,
			}
			kind.FitBatchLimits(lrms.Margin, batch.MaxCores)
			nodes.Kinds = append(nodes.Kinds, kind)
		}
	}
	for i := range nodes.Kinds {
		kind := &nodes.Kinds[i]
		kind.Capabilities = engine.NodeCapabilities
		kind.Attributes[levelAttribute], kind.Attributes[job.HomeSystemsAttribute] = expr.Text(""), expr.Bool(true)
		maps.Copy(kind.Attributes, attributes.Site)
	}
	return nodes
}

func batchOptions(o *Options, r *reports) pool.Batch {
	batch := &o.Settings.Started.Batch
	return pool.Batch{
		Driver: o.Batch, Command: slices.Concat([]string{cmp.Or(batch.Program, o.Command[0])}, o.Command[1:]),
		Interval: batch.PollInterval.Duration, SubmitGap: time.Minute / time.Duration(batch.SubmitsPerMinute),
		Scratch: batch.Scratch, SharedScratch: batch.SharedScratch, Capacity: r.capacity,
	}
}
