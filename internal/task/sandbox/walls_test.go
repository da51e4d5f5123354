package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"forage/internal/task/workerwire"
)

func TestWallsStepDownToWhatANodeHas(t *testing.T) {
	type node = workerwire.Node
	guarded := func(n node) node {
		n.Filter, n.Guard, n.Connects = true, true, true
		return n
	}
	const no = "the reason"
	open, denied := workerwire.Policy{}, workerwire.Policy{NoNetwork: true}
	public := workerwire.Policy{NoNetwork: true, Reach: &workerwire.Reach{Entries: []string{"public"}}}
	nothing := workerwire.Policy{NoNetwork: true, Reach: &workerwire.Reach{}}
	personal, separate, image := Situation{}, Situation{Separate: true}, Situation{Contained: true}
	for name, c := range map[string]struct {
		node
		workerwire.Policy
		Situation
		want string // the level, the network and the sockets, or a part of the refusal
	}{
		"a new kernel":          {guarded(node{Landlock: 9}), public, personal, "namespaces+landlock tunnelled free"},
		"an old config":         {guarded(node{Landlock: 4}), open, personal, "namespaces+landlock open guarded"},
		"with Landlock's scope": {guarded(node{Landlock: 6}), open, personal, "namespaces+landlock open free"},
		"Landlock 1":            {guarded(node{Landlock: 1}), public, personal, "namespaces tunnelled free"},
		"RHEL 8":                {node{Filter: true}, public, personal, "namespaces tunnelled free"},
		"RHEL 8, open":          {node{Filter: true}, open, personal, "namespaces open denied"},
		"no link, and no need":  {node{Filter: true, NoTunnel: no}, nothing, personal, "namespaces tunnelled free"},
		"no link":               {node{Filter: true, NoTunnel: no}, public, personal, "cannot enforce confinement.reach"},
		"no own network":        {guarded(node{NoOwnNetwork: no}), public, personal, "namespaces guarded guarded"},

		"Ubuntu 24.04": {guarded(node{Landlock: 4, NoJails: no}), public, personal, "landlock guarded guarded"},
		"turned off": {
			guarded(node{Landlock: 9}), workerwire.Policy{NoNamespaces: true}, personal, "landlock open free",
		},

		"only an account": {guarded(node{NoJails: no}), denied, separate, "account denied guarded"},
		"root in Docker":  {node{Landlock: 4, Filter: true, Guard: true, NoJails: no}, open, separate, "landlock open denied"},
		"nothing at all":  {node{Filter: true, NoJails: no}, open, personal, "no namespaces (the reason)"},

		"allowed even so": {
			node{Filter: true, NoJails: no}, workerwire.Policy{WithoutLandlock: true}, personal, "none open denied",
		},
		"no filter":           {node{NoJails: no}, denied, separate, "forbids network use"},
		"no filter, in Slurm": {node{NoJails: no}, open, Situation{Separate: true, InBatchJob: true}, "from the batch system"},
		"noexec":              {node{Landlock: 9, ScratchFault: "noexec"}, open, personal, "noexec"},
		"an image":            {guarded(node{Landlock: 9}), public, image, "namespaces+landlock tunnelled free"},
		"an image, no jail":   {guarded(node{Landlock: 9, NoJails: no}), public, image, "cannot enforce"},
	} {
		w, err := Choose(&c.node, &c.Policy, c.Situation)
		got := fmt.Sprintf("%s %s %s", w.Level,
			[]string{"open", "denied", "tunnelled", "guarded"}[w.Network], []string{"free", "guarded", "denied"}[w.Sockets])
		if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}

func TestEveryChoiceOfWallsHasAFilterThatCompiles(t *testing.T) {
	policies := []workerwire.Policy{{}, {NoNetwork: true}, {NoNetwork: true, Reach: &workerwire.Reach{Entries: []string{"public"}}}}
	for landlock := range socketsABI + 1 {
		for _, node := range []workerwire.Node{{}, {NoJails: "no"}, {NoOwnNetwork: "no"}} {
			for _, policy := range policies {
				node.Landlock, node.Filter, node.Guard, node.Connects = landlock, true, true, true
				w := must(Choose(&node, &policy, Situation{Separate: true}))
				if size := len(filter(&w, guardedCalls(&w, true))); size == 0 || size > unix.BPF_MAXINSNS {
					t.Errorf("%+v has %d instructions", w, size)
				}
			}
		}
	}
}

func TestAKernelThatClaimsTooMuchIsTakenAtWhatWorks(t *testing.T) {
	rhel97 := func(attr unix.LandlockRulesetAttr) error {
		if attr.Scoped&unix.LANDLOCK_SCOPE_SIGNAL != 0 {
			return unix.EINVAL
		}
		return nil
	}
	version := workingLandlock(6, rhel97)
	node := workerwire.Node{Landlock: version, Filter: true, Guard: true, Connects: true, NoJails: "no"}
	w := must(Choose(&node, &workerwire.Policy{}, Situation{}))
	if _, guarded := processFilters(&w)[unix.SYS_KILL]; version != 5 || !guarded {
		t.Errorf("the version is %d, and signals are guarded: %v", version, guarded)
	}
	if version := workingLandlock(3, func(unix.LandlockRulesetAttr) error { return unix.EPERM }); version != 0 {
		t.Errorf("a Landlock that takes no ruleset has version %d", version)
	}
}

func TestAnOlderWorkerGetsNoGuestWhoseReachItWouldMisjudge(t *testing.T) {
	old := Examined{}
	_, limited := old.Walls(&workerwire.Policy{NoNetwork: true, Reach: &workerwire.Reach{}})
	_, err := old.Walls(&workerwire.Policy{NoNetwork: true})
	if err != nil || !strings.Contains(fmt.Sprint(limited), "too old") {
		t.Errorf("got %v and %v", err, limited)
	}
}
