package gossip

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/identity"
	"forage/internal/expr"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
	"forage/job"
	"forage/scheduling"
)

var (
	must  = meshtest.Must
	await = meshtest.Await
)

// site is a mesh and its gossip, wired as a peer wires them. It records what it hears.
type site struct {
	*identity.Credentials
	mesh   *mesh.Mesh
	gossip *Gossip
	book   *meshtest.Book
	// received counts the bytes that gossip and the DHT have read.
	received atomic.Uint64

	mu       sync.Mutex
	heard    map[scheduling.SiteID][]hearing
	profiles map[scheduling.SiteID][][]byte
}

type hearing struct {
	*scheduling.Summary
	age time.Duration
}

// never is a period so long that no test sees the repair that comes with it.
const never = time.Hour

func open(t testing.TB, credentials *identity.Credentials, listen string, period time.Duration, book *meshtest.Book) *site {
	t.Helper()
	s := &site{
		Credentials: credentials,
		book:        book,
		heard:       make(map[scheduling.SiteID][]hearing),
		profiles:    make(map[scheduling.SiteID][][]byte),
	}
	var err error
	s.mesh, err = mesh.New(mesh.Options{
		Credentials: credentials,
		Listen:      listen,
		Book:        book,
		OnConnect:   func(id peer.ID) { s.gossip.Connected(id) },
	})
	must(t, err)
	s.gossip, err = New(Options{
		Host:        meteredHost{s.mesh.Host(), &s.received},
		Credentials: credentials,
		Admit:       s.mesh.Admit,
		period:      period,
		Heard: func(summary *scheduling.Summary, age time.Duration) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.heard[summary.Site] = append(s.heard[summary.Site], hearing{summary, age})
		},
		Remember: func(site scheduling.SiteID, profile []byte) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.profiles[site] = append(s.profiles[site], profile)
		},
	})
	must(t, err)
	t.Cleanup(s.stop)
	return s
}

func knowing(t testing.TB, sites ...*site) *meshtest.Book {
	book := new(meshtest.Book)
	for _, s := range sites {
		book.Introduce(t, s.Credentials, s.mesh)
	}
	return book
}

func founder(t testing.TB, period time.Duration) *site {
	return open(t, meshtest.Found(t, "founder"), meshtest.AnyPort, period, knowing(t))
}

// add opens a member that is given only this site's address.
func (s *site) add(t testing.TB, name, listen string) *site {
	return open(t, meshtest.Issue(t, s.Credentials, name), listen, s.gossip.options.period, knowing(t, s))
}

func (s *site) start(t testing.TB, seq uint64) *site {
	t.Helper()
	must(t, s.gossip.Publish(summary(seq, 8)))
	s.mesh.Start(s.gossip.FindPeer)
	return s
}

func (s *site) stop() {
	s.gossip.Close()
	s.mesh.Close()
}

func summary(seq uint64, cores int) *scheduling.Summary {
	node := job.Resources{Cores: cores, Memory: 64 << 30, Disk: 1 << 40}
	return &scheduling.Summary{
		Kinds: []scheduling.Kind{{Name: "local", Attributes: expr.Attributes{"os": expr.Text("linux")}, Node: node, Nodes: 1}},
		Load:  scheduling.Load{Seq: seq, Free: []job.Resources{node}},
	}
}

func siteID(id peer.ID) scheduling.SiteID { return scheduling.SiteID(id.String()) }

func (s *site) heardOf(id peer.ID) []hearing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.heard[siteID(id)])
}

func (s *site) remembered(id peer.ID) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.profiles[siteID(id)])
}

func (s *site) awaitSeq(t testing.TB, of *identity.Credentials, seq uint64) hearing {
	t.Helper()
	var heard []hearing
	await(t, s.Name+" has heard "+of.Name, func() bool {
		heard = s.heardOf(of.ID)
		return len(heard) > 0 && heard[len(heard)-1].Seq >= seq
	})
	return heard[len(heard)-1]
}

func awaitAllHeard(t testing.TB, seq uint64, sites ...*site) {
	t.Helper()
	for _, a := range sites {
		for _, b := range sites {
			if a != b {
				a.awaitSeq(t, b.Credentials, seq)
			}
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// meteredHost counts the bytes that are read from its streams.
type meteredHost struct {
	host.Host
	received *atomic.Uint64
}

func (h meteredHost) SetStreamHandler(id protocol.ID, handler network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(stream network.Stream) { handler(meteredStream{stream, h.received}) })
}

func (h meteredHost) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	stream, err := h.Host.NewStream(ctx, id, protocols...)
	if err != nil {
		return nil, err
	}
	return meteredStream{stream, h.received}, nil
}

type meteredStream struct {
	network.Stream
	received *atomic.Uint64
}

func (s meteredStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	s.received.Add(uint64(n))
	return n, err
}
