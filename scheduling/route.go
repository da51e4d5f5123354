package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/internal/expr"
	"forage/job"
)

// Route is one way to ask the site's batch system for a kind of node, with the terms that it has there.
type Route struct {
	job.Route
	job.Terms
	// Guests says that the route is for other sites' tasks. Otherwise it is for the site's own users.
	Guests bool
	// Rank orders the routes of all kinds together, the lowest first.
	Rank int

	// hasOnlyGPUs says that every kind in the route's partition is kept for tasks with GPUs.
	hasOnlyGPUs bool
}

// kindRoute is a route to one of the site's kinds.
type kindRoute struct {
	Route
	kind int // an index into the site's Kinds
	id   routeID
}

// routeID names a kindRoute in a way that outlasts a change of the kinds.
type routeID struct {
	kind string
	job.Route
}

// isGuest reports whether a demand is treated as another site's.
func (d *demand) isGuest() bool { return !d.borrower.own || d.shape.Confined }

// kindsSeenBy returns the kinds as guests can use them, or as the site's own users can. Each keeps only those routes, and the
// limits that they allow. A kind that has none left has no nodes.
func (c *core) kindsSeenBy(guests bool) []Kind {
	kinds := c.Kinds
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return len(k.Routes) > 0 }) {
		return kinds
	}
	seen, counted := slices.Clone(kinds), 0
	for i := range seen {
		k := &seen[i]
		if len(k.Routes) == 0 {
			continue
		}
		k.Routes = slices.DeleteFunc(slices.Clone(k.Routes), func(r Route) bool { return r.Guests != guests })
		for j := range k.Routes {
			k.Routes[j].hasOnlyGPUs = hasOnlyGPUs(kinds, k.Routes[j].Partition)
		}
		k.shrinkToRoutes(c.Pilots.Margin)
		cores := k.Node.Cores*k.Nodes - k.UncountedCores
		if c.Pilots.MaxCores > 0 {
			spare := c.Pilots.MaxCores - counted
			cores = min(cores, spare-spare%max(k.wholeCores(), 1))
		}
		k.UncountedCores, counted = k.Node.Cores*k.Nodes-cores, counted+cores
	}
	return seen
}

func hasOnlyGPUs(kinds []Kind, partition string) bool {
	return !slices.ContainsFunc(kinds, func(k Kind) bool {
		return !k.GPUTasksOnly && slices.ContainsFunc(k.Routes, func(r Route) bool { return r.Partition == partition })
	})
}

// shrinkToRoutes lowers a kind's limits to the most that any of its routes allows.
func (k *Kind) shrinkToRoutes(margin time.Duration) {
	if len(k.Routes) == 0 {
		k.Nodes, k.UncountedCores = 0, 0
		return
	}
	k.setPartition(k.Routes[0].Partition)
	longest, widest := k.Routes[0].MaxTime, k.Routes[0].MaxNodes
	for _, r := range k.Routes {
		longest, widest = looser(longest, r.MaxTime), looser(widest, r.MaxNodes)
	}
	if longest > 0 && (k.MaxTime == 0 || longest < k.TimeLimit()) {
		k.MaxTime = longest
		k.FitBatchLimits(margin, 0)
	}
	k.MaxSpan = tighter(k.MaxSpan, widest)
}

// looser and tighter compare limits, of which 0 is none.
func looser[T ~int | ~int64](a, b T) T {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}

func tighter[T ~int | ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// largest is the most that a job on a route can have of one node of a kind.
func (r *Route) largest(kind *Kind) job.Resources {
	node := kind.Node
	node.Cores, node.Memory = tighter(node.Cores, r.MaxCores), tighter(node.Memory, r.MaxMemory)
	node.Memory = tighter(node.Memory, r.MemoryPerCore*int64(node.Cores))
	return node
}

// allocation is what the batch system gives of one node to a job that asks for a size.
func (r *Route) allocation(kind *Kind, size job.Resources) job.Resources {
	if r.WholeNodes {
		size = r.largest(kind)
	}
	if r.MemoryPerCore > 0 {
		size.Cores = max(size.Cores, int((size.Memory+r.MemoryPerCore-1)/r.MemoryPerCore))
	}
	size.Cores = roundUp(size.Cores, max(r.CoreStep, 1))
	return size
}

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// suits reports whether a route to a kind could ever give a pilot for a shape.
func (r *Route) suits(shape *job.Shape, kind *Kind) bool {
	return shape.Route.Allows(r.Partition) && r.largest(kind).Covers(kind.countable(shape.Resources)) &&
		shape.Nodes >= r.MinNodes && tighter(shape.Nodes, r.MaxNodes) == shape.Nodes &&
		(shape.Divisible || tighter(shape.Time, r.MaxTime) == shape.Time)
}

// routesOf lists the routes on which a demand's pilots can be had, the preferred ones first. The account and the QOS are
// the owner's, where the job names them.
func (c *core) routesOf(d *demand) []kindRoute {
	if d.routesFrom == c.self {
		return d.routes
	}
	d.routes, d.routesFrom = nil, c.self
	site := c.selfFor(d.isGuest())
	for i, fits := range c.fittingKinds(d) {
		kind := &site.Kinds[i]
		if !fits || !kind.Batch {
			continue
		}
		for _, r := range kind.allRoutes() {
			r.Account, r.QOS = cmp.Or(d.shape.Route.Account, r.Account), cmp.Or(d.shape.Route.QOS, r.QOS)
			if kind.MaxTime > 0 {
				r.MaxTime = tighter(r.MaxTime, kind.TimeLimit())
			}
			id := routeID{kind.Name, r.Route}
			if r.suits(&d.shape, kind) && !hasRoute(d.routes, id) && c.matcher.meetsOn(&r, &d.shape, site, kind) {
				d.routes = append(d.routes, kindRoute{r, i, id})
			}
		}
	}
	slices.SortStableFunc(d.routes, func(a, b kindRoute) int { return a.Rank - b.Rank })
	return d.routes
}

// meetsOn reports whether a kind that fits a shape also meets its requirement in the partition of one route.
func (m *matcher) meetsOn(route *Route, shape *job.Shape, site *Summary, kind *Kind) bool {
	if !kind.hasRoutesFor(shape.Require) {
		return true
	}
	there := *kind
	there.setPartition(route.Partition)
	met, _ := m.evaluate(shape.Require, site.Name, &there)
	return met
}

const partitionAttribute = "partition"

// hasRoutesFor reports whether a requirement may hold on some of a kind's routes and not on others.
func (k *Kind) hasRoutesFor(require string) bool {
	return len(k.Routes) > 0 && strings.Contains(require, partitionAttribute)
}

func (k *Kind) setPartition(name string) {
	if _, has := k.Attributes[partitionAttribute]; has {
		k.Attributes = maps.Clone(k.Attributes)
		k.Attributes[partitionAttribute] = expr.Text(name)
	}
}

// wholeCores is what the batch system allocates for a node, if each of a kind's routes gives only whole ones. Otherwise it is 0.
func (k *Kind) wholeCores() int {
	if len(k.Routes) == 0 || slices.ContainsFunc(k.Routes, func(r Route) bool { return !r.WholeNodes }) {
		return 0
	}
	return max(k.Routes[0].CoreStep, k.Node.Cores)
}

// allRoutes returns a batch kind's routes. One that lists none has a single route without terms.
func (k *Kind) allRoutes() []Route {
	if len(k.Routes) == 0 {
		return []Route{{}}
	}
	return k.Routes
}

func hasRoute(routes []kindRoute, id routeID) bool {
	return slices.ContainsFunc(routes, func(r kindRoute) bool { return r.id == id })
}

// leastCores is the fewest cores that the batch system would allocate for one task of a demand, on any of some routes.
func (c *core) leastCores(d *demand, routes []kindRoute) (least int) {
	for i := range routes {
		least = tighter(least, routes[i].allocation(&c.Kinds[routes[i].kind], d.shape.Resources).Cores*d.shape.Nodes)
	}
	return least
}
