package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
	"forage/lrms"
)

// routesIn lists the routes of a partition for guests, or for the site's own users. Only a limit that the admin has set is
// among their terms.
func routesIn(s *lrms.Settings, partition string, guests bool) (routes []lrms.Route) {
	if named := s.PartitionsFor(guests); len(named) > 0 && !slices.Contains(named, partition) {
		return nil
	}
	usual := job.Route{Partition: partition, Account: s.Account, QOS: s.QOS}
	if guests {
		usual.Account, usual.QOS = cmp.Or(s.LendAccount, s.Account), cmp.Or(s.LendQOS, s.QOS)
	}
	for _, r := range s.Routes {
		if r.Partition == partition && r.IsFor(guests) {
			route := job.Route{Partition: partition, Account: cmp.Or(r.Account, usual.Account), QOS: cmp.Or(r.QOS, usual.QOS)}
			routes = append(routes, lrms.Route{Route: route, Terms: job.Terms{MaxTime: r.MaxTime.Duration}, Guests: guests})
		}
	}
	if routes == nil {
		routes = []lrms.Route{{Route: usual, Guests: guests}}
	}
	return routes
}

// routes lists a kind's routes: first for the site's own users, then for guests. The partitions that the admin has named keep
// their order.
func (l *layout) routes(k *placedKind) (routes []lrms.Route) {
	for _, guests := range [...]bool{false, true} {
		partitions, named := k.Partitions(), l.settings.PartitionsFor(guests)
		slices.SortStableFunc(partitions, func(a, b string) int { return slices.Index(named, a) - slices.Index(named, b) })
		for _, partition := range partitions {
			for _, route := range routesIn(&l.settings, partition, guests) {
				if terms, exists := k.termsOn(&route); exists && k.canRun() {
					route.Terms, route.Rank = terms, k.rankOf(partition, named)
					routes = append(routes, route)
				}
			}
		}
	}
	return routes
}

// rankOf orders the partitions of all kinds: as the admin has named them, or else by their sort. A kind that lists no hosts
// keeps its place among the kinds.
func (k *placedKind) rankOf(partition string, named []string) int {
	if k.Hosts == "" || len(k.members) == 0 {
		return 0
	}
	switch n := cmp.Or(k.members[0].in(partition), &Node{}); {
	case len(named) > 0:
		return slices.Index(named, partition)
	case n.Default:
		return 0
	case n.Preemptible:
		return 3
	case n.WholeNodes:
		return 2
	}
	return 1
}

// termsOn gives a route's terms for a kind. It reports false if the kind's machines have all left the partition.
func (k *placedKind) termsOn(route *lrms.Route) (terms job.Terms, exists bool) {
	exists = len(k.members) == 0
	for _, m := range k.members {
		if n := m.in(route.Partition); n != nil && (!exists || n.CoreStep > terms.CoreStep) {
			terms, exists = n.termsUnder(route.QOS), true
		}
	}
	if k.Hosts == "" { // its admin may have raised the limits, for a QOS that overrides the partition's
		terms.MaxTime, terms.MaxNodes = 0, 0
	}
	terms.MaxTime = tighter(cmp.Or(route.MaxTime, terms.MaxTime), k.MaxTime.Duration)
	return terms, exists
}

func (n *Node) termsUnder(qos string) job.Terms {
	terms := n.Terms
	terms.MaxCores, terms.MaxTime = tighter(terms.MaxCores, n.Total.Cores), tighter(terms.MaxTime, n.QOSTimes[qos])
	if terms.WholeNodes {
		terms.CoreStep = n.Total.Cores
	}
	return terms
}

// tighter compares limits, of which 0 is none.
func tighter[T ~int | ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Trier is a System that can tell whether it would take a job, without submitting it.
type Trier interface {
	// Try returns a *lrms.RefusalError if the job would be refused for good.
	Try(ctx context.Context, s *Submission) error
}

// routeChecker tries routes with the batch system, each at most once.
type routeChecker struct {
	system       System
	settings     *lrms.Settings
	guestAccount string
	verdicts     map[string]bool // by partition
	notes        []string
}

// accepts reports whether a node's partition may take a worker on any route. A shared site cannot try for each of its users, so
// it takes their routes on trust.
func (c *routeChecker) accepts(ctx context.Context, n *Node) bool {
	trier, canTry := c.system.(Trier)
	if verdict, known := c.verdicts[n.Partition]; known || !canTry {
		return verdict || !canTry
	}
	accepted, tried := false, map[job.Route]bool{}
	for _, route := range slices.Concat(routesIn(c.settings, n.Partition, false), routesIn(c.settings, n.Partition, true)) {
		if c.guestAccount != "" && !route.Guests {
			accepted = true
			continue
		} else if tried[route.Route] {
			continue
		}
		tried[route.Route] = true
		if err := c.try(ctx, trier, n, route.Route); err != nil {
			c.notes = append(c.notes, fmt.Sprintf("%s refuses workers (%s): %v", c.system.Traits().Name, route.Route, err))
		} else {
			accepted = true
		}
	}
	c.verdicts[n.Partition] = accepted
	return accepted
}

// try returns a refusal only if the largest job is refused as well as the smallest, since a route may be for wide jobs or
// for GPUs. Any other error says nothing of the route.
func (c *routeChecker) try(ctx context.Context, trier Trier, n *Node, route job.Route) (refusal error) {
	sizes := []job.Resources{{Cores: n.Total.Cores, GPUs: n.Total.GPUs}, {Cores: 1, GPUs: min(n.Total.GPUs, 1)}, {Cores: 1}}
	for _, size := range sizes {
		s := &Submission{Name: "forage-check", Options: c.settings.Options}
		s.Route, s.Account, s.Command, s.Limit = route, c.guestAccount, []string{"/bin/true"}, tighter(5*time.Minute, n.MaxTime)
		s.Needs = job.Needs{Resources: size, Nodes: max(n.MinNodes, 1), Time: s.Limit}
		refused, isRefused := errors.AsType[*lrms.RefusalError](trier.Try(ctx, s))
		if !isRefused || refused.Refusal == lrms.RefusedForNow {
			return nil
		}
		refusal = refused
	}
	return refusal
}

// CheckRoutes implements lrms.Cluster.
func (d *Driver) CheckRoutes(ctx context.Context, guestAccount string) []string {
	l := d.layout.Load()
	checker := routeChecker{system: d.system, settings: &l.settings, guestAccount: guestAccount, verdicts: map[string]bool{}}
	for _, k := range l.kinds {
		for i := 0; len(k.members) > 0 && i < len(k.Partitions()); i++ {
			if n := k.members[0].in(k.Partitions()[i]); n != nil {
				checker.accepts(ctx, n)
			}
		}
	}
	return checker.notes
}
