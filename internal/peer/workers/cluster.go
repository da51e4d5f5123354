package workers

import (
	"context"
	"errors"
	"hash/crc32"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"forage/internal/peer/engine"
	"forage/internal/peer/settings"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// clusterWatch keeps the scheduler's kinds and idle nodes in step with the batch system and the config.
type clusterWatch struct {
	driver   lrms.Cluster
	settings *settings.Live
	engine   *engine.Engine
	software *softwareWatch
	findings *findings

	// mu is held until the engine has been told, so that it hears of changes in order.
	mu sync.Mutex
	// told are the kinds that the engine has, without the site's attributes.
	told []scheduling.Kind
	// found is the last answer of the batch system. Its readers must not wait for an engine that is stalled.
	found atomic.Pointer[[]lrms.Kind]
}

// batchKinds describes a batch system's kinds to the scheduler.
func batchKinds(found []lrms.Kind, live *settings.Live) (kinds []scheduling.Kind) {
	for _, k := range found {
		kind := scheduling.Kind{
			Name: k.Name, Attributes: k.Attributes, Node: k.Node, Nodes: k.Nodes, MaxTime: k.MaxTime, Batch: true, MaxSpan: k.MaxNodes,
			GPUTasksOnly: k.Node.GPUs > 0 && live.Current().Batch.KeepGPUNodes,
		}
		for _, listed := range live.Current().Batch.Kinds {
			// The edition follows the hosts in the config, so that a machine which comes or goes by itself ends no pilot.
			if listed.Name == k.Name {
				kind.Edition = crc32.ChecksumIEEE([]byte(listed.Hosts))
			}
		}
		kind.FitBatchLimits(lrms.Margin, live.Started.Batch.MaxCores)
		kind.UncountedCores = min(k.SharedNodes, kind.Nodes) * kind.Node.Cores
		for _, route := range k.Routes {
			kind.Routes = append(kind.Routes,
				scheduling.Route{Route: route.Route, Terms: route.Terms, Guests: route.Guests, Rank: route.Rank})
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

// surveyed takes what the batch system has idle, or nil if it has not answered.
func (c *clusterWatch) surveyed(found []lrms.Kind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.found.Store(&found)
	c.tellKinds()
	idle := make(map[string][]job.Vacancy, len(found))
	for _, kind := range found {
		idle[kind.Name] = kind.Vacancies
	}
	c.engine.Post(engine.BatchSurveyed{Idle: idle})
}

// tellKinds posts the driver's kinds if they have changed. The caller must hold mu.
func (c *clusterWatch) tellKinds() {
	if kinds := batchKinds(c.driver.Kinds(), c.settings); !reflect.DeepEqual(kinds, c.told) {
		c.told = kinds
		c.engine.Post(engine.BatchChanged{Kinds: withSiteAttributes(kinds, c.software.attributes().Site)})
		c.findings.repeat()
	}
}

// reconfigure takes up the kinds and routes of the config that has just been read. Its error is a warning for the admin.
func (c *clusterWatch) reconfigure(ctx context.Context) error {
	if config := c.settings.Current(); config.Driver != c.settings.Started.Driver {
		return nil
	} else if err := c.driver.Use(config.Batch.Settings); err != nil {
		return errors.New("the peer keeps its old kinds of node, since batch." + err.Error())
	}
	found, _ := c.driver.Capacity(ctx) // the pool's own survey reports a failure
	c.surveyed(found)
	if drift := c.driver.Drift(); len(drift) > 0 {
		return errors.New(strings.Join(drift, "; "))
	}
	return nil
}

// kinds returns the driver's kinds, with what was idle at the last survey.
func (c *clusterWatch) kinds() []lrms.Kind {
	if found := c.found.Load(); found != nil && *found != nil {
		return *found
	}
	return c.driver.Kinds()
}
