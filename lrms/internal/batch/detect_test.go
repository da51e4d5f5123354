package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/hostlist"
	"forage/job"
	"forage/lrms"
)

// described is a system whose nodes a test lists. It refuses the partition "closed".
type described struct {
	System
	nodes []Node
	last  *Submission
}

func (*described) Traits() Traits                          { return Traits{Name: "it", MultiNode: true} }
func (d *described) Nodes(context.Context) ([]Node, error) { return d.nodes, nil }
func (d *described) open(lrms.Settings) (System, error)    { return d, nil }

func (d *described) Submit(_ context.Context, s *Submission) (string, error) {
	d.last = s
	return "1", nil
}

func (*described) Try(_ context.Context, s *Submission) error {
	if s.Route.Partition == "closed" {
		return &lrms.RefusalError{Cause: errors.New("denied"), Refusal: lrms.RefusedRoute}
	}
	return nil
}

// add lists some idle hosts in some partitions, with a GiB for each core.
func (d *described) add(list, partitions string, cores int, changes ...func(*Node)) *described {
	hosts, _ := hostlist.Expand(list)
	for _, host := range hosts {
		for _, partition := range strings.Fields(partitions) {
			size := job.Resources{Cores: cores, Memory: int64(cores) << 30}
			n := Node{Name: host, Partition: partition, Total: size, Idle: size, Usable: true, Default: partition == "main"}
			n.MaxTime = map[string]time.Duration{"main": 48 * time.Hour, "debug": time.Hour}[partition]
			for _, change := range changes {
				change(&n)
			}
			d.nodes = append(d.nodes, n)
		}
	}
	return d
}

func (d *described) detect(t *testing.T, settings lrms.Settings) (lrms.Settings, string) {
	t.Helper()
	detection := &lrms.Detection{KeepKinds: true}
	settings.Detection = detection
	settings, err := Detect(t.Context(), d.open, settings)
	if err != nil {
		t.Fatal(err)
	}
	return settings, strings.Join(detection.Notes, "\n")
}

func (d *described) driver(t *testing.T, settings lrms.Settings) (*Driver, []lrms.Kind) {
	t.Helper()
	driver, err := New(d.open, settings, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	kinds, _ := driver.Capacity(t.Context())
	return driver.(*Driver), kinds
}

// avoided returns the hosts that a worker of a kind is kept off.
func (d *described) avoided(t *testing.T, settings lrms.Settings, kind string) string {
	t.Helper()
	driver, _ := d.driver(t, settings)
	needs := job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Minute}
	request := lrms.Request{Tag: "w", Kind: kind, Command: []string{"/bin/true"}, Needs: needs}
	if err := driver.Submit(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	return hostlist.Compress(d.last.Avoid)
}

func expectKinds(t *testing.T, settings lrms.Settings, want ...string) {
	t.Helper()
	var got []string
	for _, k := range settings.Kinds {
		got = append(got, fmt.Sprint(k.Name, " ", k.Hosts, " ", k.Partitions(), k.Features))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func mixedGPUs(n *Node) {
	n.Total.GPUs, n.Idle.GPUs, n.GPUTypes = 4, 4, []GPUType{{"1g.5gb", 3, 3}, {"a100", 1, 1}}
}

func TestTheDefaultPartitionComesFirstAndARefusedOneIsLeftOut(t *testing.T) {
	cluster := new(described).add("c[1-4]", "long debug main closed", 8).add("x1", "closed", 4).add("g1", "main", 8, mixedGPUs)
	settings, notes := cluster.detect(t, lrms.Settings{})
	expectKinds(t, settings, "main-8c-8g c[1-4] [main debug long] []",
		"main-8c-8g-1xa100 g1 [main] []", "main-8c-8g-3x1g.5gb g1 [main] []")
	driver, kinds := cluster.driver(t, settings)
	if !strings.Contains(notes, "partition closed): denied") || driver.Drift() != nil ||
		kinds[2].SharedNodes != 1 || kinds[2].Free.GPUs != 3 {
		t.Errorf("%s\n%q\n%+v", notes, driver.Drift(), kinds[2])
	}
}

func TestRacksDoNotSplitAKindAndUnlikeNodesStayWithinTheLimit(t *testing.T) {
	racks, unlike := new(described), new(described)
	for rack := range 70 {
		racks.add(fmt.Sprintf("n[%d-%d]", 4*rack, 4*rack+3), "main", 8, func(n *Node) {
			n.Features = []string{fmt.Sprint("rack", rack), "ib", []string{"zen3", "zen4"}[rack/35]}
		})
		unlike.add(fmt.Sprint("n", rack), fmt.Sprint("main owner", rack), 1+rack)
	}
	settings, _ := racks.detect(t, lrms.Settings{})
	expectKinds(t, settings, "main-8c-8g n[0-139] [main] [ib zen3]",
		"main-8c-8g-"+settings.Kinds[1].Name[11:]+" n[140-279] [main] [ib zen4]")
	if settings.Kinds[0].MaxNodes != 140 {
		t.Errorf("%+v", settings.Kinds[0])
	}
	settings, _ = unlike.detect(t, lrms.Settings{})
	nodes := 0
	_, kinds := unlike.driver(t, settings)
	for _, kind := range kinds {
		nodes += len(kind.Idle)
	}
	if len(kinds) > comfortableKinds || nodes != 70 {
		t.Errorf("%d kinds have %d nodes", len(kinds), nodes)
	}
}

func TestKindsFollowTheClusterAndKeepTheAdminsChanges(t *testing.T) {
	cluster := new(described).add("c[1-3]", "main debug", 8).add("big1", "main", 64)
	settings, _ := cluster.detect(t, lrms.Settings{})
	settings.Kinds = settings.Kinds[:1]
	k := &settings.Kinds[0]
	k.Name, k.Hosts, k.Nodes, k.Cores, k.OtherPartitions = "mine", "c[1-2]", 2, 6, nil

	cluster.add("c4", "main debug", 8).add("new1", "main", 16)
	driver, kinds := cluster.driver(t, settings)
	drift := driver.Drift()
	if kinds[0].Hosts != "c[1-2,4]" || kinds[0].Nodes != 3 || len(drift) != 1 || !strings.Contains(drift[0], "new1, with 16 cores") {
		t.Errorf("%+v\n%q", kinds[0], drift)
	}
	if avoided := cluster.avoided(t, settings, "mine"); avoided != "big1,c3,new1" {
		t.Errorf("workers keep off %s", avoided)
	}
	for range 2 {
		settings, _ = cluster.detect(t, settings)
		expectKinds(t, settings, "mine c[1-2,4] [main] []", "main-16c-16g new1 [main] []")
	}
	if k := settings.Kinds[0]; k.Cores != 6 || k.Nodes != 3 {
		t.Errorf("%+v", k)
	}
}

func TestAKindOfTheFirstReleaseKeepsItsNodesAndNoOthers(t *testing.T) {
	cluster := new(described).add("c[1-2]", "main", 4).add("big1", "main", 8).add("g1", "main", 4, mixedGPUs)
	old := lrms.KindSettings{Name: "main", Partition: "main", Nodes: 2, Cores: 4, Memory: job.Size{Bytes: 4 << 30}}
	mixed := old
	mixed.Name, mixed.Nodes, mixed.GPUs = "main.2", 1, 4
	for want, kinds := range map[string][]lrms.KindSettings{"big1,g1": {old}, "big1,c[1-2]": {mixed, old}} {
		if avoided := cluster.avoided(t, lrms.Settings{Tag: "t", Kinds: kinds}, kinds[0].Name); avoided != want {
			t.Errorf("workers of %s keep off %s, want %s", kinds[0].Name, avoided, want)
		}
	}
	old.Nodes = 3 // as if its admin had lowered the numbers of a larger kind into it
	if avoided := cluster.avoided(t, lrms.Settings{Tag: "t", Kinds: []lrms.KindSettings{old}}, "main"); avoided != "g1" {
		t.Errorf("workers keep off %s", avoided)
	}
}

func TestTheFirstDetectionOfAnOldConfigAddsNoNodes(t *testing.T) {
	cluster := new(described).add("c1", "main", 8).add("g1", "main", 4, mixedGPUs)
	old := lrms.KindSettings{Name: "main", Partition: "main", Nodes: 1, Cores: 8, Memory: job.Size{Bytes: 8 << 30}}
	settings, notes := cluster.detect(t, lrms.Settings{Tag: "t", Kinds: []lrms.KindSettings{old}})
	settings, _ = cluster.detect(t, settings)
	if len(settings.Kinds) != 1 || !strings.Contains(notes, "left out the nodes g1") {
		t.Fatalf("%s: %+v", notes, settings.Kinds)
	}
	settings.Seen = lrms.Seen{}
	settings, _ = cluster.detect(t, settings)
	if len(settings.Kinds) != 3 {
		t.Errorf("%+v", settings.Kinds)
	}
}

func TestEachSideHasItsOwnPartitionsAccountsAndQOS(t *testing.T) {
	cluster := new(described).add("c1", "main debug spare", 8, func(n *Node) {
		n.QOSTimes = map[string]time.Duration{"low": time.Minute}
	})
	settings, _ := cluster.detect(t, lrms.Settings{
		Partitions: []string{"debug", "main"}, Account: "ours", LendPartitions: []string{"spare"}, LendQOS: "low",
		Routes: []lrms.RouteSettings{{Partition: "main", QOS: "a", For: "home"}, {Partition: "main", Account: "b"}},
	})
	_, kinds := cluster.driver(t, settings)
	var got []string
	for _, r := range kinds[0].Routes {
		got = append(got, fmt.Sprint(r.Guests, " ", r.Route, " ", r.MaxTime))
	}
	want := []string{
		"false partition debug, account ours 1h0m0s", "false partition main, account ours, QOS a 48h0m0s",
		"false partition main, account b 48h0m0s", "true partition spare, account ours, QOS low 1m0s",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestNodesOfAnotherArchitectureWaitForTheirProgram(t *testing.T) {
	cluster := new(described).add("c1", "main", 8).add("p1", "main", 8, func(n *Node) { n.Arch = "ppc64le" })
	settings, notes := cluster.detect(t, lrms.Settings{})
	if _, kinds := cluster.driver(t, settings); len(kinds) != 1 || !strings.Contains(notes, "a forage for ppc64le") {
		t.Errorf("%+v\n%s", kinds, notes)
	}
	settings.Kinds[1].Program = "/opt/ppc/forage"
	avoided := cluster.avoided(t, settings, settings.Kinds[1].Name)
	if avoided != "c1" || cluster.last.Command[0] != "/opt/ppc/forage" {
		t.Errorf("%+v", cluster.last)
	}
}
