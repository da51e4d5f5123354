package batch

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"forage/internal/expr"
	"forage/internal/gpumodel"
	"forage/job"
	"forage/lrms"
)

// Use implements lrms.Cluster.
func (d *Driver) Use(settings lrms.Settings) error {
	if err := settings.Validate(); err != nil {
		return err
	}
	for i, k := range settings.Kinds {
		if k.MaxNodes > 1 && !d.traits.MultiNode {
			return &lrms.SettingError{
				Key: fmt.Sprintf("kind.%d.max_nodes", i+1), Problem: "must be 1: a worker of " + d.traits.Name + " holds one node",
			}
		}
	}
	if len(settings.KindsInUse()) == 0 {
		return &lrms.SettingError{Key: "kind", Problem: "must describe at least one kind of node in the partitions in use; " +
			"`forage nodes --detect` finds them"}
	}
	d.layoutMu.Lock()
	defer d.layoutMu.Unlock()
	d.layout.Store(newLayout(settings, cmp.Or(d.layout.Load(), &layout{}).machines))
	return nil
}

// Drift implements lrms.Cluster.
func (d *Driver) Drift() []string { return d.layout.Load().drift() }

// Kinds implements lrms.Batch.
func (d *Driver) Kinds() []lrms.Kind { return d.layout.Load().describe(false) }

// Capacity implements lrms.Driver.
func (d *Driver) Capacity(ctx context.Context) ([]lrms.Kind, error) {
	l, err := d.surveyNodes(ctx)
	if err != nil {
		return nil, err
	}
	return l.describe(true), nil
}

func (d *Driver) surveyNodes(ctx context.Context) (*layout, error) {
	nodes, err := d.system.Nodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask %s what is idle: %w", d.traits.Name, err)
	}
	machines := append([]*machine{}, gather(nodes)...)
	d.layoutMu.Lock()
	defer d.layoutMu.Unlock()
	d.layout.Store(newLayout(d.layout.Load().settings, machines))
	return d.layout.Load(), nil
}

// describe returns the kinds that have a route.
func (l *layout) describe(withIdle bool) (kinds []lrms.Kind) {
	var used []*placedKind
	kindsOf := map[*machine]int{}
	for i := range l.kinds {
		k := &l.kinds[i]
		kind := k.describe(l.routes(k), l.machines != nil)
		if len(kind.Routes) == 0 {
			continue
		}
		for _, m := range k.members {
			kind.SharedNodes += min(kindsOf[m], 1)
			kindsOf[m]++
		}
		kinds, used = append(kinds, kind), append(used, k)
	}
	for i := 0; withIdle && i < len(kinds); i++ {
		used[i].addIdle(&kinds[i], kindsOf)
	}
	return kinds
}

func (k *placedKind) describe(routes []lrms.Route, surveyed bool) lrms.Kind {
	gpuMemory := k.GPUMemory.Bytes
	if k.GPUs > 0 {
		gpuMemory = cmp.Or(gpuMemory, gpumodel.Memory(k.GPUModel))
	}
	kind := lrms.Kind{
		Name: k.Name, Node: k.Node(), Nodes: k.count(surveyed), MaxTime: k.MaxTime.Duration, Hosts: k.Hosts, Routes: routes,
		Attributes: expr.Attributes{
			"os": expr.Text(runtime.GOOS), "arch": expr.Text(cmp.Or(k.Arch, runtime.GOARCH)),
			"partition": expr.Text(k.Partition), "features": expr.List(k.Features),
			job.GPUModelAttribute: expr.Text(k.GPUModel), job.GPUMemoryAttribute: expr.Number(gpuMemory),
		},
	}
	kind.MaxNodes = k.span(kind.Nodes)
	if len(k.members) > 0 {
		kind.Hosts = hostsOf(k.members)
	}
	return kind
}

// addIdle fills in what is idle on the usable nodes, of which a kind counts no more than its settings give.
func (k *placedKind) addIdle(kind *lrms.Kind, kindsOf map[*machine]int) {
	for _, m := range k.members {
		usable := m.only(func(n *Node) bool { return n.Usable && slices.Contains(k.Partitions(), n.Partition) })
		if usable == nil {
			continue
		}
		n, node := usable.withGPUsOf(k.GPUModel), kind.Node
		idle := job.Resources{
			Cores: max(0, min(n.Idle.Cores, node.Cores)), Memory: max(0, min(n.Idle.Memory, node.Memory)),
			Disk: node.Disk, GPUs: max(0, min(n.Idle.GPUs, node.GPUs)),
		}
		if n.Total.Disk > 0 {
			idle.Disk = max(0, min(n.Idle.Disk, idle.Disk))
		}
		kind.Vacancies = append(kind.Vacancies,
			job.Vacancy{Resources: idle, Empty: n.Idle.Cores >= n.Total.Cores, For: n.FreeFor, Kinds: kindsOf[m]})
	}
	slices.SortStableFunc(kind.Vacancies, func(a, b job.Vacancy) int { return b.Cores - a.Cores })
	kind.Vacancies = kind.Vacancies[:min(len(kind.Vacancies), kind.Nodes)]
	for _, v := range kind.Vacancies {
		kind.Idle, kind.Free = append(kind.Idle, v.Resources), kind.Free.Plus(v.Resources)
	}
}
