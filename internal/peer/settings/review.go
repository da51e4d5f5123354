package settings

import (
	"fmt"
	"reflect"
	"slices"

	"forage/identity"
	"forage/internal/site/config"
	"forage/internal/words"
	"forage/scheduling"
)

// Review warns of whatever in a valid config may not do what its admin expects.
func (m *Manager) Review(c *config.Config) []string {
	return slices.Concat(needRestart(m.Live.Started, c), m.unknownSites(c), m.ownLimits(c))
}

// needRestart names the changes that a reload cannot apply.
func needRestart(started, fresh *config.Config) (warnings []string) {
	note := func(what string, same bool) {
		if !same {
			warnings = append(warnings,
				"the change to "+what+" takes effect when `forage serve` is restarted; running tasks outlive that")
		}
	}
	note("listen", started.Listen == fresh.Listen)
	note("announce", started.Announce == fresh.Announce)
	note("proxy", started.Proxy == fresh.Proxy)
	note("driver or [batch]",
		started.Driver == fresh.Driver && reflect.DeepEqual(started.Batch.Restarting(), fresh.Batch.Restarting()))
	note("[machine]", started.Machine == fresh.Machine)
	note("[workers]", started.Workers == fresh.Workers)
	note("[data]", reflect.DeepEqual(started.Data, fresh.Data))
	software := fresh.Software
	software.OfferSystem = started.Software.OfferSystem // it is read anew for each job
	note("[software]", reflect.DeepEqual(started.Software, software))
	note("[web]", reflect.DeepEqual(started.Web, fresh.Web))
	note("[attributes]", reflect.DeepEqual(started.SiteAttributes(), fresh.SiteAttributes()))
	note("lending.account", started.Lending.Account == fresh.Lending.Account)
	return warnings
}

// unknownSites warns of names that no member has. A rule that denies a misspelt name would let the real site in.
func (m *Manager) unknownSites(c *config.Config) (warnings []string) {
	known := map[string]bool{}
	for _, member := range m.Federation.Members() {
		id := member.Site().String()
		known[id], known[m.Federation.Name(scheduling.SiteID(id))] = true, true
	}
	for _, name := range c.NamedSites() {
		if !known[name] {
			warnings = append(warnings,
				fmt.Sprintf("the config names the site %s, which is no member's name or ID; `forage sites` lists them", name))
		}
	}
	return warnings
}

// ownLimits warns of limits that name this site or one of its users, since limits bind only guests.
func (m *Manager) ownLimits(c *config.Config) (warnings []string) {
	self := identity.Site{ID: string(m.Self), Name: m.Federation.Name(m.Self)}
	for i, limit := range c.Limits {
		if _, usersSite, _ := words.SplitUser(limit.User); self.In([]string{limit.Site, usersSite}) {
			warnings = append(warnings,
				fmt.Sprintf("limit %d has no effect, since limits are for other sites' tasks and it names this site", i+1))
		}
	}
	return warnings
}
