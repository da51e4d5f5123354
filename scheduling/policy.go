package scheduling

import (
	"fmt"
	"maps"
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
	// MaxCores and MaxTime bound all other sites' tasks together, and each one; 0 sets no bound.
	MaxCores int
	MaxTime  time.Duration
	// Hours, if any, are when other sites' tasks may start.
	Hours []Window
	// IdleAfter, if set, lends only once the machine's owner has been away so long, and vacates on their return.
	IdleAfter time.Duration
	// EvictAfter, if set, evicts other sites' tasks for the site's own that have waited so long.
	EvictAfter time.Duration
	// Destinations, if any, are the only other sites that may receive this site's jobs and their files.
	Destinations []string
}

// Grant is the gatekeeper's word on one user's shape.
type Grant struct {
	// Refusal, if set, is why it may not run here.
	Refusal string
	// Organisations are those that the home vouched for and this site believes, as in a Shape.
	Organisations string
	// Accounts run the tasks: none for the site's default, one for all, or a pool with one for each user.
	Accounts []string
	Caps     []Cap
}

// Cap bounds the cores of all tasks whose grants name the same group.
type Cap struct {
	Group string
	Cores int
}

type group struct {
	Cap
	used int
}

// Reconfigure takes LostAfter, MaxAttempts, Weight, Closed and Policy from a new config. Tickets are
// judged afresh; tasks that are running carry on.
func (s *Site) Reconfigure(now Time, config Config) {
	c := s.core
	c.now, c.LostAfter, c.MaxAttempts, c.Closed, c.Policy = now, config.LostAfter, config.MaxAttempts, config.Closed, config.Policy
	if c.Weight = config.Weight; c.Weight == nil {
		c.Weight = DefaultWeight
	}
	s.home.lentKinds = nil
	s.home.dropForbiddenTickets()
	s.lender.regrant()
	s.lender.applyClosure()
	s.announceSoon()
}

func (h *home) mayReceive(summary *Summary) bool {
	return summary.Site == h.Site || allowed(h.Policy.Destinations, summary)
}

// permits reports whether both the admin and a job's list of sites allow a site.
func (h *home) permits(sites []string, summary *Summary) bool {
	return allowed(sites, summary) && h.mayReceive(summary)
}

func (h *home) dropForbiddenTickets() {
	for _, q := range h.seats.queues {
		for _, t := range slices.Clone(q.tickets) {
			if entry, known := h.view.Get(t.contact.site); !t.own && (!known || !h.permits(q.siteList, entry.Summary)) {
				h.withdraw(t)
			}
		}
	}
	h.reconsider()
}

// kindsForOthers shows other sites the time limit that holds for them.
func (h *home) kindsForOthers() []Kind {
	limit := h.Policy.MaxTime
	if limit == 0 {
		return h.Kinds
	}
	if h.lentKinds == nil {
		h.lentKinds = slices.Clone(h.Kinds)
		for i := range h.lentKinds {
			if kind := &h.lentKinds[i]; kind.MaxTime == 0 || limit <= kind.MaxTime {
				kind.MaxTime, kind.Margin = limit, 0
			}
		}
	}
	return h.lentKinds
}

// grant asks the gatekeeper about a new demand, and enters it in its groups.
func (l *lender) grant(d *demand) {
	d.grant, d.groups = Grant{}, nil
	if d.borrower.own {
		d.grant.Organisations = d.shape.Organisations
		return
	}
	if l.Policy.Admit != nil {
		d.grant = l.Policy.Admit(d.borrower.site, &d.shape)
	}
	caps := d.grant.Caps
	if l.Policy.MaxCores > 0 {
		caps = append(slices.Clone(caps), Cap{allOthers, l.Policy.MaxCores})
	}
	for _, limit := range caps {
		g := l.groups[limit.Group]
		if g == nil {
			g = &group{Cap: limit}
			l.groups[limit.Group] = g
		}
		g.used += d.slots * d.shape.TotalCores()
		d.groups = append(d.groups, g)
	}
}

const allOthers = "all other sites"

// regroup works out every grant and group again. It also drops the groups that nothing refers to.
func (l *lender) regroup() {
	clear(l.groups)
	for _, site := range slices.Sorted(maps.Keys(l.borrowers)) {
		b := l.borrowers[site]
		b.weight = l.weightOf(site)
		for _, d := range b.demands {
			l.grant(d)
		}
	}
}

func (l *lender) regrant() {
	l.regroup()
	for _, r := range slices.Clone(l.requests) {
		if refused := l.refusal(r.demand); refused.refuses() {
			l.refuse(r, refused)
		}
	}
	for _, loan := range slices.Clone(l.ahead) {
		l.returnAhead(loan, "the lender's policy changed")
	}
	l.changed = true
}

func (l *lender) refuse(r *request, refused refusal) {
	l.dropRequest(r)
	l.send(r.demand.borrower.site, Message{Answer: refused.answer(r.id)})
}

// refusal says why the policy keeps a demand out, if it does. Otherwise the demand has its account.
func (l *lender) refusal(d *demand) refusal {
	switch {
	case l.closure.reason != "" && (l.closure.own || !d.borrower.own):
		return l.closure.refusal
	case d.borrower.own:
		return refusal{}
	case d.grant.Refusal != "":
		return refusal{CodeDenied, d.grant.Refusal}
	case l.Policy.MaxTime > 0 && d.shape.Time > l.Policy.MaxTime && !d.shape.Divisible:
		return refusal{CodeTimeLimit, fmt.Sprintf("the job asks for %s and it lends for at most %s", job.FormatDuration(d.shape.Time), job.FormatDuration(l.Policy.MaxTime))}
	}
	for _, g := range d.groups {
		if d.shape.TotalCores() > g.Cores {
			return refusal{CodeCoreCap, fmt.Sprintf("the job needs %d cores and it lends at most %d to %s", d.shape.TotalCores(), g.Cores, g.Group)}
		}
	}
	if !l.leaseAccount(d) {
		return refusal{CodeNoFreeAccount, fmt.Sprintf("all %d of its accounts for such users are in use", len(d.grant.Accounts))}
	}
	return refusal{}
}

// slotsUnderCaps is how many more slots a demand may have, if each group has promised so many more cores.
func (d *demand) slotsUnderCaps(promised map[*group]int) int {
	slots := math.MaxInt
	for _, g := range d.groups {
		slots = min(slots, (g.Cores-g.used-promised[g])/d.shape.TotalCores())
	}
	return max(slots, 0)
}

// leaseAccount gives a user an account of a pool for as long as they have anything here.
func (l *lender) leaseAccount(d *demand) bool {
	pool := d.grant.Accounts
	if d.account = ""; len(pool) <= 1 {
		if len(pool) == 1 {
			d.account = pool[0]
		}
		return true
	}
	for _, mine := range [...]bool{true, false} {
		for _, account := range pool {
			holder := l.leases[account]
			if (mine && holder != nil && holder.owner == d.owner) || (!mine && (holder == nil || !l.ownerIsActive(holder))) {
				d.account, l.leases[account] = account, d
				return true
			}
		}
	}
	return false
}

func (l *lender) ownerIsActive(of *demand) bool {
	for _, d := range of.borrower.demands {
		if d.owner == of.owner && d.requests+d.slots+d.ahead+len(d.pilots) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(l.workers, func(w *worker) bool {
		return w.pilot != nil && w.pilot.Home == of.borrower.site && w.pilot.Shape.Owner == of.shape.Owner
	})
}
