package mesh_test

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

const testProtocol = "/forage/test/1"

var (
	must  = meshtest.Must
	await = meshtest.Await
)

// site is a mesh that records what it is told.
type site struct {
	*identity.Credentials
	mesh      *mesh.Mesh
	book      *meshtest.Book
	messenger *mesh.Messenger[string]

	mu      sync.Mutex
	history map[peer.ID][]string // "+" for OnConnect, "-" for OnDisconnect, and messages
	log     strings.Builder
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

func open(t testing.TB, credentials *identity.Credentials, listen string, book *meshtest.Book) *site {
	t.Helper()
	s := &site{Credentials: credentials, book: book, history: make(map[peer.ID][]string)}
	var err error
	s.mesh, err = mesh.New(mesh.Options{
		Credentials:  credentials,
		Listen:       listen,
		Book:         book,
		Log:          slog.New(slog.NewTextHandler(s, nil)),
		OnConnect:    func(id peer.ID) { s.note(id, []string{"+"}) },
		OnDisconnect: func(id peer.ID) { s.note(id, []string{"-"}) },
	})
	must(t, err)
	t.Cleanup(func() { s.mesh.Close() })
	s.messenger = mesh.NewMessenger(s.mesh, testProtocol, s.note)
	return s
}

// knowing returns a book that holds the given sites.
func knowing(t testing.TB, sites ...*site) *meshtest.Book {
	book := new(meshtest.Book)
	for _, s := range sites {
		book.Introduce(t, s.Credentials, s.mesh)
	}
	return book
}

func (s *site) start() *site {
	s.mesh.Start(nil)
	return s
}

func founder(t testing.TB) *site {
	return open(t, meshtest.Found(t, "founder"), meshtest.AnyPort, knowing(t))
}

// member opens a site that knows the others, of which the first is its issuer.
func member(t testing.TB, name string, others ...*site) *site {
	return open(t, meshtest.Issue(t, others[0].Credentials, name), meshtest.AnyPort, knowing(t, others...))
}

func (s *site) note(id peer.ID, what []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history[id] = append(s.history[id], what...)
}

func (s *site) seen(id peer.ID) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history[id])
}

func (s *site) awaitHistory(t *testing.T, id peer.ID, want ...string) {
	t.Helper()
	await(t, s.Name+" has seen "+want[len(want)-1], func() bool { return len(s.seen(id)) >= len(want) })
	for i, got := range s.seen(id)[:len(want)] {
		if got != want[i] {
			t.Fatalf("%s saw %q at place %d, want %q", s.Name, got, i, want[i])
		}
	}
}

func (s *site) awaitMessage(t *testing.T, from *site, message string) {
	t.Helper()
	await(t, s.Name+" has received "+message, func() bool { return slices.Contains(s.seen(from.ID), message) })
}

func (s *site) addrInfo() peer.AddrInfo { return peer.AddrInfo{ID: s.ID, Addrs: s.mesh.Addrs()} }

func (s *site) invite(t *testing.T, admin bool) *identity.Invitation {
	t.Helper()
	invitation, err := s.Invite(s.mesh.Addrs(), time.Now().Add(time.Hour), admin)
	must(t, err)
	return invitation
}

func awaitAllConnected(t testing.TB, sites ...*site) {
	t.Helper()
	for _, a := range sites {
		for _, b := range sites {
			await(t, a.Name+" is connected to "+b.Name, func() bool { return a == b || a.mesh.Connected(b.ID) })
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}
