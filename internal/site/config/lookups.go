package config

import (
	"slices"

	"forage/identity"
	"forage/internal/words"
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
	sites, users := slices.Concat(c.Jobs.Sites, c.Jobs.TrustedInviters), []string{}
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
		_, site, _ := words.SplitUser(user)
		sites = append(sites, site)
	}
	slices.Sort(sites)
	return slices.DeleteFunc(slices.Compact(sites), func(site string) bool { return site == "" })
}
