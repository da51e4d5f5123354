package batch

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/bits"
	"runtime"
	"slices"
	"strings"

	"forage/job"
	"forage/lrms"
)

// comfortableKinds is how many kinds detection aims to stay within. That leaves room below lrms.MaxKinds for the machines
// that are added by hand.
const comfortableKinds = 24

// grain says how alike the nodes of one kind must be.
type grain struct {
	// featureSets is the most kinds that features may split one sort of hardware into.
	featureSets int
	// tolerance is as for isLike.
	tolerance int64
	// fewPartitions leaves each node only in its first partition for the site's users, and in its first for guests.
	fewPartitions bool
	// roundCores rounds the cores down to a power of two.
	roundCores bool
}

// grains go from fine to coarse.
var grains = []grain{
	{featureSets: 4, tolerance: memoryTolerance},
	{featureSets: 1, tolerance: memoryTolerance},
	{featureSets: 1, tolerance: 4},
	{featureSets: 1, tolerance: 4, fewPartitions: true},
	{featureSets: 1, tolerance: 1, fewPartitions: true, roundCores: true},
}

// group is machines that will be one kind. Each is described with the GPUs of just one type.
type group []*machine

// groupNew sorts machines into groups, as finely as it can without making more than so many.
func groupNew(s *lrms.Settings, machines []*machine, most int) (groups []group) {
	for _, g := range grains {
		groups = nil
		for _, alike := range groupByHardware(s, machines, g) {
			groups = append(groups, alike.splitByFeatures(g.featureSets)...)
		}
		if len(groups) <= most {
			break
		}
	}
	return groups
}

func groupByHardware(s *lrms.Settings, machines []*machine, g grain) (groups []group) {
	for _, whole := range machines {
		if g.fewPartitions {
			whole = inFirstPartitions(s, whole)
		}
		for _, model := range whole.models() {
			m := &machine{whole.withGPUsOf(model), whole.partitions}
			if g.roundCores {
				m.Total.Cores = 1 << (bits.Len(uint(m.Total.Cores)) - 1)
			}
			groups = addTo(groups, m, func(first *machine) bool { return m.isLike(&first.Node, g.tolerance) && m.hasPartitionsOf(first) })
		}
	}
	return groups
}

func (m *machine) hasPartitionsOf(other *machine) bool {
	return slices.EqualFunc(m.partitions, other.partitions, func(a, b Node) bool { return a.Partition == b.Partition })
}

// addTo adds a machine to the first group whose first machine passes a test, or else to a new one.
func addTo(groups []group, m *machine, belongsWith func(first *machine) bool) []group {
	if i := slices.IndexFunc(groups, func(g group) bool { return belongsWith(g[0]) }); i >= 0 {
		groups[i] = append(groups[i], m)
		return groups
	}
	return append(groups, group{m})
}

func inFirstPartitions(s *lrms.Settings, m *machine) *machine {
	var first []string
	for _, guests := range [...]bool{false, true} {
		if theirs := m.only(func(n *Node) bool { return routesIn(s, n.Partition, guests) != nil }); theirs != nil {
			first = append(first, theirs.Partition)
		}
	}
	return m.only(func(n *Node) bool { return slices.Contains(first, n.Partition) })
}

var featurePattern, digits = Pattern(`^\w[\w.+:@/-]*$`), Pattern(`\d+`)

// featureCounts says how many of a group's machines have each feature.
func (g group) featureCounts() map[string]int {
	counts := map[string]int{}
	for _, m := range g {
		for _, feature := range slices.Compact(slices.Sorted(slices.Values(m.Features))) {
			if featurePattern().MatchString(feature) {
				counts[feature]++
			}
		}
	}
	return counts
}

// splitByFeatures splits a group into no more than so many. Features of one family, like rack1 and rack2, split it together or
// not at all, and the smallest families come first. So a processor's generation is kept, and a rack is not.
func (g group) splitByFeatures(most int) []group {
	families, machines := map[string][]string{}, map[string]int{}
	for feature, count := range g.featureCounts() {
		family := digits().ReplaceAllString(feature, "")
		families[family], machines[family] = append(families[family], feature), machines[family]+count
	}
	parts := []group{g}
	for _, family := range slices.SortedFunc(maps.Keys(families), func(a, b string) int {
		return cmp.Or(len(families[a])-len(families[b]), machines[b]-machines[a], cmp.Compare(a, b))
	}) {
		if finer := splitBy(parts, families[family], most); finer != nil {
			parts = finer
		}
	}
	return parts
}

// splitBy splits groups by which of some features their machines have. It returns nil if that makes too many.
func splitBy(groups []group, features []string, most int) (finer []group) {
	for _, g := range groups {
		var parts []group
		for _, m := range g {
			parts = addTo(parts, m, func(first *machine) bool {
				differs := func(f string) bool { return slices.Contains(m.Features, f) != slices.Contains(first.Features, f) }
				return !slices.ContainsFunc(features, differs)
			})
			if len(finer)+len(parts) > most {
				return nil
			}
		}
		finer = append(finer, parts...)
	}
	return finer
}

// kind describes a group, without a name. It has the least memory and disk of any of the machines, and their common features.
func (g group) kind(multiNode bool) lrms.KindSettings {
	first := g[0]
	k := lrms.KindSettings{Cores: first.Total.Cores, GPUs: first.Total.GPUs, GPUModel: first.GPUModel}
	memory, disk, gpuMemory := first.Total.Memory, first.Total.Disk, first.gpuMemory()
	for _, m := range g {
		memory, disk, gpuMemory = min(memory, m.Total.Memory), min(disk, m.Total.Disk), min(gpuMemory, m.gpuMemory())
	}
	k.Memory, k.Disk = job.Size{Bytes: memory >> 20 << 20}, job.Size{Bytes: disk >> 20 << 20}
	k.GPUMemory = job.Size{Bytes: gpuMemory}
	counts := g.featureCounts()
	for _, feature := range slices.Sorted(maps.Keys(counts)) {
		if counts[feature] == len(g) {
			k.Features = append(k.Features, feature)
		}
	}
	if first.Arch != runtime.GOARCH {
		k.Arch = first.Arch
	}
	g.locate(&k)
	k.MaxTime.Duration, k.MaxNodes = first.MaxTime, 1
	for _, n := range first.partitions {
		if k.MaxTime.Duration != 0 && (n.MaxTime == 0 || n.MaxTime > k.MaxTime.Duration) {
			k.MaxTime.Duration = n.MaxTime
		}
		if multiNode {
			k.MaxNodes = max(k.MaxNodes, tighter(len(g), n.MaxNodes))
		}
	}
	return k
}

// locate writes a group's hosts and partitions into a kind.
func (g group) locate(k *lrms.KindSettings) {
	partitions := g[0].partitionNames()
	k.Hosts, k.Nodes, k.Partition, k.OtherPartitions = hostsOf(g), len(g), partitions[0], partitions[1:]
}

var nonWord = Pattern(`[^a-z0-9.]+`)

// nameOf names a kind by what it is, so that no name depends on which other kinds there are. Only a clash adds a checksum of the
// rest of its description.
func nameOf(k *lrms.KindSettings, isTaken func(string) bool) string {
	name := fmt.Sprintf("%s-%dc-%dg", cmp.Or(k.Partition, "pool"), k.Cores, (k.Memory.Bytes+1<<29)>>30)
	if k.GPUs > 0 {
		model := strings.Trim(nonWord().ReplaceAllString(strings.ToLower(k.GPUModel), "-"), "-")
		name += fmt.Sprintf("-%dx%.40s", k.GPUs, cmp.Or(model, "gpu"))
	}
	if isTaken(name) {
		name += fmt.Sprintf("-%04x", crc32.ChecksumIEEE(fmt.Append(nil, k.Features, k.OtherPartitions, k.Arch))&0xffff)
	}
	for isTaken(name) {
		name += "x"
	}
	return name
}
