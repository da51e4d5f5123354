package mesh_test

import (
	"bufio"
	"context"
	"io"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multiaddr"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
	"forage/internal/wire"
)

func bareHost(t *testing.T, key crypto.PrivKey) host.Host {
	t.Helper()
	h, err := mesh.NewHost(key)
	must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func sayHello(t *testing.T, h host.Host, to *site, hello mesh.Hello) error {
	t.Helper()
	must(t, h.Connect(t.Context(), to.addrInfo()))
	stream, err := h.NewStream(t.Context(), to.ID, mesh.HelloProtocol)
	must(t, err)
	must(t, wire.Write(stream, hello))
	_, err = wire.Read[mesh.Hello](bufio.NewReader(stream), wire.MaxFrame)
	return err
}

func awaitDisconnect(t *testing.T, h host.Host, from peer.ID) {
	t.Helper()
	await(t, "the connection is closed", func() bool { return h.Network().Connectedness(from) != network.Connected })
}

func TestANonMemberGetsNothingAndIsDisconnected(t *testing.T) {
	e2e.NotShort(t, "waits for a stranger to be disconnected")
	t.Parallel()
	a := founder(t)
	a.mesh.SetAdmissionTimeout(time.Second)
	served := func(network.Stream) { t.Error("a non-member was served") }
	a.mesh.Host().SetStreamHandler("/files", served)
	a.mesh.Host().SetStreamHandlerMatch("/any", func(id protocol.ID) bool { return id == "/any" }, served)
	a.start()

	stranger := bareHost(t, meshtest.Key(t))
	must(t, stranger.Connect(t.Context(), a.addrInfo()))
	var streams []network.Stream
	for _, id := range []protocol.ID{"/files", "/any", testProtocol} {
		stream, err := stranger.NewStream(t.Context(), a.ID, id)
		must(t, err)
		must(t, wire.Write(stream, "let me in"))
		streams = append(streams, stream)
	}
	if _, err := a.mesh.Host().NewStream(t.Context(), stranger.ID(), testProtocol); err == nil {
		t.Error("opened a stream to a non-member")
	}
	for _, stream := range streams {
		if got, _ := io.ReadAll(stream); len(got) > 0 {
			t.Errorf("%s answered %q", stream.Protocol(), got)
		}
	}
	awaitDisconnect(t, stranger, a.ID)
	if seen := a.seen(stranger.ID()); len(seen) > 0 || a.book.Writes() > 0 {
		t.Errorf("a non-member caused %q and %d writes", seen, a.book.Writes())
	}
}

func TestABadHelloEndsTheConnection(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	foreign := meshtest.Found(t, "foreign")
	for name, chain := range map[string]identity.Chain{
		"none":             nil,
		"foreign":          foreign.Chain,
		"another member's": meshtest.Issue(t, a.Credentials, "b").Chain,
	} {
		h := bareHost(t, foreign.Key)
		if sayHello(t, h, a, mesh.Hello{Chain: chain}) == nil {
			t.Errorf("%s: the hello was answered", name)
		}
		awaitDisconnect(t, h, a.ID)
	}
	if members := a.mesh.Members(); len(members) != 1 {
		t.Errorf("the members are %v", members)
	}
}

func TestADialledNonMemberIsRefused(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	foreign := meshtest.Found(t, "foreign")
	h := bareHost(t, foreign.Key)
	h.SetStreamHandler(mesh.HelloProtocol, func(stream network.Stream) { _ = wire.Write(stream, mesh.Hello{Chain: foreign.Chain}) })
	must(t, h.Network().Listen(multiaddr.StringCast("/ip4/127.0.0.1/tcp/0")))
	if a.mesh.Host().Connect(t.Context(), peer.AddrInfo{ID: h.ID(), Addrs: h.Network().ListenAddresses()}) == nil {
		t.Error("connected to a non-member")
	}
	awaitDisconnect(t, h, a.ID)
}

func TestARestartClosesTheConnectionOfTheEarlierRun(t *testing.T) {
	e2e.NotShort(t, "waits for an earlier run to time out")
	t.Parallel()
	a := founder(t).start()
	b := meshtest.Issue(t, a.Credentials, "b")
	before := bareHost(t, b.Key)
	must(t, sayHello(t, before, a, mesh.Hello{Chain: b.Chain, Run: 1, Version: mesh.Version}))

	// Like a machine that has lost power, it neither answers nor closes.
	before.SetStreamHandler("/forage/alive/1", func(network.Stream) {})

	after := open(t, b, "", knowing(t, a)).start()
	awaitDisconnect(t, before, a.ID)
	awaitAllConnected(t, a, after)
	a.messenger.Send(b.ID, "hello")
	after.awaitMessage(t, a, "hello")
	if len(after.mesh.Failed()) > 0 || a.logged("two peers") > 0 {
		t.Error("a restart was taken for a second peer")
	}
}

func TestNothingHappensBeforeStart(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := member(t, "b", a)
	b.messenger.Send(a.ID, "early")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if a.mesh.Host().Connect(ctx, b.addrInfo()) == nil || b.mesh.Host().Connect(t.Context(), a.addrInfo()) == nil {
		t.Error("connected before Start")
	}
	if seen := append(a.seen(b.ID), b.seen(a.ID)...); len(seen) > 0 {
		t.Errorf("saw %q before Start", seen)
	}
	b.start()
	a.awaitMessage(t, b, "early")
}

func TestAdmitRemembersAMemberOnce(t *testing.T) {
	t.Parallel()
	a := founder(t)
	b := meshtest.Issue(t, a.Credentials, "b")
	for _, chain := range []identity.Chain{b.Chain, b.Chain, a.Chain} {
		_, err := a.mesh.Admit(chain)
		must(t, err)
	}
	_, err := a.mesh.Admit(meshtest.Found(t, "foreign").Chain)
	wantError(t, err, "another federation")
	if got, _ := a.mesh.Member(b.ID); got != b.Member || a.book.Writes() != 1 {
		t.Errorf("got %+v after %d writes", got, a.book.Writes())
	}
}
