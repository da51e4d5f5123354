package batch

import (
	"cmp"
	"runtime"
	"slices"

	"forage/internal/gpumodel"
	"forage/lrms"
)

// machine is one node, with what each of its partitions says of it. The Node is the first of those.
type machine struct {
	Node
	partitions []Node // the preferred one first
}

// gather joins the entries that name one node.
func gather(nodes []Node) []*machine {
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b Node) int { return comparePartitions(&a, &b) })
	var machines []*machine
	byName := map[string]*machine{}
	for _, n := range nodes {
		if n.Total.Cores < 1 || n.Total.Memory < 1 {
			continue
		}
		n.Host, n.Arch = cmp.Or(n.Host, n.Name), cmp.Or(n.Arch, runtime.GOARCH)
		if byName[n.Name] == nil {
			byName[n.Name] = &machine{Node: n}
			machines = append(machines, byName[n.Name])
		}
		byName[n.Name].partitions = append(byName[n.Name].partitions, n)
	}
	return machines
}

// comparePartitions puts first the partition that is likeliest to start a small pilot soon, and to let it finish.
func comparePartitions(a, b *Node) int {
	lastIf := func(a, b bool) int {
		if a == b {
			return 0
		} else if a {
			return 1
		}
		return -1
	}
	return cmp.Or(lastIf(a.MinNodes > 1, b.MinNodes > 1), lastIf(!a.Default, !b.Default), lastIf(a.Preemptible, b.Preemptible),
		lastIf(a.WholeNodes, b.WholeNodes), lastIf(a.MaxTime == 0, b.MaxTime == 0), cmp.Compare(a.MaxTime, b.MaxTime),
		cmp.Compare(a.Partition, b.Partition))
}

// in returns what the first of some partitions that has the machine says of it, or nil.
func (m *machine) in(partitions ...string) *Node {
	for _, name := range partitions {
		if i := slices.IndexFunc(m.partitions, func(n Node) bool { return n.Partition == name }); i >= 0 {
			return &m.partitions[i]
		}
	}
	return nil
}

func (m *machine) partitionNames() (names []string) {
	for i := range m.partitions {
		names = append(names, m.partitions[i].Partition)
	}
	return names
}

// only returns the machine with those of its partitions that pass a test, or nil if none does.
func (m *machine) only(keep func(*Node) bool) *machine {
	kept := slices.DeleteFunc(slices.Clone(m.partitions), func(n Node) bool { return !keep(&n) })
	if len(kept) == 0 {
		return nil
	}
	return &machine{kept[0], kept}
}

// withGPUsOf returns the node as a kind with a model sees it. A node of several types shows only those of that model.
func (n Node) withGPUsOf(model string) Node {
	if model == "" || len(n.GPUTypes) == 0 {
		return n
	}
	n.GPUModel, n.Total.GPUs, n.Idle.GPUs = model, 0, 0
	for _, gpus := range n.GPUTypes {
		if gpus.Model == model {
			n.Total.GPUs, n.Idle.GPUs = gpus.Total, gpus.Idle
		}
	}
	return n
}

// models lists the GPU models for which a node is in a kind. A node without several types is in just one.
func (n *Node) models() []string {
	if len(n.GPUTypes) == 0 {
		return []string{n.GPUModel}
	}
	var models []string
	for _, gpus := range n.GPUTypes {
		models = append(models, gpus.Model)
	}
	return models
}

// gpuMemory is what the batch system says, or else what the model's name tells. Clusters often name it in a feature instead.
func (n *Node) gpuMemory() int64 {
	if n.Total.GPUs == 0 || n.GPUMemory > 0 {
		return gpumodel.Nominal(n.GPUMemory)
	}
	memory := gpumodel.Memory(n.GPUModel)
	for _, feature := range n.Features {
		if gpumodel.Matches(n.GPUModel, feature) || (n.GPUModel == "" && len(n.GPUTypes) == 0 && gpumodel.IsKnown(feature)) {
			memory = max(memory, gpumodel.Memory(feature))
		}
	}
	return memory
}

// memoryTolerance allows for the small amount by which the memory of identical machines differs.
const memoryTolerance = 32

// canStandFor reports whether a node has all that a kind promises.
func (n *Node) canStandFor(k *lrms.KindSettings) bool {
	lacks := slices.ContainsFunc(k.Features, func(f string) bool { return !slices.Contains(n.Features, f) })
	short := !n.MemoryUncounted && k.Memory.Bytes > n.Total.Memory+n.Total.Memory/memoryTolerance
	otherModel := k.GPUModel != "" && n.GPUModel != "" && k.GPUModel != n.GPUModel
	return !lacks && !short && !otherModel && k.Cores <= n.Total.Cores && k.GPUs <= n.Total.GPUs &&
		(k.Hosts == "" || n.Arch == cmp.Or(k.Arch, runtime.GOARCH))
}

// isLike reports whether two nodes have the same hardware. Their memory may differ by one part in tolerance.
func (n *Node) isLike(other *Node, tolerance int64) bool {
	a, b := n.Total, other.Total
	return a.Cores == b.Cores && a.GPUs == b.GPUs && n.GPUModel == other.GPUModel && n.Arch == other.Arch &&
		(n.MemoryUncounted || max(a.Memory, b.Memory)-min(a.Memory, b.Memory) <= max(a.Memory, b.Memory)/tolerance)
}
