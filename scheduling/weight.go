package scheduling

import (
	"math"
	"math/rand/v2"
	"time"
)

// Candidate is a lender that could run a waiting shape, as the home knows it.
type Candidate struct {
	Summary *Summary
	// Kind is the first of the lender's kinds of node that fits.
	Kind *Kind
	// Load is the summary's, or a newer one from the lender's own answers. Age is that load's.
	Load *Load
	Age  time.Duration
	// FreeSlots and Slots count tasks of the shape: how many could start now, and on an empty site.
	FreeSlots, Slots int
	// Failures counts the lender's failed attempts since its last good one.
	Failures int
	// Fetch is the time to bring the large inputs that the lender lacks.
	Fetch time.Duration

	cost   cost
	weight float64
}

// DefaultWeight is a lender's chance of being asked, relative to the others: its free slots, which
// count for less as the news ages, plus a floor so that a site that looks full is still tried. Failures
// and the time to fetch data divide it.
func DefaultWeight(c *Candidate) float64 {
	const halfWorthAfter, halfWorthFetch, floor = time.Minute, 5 * time.Second, 0.02
	free := float64(c.FreeSlots) / (1 + float64(c.Age)/float64(halfWorthAfter))
	// A lender serves its own backlog first.
	size := floor * float64(c.Slots) / (1 + float64(c.Load.Backlog)/float64(c.Slots))
	return (free + size) / float64((1+c.Failures)*(1+c.Failures)) / (1 + float64(c.Fetch)/float64(halfWorthFetch))
}

// maxCandidates keeps the cost of a draw the same in a federation of any size.
const maxCandidates = 64

// findCandidates lists lenders that q has no ticket with and may ask: those with its data, then others from a
// random place in the view.
func (h *home) findCandidates(q *queue, onlyFree bool) []Candidate {
	found, entries := h.candidates[:0], h.view.entries
	if len(entries) == 0 {
		return nil
	}
	start := h.rand.IntN(len(entries))
	looks := len(entries)
	if onlyFree {
		looks = min(looks, 8*maxCandidates)
	}
	for _, entry := range h.holdersOf(q) {
		found = h.addCandidate(found, q, entry, onlyFree)
	}
	for i := 0; i < looks && len(found) < maxCandidates; i++ {
		entry := entries[(start+i)%len(entries)]
		if (!onlyFree || entry.FreeCores() >= q.shape.Cores) && entry.Site != h.Site && h.view.online(entry, h.now) &&
			(len(q.data) == 0 || !h.holds(entry.Site, q.data[0])) {
			found = h.addCandidate(found, q, entry, onlyFree)
		}
	}
	h.candidates = found
	return found
}

func (h *home) addCandidate(found []Candidate, q *queue, entry Entry, onlyFree bool) []Candidate {
	c := h.contacts[entry.Site]
	if !h.mayAsk(q, entry.Summary, c) || (c != nil && q.ticketAt(c) != nil) {
		return found
	}
	if candidate := h.candidate(q, entry, c); candidate.Kind != nil && (!onlyFree || candidate.FreeSlots > 0) {
		return append(found, candidate)
	}
	return found
}

func (h *home) candidate(q *queue, entry Entry, c *contact) Candidate {
	candidate := Candidate{Summary: entry.Summary}
	var at Time
	candidate.Load, at = freshest(entry, c)
	candidate.Age, candidate.cost = h.now-at, h.costAt(q.data, entry.Site, candidate.Load)
	candidate.Fetch = candidate.cost.time
	if c.distrusts(q.shape.Owner) {
		candidate.Failures = c.failures
	}
	for i := range entry.Kinds {
		kind := &entry.Kinds[i]
		if h.matcher.fit(&q.shape, entry.Summary, kind) != fits {
			continue
		}
		if candidate.Kind == nil {
			candidate.Kind = kind
		}
		slots := kind.Node.Slots(q.shape.Resources) * kind.Nodes / q.shape.Nodes
		candidate.Slots += slots
		if i < len(candidate.Load.Free) {
			candidate.FreeSlots += min(candidate.Load.Free[i].Slots(q.shape.Resources)/q.shape.Nodes, slots)
		}
	}
	return candidate
}

// freshest chooses between gossip and what the lender said first-hand, by the lender's own numbering.
func freshest(entry Entry, c *contact) (*Load, Time) {
	if c != nil && c.load != nil && c.load.Seq > entry.Seq {
		return c.load, c.loadAt
	}
	return &entry.Load, entry.At
}

func (h *home) weigh(q *queue, candidates []Candidate) {
	for i := range candidates {
		c := &candidates[i]
		// A custom weight cannot rule a lender out, or a job that only it can run would wait for ever.
		const least, most = 1e-9, 1e100
		if c.weight = min(h.Weight(c), most); !(c.weight > least) {
			c.weight = least
		}
	}
	if q.rank != "" && len(candidates) > 1 {
		h.applyRank(q.rank, candidates)
	}
}

// applyRank favours the best-ranked lender over the worst by a large factor, whatever the scale or
// sign of the ranks. A lender where the rank cannot be evaluated counts as worse than all others.
func (h *home) applyRank(rank string, candidates []Candidate) {
	const spread = 1e6
	program, err := h.matcher.score(rank)
	if err != nil {
		return // it compiled at submit
	}
	ranks := make([]float64, len(candidates))
	lowest, highest := math.Inf(1), math.Inf(-1)
	for i, c := range candidates {
		ranks[i], err = program.Score(c.Kind.variables(c.Summary.Name), c.Load.variables(), c.Kind.Attributes)
		if err != nil {
			ranks[i] = math.NaN()
			continue
		}
		lowest, highest = min(lowest, ranks[i]), max(highest, ranks[i])
	}
	for i, r := range ranks {
		switch {
		case math.IsNaN(r):
			candidates[i].weight /= spread * spread
		case highest > lowest:
			// Halving first keeps the differences finite.
			candidates[i].weight *= math.Pow(spread, (r/2-highest/2)/(highest/2-lowest/2))
		}
	}
}

// draw picks a candidate at random, by weight, and takes it out of the running.
func draw(candidates []Candidate, random *rand.Rand) *Candidate {
	total := 0.0
	for i := range candidates {
		total += candidates[i].weight
	}
	var pick *Candidate
	point := random.Float64() * total
	for i := 0; i < len(candidates) && point >= 0; i++ {
		if c := &candidates[i]; c.weight > 0 {
			pick, point = c, point-c.weight
		}
	}
	if pick != nil {
		pick.weight = 0
	}
	return pick
}
