package identity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"forage/internal/expr"
	"forage/internal/words"
	"forage/job"
)

// Site is another member, as rules see it. A list may name a site by its ID or its name. If two sites have chosen
// the same name, Name carries a suffix, so that neither matches a list that has the bare name.
type Site struct{ ID, Name string }

// In reports whether a list names the site.
func (s Site) In(list []string) bool {
	return slices.Contains(list, s.ID) || slices.Contains(list, s.Name)
}

// Is reports whether text, written user@site, names a user of the site.
func (s Site) Is(text, user string) bool {
	return text == words.UserAt(user, s.ID) || text == words.UserAt(user, s.Name)
}

// Organisation is a named group of users that spans sites.
type Organisation struct {
	Name string `toml:"name"`
	// Users and Groups are the local users and Unix groups that belong to the organisation. This site tells other
	// sites so.
	Users  []string `toml:"users"`
	Groups []string `toml:"groups"`
	// TrustedSites are the sites that are believed when they say that one of their users belongs to it.
	TrustedSites []string `toml:"trusted_sites"`
}

// Rule allows or denies the tasks that meet all of its conditions that are set.
type Rule struct {
	Action        string   `toml:"action"`
	Sites         []string `toml:"sites"`
	Users         []string `toml:"users"`
	Organisations []string `toml:"organisations"`
	When          string   `toml:"when"`
	// Accounts run the tasks: one for all of them, or a pool with one for each user.
	Accounts []string `toml:"accounts"`

	condition *expr.Program
}

// The actions of a rule.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Compile checks When. It must be called before the rule is used.
func (r *Rule) Compile() (err error) {
	if r.When == "" {
		return nil
	}
	if r.condition, err = expr.CompileCondition(r.When); err != nil {
		return err
	}
	known := variables(Site{}, &job.Shape{}, nil)
	for _, name := range r.condition.Names() {
		if _, ok := known[name]; !ok {
			return fmt.Errorf("%q has the unknown name %s; use %s", r.When, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}

// variables returns what a rule's When can read about a task.
func variables(home Site, shape *job.Shape, organisations []string) expr.Attributes {
	return expr.Attributes{
		"site": expr.Text(home.Name), "site_id": expr.Text(home.ID), "user": expr.Text(shape.Owner),
		"organisations": expr.List(organisations),
		"cores":         expr.Number(shape.Cores), "nodes": expr.Number(shape.Nodes), "gpus": expr.Number(shape.GPUs),
		"memory": expr.Number(shape.Memory), "disk": expr.Number(shape.Disk), "seconds": expr.Number(int64(shape.Time / time.Second)),
	}
}

// Gatekeeper decides which users of other sites may run what here, and under which account.
type Gatekeeper struct {
	Organisations []Organisation
	// The first rule that matches decides. If none does, Default does.
	Rules   []Rule
	Default string
}

// Decision is the gatekeeper's answer about a task.
type Decision struct {
	// Refusal is empty if the task may run.
	Refusal string
	// Organisations are those of the owner's claims that this site believes.
	Organisations []string
	// Accounts are those of the rule that allowed the task, if it names any.
	Accounts []string
}

// Vouch lists the organisations that one of this site's users belongs to. The function groups returns that user's
// Unix groups. It is called only if some organisation names a group, since the look-up may be slow.
func (g *Gatekeeper) Vouch(user string, groups func() []string) (names []string) {
	inGroup := func(name string) bool { return slices.Contains(groups(), name) }
	for _, o := range g.Organisations {
		if slices.Contains(o.Users, user) || slices.ContainsFunc(o.Groups, inGroup) {
			names = append(names, o.Name)
		}
	}
	return names
}

// Decide says whether tasks of a shape from another site may run here.
func (g *Gatekeeper) Decide(home Site, shape *job.Shape) (d Decision) {
	claimed := strings.Split(shape.Organisations, ",")
	for _, o := range g.Organisations {
		if slices.Contains(claimed, o.Name) && home.In(o.TrustedSites) {
			d.Organisations = append(d.Organisations, o.Name)
		}
	}
	for i := range g.Rules {
		switch rule := &g.Rules[i]; {
		case !rule.matches(home, shape, d.Organisations):
			continue
		case rule.Action == Allow:
			d.Accounts = rule.Accounts
		default:
			d.Refusal = fmt.Sprintf("its rule %d denies this job of %s@%s", i+1, shape.Owner, home.Name)
		}
		return d
	}
	if cmp.Or(g.Default, Allow) != Allow {
		d.Refusal = fmt.Sprintf("none of its rules allows this job of %s@%s", shape.Owner, home.Name)
	}
	return d
}

func (r *Rule) matches(home Site, shape *job.Shape, organisations []string) bool {
	isMember := func(name string) bool { return slices.Contains(organisations, name) }
	switch {
	case len(r.Sites) > 0 && !home.In(r.Sites),
		len(r.Users) > 0 && !slices.ContainsFunc(r.Users, func(text string) bool { return home.Is(text, shape.Owner) }),
		len(r.Organisations) > 0 && !slices.ContainsFunc(r.Organisations, isMember):
		return false
	case r.When == "":
		return true
	}
	isTrue, err := r.condition.Holds(variables(home, shape, organisations))
	// A condition that cannot be evaluated never lets anyone in: it matches a rule that denies, and none that allows.
	return (err == nil && isTrue) || (err != nil && r.Action != Allow)
}
