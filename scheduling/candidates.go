package scheduling

import (
	"math/big"
	"slices"

	"forage/job"
)

// maxCandidates keeps the cost of a draw the same in a federation of any size.
const maxCandidates = 64

// candidateFinder works out which lenders a queue may ask. weight.go gives each its chance of being drawn.
type candidateFinder struct {
	*core
	reservations *reservationTable
	members      *members
	contacts     *contactTable
	replicas     *replicaTable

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
	return f.reservations.allows(&q.shape, summary.Site) && !isOriginOf(&q.shape, q.sites, summary) &&
		f.members.permitsNow(q.sites, summary) && !f.isTooSlowFor(q, summary.Site)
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
	if candidate, fits := f.describeIfFit(q, entry); fits && (!onlyFree || candidate.FreeSlots > 0) {
		return append(found, candidate)
	}
	return found
}

// describeIfFit reports false if q may not ask a lender, has a ticket there, or fits none of its nodes.
func (f *candidateFinder) describeIfFit(q *queue, entry Entry) (Candidate, bool) {
	c := f.contacts.bySite[entry.Site]
	if !f.mayAsk(q, entry.Summary, c) || (c != nil && q.ticketAt(c) != nil) {
		return Candidate{}, false
	}
	candidate := f.describe(q, entry, c)
	return candidate, candidate.Kind != nil
}

// describeIfFree also reports false if the lender does not seem to have a free slot.
func (f *candidateFinder) describeIfFree(q *queue, entry Entry) (Candidate, bool) {
	isMisfit := func() bool { return !f.matcher.fitsSite(&q.shape, entry.Summary) }
	if q.shape.Require != "" && q.misfits.has(f.members.view, entry.Site, isMisfit) {
		return Candidate{}, false
	}
	candidate, fits := f.describeIfFit(q, entry)
	return candidate, fits && candidate.FreeSlots > 0
}

// misfits has a bit for each site of the view that does not meet a queue's requirement. The matcher remembers only so
// many requirements, and an idle site is held against every waiting queue again and again.
type misfits struct {
	viewVersion int
	bits        big.Int
}

func (m *misfits) has(view *View, site SiteID, test func() bool) bool {
	if m.viewVersion != view.version {
		*m = misfits{viewVersion: view.version}
	}
	if i := view.index[site]; m.bits.Bit(i) == 0 && test() {
		m.bits.SetBit(&m.bits, i, 1)
	}
	return m.bits.Bit(view.index[site]) == 1
}

// describe returns a candidate whose Kind is nil if none of the lender's nodes fit. The contact may be nil.
func (f *candidateFinder) describe(q *queue, entry Entry, c *contact) Candidate {
	load, heardAt := c.freshestLoad(entry)
	cost := f.replicas.costAt(q.data, entry.Site, load)
	candidate := Candidate{Summary: entry.Summary, Load: load, Age: f.now - heardAt, Fetch: cost.time, cost: cost}
	candidate.Fetch += f.replicas.environmentTime(q, entry.Site, load) + f.replicas.stagingTime(entry.Site, q.stagingBytes)
	if c.isDistrustedFor(q.shape.Owner) {
		candidate.Failures = c.distrust.failures
	}
	candidate.kinds = f.matcher.kindsThatFit(&q.shape, entry.Summary)
	candidate.countSlots(&q.shape)
	// the forecast is rounded down to as little as a quarter
	if load.hasForecast() && min(q.absenceNeeded(), aNight) >= 4*load.LikelyFreeFor {
		candidate.FreeSlots = 0
	}
	if candidate.FreeSlots > 0 && c != nil && c.queued.rulesOut(queuedShapeOf(q, candidate.kinds), load, f.now) {
		candidate.FreeSlots = 0
	}
	return candidate
}

// countSlots fills in what follows from the kinds that fit a shape.
func (c *Candidate) countSlots(shape *job.Shape) {
	load := c.Load
	for i := range c.Summary.Kinds {
		if c.kinds>>(i%64)&1 == 0 {
			continue
		}
		kind := &c.Summary.Kinds[i]
		if c.Kind == nil {
			c.Kind = kind
		}
		slots := kind.slots(shape)
		c.Slots += slots
		if i < len(load.Free) {
			c.FreeSlots += min(load.Free[i].Slots(kind.countable(shape.Resources))/shape.Nodes, slots)
		}
	}
	if c.Kind != nil && c.Kind.Batch {
		c.Start = load.batchDelay()
	}
	if load.Saved > 0 && shape.Time > load.SavedFor-c.Age {
		c.FreeSlots = min(c.FreeSlots, max(load.FreeCores()-load.Saved, 0)/shape.TotalCores())
	}
}

// anyHasData reports whether q could ask some site, this one included, that has all of its data.
func (f *candidateFinder) anyHasData(q *queue) bool {
	return slices.ContainsFunc(append(f.replicas.holdersOf(q), Entry{Summary: f.self}), func(e Entry) bool {
		return !f.replicas.costAt(q.data, e.Site, &e.Load).lacks &&
			f.mayAsk(q, e.Summary, f.contacts.bySite[e.Site]) && f.matcher.fitsSite(&q.shape, e.Summary)
	})
}
