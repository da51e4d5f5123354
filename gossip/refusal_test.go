package gossip

import (
	"crypto/sha256"
	"io"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"

	"forage/identity"
	"forage/internal/expr"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

// made returns a signed record and its profile without any of Publish's checks.
func made(t testing.TB, signer *identity.Credentials, chain identity.Chain, s *scheduling.Summary) (*record, *profile) {
	t.Helper()
	encoded := wire.Marshal(profileBody{Chain: chain, Kinds: s.Kinds, Capabilities: s.Capabilities})
	p := &profile{member: signer.Member, kinds: s.Kinds, hash: sha256.Sum256(encoded), encoded: encoded}
	r, err := signRecord(signer, s.Load, p.hash, 0)
	must(t, err)
	return r, p
}

var impossible = map[string]func(*scheduling.Summary){
	"negative free":    func(s *scheduling.Summary) { s.Free[0].Memory = -1 },
	"huge free":        func(s *scheduling.Summary) { s.Free[0].Cores = math.MaxInt },
	"negative backlog": func(s *scheduling.Summary) { s.Backlog = -1 },
	"free missing":     func(s *scheduling.Summary) { s.Free = nil },
	"negative nodes":   func(s *scheduling.Summary) { s.Kinds[0].Nodes = -1 },
	"huge nodes":       func(s *scheduling.Summary) { s.Kinds[0].Node.Cores = maxPerNode + 1 },
	"negative time":    func(s *scheduling.Summary) { s.Kinds[0].MaxTime = -1 },
	"escape in a name": func(s *scheduling.Summary) { s.Kinds[0].Name = "\x1b[2J" },
	"not a number":     func(s *scheduling.Summary) { s.Kinds[0].Attributes["x"] = expr.Number(math.NaN()) },
	"long attribute": func(s *scheduling.Summary) {
		s.Kinds[0].Attributes["x"] = expr.Text(strings.Repeat("x", maxTextBytes+1))
	},
	"long list":             func(s *scheduling.Summary) { s.Kinds[0].Attributes["x"] = expr.List(make([]string, maxListItems+1)) },
	"long capability":       func(s *scheduling.Summary) { s.Capabilities = job.NewCapabilities(strings.Repeat("x", 1000)) },
	"unsorted capabilities": func(s *scheduling.Summary) { s.Kinds[0].Capabilities = "mounts,fuse" },
	"many kinds": func(s *scheduling.Summary) {
		s.Kinds, s.Free = make([]scheduling.Kind, maxKinds+1), offline(maxKinds+1).Free
	},
}

func TestPublishRefusesWhatOthersWould(t *testing.T) {
	t.Parallel()
	a := founder(t, never).start(t, 1)
	for _, spoil := range impossible {
		s := summary(2, 8)
		spoil(s)
		wantError(t, a.gossip.Publish(s), "would refuse")
	}
	wantError(t, a.gossip.Publish(summary(1, 8)), "not above")
	must(t, a.gossip.Publish(summary(2, 8)))
}

// offer hands a record to a site both ways, from a neighbour that will serve its profile.
func offer(t *testing.T, from, to *site, r *record, p *profile) pubsub.ValidationResult {
	from.gossip.table.mu.Lock()
	from.gossip.table.sites[r.site] = &entry{record: r, profile: p}
	from.gossip.table.mu.Unlock()
	to.gossip.absorb(from.ID, []aged{{Record: r.encoded}})
	return to.gossip.validate(t.Context(), from.ID, &pubsub.Message{Message: &pb.Message{Data: r.encoded}})
}

func TestAMemberCannotPassOffBadSummaries(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, never)
	a, liar := sites[0], sites[1]
	victim, foreign := meshtest.Issue(t, a.Credentials, "victim"), meshtest.Found(t, "foreign")
	forger, elsewhere, intruder := *victim, *victim, *foreign
	forger.Key, elsewhere.Federation, intruder.Federation = liar.Key, foreign.ID, a.ID

	rejected := func(name string, signer *identity.Credentials, chain identity.Chain, s *scheduling.Summary) {
		r, p := made(t, signer, chain, s)
		if got := offer(t, liar, a, r, p); got != pubsub.ValidationReject || len(a.heardOf(r.site)) > 0 {
			t.Errorf("%s: the result is %v, and %d summaries were heard", name, got, len(a.heardOf(r.site)))
		}
	}
	rejected("forged", &forger, victim.Chain, summary(9, 8))
	rejected("signed for another federation", &elsewhere, victim.Chain, summary(9, 8))
	rejected("non-member", &intruder, foreign.Chain, summary(9, 8))
	rejected("borrowed chain", &intruder, victim.Chain, summary(9, 8))
	for name, spoil := range impossible {
		s := summary(9, 8)
		spoil(s)
		rejected(name, victim, victim.Chain, s)
	}

	r, p := made(t, victim, victim.Chain, summary(2, 8))
	_, swapped := made(t, victim, victim.Chain, summary(2, 4096))
	if got := offer(t, liar, a, r, swapped); got != pubsub.ValidationIgnore {
		t.Errorf("with another profile, the result is %v", got)
	}
	// None of that has spoilt the victim's numbers.
	if got := offer(t, liar, a, r, p); got != pubsub.ValidationAccept || len(a.heardOf(victim.ID)) != 1 {
		t.Errorf("for the real summary, the result is %v", got)
	}
}

func TestAnOldSummaryIsNeverAcceptedAgain(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, never)
	a, replayer := sites[0], sites[1]
	dead := meshtest.Issue(t, a.Credentials, "dead")
	last, p := made(t, dead, dead.Chain, summary(5, 8))
	earlier, _ := made(t, dead, dead.Chain, summary(4, 8))
	later, _ := made(t, dead, dead.Chain, summary(6, 8))
	a.gossip.accept(last, p, 4*never)

	for _, r := range []*record{last, earlier} {
		if got := offer(t, replayer, a, r, p); got != pubsub.ValidationIgnore {
			t.Errorf("for number %d, the result is %v", r.load.Seq, got)
		}
	}
	a.gossip.absorb(replayer.ID, []aged{{Record: later.encoded, Age: -time.Hour}, {Record: later.encoded, Age: 4 * never}})
	if heard := a.heardOf(dead.ID); len(heard) != 1 {
		t.Errorf("heard %d summaries", len(heard))
	}
}

func TestANonMemberGetsNoGossipAndNoDHT(t *testing.T) {
	e2e.NotShort(t, "waits for a stranger to be disconnected")
	t.Parallel()
	a := founder(t, never).start(t, 1)
	stranger, err := libp2p.New(libp2p.NoListenAddrs, libp2p.Transport(tcp.NewTCPTransport), libp2p.DisableMetrics())
	must(t, err)
	defer stranger.Close()
	must(t, stranger.Connect(t.Context(), peer.AddrInfo{ID: a.ID, Addrs: a.mesh.Addrs()}))

	// Each request is one that a member would get an answer to.
	requests := map[protocol.ID][]byte{
		snapshotProtocol:       wire.Marshal([]digestEntry{}),
		profilesProtocol:       wire.Marshal([]string{string(a.ID)}),
		newsProtocol:           wire.Marshal([]aged{}),
		pubsub.GossipSubID_v12: {},
		protocol.ID("/forage/" + a.ID.String() + "/kad/1.0.0"): {0x08, 0x04, 0x12, 0x01, 'k'}, // FIND_NODE
	}
	var all sync.WaitGroup
	for id, request := range requests {
		stream, err := stranger.NewStream(t.Context(), a.ID, id)
		must(t, err)
		_, err = stream.Write(append([]byte{byte(len(request))}, request...))
		must(t, err)
		all.Go(func() {
			if answer, _ := io.ReadAll(stream); len(answer) > 0 {
				t.Errorf("%s answered %q", id, answer)
			}
		})
	}
	all.Wait()
	if a.received.Load() > 0 || a.gossip.dht.RoutingTable().Size() > 0 {
		t.Error("a non-member was listened to")
	}
}

// fuzzed returns gossip without a network, under a key that all processes of a fuzz run share.
func fuzzed(f *testing.F) *Gossip {
	key, _, err := crypto.GenerateEd25519Key(strings.NewReader(strings.Repeat("k", 32)))
	must(f, err)
	self, err := identity.Found(key, "founder")
	must(f, err)
	admit := func(chain identity.Chain) (identity.Member, error) { return chain.Verify(self.Federation) }
	return &Gossip{self: self, options: Options{Admit: admit}}
}

func FuzzRecord(f *testing.F) {
	g := fuzzed(f)
	r, p := made(f, g.self, g.self.Chain, summary(3, 8))
	f.Add(r.encoded)
	f.Add(remember(r, p))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := decodeRecord(data); err == nil && r.verify(g.self.Federation) == nil && r.load.Seq != 3 {
			t.Errorf("accepted %+v", r.load)
		}
		if _, p, err := g.openRemembered(data); err == nil && p.kinds[0].Node.Cores != 8 {
			t.Errorf("restored %+v", p.kinds)
		}
	})
}

func FuzzProfile(f *testing.F) {
	g := fuzzed(f)
	_, p := made(f, g.self, g.self.Chain, summary(3, 8))
	f.Add(p.encoded)
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := g.openProfile(&record{profile: sha256.Sum256(data)}, data)
		if err == nil && p.summary(offline(len(p.kinds))).Cores() < 0 {
			t.Errorf("accepted %+v", p.kinds)
		}
	})
}

func FuzzLists(f *testing.F) {
	for _, body := range [][]byte{wire.Marshal([]digestEntry{{Tag: 1, Seq: 2}}), wire.Marshal([]aged{{Record: []byte{1}, Age: 2}})} {
		f.Add(string(append([]byte{byte(len(body))}, body...)))
	}
	f.Fuzz(func(t *testing.T, data string) {
		digest, _ := readList[digestEntry](strings.NewReader(data), 0)
		records, _ := readList[aged](strings.NewReader(data), maxRecordBytes)
		sites, _ := readList[string](strings.NewReader(data), maxIDBytes)
		if max(len(digest), len(records), len(sites)) > maxSites {
			t.Error("a list is too long")
		}
	})
}
