package describe

import (
	"forage/api"
	"forage/internal/expr"
	"forage/job"
	"forage/lrms"
	"forage/scheduling"
)

// OwnKinds lists the machines of the site's own summary, and then the kinds of its batch system.
func OwnKinds(self *scheduling.Summary, batch []lrms.Kind) []api.OwnKind {
	kinds := []api.OwnKind{}
	for i, k := range self.Kinds {
		if !k.Batch {
			kinds = append(kinds, ownKind(k.Name, k.Node, k.Nodes, self.Free[i].Cores, k.Attributes))
		}
	}
	for _, k := range batch {
		kind := ownKind(k.Name, k.Node, k.Nodes, k.Free.Cores, k.Attributes)
		kind.Hosts = k.Hosts
		for _, r := range k.Routes {
			route := api.Route{Route: r.Route, Guests: r.Guests, MaxTimeSeconds: r.MaxTime.Seconds(), WholeNodes: r.WholeNodes}
			if r.MinNodes > 1 {
				route.MinNodes = r.MinNodes
			}
			kind.Routes = append(kind.Routes, route)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

func ownKind(name string, node job.Resources, nodes, freeCores int, attributes expr.Attributes) api.OwnKind {
	return api.OwnKind{
		Name: name, Resources: node, Nodes: nodes, FreeCores: freeCores, Routes: []api.Route{}, Features: attributes["features"].List,
		GPUModel: attributes[job.GPUModelAttribute].Text, GPUMemory: int64(attributes[job.GPUMemoryAttribute].Number),
	}
}
