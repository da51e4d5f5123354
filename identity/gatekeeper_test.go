package identity_test

import (
	"slices"
	"strings"
	"testing"

	"forage/identity"
	"forage/job"
)

func TestGatekeeper(t *testing.T) {
	g := identity.Gatekeeper{
		Default:       identity.Deny,
		Organisations: []identity.Organisation{{Name: "bio", TrustedSites: []string{"north"}}},
		Rules: []identity.Rule{
			{Action: identity.Deny, Users: []string{"eve@north"}},
			{Action: identity.Deny, When: `gpus > 0 && 10 / (cores - 1) > 0`},
			{Action: identity.Allow, Organisations: []string{"bio"}, Accounts: []string{"bio1"}},
			{Action: identity.Allow, Sites: []string{"key-of-south"}, When: `user.startsWith("s")`},
		},
	}
	for i := range g.Rules {
		if err := g.Rules[i].Compile(); err != nil {
			t.Fatal(err)
		}
	}
	north, south := identity.Site{ID: "key-of-north", Name: "north"}, identity.Site{ID: "key-of-south", Name: "south"}
	for name, c := range map[string]struct {
		home          identity.Site
		user, claimed string
		gpus          int
		refusal       string
	}{
		"a vouched member":             {north, "ann", "chem,bio", 0, ""},
		"an earlier rule wins":         {north, "eve", "bio", 0, "rule 1"},
		"a failing condition denies":   {north, "ann", "bio", 1, "rule 2"},
		"an untrusted site's word":     {south, "ann", "bio", 0, "none of its rules"},
		"a site by key":                {south, "sam", "", 0, ""},
		"a name that two sites share":  {identity.Site{ID: "other", Name: "north~ab12"}, "ann", "bio", 0, "none of its rules"},
		"a user who names a rule's at": {south, "eve@north", "", 0, "none of its rules"},
	} {
		shape := &job.Shape{Owner: c.user, Organisations: c.claimed}
		shape.Cores, shape.GPUs = 1, c.gpus
		d := g.Decide(c.home, shape)
		if (d.Refusal == "") != (c.refusal == "") || !strings.Contains(d.Refusal, c.refusal) ||
			slices.Equal(d.Accounts, []string{"bio1"}) != (name == "a vouched member") {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestAHomeVouchesByNameAndByGroup(t *testing.T) {
	g := identity.Gatekeeper{Organisations: []identity.Organisation{
		{Name: "listed", Users: []string{"ann"}},
		{Name: "grouped", Groups: []string{"lab"}},
		{Name: "other", Users: []string{"bob"}, Groups: []string{"staff"}},
	}}
	if got := g.Vouch("ann", func() []string { return []string{"lab"} }); !slices.Equal(got, []string{"listed", "grouped"}) {
		t.Fatal(got)
	}
}
