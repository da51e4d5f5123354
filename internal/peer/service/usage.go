package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/internal/words"
	"forage/scheduling"
)

// Usage sums up the core-hours between two times. The admin sees everything. A user sees the sums by site, and
// otherwise only their own use.
func (s *Site) Usage(ctx context.Context, c Caller, by api.Grouping, since, until time.Time) ([]api.Usage, error) {
	if err := c.Require(User); err != nil {
		return nil, err
	}
	by = cmp.Or(by, api.BySite)
	if !slices.Contains([]api.Grouping{api.BySite, api.ByOrganisation, api.ByUser}, by) {
		return nil, Refuse(api.CodeBadRequest, "usage is by site, organisation or user, and not by %q", by)
	}
	uses, err := s.store.Usage(ctx, since, until)
	if err != nil {
		return nil, err
	}
	// otherSites has the site behind each row that is about another site, and so has a balance.
	sums, otherSites := map[string]*api.Usage{}, map[string]scheduling.SiteID{}
	for _, use := range uses {
		home := s.id
		if use.Lent {
			home = use.Site
		}
		if by != api.BySite && !c.admin && (home != s.id || use.Owner != c.user) {
			continue
		}
		for _, name := range s.rowsOf(&use, home, by) {
			if sums[name] == nil {
				sums[name] = &api.Usage{Name: name}
			}
			if by == api.BySite && use.Site != s.id {
				otherSites[name] = use.Site
			}
			s.addUse(sums[name], &use)
		}
	}
	balances, err := s.engine.Balances(ctx, slices.Collect(maps.Values(otherSites)))
	rows := []api.Usage{}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		if balance, has := balances[otherSites[name]]; has {
			sums[name].Balance = new(balance.Taken - balance.Given)
		}
		rows = append(rows, *sums[name])
	}
	return rows, err
}

// rowsOf names the rows that a use counts in. A user who is in two organisations counts in both.
func (s *Site) rowsOf(use *store.Usage, home scheduling.SiteID, by api.Grouping) []string {
	switch by {
	case api.BySite:
		return []string{s.federation.Name(use.Site)}
	case api.ByUser:
		return []string{words.UserAt(use.Owner, s.federation.Name(home))}
	default:
		return strings.Split(cmp.Or(use.Organisations, "(none)"), ",")
	}
}

func (s *Site) addUse(sum *api.Usage, use *store.Usage) {
	sum.Tasks += use.Tasks
	work := use.Work
	switch {
	case !use.Lent:
		sum.Borrowed += work.Cores
		sum.Allocation = sum.Plus(api.Allocation{BorrowedGPU: work.GPUs, EvictedElsewhere: use.Evicted.Cores})
		return
	case use.Site == s.id:
		sum.Own, sum.OwnGPU = sum.Own+work.Cores, sum.OwnGPU+work.GPUs
	default:
		sum.Lent, sum.LentGPU = sum.Lent+work.Cores, sum.LentGPU+work.GPUs
	}
	sum.Allocation = sum.Plus(api.Allocation{
		Evicted: use.Evicted.Cores, EvictedGPU: use.Evicted.GPUs, Idle: use.Idle.Cores, IdleGPU: use.Idle.GPUs,
		Allocated: work.Cores + use.Evicted.Cores + use.Idle.Cores, AllocatedGPU: work.GPUs + use.Evicted.GPUs + use.Idle.GPUs,
	})
}

// History gives the site's use by the hour. Every user may see it, as they may see the sums by site.
func (s *Site) History(ctx context.Context, c Caller, since, until time.Time) ([]api.Period, error) {
	if err := c.Require(User); err != nil {
		return nil, err
	}
	hours, err := s.store.History(ctx, since, until)
	periods := []api.Period{}
	for len(hours) > 0 {
		start, sum := hours[0].Start, api.Usage{}
		for ; len(hours) > 0 && hours[0].Start.Equal(start); hours = hours[1:] {
			s.addUse(&sum, &hours[0].Usage)
		}
		periods = append(periods,
			api.Period{Start: start, Tasks: sum.Tasks, Lent: sum.Lent, Borrowed: sum.Borrowed, Own: sum.Own, Allocation: sum.Allocation})
	}
	return periods, err
}
