package scheduling

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// longestWaitShare is the part of the cores that goes to whoever has waited longest, whatever they owe or have.
	longestWaitShare = 0.1
	// committedHours is what each core in use adds to a home's debt, since a task is booked only when it ends. With a smaller
	// value, a home that owes slightly more than the others would get next to nothing until their backlogs were gone.
	committedHours = 6.0
)

// portion is what a home, or one of its users, has of this lender now.
type portion struct {
	cores    int  // in use, on offer, or for pilots that are starting
	servedAt Time // when it was last given a slot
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
	d.slots += slots
	d.chargeShare(slots)
	for _, g := range d.groups {
		g.used += slots * g.need(&d.shape)
	}
	for _, budget := range d.budgets {
		budget.promise(&d.shape, slots)
	}
}

// chargeShare counts so many tasks against a demand's user and home, but not against its caps.
func (d *demand) chargeShare(tasks int) {
	d.owner.cores += tasks * d.shape.TotalCores()
	d.borrower.cores += tasks * d.shape.TotalCores()
}

// place is what fairShare knows of a request.
type place struct {
	cameAt   Time
	servedAt Time // when it was last given a slot, or else when it came
	// favour, if not 0, numbers the requests that stay ahead of all others until they are given a slot.
	favour uint64
	// rank and debt are as the last sorting found them. A lower rank goes first.
	rank uint64
	debt float64
}

// fairShare decides the order in which requests are served. Every way to a slot or a pilot goes through its deal.
type fairShare struct {
	*core
	favours uint64 // granted so far
	// The credits are the cores that are owed to the longest waits: among the site's own users, and among guests.
	ownCredit, guestCredit float64
}

// deal calls give for the first request in serving order, and passes over a request once give has nothing for it. It sorts
// again after each gift, so that many slots at once are shared as they would be one by one. It stops when done reports true.
func (fs *fairShare) deal(requests []*request, give func(r *request, most int) (given int), done func() bool) {
	fs.sort(requests)
	for len(requests) > 0 && !done() {
		r := requests[0]
		// A user who has many cores already gets several at a time, which saves sorting and hardly shifts the shares.
		if give(r, 1+r.demand.owner.cores/(16*r.demand.shape.TotalCores())) == 0 {
			requests = requests[1:]
		} else if !done() {
			fs.sort(requests)
		}
	}
}

// sort puts requests in serving order:
//
//  1. The site's own users come before all other homes.
//  2. Favoured requests come next: those that room is saved for, and now and then the one that has waited longest.
//  3. Then comes the home with the least debt, so a free rider is last.
//  4. Then comes the home that has least here now, and within a home the user who has least.
//  5. One user's requests go by priority, and then by age.
func (fs *fairShare) sort(requests []*request) {
	for _, r := range requests {
		r.debt, r.rank = r.demand.borrower.debt(fs.now), math.MaxUint64
		if r.favour != 0 && !r.isOutranked() {
			r.rank = r.favour
		}
	}
	slices.SortStableFunc(requests, compareRequests)
	own := 0
	for own < len(requests) && requests[own].demand.borrower.own {
		own++
	}
	fs.favourLongestWait(requests[:own], &fs.ownCredit)
	fs.favourLongestWait(requests[own:], &fs.guestCredit)
}

func compareRequests(a, b *request) int {
	homeA, homeB := a.demand.borrower, b.demand.borrower
	switch {
	case homeA.own != homeB.own:
		return firstIf(homeA.own)
	case a.rank != b.rank:
		return firstIf(a.rank < b.rank)
	case a.debt != b.debt:
		return firstIf(a.debt < b.debt)
	case homeA != homeB:
		return cmp.Or(homeA.compare(&homeB.portion), cmp.Compare(homeA.party, homeB.party))
	}
	return cmp.Or(a.demand.owner.compare(b.demand.owner), compareWaiting(a.want, b.want))
}

func firstIf(first bool) int {
	if first {
		return -1
	}
	return 1
}

// isOutranked reports whether r's owner waits for the same nodes with a higher priority. No favour counts against that.
func (r *request) isOutranked() bool {
	return slices.ContainsFunc(r.demand.borrower.requests, func(other *request) bool {
		return other.want.Priority > r.want.Priority && other.demand.owner == r.demand.owner && other.unoffered() > 0 &&
			other.sharesKindWith(r)
	})
}

// favourLongestWait spends a credit that is due on one of some sorted requests, so that no user starves. Only each
// user's foremost request is eligible.
func (fs *fairShare) favourLongestWait(requests []*request, credit *float64) {
	if *credit < 1 {
		return
	}
	var longest *request
	seen := map[*portion]bool{}
	for _, r := range requests {
		if r.unoffered() <= 0 || seen[r.demand.owner] {
			continue
		}
		seen[r.demand.owner] = true
		if r.favour == 0 && (longest == nil || r.neglect(fs.now) > longest.neglect(fs.now)) {
			longest = r
		}
	}
	if longest == nil || len(seen) == 1 {
		*credit = 0
		return
	}
	*credit -= float64(longest.demand.shape.TotalCores())
	fs.keepAhead(longest)
	longest.rank = longest.favour
	slices.SortStableFunc(requests, compareRequests)
}

// neglect grows with the time since a request last had a slot, so that every one comes first in the end. It grows
// faster the longer the request has been here, since the tasks behind it are then the oldest.
func (p *place) neglect(now Time) float64 {
	age := (now - p.cameAt + time.Second).Seconds()
	return (now - p.servedAt + time.Second).Seconds() * age * age
}

// keepAhead favours a request until it is given a slot.
func (fs *fairShare) keepAhead(r *request) {
	if r.favour == 0 {
		fs.favours++
		r.favour = fs.favours
	}
}

// served records that a request has been given a slot.
func (fs *fairShare) served(r *request) {
	d := r.demand
	credit := &fs.guestCredit
	if d.borrower.own {
		credit = &fs.ownCredit
	}
	if r.favour == 0 {
		*credit += float64(d.shape.TotalCores()) * longestWaitShare / (1 - longestWaitShare)
	}
	r.servedAt, d.borrower.servedAt, d.owner.servedAt = fs.now, fs.now, fs.now
	if r.gang == nil {
		r.favour = 0
	} else { // its slots idle until it has them all
		fs.keepAhead(r)
	}
}
