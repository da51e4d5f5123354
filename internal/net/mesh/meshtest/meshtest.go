// Package meshtest makes federations of real hosts on loopback for tests.
package meshtest

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/identity"
	"forage/internal/net/mesh"
)

// AnyPort is a listen address on loopback whose port the kernel chooses.
const AnyPort = "127.0.0.1:0"

// Key returns a new key.
func Key(t testing.TB) crypto.PrivKey {
	t.Helper()
	key, err := identity.GenerateKey()
	Must(t, err)
	return key
}

// Found returns the credentials of a new federation's founder.
func Found(t testing.TB, name string) *identity.Credentials {
	t.Helper()
	credentials, err := identity.Found(Key(t), name)
	Must(t, err)
	return credentials
}

// Issue returns the credentials of a new member, which its issuer's mesh has not heard of.
func Issue(t testing.TB, issuer *identity.Credentials, name string) *identity.Credentials {
	t.Helper()
	key := Key(t)
	id, err := peer.IDFromPrivateKey(key)
	Must(t, err)
	chain, err := issuer.Issue(identity.Member{ID: id, Name: name})
	Must(t, err)
	credentials, err := identity.NewCredentials(key, chain)
	Must(t, err)
	return credentials
}

// Listen returns the HOST:PORT of a running mesh, for a restart on the same port.
func Listen(t testing.TB, m *mesh.Mesh) string {
	t.Helper()
	_, hostPort, err := manet.DialArgs(m.Addrs()[0])
	Must(t, err)
	return hostPort
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await ends the test if a condition has not come true in 20 seconds.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(20 * time.Second); !condition(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Book is a mesh.Book in memory. Its zero value is empty.
type Book struct {
	mu          sync.Mutex
	sites       map[string]entry
	redeemed    map[string]string
	revocations [][]byte
	charter     []byte
	writes      int
	failure     error
}

type entry struct {
	chain []byte
	addrs []string
}

// Sites implements mesh.Book.
func (b *Book) Sites(visit func(id string, chain []byte, addrs []string)) error {
	b.mu.Lock()
	sites, err := maps.Clone(b.sites), b.failure
	b.mu.Unlock()
	for id, site := range sites {
		visit(id, site.chain, site.addrs)
	}
	return err
}

// Remember implements mesh.Book.
func (b *Book) Remember(id string, chain []byte, addrs []string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		return b.failure
	}
	if b.sites == nil {
		b.sites = make(map[string]entry)
	}
	b.sites[id] = entry{slices.Clone(chain), slices.Clone(addrs)}
	b.writes++
	return nil
}

// Redeem implements mesh.Book.
func (b *Book) Redeem(nonce, id string) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		return false, b.failure
	}
	if b.redeemed == nil {
		b.redeemed = make(map[string]string)
	}
	if b.redeemed[nonce] == "" {
		b.redeemed[nonce] = id
	}
	return b.redeemed[nonce] == id, nil
}

// Revocations implements mesh.Book.
func (b *Book) Revocations() ([][]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.revocations), b.failure
}

// SaveRevocation implements mesh.Book.
func (b *Book) SaveRevocation(revocation []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure == nil {
		b.revocations = append(b.revocations, revocation)
	}
	return b.failure
}

// Introduce tells the book of a site and where its mesh listens.
func (b *Book) Introduce(t testing.TB, site *identity.Credentials, m *mesh.Mesh) {
	t.Helper()
	var addrs []string
	for _, addr := range m.Addrs() {
		addrs = append(addrs, addr.String())
	}
	Must(t, b.Remember(site.ID.String(), site.Chain, addrs))
}

// Addrs returns a site's remembered addresses, and whether it is remembered at all.
func (b *Book) Addrs(id peer.ID) ([]string, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	site, ok := b.sites[id.String()]
	return site.addrs, ok
}

// Writes counts the calls of Remember that succeeded.
func (b *Book) Writes() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.writes
}

// Fail makes every call return err, or work again if err is nil.
func (b *Book) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = err
}

// Charter implements mesh.Book.
func (b *Book) Charter() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.charter, nil
}

// SaveCharter implements mesh.Book.
func (b *Book) SaveCharter(charter []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure == nil {
		b.charter = charter
	}
	return b.failure
}
