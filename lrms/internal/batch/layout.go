package batch

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"forage/internal/hostlist"
	"forage/internal/words"
	"forage/lrms"
)

// layout says which machines make up each kind of the settings. It is made anew from each survey, and never changed.
type layout struct {
	settings lrms.Settings
	// machines is nil before the first survey.
	machines []*machine
	kinds    []placedKind
	// strangers are the machines that are in no kind, and that the admin has not chosen to leave out.
	strangers []*machine
}

// placedKind is a kind with its machines.
type placedKind struct {
	lrms.KindSettings
	hosts   map[string]bool // those that the settings list
	members []*machine
	joined  int // how many of the members are new, and not listed
}

func hostSet(list string) map[string]bool {
	hosts, _ := hostlist.Expand(list) // the settings have been validated
	set := make(map[string]bool, len(hosts))
	for _, host := range hosts {
		set[host] = true
	}
	return set
}

func hostsOf(machines []*machine) string {
	hosts := make([]string, len(machines))
	for i, m := range machines {
		hosts[i] = m.Host
	}
	return hostlist.Compress(hosts)
}

// newLayout puts each machine in the kind that lists it. One that is new joins a kind whose machines are like it.
func newLayout(settings lrms.Settings, machines []*machine) *layout {
	l := &layout{settings: settings, machines: machines}
	listed, seen := map[string]bool{}, hostSet(settings.Seen.Hosts)
	for _, k := range settings.Kinds {
		l.kinds = append(l.kinds, placedKind{KindSettings: k, hosts: hostSet(k.Hosts)})
		for host := range l.kinds[len(l.kinds)-1].hosts {
			listed[host] = true
		}
	}
	rest := l.place(machines, func(k *placedKind, n *Node) bool {
		return k.hosts[n.Host] || (k.Hosts == "" && !listed[n.Host] && k.describes(n))
	})
	// A kind that lists no hosts may have been given lower numbers than its machines have.
	rest = l.place(rest, func(k *placedKind, n *Node) bool { return k.Hosts == "" && !listed[n.Host] && len(k.members) < k.Nodes })
	rest = slices.DeleteFunc(rest, func(m *machine) bool { return seen[m.Host] && !listed[m.Host] })
	l.strangers = l.place(rest, func(k *placedKind, n *Node) bool { return len(seen) > 0 && !listed[n.Host] && k.welcomes(n) })
	return l
}

// place adds each machine to the largest kind that accepts it, once for each type of its GPUs. It returns the others.
func (l *layout) place(machines []*machine, accepts func(*placedKind, *Node) bool) (rest []*machine) {
	for _, m := range machines {
		var chosen []*placedKind
		for _, model := range m.models() {
			if k := l.largestKind(m, model, accepts); k != nil && !slices.Contains(chosen, k) {
				chosen = append(chosen, k)
			}
		}
		for _, k := range chosen {
			k.members = append(k.members, m)
			if k.Hosts != "" && !k.hosts[m.Host] {
				k.joined++
			}
		}
		if chosen == nil {
			rest = append(rest, m)
		}
	}
	return rest
}

func (l *layout) largestKind(m *machine, model string, accepts func(*placedKind, *Node) bool) (best *placedKind) {
	for i := range l.kinds {
		k := &l.kinds[i]
		listing := m.in(k.Partitions()...)
		if listing == nil || (len(m.GPUTypes) > 0 && k.GPUModel != "" && k.GPUModel != model) {
			continue
		}
		n := listing.withGPUsOf(k.GPUModel)
		isInAll := !slices.ContainsFunc(k.Partitions(), func(name string) bool { return m.in(name) == nil })
		if !n.canStandFor(&k.KindSettings) || (!isInAll && !k.hosts[m.Host]) || !accepts(k, &n) {
			continue
		}
		if best == nil || cmp.Or(k.GPUs-best.GPUs, k.Cores-best.Cores, cmp.Compare(k.Memory.Bytes, best.Memory.Bytes),
			len(k.Features)-len(best.Features)) > 0 {
			best = k
		}
	}
	return best
}

// describes reports whether a kind's numbers are those of a node.
func (k *placedKind) describes(n *Node) bool {
	return n.isLike(&Node{Total: k.Node(), GPUModel: k.GPUModel, Arch: n.Arch}, memoryTolerance)
}

// isCapped reports whether the admin lends fewer nodes of a kind than it lists.
func (k *placedKind) isCapped() bool { return k.Nodes < len(k.hosts) }

// welcomes reports whether a new node belongs to a kind.
func (k *placedKind) welcomes(n *Node) bool {
	if k.Hosts == "" || k.isCapped() {
		return false
	}
	return k.describes(n) || (len(k.members) > 0 && n.isLike(new(k.members[0].withGPUsOf(k.GPUModel)), memoryTolerance))
}

// count is how many nodes a kind has now. It stays at least 1, so that jobs wait for nodes that are away.
func (k *placedKind) count(surveyed bool) int {
	if k.Hosts == "" || !surveyed {
		return k.Nodes
	}
	return max(min(k.Nodes+k.joined, len(k.members)), 1)
}

// span is the most nodes that one worker of a kind may hold. A kind that could be spanned whole still can once it has grown.
func (k *placedKind) span(nodes int) int {
	if k.MaxNodes > 1 && k.MaxNodes == k.Nodes {
		return nodes
	}
	return max(1, min(k.MaxNodes, nodes))
}

// canRun reports whether there is a worker's program for a kind's processors.
func (k *placedKind) canRun() bool {
	return k.Program != "" || cmp.Or(k.Arch, runtime.GOARCH) == runtime.GOARCH
}

// hostsIn lists a kind's hosts in a partition, without some.
func (k *placedKind) hostsIn(partition string, except []string) (hosts []string) {
	for _, m := range k.members {
		if m.in(partition) != nil && !slices.Contains(except, m.Host) {
			hosts = append(hosts, m.Host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// outside lists the hosts of a partition that a kind's workers must keep off, since they belong to another kind or to none.
func (l *layout) outside(k *placedKind, partition string) (hosts []string) {
	if k.Hosts == "" && len(k.members) == 0 {
		return nil // the admin's numbers fit no machine that is shown, so the batch system must choose
	}
	inside := map[string]bool{}
	for _, m := range k.members {
		inside[m.Host] = true
	}
	for _, m := range l.machines {
		if !inside[m.Host] && (partition == "" || m.in(partition) != nil) && lrms.IsNodeName(m.Host) {
			hosts, inside[m.Host] = append(hosts, m.Host), true
		}
	}
	return hosts
}

// drift says where the machines differ from the settings.
func (l *layout) drift() (notes []string) {
	var strangers []*machine
	cores := 0
	for _, m := range l.strangers {
		if m.only(func(n *Node) bool { return isOffered(&l.settings, n) && !l.settings.Seen.WasRefused(n.Partition) }) != nil {
			strangers, cores = append(strangers, m), cores+m.Total.Cores
		}
	}
	if len(strangers) > 0 {
		notes = append(notes, fmt.Sprintf("no kind has the nodes %.200s, with %s", hostsOf(strangers), words.Count(cores, "core")))
	}
	for _, name := range slices.Concat(l.settings.Partitions, l.settings.LendPartitions) {
		if !slices.ContainsFunc(l.kinds, func(k placedKind) bool { return slices.Contains(k.Partitions(), name) }) {
			notes = append(notes, "the settings name the partition "+name+", which no kind is in")
		}
	}
	for i := range l.kinds {
		k := &l.kinds[i]
		switch {
		case l.machines != nil && len(k.members) == 0:
			notes = append(notes, "no node fits the kind "+k.Name)
		case !k.canRun():
			notes = append(notes, fmt.Sprintf("the kind %s is not used until its program names a forage for %s", k.Name, k.Arch))
		case len(l.routes(k)) == 0:
			notes = append(notes, fmt.Sprintf("the kind %s is not used, since neither partitions nor lend_partitions has %s",
				k.Name, strings.Join(k.Partitions(), " or ")))
		}
	}
	return notes
}

// isOffered reports whether the site may use a node's partition. One that the admin has taken out of every kind stays out, and
// a hidden one is used only if it is named.
func isOffered(s *lrms.Settings, n *Node) bool {
	if slices.Contains(s.Partitions, n.Partition) || slices.Contains(s.LendPartitions, n.Partition) {
		return true
	}
	isInKind := slices.ContainsFunc(s.Kinds, func(k lrms.KindSettings) bool { return slices.Contains(k.Partitions(), n.Partition) })
	return len(s.Partitions) == 0 && (isInKind || (!n.Hidden && !slices.Contains(s.Seen.Partitions, n.Partition)))
}
