package scheduling

import "slices"

// maxCandidates keeps the cost of a draw the same in a federation of any size.
const maxCandidates = 64

// candidateFinder works out which lenders a queue may ask. weight.go gives each its chance of being drawn.
type candidateFinder struct {
	*core
	members  *members
	contacts *contactTable
	replicas *replicaTable

	scratch []Candidate // is reused by every search, to avoid allocating
}

// mayAsk reports whether q may ask a lender, leaving aside whether its nodes fit. The contact may be nil.
func (f *candidateFinder) mayAsk(q *queue, summary *Summary, c *contact) bool {
	if c != nil && (f.now < c.awayUntil || c.allowance(q.shape.Owner, f.now) <= 0) {
		return false
	}
	if len(q.refusals) > 0 && f.now < q.refusals[summary.Site].until {
		return false
	}
	if len(q.skipped) > 0 && f.now < q.skipped[summary.Site] {
		return false
	}
	return f.members.permits(q.sites, summary)
}

// find lists lenders that q may ask and has no ticket with. Those that have its data come first, and then others
// from a random place in the view. With onlyFree, it lists only lenders that seem to have a free slot.
// The list is valid until the next call.
func (f *candidateFinder) find(q *queue, onlyFree bool) []Candidate {
	view := f.members.view
	found, entries := f.scratch[:0], view.entries
	if len(entries) == 0 {
		return nil
	}
	start := f.rand.IntN(len(entries))
	looks := len(entries)
	if onlyFree {
		looks = min(looks, 8*maxCandidates)
	}
	for _, entry := range f.replicas.holdersOf(q) {
		found = f.appendIfFit(found, q, entry, onlyFree)
	}
	for i := 0; i < looks && len(found) < maxCandidates; i++ {
		entry := entries[(start+i)%len(entries)]
		if (onlyFree && entry.FreeCores() < q.shape.Cores) || entry.Site == f.Site || !view.online(entry, f.now) {
			continue
		}
		if len(q.data) == 0 || !f.replicas.isAt(q.data[0], entry.Site) { // the holders are listed already
			found = f.appendIfFit(found, q, entry, onlyFree)
		}
	}
	f.scratch = found
	return found
}

func (f *candidateFinder) appendIfFit(found []Candidate, q *queue, entry Entry, onlyFree bool) []Candidate {
	c := f.contacts.bySite[entry.Site]
	if !f.mayAsk(q, entry.Summary, c) || (c != nil && q.ticketAt(c) != nil) {
		return found
	}
	if candidate := f.describe(q, entry, c); candidate.Kind != nil && (!onlyFree || candidate.FreeSlots > 0) {
		return append(found, candidate)
	}
	return found
}

// describe returns a candidate whose Kind is nil if none of the lender's nodes fit. The contact may be nil.
func (f *candidateFinder) describe(q *queue, entry Entry, c *contact) Candidate {
	load, heardAt := c.freshestLoad(entry)
	cost := f.replicas.costAt(q.data, entry.Site, load)
	candidate := Candidate{Summary: entry.Summary, Load: load, Age: f.now - heardAt, Fetch: cost.time, cost: cost}
	candidate.Fetch += f.replicas.environmentTime(q, entry.Site, load)
	if c.isDistrustedFor(q.shape.Owner) {
		candidate.Failures = c.distrust.failures
	}
	for i := range entry.Kinds {
		kind := &entry.Kinds[i]
		if f.matcher.fit(&q.shape, entry.Summary, kind) != fits {
			continue
		}
		if candidate.Kind == nil {
			candidate.Kind = kind
		}
		slots := kind.Node.Slots(q.shape.Resources) * kind.Nodes / q.shape.Nodes
		candidate.Slots += slots
		if i < len(load.Free) {
			candidate.FreeSlots += min(load.Free[i].Slots(q.shape.Resources)/q.shape.Nodes, slots)
		}
	}
	return candidate
}

// anyHasData reports whether q could ask some site, this one included, that has all of its data.
func (f *candidateFinder) anyHasData(q *queue) bool {
	return slices.ContainsFunc(append(f.replicas.holdersOf(q), Entry{Summary: f.self}), func(e Entry) bool {
		return !f.replicas.costAt(q.data, e.Site, &e.Load).lacks &&
			f.mayAsk(q, e.Summary, f.contacts.bySite[e.Site]) && f.matcher.fitsSite(&q.shape, e.Summary)
	})
}
