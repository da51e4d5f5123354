package scheduling

import (
	"slices"

	"forage/internal/expr"
	"forage/internal/gpumodel"
	"forage/job"
)

// misfit is the first reason that a kind of node cannot run a shape.
type misfit uint8

const (
	fits misfit = iota
	tooFewCores
	tooLittleMemory
	tooLittleDisk
	tooFewGPUs
	tooFewNodes
	tooLong
	missingCapability
	wrongGPUs
	keptForGPUs
	noNodes
	noRoute
	requirementUnmet
)

// maxMemoized bounds each table of remembered answers.
const maxMemoized = 4096

// matcher decides whether a shape fits a kind of node.
// It compiles each expression once, and evaluates a requirement once for each kind of node.
type matcher struct {
	conditions map[string]compiled
	scores     map[string]compiled
	met        map[requirementOn]bool
}

type compiled struct {
	program *expr.Program
	err     error
}

// requirementOn identifies a kind by its address, which is sound because kinds never change once made.
type requirementOn struct {
	require string
	kind    *Kind
}

// memoized looks a key up, or computes its value and remembers that. A full table starts again, so that other
// sites cannot make it grow without bound.
func memoized[K comparable, V any](memo *map[K]V, key K, compute func() V) V {
	value, ok := (*memo)[key]
	if !ok {
		if *memo == nil || len(*memo) >= maxMemoized {
			*memo = map[K]V{}
		}
		value = compute()
		(*memo)[key] = value
	}
	return value
}

func compile(memo *map[string]compiled, source string, with func(string) (*expr.Program, error)) (*expr.Program, error) {
	c := memoized(memo, source, func() (c compiled) {
		c.program, c.err = with(source)
		return c
	})
	return c.program, c.err
}

func (m *matcher) condition(source string) (*expr.Program, error) {
	return compile(&m.conditions, source, expr.CompileCondition)
}

func (m *matcher) score(source string) (*expr.Program, error) {
	return compile(&m.scores, source, expr.CompileScore)
}

// fit says whether a kind of node at a site could ever run the shape.
func (m *matcher) fit(shape *job.Shape, site *Summary, kind *Kind) misfit {
	if shape.Confined && kind.forGuests != nil {
		kind = kind.forGuests
	}
	switch {
	case kind.Nodes == 0:
		return noNodes
	case shape.Cores > kind.Node.Cores:
		return tooFewCores
	case shape.Memory > kind.Node.Memory:
		return tooLittleMemory
	case kind.countable(shape.Resources).Disk > kind.Node.Disk:
		return tooLittleDisk
	case shape.GPUs > 0 && kind.Node.GPUs > 0 && !kind.hasGPUsOf(shape.GPUChoice):
		return wrongGPUs
	case shape.GPUs > kind.Node.GPUs:
		return tooFewGPUs
	case shape.Nodes > kind.maxSpan():
		return tooFewNodes
	case kind.MaxTime > 0 && shape.Time > kind.TimeLimit() && !shape.Divisible:
		return tooLong
	case shape.Capabilities != "" && site.lacks(shape.Capabilities, kind) != "":
		return missingCapability
	case len(kind.Routes) > 0 && !slices.ContainsFunc(kind.Routes, func(r Route) bool { return r.suits(shape, kind) }):
		return noRoute
	case kind.isKeptFrom(shape):
		return keptForGPUs
	case shape.Require == "":
		return fits
	case kind.hasRoutesFor(shape.Require):
		if slices.ContainsFunc(kind.Routes, func(r Route) bool { return r.suits(shape, kind) && m.meetsOn(&r, shape, site, kind) }) {
			return fits
		}
		return requirementUnmet
	}
	met := memoized(&m.met, requirementOn{shape.Require, kind}, func() bool {
		met, _ := m.evaluate(shape.Require, site.Name, kind) // a requirement that cannot be evaluated is not met
		return met
	})
	if met {
		return fits
	}
	return requirementUnmet
}

// fitsBatchOf reports whether any of a site's batch kinds fits.
func (m *matcher) fitsBatchOf(shape *job.Shape, summary *Summary) bool {
	for i := range summary.Kinds {
		if kind := &summary.Kinds[i]; kind.Batch && m.fit(shape, summary, kind) == fits {
			return true
		}
	}
	return false
}

// fitsSite reports whether any of a site's kinds fits.
func (m *matcher) fitsSite(shape *job.Shape, summary *Summary) bool {
	for i := range summary.Kinds {
		if m.fit(shape, summary, &summary.Kinds[i]) == fits {
			return true
		}
	}
	return false
}

// kindsThatFit has a bit for each of a site's kinds that fits.
func (m *matcher) kindsThatFit(shape *job.Shape, summary *Summary) (kinds uint64) {
	for i := range summary.Kinds {
		if m.fit(shape, summary, &summary.Kinds[i]) == fits {
			kinds |= 1 << (i % 64)
		}
	}
	return kinds
}

func (m *matcher) evaluate(require, site string, kind *Kind) (bool, error) {
	program, err := m.condition(require)
	if err != nil {
		return false, err
	}
	return program.Holds(kind.variables(site), kind.Attributes)
}

func (k *Kind) hasGPUsOf(choice job.GPUChoice) bool {
	return (choice.GPUType == "" || gpumodel.Matches(choice.GPUType, k.Attributes[job.GPUModelAttribute].Text)) &&
		choice.GPUMemory <= k.gpuMemory()
}

func (k *Kind) gpuMemory() int64 { return int64(k.Attributes[job.GPUMemoryAttribute].Number) }

// isKeptFrom reports whether the nodes are kept for their GPUs, which a shape does not ask for. A user of the site who names
// a partition that has no other nodes means just these.
func (k *Kind) isKeptFrom(shape *job.Shape) bool {
	isNamed := func(r Route) bool {
		return r.hasOnlyGPUs && shape.Route.Partition != "" && shape.Route.Allows(r.Partition)
	}
	return k.GPUTasksOnly && shape.GPUs == 0 && !slices.ContainsFunc(k.Routes, isNamed)
}

// maxSpan is the most nodes that one task can have.
func (k *Kind) maxSpan() int {
	if k.Batch && k.MaxSpan > 0 {
		return min(k.Nodes, k.MaxSpan)
	} else if k.Batch {
		return k.Nodes
	}
	return min(k.Nodes, 1)
}

// variables are what every expression sees, beside the kind's attributes.
func (k *Kind) variables(site string) expr.Attributes {
	return expr.Attributes{
		"site": expr.Text(site), "kind": expr.Text(k.Name), "nodes": expr.Number(k.Nodes),
		"cores": expr.Number(k.Node.Cores), "memory": expr.Number(k.Node.Memory),
		"disk": expr.Number(k.Node.Disk), "gpus": expr.Number(k.Node.GPUs),
	}
}

// variables are what a rank or a filter of sites also sees. A requirement does not see them,
// because it says what a task needs, and that does not change with the load.
func (l *Load) variables() expr.Attributes {
	return expr.Attributes{"free_cores": expr.Number(l.FreeCores()), "backlog": expr.Number(l.Backlog)}
}

// ReservedAttribute reports whether expressions already give a name a meaning.
func ReservedAttribute(name string) bool {
	_, ofKind := new(Kind).variables("")[name]
	_, ofLoad := new(Load).variables()[name]
	return ofKind || ofLoad || expr.Reserved(name)
}
