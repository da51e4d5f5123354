package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"forage/internal/hostlist"
	"forage/job"
	"forage/lrms"
)

// Detect returns the settings with the kinds of node that the system has, and a tag if they had none.
func Detect(ctx context.Context, open Open, settings lrms.Settings) (lrms.Settings, error) {
	detection := cmp.Or(settings.Detection, &lrms.Detection{})
	settings.Detection, settings.Tag = nil, cmp.Or(settings.Tag, strings.ToLower(rand.Text()[:8]))
	if !detection.KeepKinds {
		settings.Kinds, settings.Seen = nil, lrms.Seen{}
	}
	system, err := open(settings)
	if err != nil {
		return settings, err
	}
	if err := settings.Validate(); err != nil {
		return settings, err
	}
	d := &detector{Detection: detection, settings: settings, traits: system.Traits()}
	nodes, err := system.Nodes(ctx)
	if err != nil {
		return settings, fmt.Errorf("ask %s for its nodes: %w", d.traits.Name, err)
	}
	if err := d.checkNamed(nodes); err != nil {
		return settings, err
	}
	machines := d.usable(ctx, system, gather(nodes))
	if len(machines) == 0 {
		return settings, fmt.Errorf("%s shows this account no node with cores and memory; check that its nodes are up", d.traits.Name)
	}
	d.replaceKinds(machines)
	return d.settings, d.settings.Validate()
}

// detector is the state of one Detect.
type detector struct {
	*lrms.Detection
	settings lrms.Settings
	traits   Traits
}

func (d *detector) note(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

func (d *detector) checkNamed(nodes []Node) error {
	var partitions []string
	for _, n := range nodes {
		if n.Partition != "" && !slices.Contains(partitions, n.Partition) {
			partitions = append(partitions, n.Partition)
		}
	}
	slices.Sort(partitions)
	for _, name := range slices.Concat(d.settings.Partitions, d.settings.LendPartitions) {
		if !slices.Contains(partitions, name) {
			return fmt.Errorf("%s has no partition or queue %q; choose from %q", d.traits.Name, name, partitions)
		}
	}
	return nil
}

// usable returns the machines with those of their partitions that the site may use, and that would take its workers. A refused
// partition is kept if the admin has named it, or if there is no other, since the cause may yet be mended.
func (d *detector) usable(ctx context.Context, system System, machines []*machine) []*machine {
	filter := func(machines []*machine, keep func(*Node) bool) (kept []*machine) {
		for _, m := range machines {
			if rest := m.only(keep); rest != nil {
				kept = append(kept, rest)
			}
		}
		return kept
	}
	s := &d.settings
	checker := routeChecker{system: system, settings: s, guestAccount: d.GuestAccount, verdicts: map[string]bool{}}
	offered := filter(machines, func(n *Node) bool { return isOffered(s, n) })
	s.Seen.Refused = nil
	accepted := filter(offered, func(n *Node) bool {
		isUsed := checker.accepts(ctx, n) ||
			slices.Contains(s.Partitions, n.Partition) || slices.Contains(s.LendPartitions, n.Partition)
		if !isUsed && !s.Seen.WasRefused(n.Partition) {
			s.Seen.Refused = append(s.Seen.Refused, n.Partition)
		}
		return isUsed
	})
	d.Notes = append(d.Notes, checker.notes...)
	if accepted == nil {
		s.Seen.Refused = nil
		return offered
	}
	if s.Seen.Refused != nil {
		d.note("left out for that reason: %s", strings.Join(s.Seen.Refused, ", "))
	}
	return accepted
}

// replaceKinds brings the present kinds up to date, and adds kinds for the other machines.
func (d *detector) replaceKinds(machines []*machine) {
	s := &d.settings
	if len(s.Kinds) > lrms.MaxKinds {
		d.note("the %d kinds were too many, and have all been replaced", len(s.Kinds))
		s.Kinds = nil
	}
	// Such a config has no record of what its admin has left out.
	isOfFirstRelease := s.Seen.Hosts == "" && slices.ContainsFunc(s.Kinds, func(k lrms.KindSettings) bool { return k.Hosts == "" })
	l := newLayout(*s, machines)
	s.Kinds = nil
	var unnamed []lrms.KindSettings
	for i := range l.kinds {
		for part, k := range d.update(&l.kinds[i]) {
			if part == 0 {
				s.Kinds = append(s.Kinds, k)
			} else {
				unnamed = append(unnamed, k)
			}
		}
	}
	if isOfFirstRelease && len(s.Kinds) > 0 && len(l.strangers) > 0 {
		d.note("left out the nodes %.200s, since their kinds may have been removed on purpose; "+
			"to use them, delete the table [batch.seen] from config.toml, and detect again", hostsOf(l.strangers))
		l.strangers = nil
	}
	groups := groupNew(s, l.strangers, comfortableKinds-len(s.Kinds)-len(unnamed))
	slices.SortStableFunc(groups, func(a, b group) int {
		return cmp.Or(d.namedRank(a[0])-d.namedRank(b[0]), comparePartitions(&a[0].Node, &b[0].Node),
			a[0].Total.GPUs-b[0].Total.GPUs, a[0].Total.Cores-b[0].Total.Cores)
	})
	for _, g := range groups {
		unnamed = append(unnamed, g.kind(d.traits.MultiNode))
	}
	for _, k := range unnamed {
		k.Name = nameOf(&k, func(name string) bool {
			return slices.ContainsFunc(s.Kinds, func(other lrms.KindSettings) bool { return other.Name == name })
		})
		s.Kinds = append(s.Kinds, k)
		if d.KeepKinds {
			d.note("added the kind %s, with the nodes %.200s", k.Name, k.Hosts)
		}
	}
	d.remember(l, machines)
	l = newLayout(*s, machines)
	d.Notes = append(d.Notes, l.drift()...)
	if kinds := l.describe(false); len(kinds) > 0 {
		d.PreferredLimit = kinds[0].Routes[0].MaxTime
	}
}

// namedRank puts a machine of the first partition that the admin has named first.
func (d *detector) namedRank(m *machine) int {
	if i := slices.IndexFunc(d.settings.Partitions, func(name string) bool { return m.in(name) != nil }); i >= 0 {
		return i
	}
	return len(d.settings.Partitions)
}

// update gives a kind its present hosts and partitions, and keeps the numbers that the admin may have lowered. If its machines
// no longer have the same partitions, it returns a kind for each set of them, the largest first.
func (d *detector) update(old *placedKind) (kinds []lrms.KindSettings) {
	var parts []group
	for _, m := range old.members {
		parts = addTo(parts, &machine{m.withGPUsOf(old.GPUModel), m.partitions}, m.hasPartitionsOf)
	}
	slices.SortStableFunc(parts, func(a, b group) int { return len(b) - len(a) })
	for _, g := range parts {
		k, found := old.KindSettings, g.kind(d.traits.MultiNode)
		g.locate(&k)
		if old.isCapped() || (old.Hosts == "" && old.Nodes < k.Nodes) {
			k.Nodes = min(k.Nodes, old.Nodes)
		}
		if old.MaxNodes >= old.Nodes {
			k.MaxNodes = found.MaxNodes
		}
		k.GPUMemory = cmp.Or(k.GPUMemory, found.GPUMemory)
		if limit := k.MaxTime.Duration; limit != 0 && tighter(limit, found.MaxTime.Duration) != found.MaxTime.Duration {
			d.note("the kind %s keeps its max_time of %s, although a partition allows more", k.Name, job.FormatDuration(limit))
		}
		kinds = append(kinds, k)
	}
	switch {
	case kinds == nil:
		d.note("removed the kind %s, which no node in use fits", old.Name)
	case kinds[0].Hosts != old.Hosts || !slices.Equal(kinds[0].Partitions(), old.Partitions()):
		d.note("the kind %s now has the nodes %.200s, in %q", old.Name, kinds[0].Hosts, kinds[0].Partitions())
	}
	return kinds
}

// remember records what has been seen, so that whatever the admin takes out of the kinds stays out.
func (d *detector) remember(old *layout, machines []*machine) {
	seen, hosts := &d.settings.Seen, hostSet(d.settings.Seen.Hosts)
	for _, k := range old.kinds {
		maps.DeleteFunc(hosts, func(host string, _ bool) bool { return k.hosts[host] }) // one that has gone is new if it returns
		isOfKind := func(p string) bool { return slices.Contains(k.Partitions(), p) }
		seen.Partitions = slices.DeleteFunc(slices.Clone(seen.Partitions), isOfKind)
	}
	for _, m := range machines {
		hosts[m.Host], seen.Partitions = true, append(seen.Partitions, m.partitionNames()...)
	}
	seen.Hosts = hostlist.Compress(slices.Collect(maps.Keys(hosts)))
	seen.Partitions = slices.Compact(slices.Sorted(slices.Values(seen.Partitions)))
	seen.Partitions = slices.DeleteFunc(seen.Partitions, func(p string) bool { return p == "" })
}
