// Package mesh connects a site to the other members of its federation. It owns the libp2p host, lets newcomers join,
// keeps everyone else out, and dials again whatever drops.
//
// A connection is of no use until it is admitted: each side sends a hello with its chain of certificates
// (admission.go). Other packages get the host from Mesh.Host, whose streams wait for that admission (guard.go), or send
// one-way messages through a Messenger (messenger.go). A newcomer redeems an invitation at its issuer (join.go is
// the newcomer's side, redeem.go the issuer's). Revocations spread from neighbour to neighbour (revoke.go, spread.go).
// So does the charter (charter.go, amend.go). A site can replace its key (reissue.go), and keeps its ID (keys.go).
// A site that cannot be dialled is reached through one that can (relay.go, hop.go). What must survive a restart is in the Book.
//
// Two goroutines run for the mesh's whole life: keepDialling (redial.go), and one that calls the Options' callbacks in
// order (events.go). All others are started with spawn or are stream handlers, and Close waits for them. Mesh.mu guards
// what is known of each site and connection. The other locks are taken before it, as the comments on Mesh say.
//
// Start reading at New, and then at admit in admission.go.
package mesh

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"
	subnets "github.com/libp2p/go-libp2p/x/rate"
	"github.com/multiformats/go-multiaddr"
	"golang.org/x/time/rate"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/proxy"
)

// Options configure a Mesh.
type Options struct {
	Credentials *identity.Credentials
	// Listen is HOST:PORT, or empty for a site that others cannot dial.
	Listen string
	// Announce, if set, is the HOST:PORT that others dial in its place.
	Announce string
	// Proxy, if set, is the way out.
	Proxy *proxy.Route
	Book  Book
	Log   *slog.Logger

	// OnConnect means that the site can be reached and that earlier messages, in either direction,
	// may have been lost. It follows each new connection, ahead of that connection's messages, and
	// each message stream that breaks while the site stays connected.
	OnConnect func(peer.ID)
	// OnDisconnect means that the last connection has gone, or that a dial for a message failed.
	// The two are called from one goroutine, in order. They may block, but Close waits for them.
	OnDisconnect func(peer.ID)
	// OnChange, called like them, means that Members, Charter, Excluded or Name may have a new answer.
	OnChange func()
}

// Finder looks up where a member listens now.
type Finder func(context.Context, peer.ID) (peer.AddrInfo, error)

// tuning holds the bounds that tests shrink.
type tuning struct {
	// admission is how long a connection may last without proof of membership.
	admission time.Duration
	// connections is how many sites the redial loop keeps connected for no other reason.
	connections int
	// probe is the time between dials to a random site once there are enough connections.
	probe time.Duration
	// version is that of the protocol.
	version uint
}

// Mesh is one site's end of the federation's network.
type Mesh struct {
	self    *identity.Credentials
	lineage identity.Lineage // of self
	book    Book
	log     *slog.Logger
	tuning  tuning
	// run differs with every start, which tells other sites that older connections are dead.
	run   uint64
	began time.Time

	host     host.Host // serves anyone; see Host
	endpoint endpoint
	announce []multiaddr.Multiaddr // if the admin has set it
	proxy    *proxy.Route          // if the site has one
	relay    *relay.Relay          // nil unless the site listens
	find     Finder                // set before started closes
	events   *events

	ctx     context.Context
	cancel  context.CancelFunc
	started chan struct{}
	redial  clock.Wakeup // wakes keepDialling
	failed  chan error
	running sync.WaitGroup

	// These limit the requests to join, and to be dialled back, that this site answers.
	joins     *subnets.Limiter
	dialBacks *rate.Limiter
	// rivals limits the warnings of keys that claim another's site.
	rivals *rate.Limiter

	joinMu sync.Mutex // one join at a time, so that two cannot take one name
	bookMu sync.Mutex // orders writes to the book; taken before mu

	revokeMu    sync.Mutex                           // one change of revocations at a time; taken before mu
	revocations atomic.Pointer[identity.Revocations] // replaced under mu

	mu    sync.Mutex          // never locked while waiting on the book, the network or a callback
	sites map[peer.ID]*site   // by key
	keys  map[peer.ID][]*site // by the site's ID, with its present key last
	links map[network.Conn]*link
	names map[string]int // how many members have each folded name
	out   bool           // this site is revoked
}

// New opens the site's port, but neither dials nor answers until Start.
func New(options Options) (*Mesh, error) {
	m := &Mesh{
		self:      options.Credentials,
		book:      options.Book,
		log:       options.Log,
		tuning:    tuning{admission: 5 * time.Second, connections: 64, probe: 10 * time.Second, version: protocolVersion},
		run:       rand.Uint64(),
		began:     time.Now(),
		joins:     newJoinLimiter(),
		dialBacks: rate.NewLimiter(dialBackRate, dialBackBurst),
		rivals:    rate.NewLimiter(rate.Every(time.Hour), 1),
		failed:    make(chan error, 1),
		events:    newEvents(options.OnConnect, options.OnDisconnect, options.OnChange),
		started:   make(chan struct{}),
		redial:    clock.NewWakeup(),
		sites:     make(map[peer.ID]*site),
		keys:      make(map[peer.ID][]*site),
		proxy:     options.Proxy,
		names:     map[string]int{foldName(options.Credentials.Name): 1},
		links:     make(map[network.Conn]*link),
	}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	if err := m.loadBook(); err != nil {
		return nil, err
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	if err := m.openHost(options.Listen, options.Announce); err != nil {
		m.cancel()
		return nil, err
	}
	m.learnSuccessors(m.revocations.Load())
	m.host.Network().Notify(&network.NotifyBundle{ConnectedF: m.connected, DisconnectedF: m.disconnected})
	m.host.SetStreamHandler(helloProtocol, m.tracked(m.answerHello))
	m.host.SetStreamHandler(joinProtocol, m.tracked(m.answerJoin))
	m.host.SetStreamHandler(charterProtocol, m.tracked(m.answerCharter))
	m.Host().SetStreamHandler(reissueProtocol, m.answerReissue)
	m.Host().SetStreamHandler(aliveProtocol, m.answerAlive)
	m.Host().SetStreamHandler(revocationsProtocol, m.answerRevocations)
	m.Host().SetStreamHandler(dialBackProtocol, m.answerDialBack)
	return m, nil
}

// Start lets connections in and begins to dial. Call it once, when every handler is registered.
// Without find, only remembered addresses are dialled.
func (m *Mesh) Start(find Finder) {
	m.find = find
	m.warnIfOut()
	close(m.started)
	m.spawn(func() { m.events.deliver(m.ctx) })
	m.spawn(m.keepDialling)
}

// Close ends every connection and waits for callbacks and stream handlers to return.
func (m *Mesh) Close() error {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	if m.relay != nil {
		_ = m.relay.Close() // never fails
	}
	err := m.host.Close()
	m.running.Wait()
	return err
}

// enter reports whether the mesh is still open, and if so makes Close wait for running.Done.
func (m *Mesh) enter() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return false
	}
	m.running.Add(1)
	return true
}

func (m *Mesh) spawn(work func()) {
	if m.enter() {
		go func() {
			defer m.running.Done()
			work()
		}()
	}
}

// tracked makes Close wait for a stream handler.
func (m *Mesh) tracked(handler network.StreamHandler) network.StreamHandler {
	return func(stream network.Stream) {
		if !m.enter() {
			_ = stream.Reset()
			return
		}
		defer m.running.Done()
		handler(stream)
	}
}
