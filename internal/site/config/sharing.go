package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"forage/identity"
	"forage/internal/site/tomlfile"
	"forage/internal/words"
	"forage/job"
)

// Lending is how much other sites' tasks get, when, and as whom.
type Lending struct {
	Default      string       `toml:"default"`
	Account      string       `toml:"account"`
	MaxCores     int          `toml:"max_cores"`
	CoresPerSite int          `toml:"cores_per_site"`
	CoresPerUser int          `toml:"cores_per_user"`
	MaxTime      job.Duration `toml:"max_time"`
	Hours        []string     `toml:"hours"`
	EvictAfter   job.Duration `toml:"evict_after"`
	IdleAfter    job.Duration `toml:"idle_after"`
	OwnerCommand []string     `toml:"owner_command"`

	MaxReservation job.Duration `toml:"max_reservation"`
	MaxGangWait    job.Duration `toml:"max_gang_wait"`
	KeepJobsFor    []string     `toml:"keep_jobs_for"`
	KeepPerSite    job.Size     `toml:"keep_per_site"`
}

const lendingTemplate = `# What other sites' tasks get here. This site's own users always come first.
[lending]
# Whether a task that no [[rule]] matches may run: "allow" or "deny".
default = {{text .Lending.Default}}
# The local account that runs other sites' tasks, unless a [[rule]] gives another. It is used only if
# the peer runs as root or batch.shared is true. Otherwise those tasks run under the peer's own
# account. They are confined either way.
account = {{text .Lending.Account}}
# The most cores that other sites' tasks may use: all together, for each site, and for each user. 0
# sets no cap.
max_cores = {{.Lending.MaxCores}}
cores_per_site = {{.Lending.CoresPerSite}}
cores_per_user = {{.Lending.CoresPerUser}}
# The longest time that one of their tasks may ask for. "0s" sets no limit.
max_time = {{text .Lending.MaxTime}}
# When their tasks may start, by this machine's clock, like ["Mon-Fri 18:00-08:00", "Sat-Sun"]. []
# means always.
hours = {{list .Lending.Hours}}
# Once a task of this site's own has waited this long, like "30s", other sites' tasks are stopped to
# make room for it. With "0s" that never happens.
evict_after = {{text .Lending.EvictAfter}}
# For a workstation. It lends only after its owner has been away this long, like "15m", and stops
# other sites' tasks when the owner returns. Forage watches the terminals and the desktop's idle hint.
# If owner_command is set, Forage runs that instead: it must exit with 1 when the owner is away, and
# with 0 otherwise. Each machine of a fleet applies these two to its own owner.
idle_after = {{text .Lending.IdleAfter}}
owner_command = {{list .Lending.OwnerCommand}}
# The longest reservation that another site may make here, like "8h". With "0s" it may make none.
max_reservation = {{text .Lending.MaxReservation}}
# The longest that cores idle here, in one try, for tasks of another site that must start together.
# This site's own users take them back at once, and the time is booked to the site that waits.
max_gang_wait = {{text .Lending.MaxGangWait}}
# The sites, by name or ID, whose users may leave jobs here with --home. This site then places their
# tasks and stores their files, up to keep_per_site for each site.
keep_jobs_for = {{list .Lending.KeepJobsFor}}
keep_per_site = {{text .Lending.KeepPerSite}}
`

// rulesTemplate comes last in the file, where tables can be added without splitting another.
const rulesTemplate = `
# An organisation is a group of users across sites. This site tells others that the users and Unix
# groups listed here belong to it. It believes the same claim from the trusted sites about their own
# users. Give a site by its name or its ID.
# [[organisation]]
# name = "genomics"
# users = ["ann"]
# groups = ["biology"]
# trusted_sites = ["north"]

# Rules say which tasks of other sites may run. The first rule whose conditions are all true decides.
# "when" is a CEL expression that can use site, site_id, user, organisations, cores, nodes, gpus,
# memory, disk and seconds. If accounts has one name, it runs all that the rule allows. If it has
# several, each user gets an account of their own.
# [[rule]]
# action = "allow"
# sites = ["north"]
# users = ["bob@north"]
# organisations = ["genomics"]
# when = "gpus == 0"
# accounts = ["guest1", "guest2"]
` + limitsTemplate

func (c *Config) validateSharing(rules *tomlfile.Rules) {
	l := &c.Lending
	rules.Need(l.Default == identity.Allow || l.Default == identity.Deny, "lending.default", `must be "allow" or "deny"`)
	needAccounts(rules, "lending.account", l.Account)
	rules.Need(l.MaxCores >= 0, "lending.max_cores", "must be 0 or more")
	rules.Need(l.CoresPerSite >= 0, "lending.cores_per_site", "must be 0 or more")
	rules.Need(l.CoresPerUser >= 0, "lending.cores_per_user", "must be 0 or more")
	rules.Need(l.EvictAfter.Duration == 0 || l.EvictAfter.Duration >= time.Second, "lending.evict_after",
		`must be "0s", or at least 1s`)
	rules.Need(l.MaxGangWait.Duration >= time.Second, "lending.max_gang_wait", "must be at least 1s")
	rules.Need(l.KeepPerSite.Bytes > 0, "lending.keep_per_site", `must be a size above 0, like "20G"`)
	needSites(rules, "lending.keep_jobs_for", l.KeepJobsFor...)
	for _, text := range l.Hours {
		_, err := parseHours(text)
		needNoError(rules, "lending.hours", err)
	}
	var known []string
	for i, o := range c.Organisations {
		key := fmt.Sprintf("organisation.%d.", i+1)
		rules.Need(identity.CheckName(o.Name) == nil && !slices.Contains(known, o.Name), key+"name",
			"must be unique, and made of letters, digits, - _ and .")
		needSites(rules, key+"trusted_sites", o.TrustedSites...)
		known = append(known, o.Name)
	}
	for i := range c.Rules {
		rule, key := &c.Rules[i], fmt.Sprintf("rule.%d.", i+1)
		rules.Need(rule.Action == identity.Allow || rule.Action == identity.Deny, key+"action", `must be "allow" or "deny"`)
		rules.Need(rule.Action == identity.Allow || len(rule.Accounts) == 0, key+"accounts", "go only with allow")
		needSites(rules, key+"sites", rule.Sites...)
		needUsers(rules, key+"users", rule.Users...)
		needOrganisations(rules, key+"organisations", known, rule.Organisations...)
		needAccounts(rules, key+"accounts", rule.Accounts...)
		needNoError(rules, key+"when", rule.Compile())
	}
	for i, limit := range c.Limits {
		limit.validate(rules, fmt.Sprintf("limit.%d.", i+1), known)
	}
}

func needSites(rules *tomlfile.Rules, key string, sites ...string) {
	for _, site := range sites {
		rules.Need(identity.CheckName(site) == nil, key, "has %q, which is not one site's name or ID", site)
	}
}

func needUsers(rules *tomlfile.Rules, key string, users ...string) {
	for _, user := range users {
		name, site, _ := words.SplitUser(user)
		rules.Need(name != "" && identity.CheckName(site) == nil && !strings.Contains(user, "*"), key,
			"has %q, which is not of the form user@site; for all of a site's users, use sites", user)
	}
}

func needOrganisations(rules *tomlfile.Rules, key string, known []string, names ...string) {
	for _, name := range names {
		rules.Need(slices.Contains(known, name), key, "has %q, which no [[organisation]] table describes", name)
	}
}

func needAccounts(rules *tomlfile.Rules, key string, accounts ...string) {
	for _, account := range accounts {
		rules.Need(account != "" && account != "root", key, `must name accounts other than root, like "nobody"`)
	}
}
