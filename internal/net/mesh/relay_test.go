package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/client"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/tests/e2e"
)

func outboundOnly(t *testing.T, name string, others ...*site) *site {
	return open(t, meshtest.Issue(t, others[0].Credentials, name), "", knowing(t, others...)).start()
}

// reach repeats a message until it arrives, as the scheduler does after a loss.
func (s *site) reach(t *testing.T, to *site, message string) {
	t.Helper()
	s.mesh.Hold(to.ID)
	await(t, s.Name+" reaches "+to.Name, func() bool {
		if s.mesh.Connected(to.ID) {
			s.messenger.Send(to.ID, message)
		}
		return slices.Contains(to.seen(s.ID), message)
	})
}

func TestRelayedConnectionsHaveNoLimitAndOutliveTheirRelay(t *testing.T) {
	e2e.NotShort(t, "restarts a relay")
	t.Parallel()
	first := founder(t).start()
	second := member(t, "second", first)
	a := outboundOnly(t, "a", first, second)
	b := outboundOnly(t, "b", first, second, a)
	b.reach(t, a, "hello")
	large := strings.Repeat("x", 1<<20)
	b.messenger.Send(a.ID, large)
	await(t, "a has the large message", func() bool { return slices.Contains(a.seen(b.ID), large) })
	for _, conn := range b.mesh.Host().Network().ConnsToPeer(a.ID) {
		// A relay states its limits, of time and of bytes, as the connection opens.
		if conn.Stat().Limited || !strings.Contains(conn.RemoteMultiaddr().String(), first.ID.String()) {
			t.Errorf("%s has %+v", conn.RemoteMultiaddr(), conn.Stat())
		}
	}
	second.start()
	must(t, first.mesh.Close())
	b.reach(t, a, "again")
	if addrs, _ := b.book.Addrs(a.ID); len(addrs) > 0 || len(a.mesh.Addrs()) > 0 {
		t.Errorf("a is remembered at %v, and announces %v", addrs, a.mesh.Addrs())
	}
}

func TestASiteThatListensIsDialledBackDirectly(t *testing.T) {
	t.Parallel()
	relay := founder(t).start()
	hidden := outboundOnly(t, "hidden", relay)
	caller := open(t, meshtest.Issue(t, relay.Credentials, "caller"), meshtest.AnyPort, knowing(t, relay, hidden)).start()
	caller.reach(t, hidden, "hello")
	await(t, "there is a direct connection", func() bool {
		return slices.ContainsFunc(caller.mesh.Host().Network().ConnsToPeer(hidden.ID), func(conn network.Conn) bool {
			return !strings.Contains(conn.RemoteMultiaddr().String(), "p2p-circuit")
		})
	})
}

func TestARelayServesNoStranger(t *testing.T) {
	e2e.NotShort(t, "waits for a stranger to be disconnected")
	t.Parallel()
	relay := founder(t)
	relay.mesh.SetAdmissionTimeout(time.Second)
	relay.start()
	stranger, err := mesh.NewHost(meshtest.Key(t))
	must(t, err)
	defer stranger.Close()
	must(t, stranger.Connect(t.Context(), relay.addrInfo()))
	if _, err := client.Reserve(t.Context(), stranger, relay.addrInfo()); err == nil {
		t.Error("a stranger got a reservation")
	}
}

func TestAnAnnouncedAddressReplacesTheOneListenedOn(t *testing.T) {
	t.Parallel()
	for announce, want := range map[string]string{
		"localhost:1": "[/dns/localhost/tcp/1]", "127.0.0.9:2": "[/ip4/127.0.0.9/tcp/2]", "[::1]:3": "[/ip6/::1/tcp/3]",
	} {
		a := founder(t).start()
		self := meshtest.Issue(t, a.Credentials, "b")
		b, err := mesh.New(mesh.Options{Credentials: self, Listen: meshtest.AnyPort, Announce: announce, Book: knowing(t, a)})
		must(t, err)
		b.Start(nil)
		await(t, "a remembers "+want, func() bool {
			addrs, _ := a.book.Addrs(self.ID)
			return fmt.Sprint(addrs) == want
		})
		must(t, b.Close())
	}
}
