package mesh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/identity"
	"forage/internal/signed"
	"forage/internal/wire"
)

// Two peers with one key cannot dial each other, so it takes a third site to notice them. To that
// site a second peer looks like a restart, until it asks the first whether it is still there.
const (
	aliveProtocol protocol.ID = "/forage/alive/1"
	aliveDomain               = "forage alive 1\x00"
	maxAliveBytes             = 1 << 10
	// aliveTimeout is what a restart costs a peer whose old connection is half open. It leaves a
	// hello time to finish.
	aliveTimeout = 2 * time.Second
)

// ErrDuplicateKey means that another peer was running with this site's key before this one.
var ErrDuplicateKey = errors.New("another peer is already running with this site's key")

// life is a peer's signed statement that it was still running after a rival run of its site had begun. It names that
// rival, so no member can stop a peer with a false or an old statement.
type life struct {
	Run    uint64        `cbor:"1,keyasint"`
	Uptime time.Duration `cbor:"2,keyasint"`
	Rival  uint64        `cbor:"3,keyasint"`
}

// duplicate is why a hello was refused.
type duplicate struct {
	Sign signed.Statement `cbor:"1,keyasint"`
	// Address is where the refusing site sees the first peer.
	Address string `cbor:"2,keyasint"`
}

func (d *duplicate) Error() string {
	return "a peer with its key is already connected from " + d.Address
}

// openLife returns what a site has signed about a rival run.
func openLife(sign signed.Statement, site identity.Member, rival uint64) (life, bool) {
	l, err := wire.Unmarshal[life](sign.Body)
	return l, err == nil && l.Rival == rival && l.Run != rival && sign.IsBy(site.ID, aliveDomain)
}

func (m *Mesh) signLife(rival uint64) (signed.Statement, error) {
	return signed.New(m.self.Key, aliveDomain, life{Run: m.run, Uptime: time.Since(m.began), Rival: rival})
}

func (m *Mesh) answerAlive(stream network.Stream) {
	defer func() { _ = stream.Close() }()
	_ = stream.SetDeadline(time.Now().Add(aliveTimeout))
	if rival, err := wire.Read[uint64](bufio.NewReader(stream), maxAliveBytes); err == nil {
		if sign, err := m.signLife(rival); err == nil {
			_ = wire.Write(stream, sign)
		}
	}
}

// keepOneRun leaves a site with connections to only one run of its peer. A run that does not answer has ended: after a
// power cut its connections still look open, and would swallow messages until a keep-alive failed. If both runs are
// alive, the one that has run longer stays.
func (m *Mesh) keepOneRun(member identity.Member, theirs hello, from multiaddr.Multiaddr) error {
	m.mu.Lock()
	others := m.sites[member.ID].otherRuns(theirs.Run)
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(m.ctx, aliveTimeout)
	defer cancel()
	for _, l := range others {
		sign, _ := exchange[signed.Statement](ctx, l.conn, aliveProtocol, theirs.Run, maxAliveBytes)
		if first, alive := openLife(sign, member, theirs.Run); alive {
			if m.isNews(member, fmt.Sprint("duplicate ", first.Run^theirs.Run)) {
				m.log.Warn("two peers are running with one site's key; the later one is refused, and its admin must stop it",
					"site", member.Name, "one", hostOf(l.conn.RemoteMultiaddr()), "other", hostOf(from))
			}
			if first.Uptime >= theirs.Uptime {
				return &duplicate{Sign: sign, Address: hostOf(l.conn.RemoteMultiaddr())}
			}
		}
		_ = l.conn.Close()
	}
	return nil
}

func (s *site) otherRuns(run uint64) []*link {
	return slices.DeleteFunc(slices.Clone(s.links), func(l *link) bool { return l.run == run || l.conn.IsClosed() })
}

func hostOf(addr multiaddr.Multiaddr) string {
	if ip, err := manet.ToIP(addr); err == nil && isRelayed(addr) {
		return "the far side of the relay " + ip.String()
	} else if err == nil {
		return ip.String()
	}
	return addr.String()
}

// refusedAsDuplicate makes Failed yield an error, if the refusal proves that an earlier peer with this key is alive.
func (m *Mesh) refusedAsDuplicate(by identity.Member, refusal *duplicate) error {
	// The uptime here is read later, so of two peers only one can ever find itself the younger.
	if first, ok := openLife(refusal.Sign, m.self.Member, m.run); ok && first.Uptime > time.Since(m.began) {
		err := fmt.Errorf("%w: the site %s is connected to it at %s. A site has one peer, and this directory is probably a copy. "+
			"To move the site, stop that peer first; to add a site, run `forage join` in a new directory",
			ErrDuplicateKey, by.Name, printable(refusal.Address))
		select {
		case m.failed <- err:
		default:
		}
	}
	return ErrDuplicateKey
}

// Failed yields an error, which matches ErrDuplicateKey, if this peer must stop.
func (m *Mesh) Failed() <-chan error { return m.failed }
