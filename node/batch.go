package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/internal/peer/metrics"
	"forage/internal/peer/pool"
	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/lrms"
	"forage/scheduling"
)

// openBatch connects the site's batch system, if it has one, and adds its kinds of node.
func (w *workers) openBatch(n *node, command []string, saved *scheduling.Saved) (pool.Batch, error) {
	if !n.config.UsesBatch() {
		return pool.Batch{}, nil
	}
	settings := &n.config.Batch
	driver, err := drivers.Open(n.config.Driver, settings.Settings, n.dir.Batch())
	if err != nil {
		return pool.Batch{}, config.Locate(n.dir.Config(), err)
	}
	for _, kind := range driver.Kinds() {
		w.kinds = append(w.kinds, w.describeKind(kind, settings.MaxCores))
	}
	n.monitor.driver = &metrics.Driver{Batch: driver, Counts: &n.monitor.counts}
	w.driver = n.monitor.driver
	batch := pool.Batch{
		Driver: w.driver, Command: slices.Concat([]string{cmp.Or(settings.Program, command[0])}, command[1:]),
		Interval: settings.PollInterval.Duration, SubmitGap: time.Minute / time.Duration(settings.SubmitsPerMinute),
		Scratch: settings.Scratch, SharedScratch: settings.SharedScratch, Capacity: w.capacity,
	}
	for _, pilot := range saved.Pilots {
		w.pilots[pilot.ID], batch.Known = pilot, append(batch.Known, string(pilot.ID))
	}
	return batch, nil
}

func (w *workers) describeKind(kind lrms.Kind, maxCores int) scheduling.Kind {
	maps.Copy(kind.Attributes, w.attributes)
	if maxCores > 0 {
		kind.Node.Cores = min(kind.Node.Cores, maxCores)
		kind.Nodes = min(kind.Nodes, (maxCores+kind.Node.Cores-1)/kind.Node.Cores)
	}
	margin := min(lrms.Margin, kind.MaxTime/2)
	return scheduling.Kind{
		Name: kind.Name, Attributes: kind.Attributes, Node: kind.Node, Nodes: kind.Nodes,
		MaxTime: kind.MaxTime - margin, Margin: margin, Batch: true, MaxSpan: kind.MaxNodes,
	}
}

func (w *workers) capacity(idle []lrms.Kind) {
	w.loop.post(func(s *scheduling.Site, now scheduling.Time) {
		for _, kind := range w.kinds {
			var found lrms.Kind
			if i := slices.IndexFunc(idle, func(k lrms.Kind) bool { return k.Name == kind.Name }); i >= 0 {
				found = idle[i]
			}
			s.Capacity(now, kind.Name, found.Idle)
		}
	})
	w.ready()
}

// launch runs on the loop.
func (w *workers) launch(record scheduling.Pilot, account, owner string) {
	w.pilots[record.ID] = record
	pilot := pool.Pilot{
		ID: string(record.ID), Kind: record.Kind, Needs: record.Shape.Needs, Account: account, Owner: owner,
		Limit: record.Time + lrms.Margin, Margin: lrms.Margin,
	}
	pilot.Needs.Time = record.Time
	for _, kind := range w.kinds {
		if kind.Name == record.Kind && kind.MaxTime > 0 {
			pilot.Limit, pilot.Margin = min(pilot.Limit, kind.TimeLimit()), kind.Margin
		}
	}
	w.pool.Launch(pilot)
}

func (n *node) pilotPolicy() scheduling.PilotPolicy {
	settings := &n.config.Batch
	policy := scheduling.PilotPolicy{MaxQueued: settings.MaxQueued, MaxCores: settings.MaxCores, SingleUse: !settings.ReuseWorkers}
	if !n.accounts.GuestApart() {
		policy.NoGuestSpan = fmt.Sprintf("it has no separate account for other sites' tasks, which one of several nodes needs; "+
			"its admin can set batch.shared and lending.account, or submit the job at %s itself", n.credentials.Name)
	}
	return policy
}
