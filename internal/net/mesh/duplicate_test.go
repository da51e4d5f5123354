package mesh_test

import (
	"bufio"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/wire"
)

func (s *site) awaitFailure(t *testing.T) error {
	t.Helper()
	await(t, s.Name+" has given up", func() bool { return len(s.mesh.Failed()) > 0 })
	return <-s.mesh.Failed()
}

func TestASecondPeerWithOneKeyIsToldAndTheFirstIsLeftAlone(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	first := member(t, "b", a).start()
	first.messenger.Send(a.ID, "before")
	a.awaitMessage(t, first, "before")
	before := first.seen(a.ID)

	second := open(t, first.Credentials, meshtest.AnyPort, knowing(t, a)).start()
	err := second.awaitFailure(t)
	wantError(t, err, "founder is connected to it at 127.0.0.1")
	if !errors.Is(err, mesh.ErrDuplicateKey) {
		t.Errorf("got %v", err)
	}
	// A message may be lost on a connection that is being refused.
	await(t, "the second connection has closed", func() bool { return len(a.mesh.Host().Network().ConnsToPeer(first.ID)) == 1 })
	a.messenger.Send(first.ID, "after")
	first.awaitMessage(t, a, "after")
	if seen := first.seen(a.ID); !slices.Equal(seen, append(before, "after")) || len(first.mesh.Failed()) > 0 {
		t.Errorf("the first peer saw %q", seen)
	}
	if seen := second.seen(a.ID); len(seen) > 0 || a.logged("two peers are running") != 1 {
		t.Errorf("the second peer saw %q, and the log has %d warnings", seen, a.logged("two peers are running"))
	}
	if addrs, _ := a.book.Addrs(first.ID); slices.Contains(addrs, second.mesh.Addrs()[0].String()) {
		t.Error("the second peer's address was remembered")
	}
}

func TestThePeerThatHasRunLongerStaysThoughItConnectsLater(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	first := member(t, "b", a)
	second := open(t, first.Credentials, "", knowing(t, a)).start()
	awaitAllConnected(t, a, second)
	first.mesh.AddUptime(time.Hour)
	first.start()
	wantError(t, second.awaitFailure(t), "already running")
	awaitAllConnected(t, a, first)
	if len(first.mesh.Failed()) > 0 {
		t.Error("both gave up")
	}
}

func TestAMemberCannotStopAPeerByCallingItADuplicate(t *testing.T) {
	t.Parallel()
	victim := founder(t)
	earlier := open(t, victim.Credentials, "", knowing(t))
	liar := member(t, "liar", victim)
	earlier.mesh.AddUptime(time.Hour)
	liar.mesh.AddUptime(time.Hour)
	victim.start()
	for name, lie := range map[string]func(run uint64) (*mesh.Mesh, uint64){
		"signed with another key": func(run uint64) (*mesh.Mesh, uint64) { return liar.mesh, run },
		"about another run":       func(run uint64) (*mesh.Mesh, uint64) { return earlier.mesh, run + 1 },
		"the victim's own word":   func(run uint64) (*mesh.Mesh, uint64) { return victim.mesh, run },
	} {
		h := bareHost(t, liar.Key)
		h.SetStreamHandler(mesh.HelloProtocol, func(stream network.Stream) {
			theirs, _ := wire.Read[mesh.Hello](bufio.NewReader(stream), wire.MaxFrame)
			signer, run := lie(theirs.Run)
			refusal, _ := signer.RefusalOf(run)
			_ = wire.Write(stream, mesh.Hello{Chain: liar.Chain, Version: mesh.Version, Duplicate: refusal})
		})
		must(t, h.Network().Listen(multiaddr.StringCast("/ip4/127.0.0.1/tcp/0")))
		err := victim.mesh.Host().Connect(t.Context(), peer.AddrInfo{ID: h.ID(), Addrs: h.Network().ListenAddresses()})
		if err == nil || len(victim.mesh.Failed()) > 0 {
			t.Fatalf("%s: the dial gave %v, and %d failures followed", name, err, len(victim.mesh.Failed()))
		}
		must(t, h.Close())
	}
	if _, heard := victim.mesh.Member(liar.ID); !heard {
		t.Error("no lie was read")
	}
}
