package sitepolicy

import (
	"slices"
	"strings"

	"forage/identity"
	"forage/internal/site/config"
	"forage/internal/words"
	"forage/job"
	"forage/scheduling"
)

// guest is whom a limit may name.
type guest struct {
	home          identity.Site
	user          string
	organisations []string
}

func (g *guest) isUnder(l *config.Limit) bool {
	switch {
	case l.Site != "":
		return g.home.In([]string{l.Site})
	case l.User != "":
		return g.home.Is(l.User, g.user)
	}
	return slices.Contains(g.organisations, l.Organisation)
}

// caps lists the caps that a task counts against: those of its site, its owner and its organisations. The first
// [[limit]] that caps one of them takes the place of the default in [lending]. A cap of 0 GPUs gives a refusal instead.
func caps(settings *config.Config, g *guest, shape *job.Shape) (caps []scheduling.Cap, refusal string) {
	add := func(group string, cores int, names func(*config.Limit) bool) {
		first := func(sets func(*config.Limit) bool) int {
			return slices.IndexFunc(settings.Limits, func(l config.Limit) bool { return sets(&l) && names(&l) && g.isUnder(&l) })
		}
		if i := first(func(l *config.Limit) bool { return l.Cores > 0 }); i >= 0 {
			cores = settings.Limits[i].Cores
		}
		if cores > 0 {
			caps = append(caps, scheduling.Cap{Group: group, Cores: cores})
		}
		switch i := first(func(l *config.Limit) bool { return l.GPUs != nil }); {
		case i < 0 || shape.GPUs == 0:
		case *settings.Limits[i].GPUs == 0:
			refusal = "it lends no GPUs to " + group
		default:
			caps = append(caps, scheduling.Cap{Group: group, GPUs: *settings.Limits[i].GPUs})
		}
	}
	add("site "+g.home.Name, settings.Lending.CoresPerSite, func(l *config.Limit) bool { return l.Site != "" })
	add("user "+words.UserAt(g.user, g.home.Name), settings.Lending.CoresPerUser, func(l *config.Limit) bool { return l.User != "" })
	for _, name := range g.organisations {
		add("organisation "+name, 0, func(l *config.Limit) bool { return l.Organisation == name })
	}
	return caps, refusal
}

// budgets lists all that the limits set. A guest is held to each one that covers it.
func budgets(limits []config.Limit, lookUp func(scheduling.SiteID) identity.Site) (all []scheduling.Budget) {
	for _, limit := range limits {
		budget := scheduling.Budget{
			For: subjectOf(&limit), Per: scheduling.Period(limit.Per),
			Covers: func(home scheduling.SiteID, owner, organisations string) bool {
				return (&guest{lookUp(home), owner, strings.Split(organisations, ",")}).isUnder(&limit)
			},
		}
		if limit.CoreHours != nil {
			budget.Hours = *limit.CoreHours
			all = append(all, budget)
		}
		if limit.GPUHours != nil {
			budget.Hours, budget.GPUs = *limit.GPUHours, true
			all = append(all, budget)
		}
	}
	return all
}

func subjectOf(l *config.Limit) string {
	switch {
	case l.Site != "":
		return "site " + l.Site
	case l.User != "":
		return "user " + l.User
	}
	return "organisation " + l.Organisation
}
