package server

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/scheduling"
)

// usage shows the admin everything. A user sees the sums by site, and otherwise only their own use.
func (s *server) usage(r *request) ([]api.Usage, error) {
	by := cmp.Or(api.Grouping(r.URL.Query().Get("by")), api.BySite)
	if !slices.Contains([]api.Grouping{api.BySite, api.ByOrganisation, api.ByUser}, by) {
		return nil, refuse(http.StatusBadRequest, "usage is by site, organisation or user, and not by %q", by)
	}
	since, err := r.number("since")
	if err != nil {
		return nil, err
	}
	uses, err := s.Store.Usage(r.Context(), time.Unix(int64(since), 0))
	if err != nil {
		return nil, err
	}
	self := s.self()
	sums, sites := map[string]*api.Usage{}, map[string]scheduling.SiteID{}
	for _, use := range uses {
		home := self
		if use.Lent {
			home = use.Site
		}
		if by != api.BySite && !r.admin && (home != self || use.Owner != r.user) {
			continue
		}
		for _, name := range s.namesOf(&use, home, by) {
			if sums[name] == nil {
				sums[name], sites[name] = &api.Usage{Name: name}, use.Site
			}
			add(sums[name], &use, self)
		}
	}
	rows := []api.Usage{}
	err = s.Decide(r.Context(), func(site *scheduling.Site, now scheduling.Time) {
		for name, sum := range sums {
			if b := site.Balance(now, sites[name]); by == api.BySite && sites[name] != self {
				sum.Balance = new(b.Taken - b.Given)
			}
			rows = append(rows, *sum)
		}
	})
	slices.SortFunc(rows, func(a, b api.Usage) int { return cmp.Compare(a.Name, b.Name) })
	return rows, err
}

// namesOf lists the rows that a use counts in. A user in two organisations counts in both.
func (s *server) namesOf(use *store.Usage, home scheduling.SiteID, by api.Grouping) []string {
	switch by {
	case api.BySite:
		return []string{s.SiteName(use.Site)}
	case api.ByUser:
		return []string{use.Owner + "@" + s.SiteName(home)}
	default:
		return strings.Split(cmp.Or(use.Organisations, "(none)"), ",")
	}
}

func add(sum *api.Usage, use *store.Usage, self scheduling.SiteID) {
	switch sum.Tasks += use.Tasks; {
	case !use.Lent:
		sum.Borrowed += use.CoreHours
	case use.Site == self:
		sum.Own += use.CoreHours
	default:
		sum.Lent += use.CoreHours
	}
}

// usageHistory is for all users, as the sums by site are.
func (s *server) usageHistory(r *request) ([]api.Period, error) {
	since, err := r.number("since")
	if err != nil {
		return nil, err
	}
	hours, err := s.Store.History(r.Context(), s.self(), time.Unix(int64(since), 0))
	periods := make([]api.Period, len(hours))
	for i, hour := range hours {
		periods[i] = api.Period(hour)
	}
	return periods, err
}
