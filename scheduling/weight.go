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
	// Load is the summary's, or a newer one from the lender's own answers. Age is the time since it was heard.
	Load *Load
	Age  time.Duration
	// FreeSlots and Slots count tasks of the shape: how many could start now, and on an empty site.
	FreeSlots, Slots int
	// Failures counts the lender's failed attempts since its last good one.
	Failures int
	// Fetch is the time to bring the large inputs that the lender lacks, and a task's other inputs if it has been slow.
	Fetch time.Duration
	// Start is the time that the lender's batch system takes to start a worker on idle nodes.
	Start time.Duration

	kinds  uint64 // a bit for each of the lender's kinds that fits
	cost   fetchCost
	weight float64 // 0 once the candidate has been drawn
}

// DefaultWeight is a lender's chance of being asked, relative to the others: its free slots, which
// count for less as the news ages, plus a floor so that a site that looks full is still tried. Failures
// divide it, and so does the time to fetch data and to start a worker.
func DefaultWeight(c *Candidate) float64 {
	const halfWorthAfter, halfWorthFetch, floor = time.Minute, 5 * time.Second, 0.02
	free := float64(c.FreeSlots) / (1 + float64(c.Age)/float64(halfWorthAfter))
	// A lender serves its own backlog first.
	size := floor * float64(c.Slots) / (1 + float64(c.Load.Backlog)/float64(c.Slots))
	return (free + size) / float64((1+c.Failures)*(1+c.Failures)) / (1 + float64(c.Fetch+c.Start)/float64(halfWorthFetch))
}

// weigh gives each candidate its chance in the draw.
func (f *candidateFinder) weigh(q *queue, candidates []Candidate) {
	for i := range candidates {
		c := &candidates[i]
		// A custom weight cannot rule a lender out, or a job that only it can run would wait for ever.
		const least, most = 1e-9, 1e100
		c.weight = min(f.Weight(c), most)
		if !(c.weight > least) { // NaN too
			c.weight = least
		}
	}
	if q.rank != "" && len(candidates) > 1 {
		f.applyRank(q.rank, candidates)
	}
}

// applyRank favours the best-ranked lender over the worst by a large factor, whatever the scale or
// sign of the ranks. A lender where the rank cannot be evaluated counts as worse than all others.
func (f *candidateFinder) applyRank(rank string, candidates []Candidate) {
	const spread = 1e6
	program, err := f.matcher.score(rank)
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
