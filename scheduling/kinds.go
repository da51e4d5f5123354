package scheduling

import (
	"maps"
	"slices"

	"forage/internal/expr"
)

// SetKinds replaces the site's kinds of node, as when a machine joins or leaves. The slice must be a new one, since
// earlier summaries share the last. Workers and pilots stay with the kind that has their kind's name.
func (s *Site) SetKinds(now Time, kinds []Kind) {
	s.core.now = now
	old := s.core.Kinds
	s.core.Kinds = kinds
	s.core.describeSelf()
	s.advertisedKinds = nil
	s.lender.kindsChanged(old)
	s.lender.applyClosure()
	s.home.asker.ownLenderChanged()
	// A room of machines that start together would flood the gossip. Their free cores have them announced soon enough.
	if !slices.EqualFunc(old, kinds, func(a, b Kind) bool { return a.Name == b.Name }) ||
		standingNodes(old) == standingNodes(kinds) {
		s.announceSoon()
	}
}

func standingNodes(kinds []Kind) (nodes int) {
	for i := range kinds {
		if !kinds[i].Batch {
			nodes += kinds[i].Nodes
		}
	}
	return nodes
}

// kindIndex returns -1 if no kind has the name.
func kindIndex(kinds []Kind, name string) int {
	return slices.IndexFunc(kinds, func(k Kind) bool { return k.Name == name })
}

// fittingKinds says for each of the site's own kinds whether it could run a demand's tasks.
func (c *core) fittingKinds(d *demand) []bool {
	kinds := make([]bool, len(c.Kinds))
	for i := range c.Kinds {
		kinds[i] = c.fits(d, i) && (c.cannotConfine(i) == "" || !d.confined()) && c.lackedFor(d, i) == ""
	}
	return kinds
}

// fits leaves aside what the workers have found out. A job that names a partition stays off the site's other machines.
func (c *core) fits(d *demand, kind int) bool {
	site := c.selfFor(d.isGuest())
	return c.matcher.fit(&d.shape, site, &site.Kinds[kind]) == fits && (c.Kinds[kind].Batch || d.shape.Route.Partition == "")
}

// kindsForOthers returns the kinds as other sites should see them: with the time limit that the policy sets for guests,
// and without what guests cannot use.
func (s *Site) kindsForOthers() []Kind {
	limit, kinds := s.core.Policy.MaxTime, s.core.lent.Kinds
	if limit == 0 && len(s.core.shortcomings) == 0 && !slices.ContainsFunc(kinds, func(k Kind) bool { return k.Routes != nil }) {
		return kinds
	}
	if s.advertisedKinds != nil {
		return s.advertisedKinds
	}
	s.advertisedKinds = slices.Clone(kinds)
	for i := range s.advertisedKinds {
		kind := &s.advertisedKinds[i]
		kind.Routes = nil
		if limit > 0 && (kind.MaxTime == 0 || limit <= kind.MaxTime) {
			kind.MaxTime, kind.Margin = limit, 0
		}
		kind.Capabilities = kind.Capabilities.MissingFrom(s.core.shortcomings[kind.Name].Lacks)
		if replaced := s.core.shortcomings[kind.Name].ForGuests; len(replaced) > 0 {
			attributes := expr.Attributes{}
			maps.Copy(attributes, kind.Attributes)
			maps.Copy(attributes, replaced)
			kind.Attributes = attributes
		}
	}
	return s.advertisedKinds
}
