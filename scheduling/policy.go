package scheduling

import (
	"cmp"
	"math"
	"slices"
	"time"

	"forage/job"
)

// Policy is what a site's admin allows. The zero value lends everything to everyone, always.
type Policy struct {
	// Admit is the gatekeeper for other sites' tickets. Nil admits all.
	Admit func(home SiteID, shape *job.Shape) Grant
	// Share is a home's weight in fair share. Nil gives each 1.
	Share func(home SiteID) float64
	// MaxCores bounds the cores of all other sites' tasks together; 0 sets no bound.
	MaxCores int
	// MaxTime bounds the time limit of each task of another site; 0 sets no bound.
	MaxTime time.Duration
	// Hours, if any, are when other sites' tasks may start.
	Hours []Window
	// IdleAfter, if set, lends only once the machine's owner has been away so long, and vacates on their return.
	IdleAfter time.Duration
	// EvictAfter, if set, evicts other sites' tasks once the site's own have waited so long.
	EvictAfter time.Duration
	// Destinations, if any, are the only other sites that may receive this site's jobs and their files.
	Destinations []string
	// Unapproved, if set, says why a member may not yet receive this site's jobs, or returns "". Jobs wait for such a member.
	Unapproved func(SiteID) string
	// Budgets take effect at the next Site.Recount.
	Budgets []Budget
	// MaxReservation is the longest reservation that another site may make here; 0 allows none.
	MaxReservation time.Duration
	// MaxGangWait bounds the time for which slots idle for another site's gang, in one try; 0 sets no bound.
	MaxGangWait time.Duration
	// KeepBytes bounds what the site stores for each site whose jobs it keeps; 0 sets no bound.
	KeepBytes int64
}

// Grant is the gatekeeper's decision on one user's shape.
type Grant struct {
	// Refusal, if set, is why the shape may not run here.
	Refusal string
	// Organisations are those that the home vouched for and this site believes, written as in a Shape.
	Organisations string
	// Accounts are what the tasks run as. None means the site's default account, and one is shared by all users.
	// Several are a pool, from which each user gets their own.
	Accounts []string
	Caps     []Cap
}

// Reconfigure takes LostAfter, MaxAttempts, DefaultTime, Weight, Closed and Policy from a new config. Tickets are
// judged afresh; tasks that are running carry on.
func (s *Site) Reconfigure(now Time, config Config) {
	c := s.core
	c.now = now
	c.LostAfter, c.MaxAttempts, c.Weight = config.LostAfter, config.MaxAttempts, config.Weight
	c.Closed, c.Policy, c.DefaultTime = config.Closed, config.Policy, config.DefaultTime
	if c.Weight == nil {
		c.Weight = DefaultWeight
	}
	s.advertisedKinds = nil
	s.home.seats.withdrawForbidden()
	s.home.reserved.reviewAll()
	s.lender.applyPolicy()
	s.lender.applyClosure()
	s.announceSoon()
}

// gate applies the admin's policy to demands: whether they may run, under which caps, and as which account.
type gate struct {
	*core
	closure   *closureWatch
	sanctions *sanctionTable
	budgets   *budgetTable
	accounts  *accountLeases

	groups map[capKey]*capGroup
}

// grant asks the gatekeeper about a demand, and enters the demand with its present slots in its groups.
func (g *gate) grant(d *demand) {
	d.grant, d.groups, d.budgets = Grant{}, nil, nil
	if d.borrower.own {
		d.grant.Organisations = d.shape.Organisations
		return
	}
	if g.Policy.Admit != nil {
		d.grant = g.Policy.Admit(d.party())
		if d.shape.KeptFor != "" { // a site that the rules keep out must not get in through another
			d.grant.Refusal = cmp.Or(d.grant.Refusal, g.Policy.Admit(origin(&d.shape)).Refusal)
		}
	}
	caps := d.grant.Caps
	if g.Policy.MaxCores > 0 {
		caps = append(slices.Clone(caps), Cap{Group: allGuests.group, Cores: g.Policy.MaxCores})
	}
	for _, limit := range caps {
		fresh := limit.asGroup()
		if fresh.need(&d.shape) == 0 || d.shape.Reservation != "" { // a pledge counts under the caps in place of its tasks
			continue
		}
		if g.groups[fresh.capKey] == nil {
			g.groups[fresh.capKey] = &fresh
		}
		group := g.groups[fresh.capKey]
		group.used += d.slots * group.need(&d.shape)
		d.groups = append(d.groups, group)
	}
	g.budgets.enter(d)
}

// forgetGroups must be followed by a grant for every demand.
func (g *gate) forgetGroups() {
	clear(g.groups)
	g.budgets.forgetPromises()
}

// admit refuses a demand that the policy keeps out. Otherwise it gives the demand its account.
func (g *gate) admit(d *demand) refusal { return g.admitDespite(d, g.closure.current) }

// admitLater is admit for a time to come, at which the site may have opened again.
func (g *gate) admitLater(d *demand) refusal {
	if closed := g.closure.current; closed.code != CodeOutsideHours {
		return g.admitDespite(d, closed)
	}
	return g.admitDespite(d, closure{})
}

func (g *gate) admitDespite(d *demand, closed closure) refusal {
	banned := g.sanctions.refusalOf(d)
	switch {
	case banned.refuses():
		return banned
	case closed.refuses() && (closed.own || !d.borrower.own):
		return closed.refusal
	case d.borrower.own:
		return refusal{}
	case d.grant.Refusal != "":
		return refusal{CodeDenied, d.grant.Refusal}
	case g.Policy.MaxTime > 0 && d.shape.Time > g.Policy.MaxTime && !d.shape.Divisible && d.shape.Reservation == "":
		return refusalf(CodeTimeLimit, "the job asks for %s and it lends for at most %s",
			job.FormatDuration(d.shape.Time), job.FormatDuration(g.Policy.MaxTime))
	}
	for _, group := range d.groups {
		if refused := group.refusalOf(&d.shape); refused.refuses() {
			return refused
		}
	}
	for _, budget := range d.budgets {
		if refused := budget.refusalOf(&d.shape); refused.refuses() {
			return refused
		}
	}
	leased := g.accounts.lease(d)
	if !leased {
		return refusalf(CodeNoFreeAccount, "all %d of its accounts for such users are in use", len(d.grant.Accounts))
	}
	return refusal{}
}

// coresForGuests is how many more cores the policy lets other sites have now.
func (g *gate) coresForGuests() int {
	group := g.groups[allGuests]
	switch {
	case g.closure.current.refuses():
		return 0
	case group != nil:
		return max(group.spare(), 0)
	case g.Policy.MaxCores > 0:
		return g.Policy.MaxCores
	}
	return math.MaxInt
}
