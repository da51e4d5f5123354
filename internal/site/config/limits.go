package config

import (
	"cmp"
	"slices"

	"forage/internal/site/tomlfile"
)

// Limit caps the cores or GPUs of one site, organisation or user, gives it a budget, or sets a site's share.
type Limit struct {
	Site         string  `toml:"site"`
	Organisation string  `toml:"organisation"`
	User         string  `toml:"user"`
	Cores        int     `toml:"cores"`
	Share        float64 `toml:"share"`
	// These are nil unless they are set, since 0 means that none is lent.
	GPUs      *int     `toml:"gpus"`
	CoreHours *float64 `toml:"core_hours"`
	GPUHours  *float64 `toml:"gpu_hours"`
	Per       string   `toml:"per"`
}

const limitsTemplate = `
# A limit is for the tasks of one other site, one organisation or one user@site. cores and gpus cap
# what they use at one time. core_hours and gpu_hours are budgets for each "day", "week" or "month" of
# the calendar, as per says. For a site, share is its weight when sites compete for cores here. The
# default share is 1.
# [[limit]]
# site = "north"
# cores = 16
# gpus = 2
# core_hours = 5000
# gpu_hours = 200
# per = "month"
# share = 2
`

func (l *Limit) validate(rules *tomlfile.Rules, key string, organisations []string) {
	const mostHours = 1e12
	subject := cmp.Or(l.Site, l.Organisation, l.User)
	exactlyOne := subject != "" && subject == l.Site+l.Organisation+l.User
	rules.Need(exactlyOne, key+"site", "or organisation or user must be set, and only one of them")
	hasBudget := l.CoreHours != nil || l.GPUHours != nil
	rules.Need(l.Cores > 0 || l.Cores == 0 && (l.Share != 0 || l.GPUs != nil || hasBudget), key+"cores",
		"must be above 0, unless gpus, a budget or share is set; to lend nothing, use a [[rule]] that denies")
	rules.Need(l.GPUs == nil || *l.GPUs >= 0, key+"gpus", "must be 0 or more")
	isHours := func(hours *float64) bool { return hours == nil || *hours >= 0 && *hours <= mostHours }
	rules.Need(isHours(l.CoreHours), key+"core_hours", "must be a number between 0 and %g", mostHours)
	rules.Need(isHours(l.GPUHours), key+"gpu_hours", "must be a number between 0 and %g", mostHours)
	rules.Need(!hasBudget || slices.Contains([]string{"day", "week", "month"}, l.Per), key+"per",
		`must be "day", "week" or "month", to say when the budget renews`)
	rules.Need(hasBudget || l.Per == "", key+"per", "goes only with core_hours or gpu_hours")
	rules.Need(l.Share == 0 || (l.Site != "" && l.Share >= 0.001 && l.Share <= 1000), key+"share",
		"is for a site, and must be between 0.001 and 1000")
	switch subject {
	case l.Site:
		needSites(rules, key+"site", subject)
	case l.User:
		needUsers(rules, key+"user", subject)
	default:
		needOrganisations(rules, key+"organisation", organisations, subject)
	}
}
