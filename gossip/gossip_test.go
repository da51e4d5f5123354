package gossip

import (
	"fmt"
	"slices"
	"testing"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

func federation(t testing.TB, size int, period time.Duration) []*site {
	sites := []*site{founder(t, period).start(t, 1)}
	for len(sites) < size {
		sites = append(sites, sites[0].add(t, fmt.Sprint("site", len(sites)), meshtest.AnyPort).start(t, 1))
	}
	awaitAllHeard(t, 1, sites...)
	return sites
}

func TestOneAddressLeadsToEverySite(t *testing.T) {
	t.Parallel()
	sites := federation(t, 8, never)
	for _, a := range sites {
		for _, b := range sites {
			await(t, a.Name+" is connected to and remembers "+b.Name, func() bool {
				addrs, _ := a.book.Addrs(b.ID)
				return a == b || a.mesh.Connected(b.ID) && len(addrs) == 1
			})
		}
	}
	got := sites[7].awaitSeq(t, sites[3].Credentials, 1)
	if got.Name != "site3" || got.Cores() != 8 || got.FreeCores() != 8 || got.Kinds[0].Attributes["os"].Text != "linux" {
		t.Errorf("heard %+v", got.Summary)
	}
}

func TestEachSiteMayRestartElsewhere(t *testing.T) {
	t.Parallel()
	// Each summary is published only once here, so it must outlive a slow machine's dialling.
	const period = 4 * time.Second
	sites := federation(t, 3, period)
	for i, old := range slices.Clone(sites) {
		for _, other := range sites {
			await(t, "the others are remembered", func() bool {
				addrs, _ := old.book.Addrs(other.ID)
				return other == old || len(addrs) > 0
			})
		}
		old.stop()
		seq := uint64(i + 2)
		sites[i] = open(t, old.Credentials, meshtest.AnyPort, period, old.book).start(t, seq)
		for _, s := range sites {
			if s != sites[i] {
				must(t, s.gossip.Publish(summary(seq, 8)))
			}
		}
		awaitAllHeard(t, seq, sites...)
	}
}

func TestGossipFlowsBetweenSitesWithoutListeners(t *testing.T) {
	t.Parallel()
	// This test publishes far faster than a site may.
	start := func(s *site) *site {
		s.gossip.summaries.burst = 1 << 20
		return s.start(t, 1)
	}
	hub := start(founder(t, never))
	a := start(hub.add(t, "a", ""))
	awaitAllHeard(t, 1, hub, a)
	b := start(hub.add(t, "b", ""))
	awaitAllHeard(t, 1, hub, a, b)
	if _, ok := a.book.Addrs(b.ID); !ok {
		t.Error("a member that is known only by gossip is not remembered")
	}

	// From here on only gossipsub is at work, which forwards nothing until its mesh has formed.
	seq := uint64(1)
	await(t, "the hub forwards", func() bool {
		seq++
		must(t, a.gossip.Publish(summary(seq, 8)))
		return len(b.heardOf(a.ID)) > 1
	})
	if heard := b.heardOf(a.ID); &heard[0].Kinds[0] != &heard[1].Kinds[0] {
		t.Error("summaries with one profile do not share their kinds")
	}
	// The new profile can only come from the hub.
	must(t, a.gossip.Publish(summary(seq+1, 16)))
	if got := b.awaitSeq(t, a.Credentials, seq+1); got.Cores() != 16 {
		t.Errorf("heard %+v", got.Summary)
	}
	if got := len(b.remembered(a.ID)); got != 2 {
		t.Errorf("%d profiles were remembered, want 2", got)
	}
	if b.mesh.Host().Network().Connectedness(a.ID) == network.Connected || b.received.Load() == 0 {
		t.Error("the two were connected, or no bytes were counted")
	}
}

func TestASummaryIsForwardedOnlyIfANeighbourMayLackIt(t *testing.T) {
	t.Parallel()
	sites := federation(t, 3, never)
	a, b := sites[0], sites[1]
	await(t, "all are connected", func() bool { return len(a.gossip.topic.ListPeers()) == 2 && b.mesh.Connected(sites[2].ID) })
	forwards := func(from *site, seq uint64) bool {
		must(t, a.gossip.Publish(summary(seq, 8)))
		own, _ := a.gossip.table.latest(a.ID)
		verdict := b.gossip.validate(t.Context(), from.ID, &pubsub.Message{Message: &pb.Message{Data: own.Record}})
		b.awaitSeq(t, a.Credentials, seq)
		return verdict == pubsub.ValidationAccept
	}
	if forwards(a, 2) {
		t.Error("a summary that its site sent to all was forwarded")
	}
	if !forwards(sites[2], 3) {
		t.Error("a summary that came by a detour was not forwarded")
	}
	apart, err := mesh.New(mesh.Options{Credentials: meshtest.Issue(t, a.Credentials, "apart"), Book: knowing(t, b)})
	must(t, err)
	defer apart.Close()
	apart.Start(nil)
	await(t, "b has a neighbour of its own", func() bool { return len(b.mesh.Host().Network().Peers()) == 3 })
	if !forwards(a, 4) {
		t.Error("a summary was kept from a neighbour that its site does not reach")
	}
}

// plant gives a site the summary of a member that is not running, as if heard age ago.
func plant(t *testing.T, s *site, name string, age time.Duration) peer.ID {
	member := meshtest.Issue(t, s.Credentials, name)
	r, p := made(t, member, member.Chain, summary(5, 8))
	s.gossip.accept(r, p, age)
	return member.ID
}

func TestASnapshotKeepsAgesAndLeavesOutTheDead(t *testing.T) {
	t.Parallel()
	a := founder(t, never).start(t, 1)
	quiet, dead := plant(t, a, "quiet", 3*never), plant(t, a, "dead", 4*never)
	b := a.add(t, "b", "").start(t, 1)
	await(t, "the snapshot has arrived", func() bool { return len(b.heardOf(quiet)) > 0 })
	if age := b.heardOf(quiet)[0].age; age < 3*never || age > 3*never+time.Minute {
		t.Errorf("the age is %v", age)
	}
	b.gossip.pull(a.ID)
	if len(b.heardOf(dead)) > 0 || len(b.heardOf(quiet)) > 1 {
		t.Error("a dead site was revived, or a summary was heard twice")
	}
	if repeated := a.gossip.table.snapshot(b.gossip.table.digest(4*never), 7*never/2); len(repeated) > 0 {
		t.Errorf("a second snapshot would repeat %d summaries", len(repeated))
	}
}

func TestWhatGossipsubLosesIsRepairedEachPeriod(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, time.Second)
	unpublished := plant(t, sites[0], "unpublished", 0)
	await(t, "the summary is pulled", func() bool { return len(sites[1].heardOf(unpublished)) > 0 })
}

func TestARestoredSiteIsOfflineUntilHeard(t *testing.T) {
	t.Parallel()
	a := founder(t, never).start(t, 7)
	b := a.add(t, "b", "").start(t, 1)
	b.awaitSeq(t, a.Credentials, 7)
	b.stop()

	profile := b.remembered(a.ID)[0]
	b = open(t, b.Credentials, "", never, b.book)
	got, err := b.gossip.Restore(profile)
	must(t, err)
	if got.Site != siteID(a.ID) || got.Name != "founder" || got.Cores() != 8 ||
		got.Seq != 0 || len(got.Free) != 1 || got.FreeCores() != 0 {
		t.Errorf("restored %+v", got)
	}
	older, _ := made(t, a.Credentials, a.Chain, summary(6, 8))
	b.gossip.absorb(a.ID, []aged{{Record: older.encoded}})
	if len(b.heardOf(a.ID)) > 0 || len(b.gossip.table.snapshot(nil, never)) > 0 {
		t.Error("the restored site counts as live")
	}

	// Its newest summary is still the one that was remembered.
	b.start(t, 2).awaitSeq(t, a.Credentials, 7)
	if len(b.remembered(a.ID)) > 0 {
		t.Error("an unchanged profile was remembered again")
	}
	_, err = founder(t, never).gossip.Restore(profile)
	wantError(t, err, "did not sign")
}

func BenchmarkNewcomerIsKnownToEight(b *testing.B) {
	var total time.Duration
	for range b.N {
		sites := federation(b, 8, never)
		newcomer := sites[0].add(b, "newcomer", meshtest.AnyPort)
		began := time.Now()
		awaitAllHeard(b, 1, append(sites, newcomer.start(b, 1))...)
		total += time.Since(began)
		for _, s := range append(sites, newcomer) {
			s.stop()
		}
	}
	b.ReportMetric(float64(total.Nanoseconds())/float64(b.N), "ns/op")
}

// BenchmarkTraffic publishes ten summaries a second, which is the most that the gossip period
// allows at any size.
func BenchmarkTraffic(b *testing.B) {
	const size, gap = 32, 100 * time.Millisecond
	sites := federation(b, size, size*gap)
	received := func() (total uint64) {
		for _, s := range sites {
			total += s.received.Load()
		}
		return total
	}
	before, tick, turn := received(), time.Tick(gap), 0
	for b.Loop() {
		<-tick
		turn++
		must(b, sites[turn%size].gossip.Publish(summary(uint64(1<<60+turn), 8)))
	}
	b.ReportMetric(float64(received()-before)/size/b.Elapsed().Seconds()/1000, "kB/s/peer")
}
