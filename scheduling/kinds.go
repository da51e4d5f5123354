package scheduling

import (
	"slices"

	"forage/job"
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
	s.home.kindsChanged()
	s.announceSoon()
}

// kindIndex returns -1 if no kind has the name.
func kindIndex(kinds []Kind, name string) int {
	return slices.IndexFunc(kinds, func(k Kind) bool { return k.Name == name })
}

// fittingKinds says for each of the site's own kinds whether it could run a shape.
func (c *core) fittingKinds(shape *job.Shape) []bool {
	kinds := make([]bool, len(c.Kinds))
	for i := range c.Kinds {
		kinds[i] = c.matcher.fit(shape, c.self, &c.Kinds[i]) == fits
	}
	return kinds
}

// kindsForOthers returns the kinds as other sites should see them, with the time limit that the policy sets for guests.
func (s *Site) kindsForOthers() []Kind {
	limit := s.core.Policy.MaxTime
	if limit == 0 {
		return s.core.Kinds
	}
	if s.advertisedKinds == nil {
		s.advertisedKinds = slices.Clone(s.core.Kinds)
		for i := range s.advertisedKinds {
			if kind := &s.advertisedKinds[i]; kind.MaxTime == 0 || limit <= kind.MaxTime {
				kind.MaxTime, kind.Margin = limit, 0
			}
		}
	}
	return s.advertisedKinds
}
