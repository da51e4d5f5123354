package scheduling

import (
	"slices"
	"time"

	"forage/job"
)

// Vacancies gives what the batch system has idle on each usable node of a kind.
func (s *Site) Vacancies(now Time, kind string, nodes []job.Vacancy) {
	s.core.now = now
	s.lender.pilots.setVacancies(kind, nodes)
}

// Capacity is Vacancies for a batch system of which only the idle resources are known.
func (s *Site) Capacity(now Time, kind string, idle []job.Resources) {
	nodes := make([]job.Vacancy, len(idle))
	for i := range idle {
		nodes[i].Resources = idle[i]
	}
	s.Vacancies(now, kind, nodes)
}

// vacancy is a job.Vacancy, less what starting pilots will take.
type vacancy struct {
	job.Vacancy
	until Time // when the node is reserved for something else, or never
}

// holds reports whether a pilot with an allocation could start on the node now, and run until a time.
func (v *vacancy) holds(allocation job.Resources, whole bool, until Time) bool {
	return until <= v.until && ((whole && v.Empty) || (!whole && v.Covers(allocation)))
}

// vacancies has the idle nodes of each kind. It is nil at a site without a batch system.
type vacancies [][]vacancy

func newVacancies(kinds []Kind) vacancies {
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.Batch }) {
		return nil
	}
	return make(vacancies, len(kinds))
}

func (vs vacancies) set(kind int, nodes []job.Vacancy, now Time) {
	vs[kind] = vs[kind][:0]
	for _, node := range nodes {
		v := vacancy{node, never}
		if node.For > 0 {
			v.until = now + node.For
		}
		vs[kind] = append(vs[kind], v)
	}
}

// choose returns so many nodes of a kind that each hold an allocation until a time, or nil if there are too few.
func (vs vacancies) choose(kind, count int, allocation job.Resources, whole bool, until Time) (chosen []*vacancy) {
	for i := range vs[kind] {
		if vs[kind][i].holds(allocation, whole, until) {
			chosen = append(chosen, &vs[kind][i])
		}
		if len(chosen) == count {
			return chosen
		}
	}
	return nil
}

// claim takes a pilot's allocation out of the nodes that were chosen for it.
func claim(nodes []*vacancy, p *Pilot) {
	for _, v := range nodes {
		v.Resources, v.Empty = v.Minus(p.allocation()), false
		if p.WholeNodes {
			v.Resources = job.Resources{}
		}
	}
}

// gap is the longest time limit with which a pilot could start on some nodes now, or 0 for any. It leaves the batch system
// a minute to start the pilot.
func gap(nodes []*vacancy, now Time) (limit time.Duration) {
	for _, v := range nodes {
		if v.until != never {
			limit = tighter(limit, (v.until - now - time.Minute).Truncate(time.Minute))
		}
	}
	return limit
}

// renumbered carries the idle nodes over to a new list of kinds, by name.
func (vs vacancies) renumbered(old, kinds []Kind) vacancies {
	next := newVacancies(kinds)
	for was, nodes := range vs {
		if kind := kindIndex(kinds, old[was].Name); kind >= 0 && kinds[kind].Batch {
			next[kind] = nodes
		}
	}
	return next
}
