package scheduling

import (
	"cmp"
	"slices"
	"strings"

	"forage/internal/words"
	"forage/job"
)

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
		candidate := m.describe(why, shape, summary, kind)
		if named := shape.Route.Partition; named != "" && len(kind.Routes) > 0 && why != noRoute {
			if slices.ContainsFunc(kind.Routes, func(r Route) bool { return shape.Route.Allows(r.Partition) }) {
				candidate.reason += " in the partition " + named
			} else {
				candidate.gap = 1.3 // what the chosen partition lacks says more
			}
		}
		if candidate.gap < nearest.gap {
			nearest = candidate
		}
	}
	return nearest, true
}

// describe puts a misfit into words. A kind that is large enough has a gap near 0, so it is the one that gets named.
func (m *matcher) describe(why misfit, shape *job.Shape, site *Summary, kind *Kind) miss {
	if shape.Confined && kind.forGuests != nil {
		kind = kind.forGuests
	}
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
	case wrongGPUs:
		refused := refusalf(CodeWrongGPUs, "the job needs %s and it has %s",
			describeGPUs(shape.GPUType, shape.GPUMemory), describeAllGPUs(site))
		if slices.ContainsFunc(site.Kinds, func(k Kind) bool { return k.Nodes*k.Node.GPUs > 0 && k.hasGPUsOf(shape.GPUChoice) }) {
			return miss{refused, 1.25} // what the right GPUs lack says more
		}
		return miss{refused, 0.02}
	case keptForGPUs:
		return miss{refusal{CodeKeptForGPUs, "it keeps the nodes that would fit for jobs that ask for a GPU; " +
			"its admin can change that with batch.keep_gpu_nodes"}, 0.005}
	case noNodes:
		return miss{refusal{CodeNoNodes, "it has no nodes for the job's owner"}, 1.5}
	case noRoute:
		return describeNoRoute(shape, kind)
	default:
		refused := refusalf(CodeRequirementUnmet, "it does not meet the requirement %s", shape.Require)
		if _, err := m.evaluate(shape.Require, site.Name, kind); err != nil {
			refused.reason += ": " + err.Error()
			return miss{refused, 0.01}
		}
		return miss{refused, 0}
	}
}

// describeAllGPUs names the first few sorts of GPU that a site has.
func describeAllGPUs(site *Summary) string {
	var sorts []string
	for i := range site.Kinds {
		kind := &site.Kinds[i]
		sort := describeGPUs(kind.Attributes[job.GPUModelAttribute].Text, kind.gpuMemory())
		if kind.Nodes > 0 && kind.Node.GPUs > 0 && !slices.Contains(sorts, sort) {
			sorts = append(sorts, sort)
		}
	}
	return strings.Join(sorts[:min(len(sorts), 4)], ", and ")
}

func describeGPUs(model string, memory int64) string {
	text := "GPUs of the type " + model
	if model == "" {
		text = "GPUs"
	}
	if memory > 0 {
		return text + " with " + job.FormatBytes(memory)
	} else if model == "" {
		return "GPUs of which nothing is known"
	}
	return text
}

// describeNoRoute gives the limits of the first route that the job may use. Only a kind's own site knows its routes.
func describeNoRoute(shape *job.Shape, kind *Kind) miss {
	i := slices.IndexFunc(kind.Routes, func(r Route) bool { return shape.Route.Allows(r.Partition) })
	if i < 0 {
		return miss{refusalf(CodeNoRoute, "the nodes that would fit are not in the partition %s", shape.Route.Partition), 1.2}
	}
	r := &kind.Routes[i]
	name, node := cmp.Or(r.String(), "its batch system"), r.largest(kind)
	switch {
	case !shape.Divisible && tighter(shape.Time, r.MaxTime) < shape.Time:
		const format = "the job asks for %s and %s allows %s"
		return miss{refusalf(CodeTimeLimit, format, job.FormatDuration(shape.Time), name, job.FormatDuration(r.MaxTime)), 0.003}
	case !node.Covers(kind.countable(shape.Resources)):
		const format = "%s allows %s and %s of memory on a node"
		return miss{refusalf(CodeNoRoute, format, name, words.Count(node.Cores, "core"), job.FormatBytes(node.Memory)), 0.003}
	}
	return miss{refusalf(CodeNoRoute, "%s takes no job of %s", name, words.Count(shape.Nodes, "node")), 0.003}
}

// capabilityNeeds say what a site must have for each capability that users meet.
var capabilityNeeds = map[job.Capabilities]string{
	job.KeepsTimes: "a newer Forage", job.ChoosesGPUs: "a newer Forage", job.ShowsMounts: "a newer Forage and namespaces",
	job.CarriesStreams: "a newer Forage", job.FetchesSecrets: "a newer Forage", job.SignalsInTime: "a newer Forage",
	job.AppendsLogs: "a newer Forage", job.RunsDAGNodes: "a newer Forage", job.RunsGangs: "a newer Forage",
	MakesPledges: "a newer Forage", job.LinksGangs: "a newer Forage, and a network namespace for each task",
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
