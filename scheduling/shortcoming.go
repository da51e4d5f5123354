package scheduling

import (
	"maps"
	"slices"

	"forage/internal/expr"
	"forage/job"
)

// Shortcoming is what a kind of node cannot do for confined tasks, although it runs the site's own.
type Shortcoming struct {
	// CannotConfine, if set, is why the nodes must take no confined task.
	CannotConfine string
	// ForGuests replace the kind's attributes in what other sites are told.
	ForGuests expr.Attributes
	// Lacks are those of the kind's capabilities that it has only for the site's own tasks, which find their files anyway.
	Lacks job.Capabilities
}

// SetShortcomings replaces what is known of the site's kinds, by their names. A ticket that only such kinds could serve is
// refused, so its tasks go elsewhere and no attempt fails.
func (s *Site) SetShortcomings(now Time, byKind map[string]Shortcoming) {
	s.core.shortcomings = maps.Clone(byKind)
	s.SetKinds(now, s.core.Kinds)
}

// cannotConfine says why one of the site's kinds takes no confined task, or returns "".
func (c *core) cannotConfine(kind int) string {
	return c.shortcomings[c.Kinds[kind].Name].CannotConfine
}

// lackedFor returns the capabilities that a demand needs, and that one of the site's kinds lacks for it.
func (c *core) lackedFor(d *demand, kind int) job.Capabilities {
	if d.borrower.own && !d.shape.Confined {
		return ""
	}
	needed := d.shape.Capabilities
	return needed.MissingFrom(needed.MissingFrom(c.shortcomings[c.Kinds[kind].Name].Lacks))
}

// confined reports whether a demand's tasks will be confined. Those of several nodes never are.
func (d *demand) confined() bool { return d.shape.Nodes == 1 && (!d.borrower.own || d.shape.Confined) }

// confinementRefusal refuses a confined demand that fits some kind which cannot confine. Call it if no other kind fits.
func (c *core) confinementRefusal(d *demand) refusal {
	for i := range c.Kinds {
		if why := c.cannotConfine(i); why != "" && d.confined() && c.fits(d, i) {
			return refusal{CodeCannotConfine, why}
		}
		if lacked := c.lackedFor(d, i); lacked != "" && c.fits(d, i) {
			return missingCapabilities(lacked)
		}
	}
	return refusal{}
}

// confinesNowhere says why the site can take no confined task on any kind, or returns "".
func (c *core) confinesNowhere() string {
	if len(c.Kinds) == 0 || slices.ContainsFunc(c.Kinds, func(k Kind) bool { return c.shortcomings[k.Name].CannotConfine == "" }) {
		return ""
	}
	return c.cannotConfine(0)
}
