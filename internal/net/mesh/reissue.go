package mesh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"forage/identity"
	"forage/internal/wire"
)

// A site gets a new key certified by the site that invited it, which revokes the old key in the same step. The revocation
// carries the new chain, so every member learns of both at once, and so does the site itself if it misses the answer.
const (
	reissueProtocol protocol.ID = "/forage/reissue/1"
	reissueTimeout              = 20 * time.Second
)

type reissueRequest struct {
	Key identity.KeyRequest `cbor:"1,keyasint"`
	// Invitees are the members that have joined by way of the site, which the issuer may not all know.
	Invitees []identity.Chain `cbor:"2,keyasint,omitempty"`
}

type reissueAnswer struct {
	Revocation identity.Revocation `cbor:"1,keyasint,omitempty"`
	Problem    string              `cbor:"2,keyasint,omitempty"`
}

// ReplaceKey ends this site's present key in favour of another, and returns the new credentials. The mesh is of no more use
// afterwards. If it fails, it can be called again with the same key, also after a restart.
func (m *Mesh) ReplaceKey(ctx context.Context, next crypto.PrivKey) (*identity.Credentials, error) {
	if successorOf(m.lineage, m.revocations.Load()) == nil {
		if err := m.Membership(); err != nil {
			return nil, err
		}
		request, err := m.self.RequestKey(next)
		if err != nil {
			return nil, err
		}
		if issuer := m.reissuerOf(m.lineage); issuer == m.self.Site() {
			err = m.reissueOwn(ctx, request)
		} else {
			err = m.askToReissue(ctx, issuer, request)
		}
		if successorOf(m.lineage, m.revocations.Load()) == nil {
			return nil, errors.Join(err, errors.New("the site keeps its present key"))
		}
	}
	credentials, err := identity.NewCredentials(next, successorOf(m.lineage, m.revocations.Load()))
	if err != nil {
		return nil, errors.New("someone else has already replaced this site's key, so it was stolen or copied; " +
			"have an inviter revoke the site, and join again")
	}
	return credentials, nil
}

// reissuerOf returns the one site that certifies a member's next key: the nearest above it that is still a member, or else the
// founder. If any inviter would do, a site could slip from under an inviter that is about to be revoked.
func (m *Mesh) reissuerOf(l identity.Lineage) peer.ID {
	founder, site := m.Charter().FounderSite(), l.Member().Site()
	for i := len(l) - 2; i >= 0 && site != founder; i-- {
		if above := l[i].Site(); above != site && m.isMember(above) {
			return above
		}
	}
	return founder
}

// isMember takes a site that it has never heard of for a member.
func (m *Mesh) isMember(site peer.ID) bool {
	if site == m.self.Site() {
		return m.Membership() == nil
	}
	return m.revokedAs(m.KeyOf(site)) == nil
}

func (m *Mesh) askToReissue(ctx context.Context, issuer peer.ID, key identity.KeyRequest) error {
	ctx, cancel := context.WithTimeout(ctx, reissueTimeout)
	defer cancel()
	request := reissueRequest{Key: key}
	m.mu.Lock()
	for _, s := range m.sites {
		if s.revoked == nil && certificatesBy(m.self.ID, []identity.Lineage{s.lineage}) != nil {
			request.Invitees = append(request.Invitees, s.chain)
		}
	}
	m.mu.Unlock()
	var answer reissueAnswer
	stream, err := m.NewStream(ctx, issuer, reissueProtocol)
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
		defer stream.Close()
		if err = wire.Write(stream, request); err == nil {
			answer, err = wire.Read[reissueAnswer](bufio.NewReader(stream), maxHelloAnswerBytes)
		}
	}
	switch name := m.Name(issuer); {
	case errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}):
		return fmt.Errorf("%s must certify the new key, and runs a Forage that cannot; ask its admin to upgrade", name)
	case err != nil:
		return fmt.Errorf("%s must certify the new key, and does not answer (%w); try again once it is online, "+
			"or have it revoked if it is gone for good", name, err)
	case answer.Problem != "":
		return fmt.Errorf("%s refuses to certify the new key: %s", name, printable(answer.Problem))
	}
	m.takeRevocations(m.KeyOf(issuer), []identity.Revocation{answer.Revocation})
	return nil
}

// retiredKeys lists the earlier keys of members, which revocations have ended. An inviter that replaces its own key keeps
// their certificates. Otherwise a site that has yet to hear of those revocations would take the members for removed.
func (m *Mesh) retiredKeys() (retired []identity.Lineage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, s := range m.sites {
		present := m.present(s.member.Site())
		if present.revoked == nil && present.lineage.Replaces(key) && m.revocations.Load().Check(s.lineage) != nil {
			retired = append(retired, s.lineage)
		}
	}
	return retired
}

// certificatesBy cuts some lineages down to the certificates that a key has issued, each once.
func certificatesBy(key peer.ID, lineages []identity.Lineage) (issued []identity.Lineage) {
	for _, l := range lineages {
		for i := 1; i < len(l); i++ {
			isSame := func(other identity.Lineage) bool {
				return other.Member() == l[i].Member && other.Joined().Equal(l[:i+1].Joined())
			}
			if l[i-1].ID == key && !slices.ContainsFunc(issued, isSame) {
				issued = append(issued, l[:i+1])
			}
		}
	}
	return issued
}

func (m *Mesh) answerReissue(stream network.Stream) {
	defer func() { _ = stream.Close() }()
	_ = stream.SetDeadline(time.Now().Add(reissueTimeout))
	request, err := wire.Read[reissueRequest](bufio.NewReader(stream), wire.MaxFrame)
	if err != nil {
		return
	}
	var answer reissueAnswer
	if answer.Revocation, err = m.reissue(stream.Conn().RemotePeer(), &request); err != nil {
		answer.Problem = err.Error()
	}
	// A site that misses the answer is told with the revocations.
	_ = wire.Write(stream, answer)
	if err == nil {
		m.spawn(func() { m.spread(m.ctx, "") })
	}
}

func (m *Mesh) reissue(key peer.ID, request *reissueRequest) (identity.Revocation, error) {
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	if err := errors.Join(m.Membership(), m.revokedAs(key)); err != nil {
		return nil, err
	}
	m.mu.Lock()
	old := m.sites[key].lineage
	m.mu.Unlock()
	if issuer := m.reissuerOf(old); issuer != m.self.Site() {
		return nil, fmt.Errorf("that is for %s to do", m.Name(issuer))
	}
	members := append(m.Lineages(), m.retiredKeys()...)
	for _, chain := range request.Invitees[:min(len(request.Invitees), maxInvitees)] {
		if invitee, err := m.verify(chain); err == nil {
			members = append(members, invitee)
		}
	}
	chain, revocation, err := m.self.Reissue(old, request.Key, certificatesBy(key, members), m.revocations.Load())
	if err != nil {
		return nil, err
	}
	next, _ := chain.Verify(m.self.Federation) // Reissue has checked it
	if _, known := m.Member(next.ID); known {
		return nil, errors.New("the new key has been a member's already")
	}
	return revocation, m.issueRevocations(revocation)
}

// maxInvitees is more than a revocation can keep.
const maxInvitees = 2000

// reissueOwn is for the founder, which has no site above it. The charter makes its new key count, and a statement of leaving
// tells the first release, which knows no charter.
func (m *Mesh) reissueOwn(ctx context.Context, request identity.KeyRequest) error {
	m.joinMu.Lock()
	defer m.joinMu.Unlock()
	keep := certificatesBy(m.self.ID, append(m.Lineages(), m.retiredKeys()...))
	chain, leaving, err := m.self.Reissue(m.lineage, request, keep, m.revocations.Load())
	if err != nil {
		return err
	}
	after, _ := m.revocations.Load().With([]identity.Revocation{leaving})
	proposal, err := after.ProposeHandover(chain, keep)
	if err == nil {
		proposal, err = m.self.Sign(proposal)
	}
	if err == nil {
		err = m.enact(proposal)
	}
	if err == nil {
		err = m.issueRevocations(leaving)
	}
	m.spread(ctx, "")
	return err
}
