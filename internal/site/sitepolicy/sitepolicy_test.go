package sitepolicy

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/identity"
	"forage/internal/site/config"
	"forage/internal/site/tomlfile"
	"forage/job"
	"forage/scheduling"
)

func north(scheduling.SiteID) identity.Site { return identity.Site{ID: "key", Name: "north"} }

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	settings := config.Default()
	if err := tomlfile.Decode("f", []byte(text), settings); err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestTheExamplesInANewConfigWorkOnceUncommented(t *testing.T) {
	file, err := config.Default().Render()
	if err != nil {
		t.Fatal(err)
	}
	examples := string(file[strings.Index(string(file), "# [[organisation]]"):])
	examples = regexp.MustCompile(`(?m)^# (\[\[|\w+ = )`).ReplaceAllString(examples, "$1")
	policy := Sharing(parse(t, "lending.cores_per_user = 4\n"+examples), north)
	want := scheduling.Grant{
		Organisations: "genomics", Accounts: []string{"guest1", "guest2"},
		Caps: []scheduling.Cap{{Group: "site north", Cores: 16}, {Group: "user bob@north", Cores: 4}},
	}
	got := policy.Admit("key", &job.Shape{Owner: "bob", Organisations: "genomics"})
	if !reflect.DeepEqual(got, want) || policy.Share("key") != 2 {
		t.Fatalf("%+v", got)
	}
}

func TestLendingHoursReachTheScheduler(t *testing.T) {
	policy := Sharing(parse(t, `lending.hours = ["Mon 18:00-08:00", "Tue"]`), north)
	want := []scheduling.Window{{From: 18 * time.Hour, Until: 32 * time.Hour}, {From: 24 * time.Hour, Until: 48 * time.Hour}}
	if !slices.Equal(policy.Hours, want) {
		t.Errorf("the hours are %v, want %v", policy.Hours, want)
	}
}

func TestTheSitesOwnWeightIsUsed(t *testing.T) {
	weight, err := Weight(parse(t, `jobs.weight = "7"`))
	if err != nil {
		t.Fatal(err)
	}
	lender := &scheduling.Candidate{Summary: &scheduling.Summary{}, Kind: &scheduling.Kind{}, Load: &scheduling.Load{}, Slots: 1}
	if got := weight(lender); got != 7 {
		t.Errorf("the weight is %v, want 7", got)
	}
}

func TestEverySettingOfConfinementReachesTheWorker(t *testing.T) {
	const text = "[confinement]\nreadable = ['/r']\nwritable = ['/w']\nreach = []\nnamespaces = false\nlend_without_landlock = true"
	policy := reflect.ValueOf(Confinement(parse(t, text)))
	set := 2 // multi_node_guests and streams are for the peer
	for i := range policy.NumField() {
		if !policy.Field(i).IsZero() {
			set++
		}
	}
	if want := reflect.TypeFor[config.Confinement]().NumField(); set != want {
		t.Errorf("%d of %d settings arrived: %+v", set, want, policy)
	}
}

func TestWhatAGuestMayReach(t *testing.T) {
	for text, want := range map[string]string{
		"": "false <nil>", "network = false": "true <nil>", "network = false\nreach = ['public']": "true <nil>",
		"reach = []": "true &{[]}", "reach = ['public', 'a.org']": "true &{[public a.org]}",
	} {
		if policy := Confinement(parse(t, "[confinement]\n"+text)); fmt.Sprint(policy.NoNetwork, policy.Reach) != want {
			t.Errorf("%q gives %v and %v", text, policy.NoNetwork, policy.Reach)
		}
	}
}

func TestAGuestOfSeveralNodesIsRefusedAtItsTicket(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "reach = ['public']": "", "multi_node_guests = false": "multi_node_guests", "network = false": "forbids network use",
	} {
		policy := Sharing(parse(t, "[confinement]\n"+text), north)
		refusal := func(nodes int) string { return policy.Admit("key", &job.Shape{Needs: job.Needs{Nodes: nodes}}).Refusal }
		if got := refusal(2); refusal(1) != "" || !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func FuzzConfig(f *testing.F) {
	text, err := config.Default().Render()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Add([]byte("lending.hours = [\"Mon-Fri 18:00-08:00\"]\n[[rule]]\naction = \"deny\"\nwhen = \"cores > 1\""))
	f.Fuzz(func(t *testing.T, text []byte) {
		settings := config.Default()
		if tomlfile.Decode("f", text, settings) != nil {
			return
		}
		policy := Sharing(settings, north)
		grant := policy.Admit("key", &job.Shape{Owner: "ann"})
		if slices.Contains(grant.Accounts, "root") || !(policy.Share("key") > 0) {
			t.Fatalf("%+v", grant)
		}
	})
}
