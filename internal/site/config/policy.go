package config

import (
	"slices"
	"strings"

	"forage/identity"
	"forage/job"
	"forage/scheduling"
)

// Gatekeeper returns the rules of a valid config.
func (c *Config) Gatekeeper() *identity.Gatekeeper {
	return &identity.Gatekeeper{Organisations: c.Organisations, Rules: c.Rules, Default: c.Lending.Default}
}

// GuestAccounts lists every account that may run other sites' tasks.
func (c *Config) GuestAccounts() []string {
	accounts := []string{c.Lending.Account}
	for _, rule := range c.Rules {
		accounts = append(accounts, rule.Accounts...)
	}
	return accounts
}

// NamedSites lists the sites that the config speaks of, without repeats.
func (c *Config) NamedSites() []string {
	sites, users := slices.Clone(c.Jobs.Sites), []string{}
	for _, o := range c.Organisations {
		sites = append(sites, o.TrustedSites...)
	}
	for _, rule := range c.Rules {
		sites, users = append(sites, rule.Sites...), append(users, rule.Users...)
	}
	for _, limit := range c.Limits {
		sites, users = append(sites, limit.Site), append(users, limit.User)
	}
	for _, user := range users {
		sites = append(sites, user[strings.LastIndexByte(user, '@')+1:])
	}
	slices.Sort(sites)
	return slices.DeleteFunc(slices.Compact(sites), func(site string) bool { return site == "" })
}

// Policy returns a valid config's sharing policy. It looks sites up whenever it is asked about one.
func (c *Config) Policy(lookUp func(scheduling.SiteID) identity.Site) scheduling.Policy {
	l, gatekeeper := &c.Lending, c.Gatekeeper()
	policy := scheduling.Policy{
		MaxCores: l.MaxCores, MaxTime: l.MaxTime.Duration, IdleAfter: l.IdleAfter.Duration, EvictAfter: l.EvictAfter.Duration,
		Destinations: c.Jobs.Sites,
		Admit: func(id scheduling.SiteID, shape *job.Shape) scheduling.Grant {
			home := lookUp(id)
			d := gatekeeper.Decide(home, shape)
			return scheduling.Grant{
				Refusal: d.Refusal, Organisations: strings.Join(d.Organisations, ","), Accounts: d.Accounts,
				Caps: c.caps(home, shape.Owner, d.Organisations),
			}
		},
		Share: func(id scheduling.SiteID) float64 {
			for _, limit := range c.Limits {
				if limit.Share > 0 && lookUp(id).In([]string{limit.Site}) {
					return limit.Share
				}
			}
			return 1
		},
	}
	for _, text := range l.Hours {
		windows, _ := parseHours(text)
		policy.Hours = append(policy.Hours, windows...)
	}
	return policy
}

func (c *Config) caps(home identity.Site, user string, organisations []string) (caps []scheduling.Cap) {
	add := func(group string, cores int, isFor func(*Limit) bool) {
		if i := slices.IndexFunc(c.Limits, func(l Limit) bool { return l.Cores > 0 && isFor(&l) }); i >= 0 {
			cores = c.Limits[i].Cores
		}
		if cores > 0 {
			caps = append(caps, scheduling.Cap{Group: group, Cores: cores})
		}
	}
	add("site "+home.Name, c.Lending.CoresPerSite, func(l *Limit) bool { return home.In([]string{l.Site}) })
	add("user "+user+"@"+home.Name, c.Lending.CoresPerUser, func(l *Limit) bool { return home.Is(l.User, user) })
	for _, name := range organisations {
		add("organisation "+name, 0, func(l *Limit) bool { return l.Organisation == name })
	}
	return caps
}
