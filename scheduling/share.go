package scheduling

import (
	"cmp"
	"slices"
)

const (
	// leastServedShare is the part of the lent cores that goes to whichever home has least here, whatever it owes.
	leastServedShare = 0.1
	// committedHours is what a core in use adds to a debt, since its task is booked only when it ends.
	committedHours = 1.0
)

// portion is what a home, or one of its users, has of this lender now.
type portion struct {
	cores    int  // in use or on offer
	servedAt Time // of the last offer
}

// compare puts first the one who has less, or else the one who has waited longer.
func (p *portion) compare(other *portion) int {
	return cmp.Or(cmp.Compare(p.cores, other.cores), cmp.Compare(p.servedAt, other.servedAt))
}

// debt is the core-hours that a home has had of this site, divided by its weight, less what it has given in return.
func (b *borrower) debt(now Time) float64 {
	b.balance.decay(now)
	return (b.balance.Given+float64(b.cores)*committedHours)/b.weight - b.balance.Taken
}

// charge records that a demand has taken slots, or has given them back if the count is negative.
func (d *demand) charge(slots int) {
	cores := slots * d.shape.TotalCores()
	d.slots += slots
	d.owner.cores += cores
	d.borrower.cores += cores
	for _, g := range d.groups {
		g.used += cores
	}
}

// fairShare decides the order in which requests are served.
type fairShare struct {
	*core
	// leastServedCredit is the cores that are owed to the home that has least. It grows with every offer made by debt.
	leastServedCredit float64
}

// isLeastServedTurn reports whether the next offer ignores debts.
func (fs *fairShare) isLeastServedTurn() bool { return fs.leastServedCredit >= 1 }

// sort puts requests in serving order:
//
//  1. The site's own users come before all other homes.
//  2. The request that slots are being saved for comes next, or it might never fill. It may be nil.
//  3. Then comes the home with the least debt, so a free rider is last. Some turns skip this rule, so that no home starves.
//  4. Then comes the home that has least here now, and within a home the user who has least.
func (fs *fairShare) sort(requests []*request, savingFor *request) {
	for _, r := range requests {
		r.debt = 0
		if !fs.isLeastServedTurn() {
			r.debt = r.demand.borrower.debt(fs.now)
		}
	}
	slices.SortStableFunc(requests, func(a, b *request) int {
		homeA, homeB := a.demand.borrower, b.demand.borrower
		switch {
		case homeA.own != homeB.own:
			return firstIf(homeA.own)
		case a == savingFor || b == savingFor:
			return firstIf(a == savingFor)
		case a.debt != b.debt:
			return firstIf(a.debt < b.debt)
		case homeA != homeB:
			return cmp.Or(homeA.compare(&homeB.portion), cmp.Compare(homeA.site, homeB.site))
		}
		return cmp.Or(a.demand.owner.compare(b.demand.owner), compareWaiting(a.want, b.want))
	})
}

func firstIf(first bool) int {
	if first {
		return -1
	}
	return 1
}

// served records that a demand has been offered slots.
func (fs *fairShare) served(d *demand, slots int) {
	d.borrower.servedAt, d.owner.servedAt = fs.now, fs.now
	switch {
	case d.borrower.own:
	case fs.isLeastServedTurn():
		fs.leastServedCredit = 0
	default:
		cores := float64(slots * d.shape.TotalCores())
		fs.leastServedCredit += cores * leastServedShare / (1 - leastServedShare)
	}
}

// hasNeedierRival reports whether someone else waits who has less here than d's owner or home, or is the site's own user.
func (d *demand) hasNeedierRival(requests []*request) bool {
	for _, other := range requests {
		rival := other.demand
		switch {
		case rival.owner == d.owner || other.unoffered() <= 0 || rival.slotsUnderCaps(nil) == 0:
		case rival.borrower == d.borrower:
			if rival.owner.cores < d.owner.cores {
				return true
			}
		case rival.borrower.own || rival.borrower.cores < d.borrower.cores:
			return true
		}
	}
	return false
}
