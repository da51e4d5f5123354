package mesh_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/mesh/meshtest"
)

func TestEachSiteMayRestart(t *testing.T) {
	t.Parallel()
	for _, size := range []int{2, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			sites := []*site{founder(t).start()}
			for len(sites) < size {
				sites = append(sites, member(t, fmt.Sprint("site", len(sites)), sites...).start())
			}
			awaitAllConnected(t, sites...)
			for i, old := range slices.Clone(sites) {
				other, listen := sites[(i+1)%size], meshtest.Listen(t, old.mesh)
				must(t, old.mesh.Close())
				await(t, "the site is gone", func() bool { return !other.mesh.Connected(old.ID) })
				// A failed dial starts libp2p's back-off.
				if other.mesh.Host().Connect(t.Context(), peer.AddrInfo{ID: old.ID}) == nil {
					t.Fatal("connected to a site that is down")
				}
				// With an empty book it dials nobody, so the others must.
				sites[i] = open(t, old.Credentials, listen, knowing(t)).start()
				awaitAllConnected(t, sites...)
				message := "welcome back, " + old.Name
				other.messenger.Send(old.ID, message)
				sites[i].awaitMessage(t, other, message)
			}
		})
	}
}

func TestAddressesAreWrittenOnlyWhenTheyChange(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := member(t, "b", a).start()
	remembered := func() bool {
		addrs, _ := a.book.Addrs(b.ID)
		return slices.Equal(addrs, []string{b.mesh.Addrs()[0].String()})
	}
	await(t, "the address is remembered", remembered)
	for _, listen := range []string{meshtest.Listen(t, b.mesh), meshtest.AnyPort} {
		must(t, b.mesh.Close())
		b = open(t, b.Credentials, listen, b.book).start()
		awaitAllConnected(t, a, b)
		await(t, "the address is remembered", remembered)
	}
	if a.book.Writes() > 2 || b.book.Writes() != 1 {
		t.Errorf("%d and %d writes, want 2 and 1", a.book.Writes(), b.book.Writes())
	}
}

func TestTheFinderLocatesASiteThatHasMoved(t *testing.T) {
	t.Parallel()
	a := founder(t)
	b := member(t, "b", a)
	must(t, a.mesh.Close())
	moved := open(t, a.Credentials, meshtest.AnyPort, knowing(t)).start()
	b.mesh.Start(func(context.Context, peer.ID) (peer.AddrInfo, error) { return moved.addrInfo(), nil })
	await(t, "the new address is remembered", func() bool {
		addrs, _ := b.book.Addrs(a.ID)
		return slices.Equal(addrs, []string{moved.mesh.Addrs()[0].String()})
	})
}

func TestWithEnoughConnectionsOnlySitesInUseAreRedialled(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b, idle := member(t, "b", a), open(t, meshtest.Issue(t, a.Credentials, "idle"), meshtest.AnyPort, knowing(t)).start()
	_, err := b.mesh.Admit(idle.Chain)
	must(t, err)
	b.mesh.SetRedial(0, time.Hour)
	defer b.mesh.Hold(a.ID)()
	b.mesh.Start(func(context.Context, peer.ID) (peer.AddrInfo, error) { return idle.addrInfo(), nil })
	awaitAllConnected(t, a, b)
	if b.mesh.Connected(idle.ID) {
		t.Error("dialled a site that is not in use")
	}
}

func TestProbesHealAPartitionWhoseHalvesHaveEnoughConnections(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := member(t, "b", a)
	b.mesh.SetRedial(0, 10*time.Millisecond)
	awaitAllConnected(t, a, b.start())
}
