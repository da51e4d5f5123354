package mesh

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/x/rate"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/identity"
	"forage/internal/wire"
)

const (
	joinProtocol protocol.ID = "/forage/join/1"

	maxJoinRequestBytes = 8 << 10
	// maxIntroduced sites are plenty to find the rest through, and fit one frame whatever they hold.
	maxIntroduced = 512
)

// The refusals for which an issuer needs more than the invitation.
var (
	ErrUsed = errors.New("the invitation has already been used by another site, or by as many as it admits, " +
		"or was withdrawn or voided by a restore; " +
		"ask the admin who sent it to run `forage invite` again")
	ErrIssuerRevoked = errors.New("the site that issued the invitation has been revoked or has left, so its invitations are void; " +
		"ask a site that is still a member to run `forage invite`")
	ErrKeyRevoked = errors.New("this key has been revoked, and can never join again; " +
		"run `forage join` in a new directory, which makes a new key")
	ErrNameTaken = errors.New("the federation already has a site of that name; " +
		"run `forage join` again with the same invitation and another --name, " +
		"or, if that site's key is lost, have it revoked first")
	ErrTooManyJoins = errors.New("the site that issued the invitation is getting too many requests to join; " +
		"run `forage join` again in a minute, with the same invitation")
)

// newJoinLimiter bounds the work and the log lines that strangers can cause. One address may set up
// a hundred sites at once, and cannot use up what all addresses together may ask.
func newJoinLimiter() *rate.Limiter {
	each := rate.Limit{RPS: 2, Burst: 128}
	return &rate.Limiter{
		GlobalLimit: rate.Limit{RPS: 20, Burst: 512},
		SubnetRateLimiter: rate.SubnetLimiter{
			IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: each}},
			IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: each}},
		},
	}
}

func (m *Mesh) mayJoin(from multiaddr.Multiaddr) bool {
	ip, _ := manet.ToIP(from)
	addr, _ := netip.AddrFromSlice(ip)
	return m.joins.Allow(addr.Unmap())
}

// joinRequest names no key: the connection has proved which one asks.
type joinRequest struct {
	Invitation string `cbor:"1,keyasint"`
	Name       string `cbor:"2,keyasint"`
	Version    uint   `cbor:"3,keyasint"`
}

type joinAnswer struct {
	Chain identity.Chain `cbor:"1,keyasint,omitempty"`
	// Sites starts with the issuer.
	Sites []introduction `cbor:"2,keyasint,omitempty"`
	// Refusal is a key of refusals. Reason serves for every other cause.
	Refusal string `cbor:"3,keyasint,omitempty"`
	Reason  string `cbor:"4,keyasint,omitempty"`
	Version uint   `cbor:"5,keyasint"`
	Charter []byte `cbor:"6,keyasint,omitempty"`
}

type introduction struct {
	Chain identity.Chain `cbor:"1,keyasint"`
	Addrs []string       `cbor:"2,keyasint,omitempty"`
}

var refusals = map[string]error{
	"expired":        identity.ErrExpired,
	"used":           ErrUsed,
	"wrong-issuer":   identity.ErrWrongIssuer,
	"name-taken":     ErrNameTaken,
	"issuer-revoked": ErrIssuerRevoked,
	"key-revoked":    ErrKeyRevoked,
	"too-many":       ErrTooManyJoins,
}

// errCannotStore hides the store's own error, which is for this site's admin.
var errCannotStore = errors.New("it cannot write to its store; ask its admin to look at the peer's log, then try again")

func (m *Mesh) answerJoin(stream network.Stream) {
	_ = stream.SetDeadline(time.Now().Add(m.tuning.admission))
	request, err := wire.Read[joinRequest](bufio.NewReader(stream), maxJoinRequestBytes)
	if err != nil {
		_ = stream.Reset()
		return
	}
	newcomer := stream.Conn().RemotePeer()
	answer := joinAnswer{Version: m.tuning.version}
	if !m.mayJoin(stream.Conn().RemoteMultiaddr()) {
		answer.Refusal = "too-many"
	} else if answer.Chain, err = m.redeem(newcomer, request); err == nil {
		m.log.Debug("a site has joined", "site", request.Name, "id", newcomer)
		answer.Sites, answer.Charter = m.introductions(newcomer), m.Charter().Bytes()
	} else {
		m.log.Info("refused a join", "address", stream.Conn().RemoteMultiaddr(), "error", err)
		answer.Reason = err.Error()
		for code, refusal := range refusals {
			if errors.Is(err, refusal) {
				answer.Refusal = code
			}
		}
	}
	// A newcomer that misses the answer asks again with the same key.
	_ = wire.Write(stream, answer)
	_ = stream.Close()
}

// redeem issues a newcomer's chain. It spends the invitation last, so that the invitation stays valid after any other refusal.
func (m *Mesh) redeem(newcomer peer.ID, request joinRequest) (identity.Chain, error) {
	if err := checkVersion("the newcomer", request.Version, m.tuning.version); err != nil {
		return nil, err
	}
	invitation, err := m.self.CheckInvitation(request.Invitation, time.Now())
	if err != nil {
		return nil, err
	}
	member := identity.Member{ID: newcomer, Name: request.Name, Admin: invitation.Admin}
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	chain, err := m.self.IssueAt(member, m.joinedAt(newcomer))
	if err != nil {
		return nil, err
	}

	lineage, err := m.verify(chain)
	switch {
	case m.Membership() != nil:
		return nil, ErrIssuerRevoked
	case err != nil || m.revokedAs(newcomer) != nil:
		return nil, ErrKeyRevoked
	}
	if err := m.checkNameIsFree(member); err != nil {
		return nil, err
	}
	ok, err := m.book.Redeem(invitation.Nonce, newcomer.String())
	if err == nil && !ok {
		return nil, ErrUsed
	}
	if err == nil {
		m.learn(lineage, chain)
		err = m.store(newcomer)
	}
	if err != nil {
		m.log.Error("cannot store a join", "site", member.Name, "error", err)
		return nil, errCannotStore
	}
	return chain, nil
}

// joinedAt gives a newcomer that asks again the same time, and so the same certificate. A revocation keeps sites by that.
func (m *Mesh) joinedAt(newcomer peer.ID) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sites[newcomer]; s != nil {
		return s.lineage.Joined()
	}
	return time.Now()
}

func (m *Mesh) checkNameIsFree(newcomer identity.Member) error {
	if known, ok := m.Member(newcomer.ID); ok {
		if known.Name != newcomer.Name {
			return fmt.Errorf("this key has already joined as %s; run `forage join` again with --name %[1]s", known.Name)
		}
		return nil
	}
	namesake := func(other identity.Member) bool { return foldName(other.Name) == foldName(newcomer.Name) }
	if slices.ContainsFunc(m.Members(), namesake) {
		return ErrNameTaken
	}
	return nil
}

// introductions lists this site, then those known to be up, then the others.
func (m *Mesh) introductions(newcomer peer.ID) []introduction {
	up := []introduction{{Chain: m.self.Chain, Addrs: formatAddrs(m.Addrs())}}
	var others []introduction
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, s := range m.sites {
		next := introduction{Chain: s.chain, Addrs: formatAddrs(s.addrs)}
		switch {
		case id == newcomer || s.revoked != nil:
		case s.reachable() && len(s.addrs) > 0:
			up = append(up, next)
		default:
			others = append(others, next)
		}
	}
	all := slices.Concat(up, others)
	return all[:min(len(all), maxIntroduced)]
}
