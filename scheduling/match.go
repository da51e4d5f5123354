package scheduling

import (
	"strings"

	"forage/internal/expr"
	"forage/internal/words"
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
	switch {
	case shape.Cores > kind.Node.Cores:
		return tooFewCores
	case shape.Memory > kind.Node.Memory:
		return tooLittleMemory
	case shape.Disk > kind.Node.Disk:
		return tooLittleDisk
	case shape.GPUs > kind.Node.GPUs:
		return tooFewGPUs
	case shape.Nodes > kind.maxSpan():
		return tooFewNodes
	case kind.MaxTime > 0 && shape.Time > kind.TimeLimit() && !shape.Divisible:
		return tooLong
	case shape.Capabilities != "" && site.lacks(shape.Capabilities, kind) != "":
		return missingCapability
	case shape.Require == "":
		return fits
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

// miss is why a site cannot run a shape, and how far it falls short, from 0 to 1.
type miss struct {
	refusal
	gap float64
}

// nearestMiss explains why the closest of a site's kinds does not fit. It reports false if some kind fits.
func (m *matcher) nearestMiss(shape *job.Shape, summary *Summary) (miss, bool) {
	nearest := miss{refusal{CodeNoNodes, "it has no cores to lend"}, 2}
	for i := range summary.Kinds {
		kind := &summary.Kinds[i]
		why := m.fit(shape, summary, kind)
		if why == fits {
			return miss{}, false
		}
		if candidate := m.describe(why, shape, summary, kind); candidate.gap < nearest.gap {
			nearest = candidate
		}
	}
	return nearest, true
}

// describe puts a misfit into words. A kind that is large enough has a gap near 0, so it is the one that gets named.
func (m *matcher) describe(why misfit, shape *job.Shape, site *Summary, kind *Kind) miss {
	count := func(code Code, what, where string, have, need int) miss {
		refused := refusalf(code, "the job needs %s %s and it has %d", words.Count(need, what), where, have)
		return miss{refused, 1 - float64(have)/float64(need)}
	}
	size := func(code Code, what string, have, need int64) miss {
		refused := refusalf(code, "the job needs %s of %s and it has %s", job.FormatBytes(need), what, job.FormatBytes(have))
		return miss{refused, 1 - float64(have)/float64(need)}
	}
	switch why {
	case tooFewCores:
		return count(CodeTooFewCores, "core", "on a node", kind.Node.Cores, shape.Cores)
	case tooLittleMemory:
		return size(CodeTooLittleMemory, "memory on a node", kind.Node.Memory, shape.Memory)
	case tooLittleDisk:
		return size(CodeTooLittleDisk, "disk on a node", kind.Node.Disk, shape.Disk)
	case tooFewGPUs:
		return count(CodeTooFewGPUs, "GPU", "on a node", kind.Node.GPUs, shape.GPUs)
	case tooFewNodes:
		return count(CodeTooFewNodes, "node", "together", kind.maxSpan(), shape.Nodes)
	case tooLong:
		refused := refusalf(CodeTimeLimit, "the job asks for %s and its time limit is %s",
			job.FormatDuration(shape.Time), job.FormatDuration(kind.TimeLimit()))
		return miss{refused, 1 - float64(kind.TimeLimit())/float64(shape.Time)}
	case missingCapability:
		missing := site.lacks(shape.Capabilities, kind)
		return miss{missingCapabilities(missing), 0.001 * float64(len(missing.Names()))}
	default:
		refused := refusalf(CodeRequirementUnmet, "it does not meet the requirement %s", shape.Require)
		if _, err := m.evaluate(shape.Require, site.Name, kind); err != nil {
			refused.reason += ": " + err.Error()
			return miss{refused, 0.01}
		}
		return miss{refused, 0}
	}
}

// capabilityNeeds say what a site must have for each capability that users meet.
var capabilityNeeds = map[job.Capabilities]string{
	job.KeepsTimes: "a newer Forage", job.ShowsMounts: "a newer Forage and namespaces",
	job.ReadsOnDemand: "FUSE, for the home's system or a mount that is too large to copy",
}

func missingCapabilities(missing job.Capabilities) refusal {
	refused := refusalf(CodeMissingCapability, "the job needs the capability %s, which it does not have",
		strings.Join(missing.Names(), " and "))
	var needs []string
	for _, name := range missing.Names() {
		if need := capabilityNeeds[job.Capabilities(name)]; need != "" {
			needs = append(needs, name+" takes "+need)
		}
	}
	if len(needs) > 0 {
		refused.reason += " (" + strings.Join(needs, "; ") + ")"
	}
	return refused
}
