package lookalike

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"forage/api"
	"forage/job"
)

// nodeGroup is one row of sinfo: a kind of node at a site, or several that are alike in all the columns that are shown.
type nodeGroup struct {
	kind  api.Kind
	state state
	sites []string
	// nodes and cores count those that are allocated, idle and out of use.
	nodes, cores [3]int
}

var (
	idle      = state{"idle", "idle"}
	mixed     = state{"mixed", "mix"}
	allocated = state{"allocated", "alloc"}
	drained   = state{"drained", "drain"}
	down      = state{"down", "down"}
)

// summedColumns are the letters of the columns whose values add up when rows are merged.
const summedColumns = "DNnCFA"

var nodeColumns = []column[nodeGroup]{
	{"P", "Partition", "PARTITION", func(nodeGroup) string { return partition + "*" }},
	{"R", "PartitionName", "PARTITION", func(nodeGroup) string { return partition }},
	{"a", "Available", "AVAIL", func(nodeGroup) string { return "up" }},
	{"p", "PriorityTier", "PRIO_TIER", func(nodeGroup) string { return "1" }},
	{"l", "Time", "TIMELIMIT", nodeGroup.timeLimit},
	{"t", "StateCompact", "STATE", func(g nodeGroup) string { return g.state.short }},
	{"T", "StateLong", "STATE", func(g nodeGroup) string { return g.state.long }},
	{"c", "CPUs", "CPUS", func(g nodeGroup) string { return strconv.Itoa(g.kind.Cores) }},
	{"m", "Memory", "MEMORY", func(g nodeGroup) string { return strconv.FormatInt(g.kind.Memory>>20, 10) }},
	{"d", "Disk", "TMP_DISK", func(g nodeGroup) string { return strconv.FormatInt(g.kind.Disk>>20, 10) }},
	{"G", "Gres", "GRES", nodeGroup.gpus},
	{"f", "Features", "AVAIL_FEATURES", nodeGroup.features},
	{"D", "Nodes", "NODES", func(g nodeGroup) string { return strconv.Itoa(total(g.nodes)) }},
	{"N", "NodeList", "NODELIST", func(g nodeGroup) string { return strings.Join(g.sites, ",") }},
	{"n", "NodeHost", "HOSTNAMES", func(g nodeGroup) string { return strings.Join(g.sites, ",") }},
	{"C", "CPUsState", "CPUS(A/I/O/T)", func(g nodeGroup) string { return byUse(g.cores) }},
	{"F", "NodeAIOT", "NODES(A/I/O/T)", func(g nodeGroup) string { return byUse(g.nodes) }},
	{"A", "NodeAI", "NODES(A/I)", func(g nodeGroup) string { return fmt.Sprint(g.nodes[0], "/", g.nodes[1]) }},
}

func total(counts [3]int) int { return counts[0] + counts[1] + counts[2] }

func byUse(counts [3]int) string {
	return fmt.Sprint(counts[0], "/", counts[1], "/", counts[2], "/", total(counts))
}

func (g nodeGroup) timeLimit() string {
	if g.kind.MaxTimeSeconds == 0 {
		return "infinite"
	}
	return shortTime(time.Duration(g.kind.MaxTimeSeconds) * time.Second)
}

func (g nodeGroup) gpus() string {
	if g.kind.GPUs == 0 {
		return orNull("")
	}
	var model string
	_ = json.Unmarshal(g.kind.Attributes[job.GPUModelAttribute], &model) // a site need not know it
	return fmt.Sprint(strings.TrimSuffix("gpu:"+strings.Join(strings.Fields(model), "_"), ":"), ":", g.kind.GPUs)
}

func (g nodeGroup) features() string {
	var features []string
	_ = json.Unmarshal(g.kind.Attributes["features"], &features) // most sites have none
	return orNull(strings.Join(features, ","))
}

// nodeGroups has a group for each kind of node. A site tells only how many of its cores are free, so those are counted to its
// first kinds and nodes.
func (s *Site) nodeGroups(ctx context.Context) (groups []nodeGroup, err error) {
	sites, err := s.sites(ctx)
	for _, site := range sites {
		free := site.FreeCores
		for _, kind := range site.Kinds {
			cores := kind.Cores*kind.Nodes - kind.UncountedCores
			if cores <= 0 {
				continue
			}
			g, idleCores := nodeGroup{kind: kind, sites: []string{site.Name}}, min(free, cores)
			g.cores, g.nodes = [3]int{cores - idleCores, idleCores}, [3]int{kind.Nodes - idleCores/kind.Cores, idleCores / kind.Cores}
			g.state = cmp.Or(map[int]state{0: allocated, cores: idle}[idleCores], mixed)
			if !site.Online || !site.Lending && !site.Self {
				g.cores, g.nodes, g.state = [3]int{2: cores}, [3]int{2: kind.Nodes}, map[bool]state{true: drained, false: down}[site.Online]
			}
			groups, free = append(groups, g), free-idleCores
		}
	}
	return groups, err
}

func (s *Site) sites(ctx context.Context) ([]api.Site, error) {
	return ask(ctx, s, func(ctx context.Context) ([]api.Site, error) { return s.Client.Sites(ctx, "") })
}

// mergeAlike joins the groups that a layout would show alike.
func mergeAlike(groups []nodeGroup, form layout[nodeGroup]) (merged []nodeGroup) {
	for _, g := range groups {
		i := slices.IndexFunc(merged, func(other nodeGroup) bool {
			return !slices.ContainsFunc(form.cells, func(c cell[nodeGroup]) bool {
				return !strings.Contains(summedColumns, c.letter) && c.value(g) != c.value(other)
			})
		})
		if i < 0 {
			merged = append(merged, g)
			continue
		}
		merged[i].sites = slices.Compact(append(merged[i].sites, g.sites...))
		for use := range g.nodes {
			merged[i].nodes[use], merged[i].cores[use] = merged[i].nodes[use]+g.nodes[use], merged[i].cores[use]+g.cores[use]
		}
	}
	return merged
}

func (s *Site) sinfo(ctx context.Context, o *options, args []string) error {
	format, namedFormat := o.StringP("format", "o", "", ""), o.StringP("Format", "O", "", "")
	noHeading, byNode := o.BoolP("noheader", "h", false, ""), o.BoolP("Node", "N", false, "")
	isSummary, isLong := o.BoolP("summarize", "s", false, ""), o.BoolP("long", "l", false, "")
	partitions, states, names, order := o.list("partition", "p"), o.list("states", "t"), o.list("nodes", "n"), o.list("sort", "S")
	o.list("clusters", "M")
	o.accept("all:a exact:e hide local federation noconvert")
	if err := o.parseAlone(args); err != nil {
		return err
	}
	usual := "%9P %.5a %.10l %.6D %.6t %N"
	switch {
	case *isLong:
		usual = "%16N %.6D %.9P %.11T %.4c %.8m %.10l %G"
	case *byNode:
		usual = "%16N %.6D %.9P %6t"
	case *isSummary:
		usual = "%9P %.5a %.10l %.16F %N"
	}
	form, err := chooseLayout(*namedFormat, *format, usual, nodeColumns)
	if err != nil {
		return err
	}
	groups, err := s.nodeGroups(ctx)
	if err != nil {
		return err
	}
	among := func(list []string, values ...string) bool {
		return len(list) == 0 ||
			slices.ContainsFunc(list, func(text string) bool { return slices.Contains(values, strings.ToLower(text)) })
	}
	groups = slices.DeleteFunc(groups, func(g nodeGroup) bool {
		return !among(*partitions, partition) || !among(*states, g.state.long, g.state.short) || !among(*names, g.sites...)
	})
	if !*byNode && !*isLong {
		groups = mergeAlike(groups, form)
	}
	if err := sortRows(groups, *order, nodeColumns); err != nil {
		return err
	}
	return form.print(s.Stdout, groups, !*noHeading)
}
