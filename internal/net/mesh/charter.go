package mesh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/identity"
	"forage/internal/wire"
)

// Two sites whose charters differ swap them. They do so even if one takes the other for revoked, since a thief of the
// founder's key may have revoked everyone, and only a newer charter can undo that.
const (
	charterProtocol      protocol.ID = "/forage/charter/1"
	maxCharterFrameBytes             = identity.MaxCharterBytes + 8
)

// Charter returns the one in force at this site.
func (m *Mesh) Charter() *identity.Charter { return m.revocations.Load().Charter() }

// swapCharters does nothing with a site of the first release.
func (m *Mesh) swapCharters(ctx context.Context, l *link) {
	if theirs, err := exchange[[]byte](ctx, l.conn, charterProtocol, m.Charter().Bytes(), maxCharterFrameBytes); err == nil {
		m.takeCharter(l.conn.RemotePeer(), theirs)
	}
}

// answerCharter serves a member, and once on a connection any other key that has shown a chain of this federation's.
func (m *Mesh) answerCharter(stream network.Stream) {
	defer func() { _ = stream.Close() }()
	l := m.linkOf(stream.Conn())
	if l == nil || !l.maySwapCharters.Swap(false) && !l.letsIn(m.ctx) {
		_ = stream.Reset()
		return
	}
	_ = stream.SetDeadline(time.Now().Add(spreadTimeout))
	if theirs, err := wire.Read[[]byte](bufio.NewReader(stream), maxCharterFrameBytes); err == nil {
		m.takeCharter(l.conn.RemotePeer(), theirs)
		_ = wire.Write(stream, m.Charter().Bytes())
	}
}

func (m *Mesh) takeCharter(from peer.ID, encoded []byte) {
	theirs, err := identity.OpenCharter(m.self.Federation, encoded)
	if err != nil {
		return
	}
	if adopted, err := m.adopt(theirs); err != nil {
		m.log.Warn("cannot take up a new charter", "error", err)
	} else if adopted {
		m.spawn(func() { m.spread(m.ctx, from) })
	} else if member, known := m.Member(from); known && theirs.Conflicts(m.Charter()) && m.isNews(member, "charter") {
		m.log.Warn("a site disagrees on the founder or its quorum, so the founder's key may be stolen; "+
			"compare `forage founder` with that site's admin", "site", member.Name)
	}
}

// adopt stores a charter and puts it into force, unless the present one prevails. All revocations are judged anew, since
// those that were void may now count.
func (m *Mesh) adopt(charter *identity.Charter) (adopted bool, err error) {
	m.revokeMu.Lock()
	defer m.revokeMu.Unlock()
	if !m.Charter().YieldsTo(charter) {
		return false, nil
	}
	next, err := m.revocationsUnder(charter)
	if err == nil {
		err = m.book.SaveCharter(charter.Bytes())
	}
	if err != nil {
		return false, fmt.Errorf("cannot store the charter: %w", err)
	}
	m.putInForce(next)
	m.log.Info("the federation's charter has changed", "founder", m.Name(charter.FounderSite()))
	return true, nil
}

func (m *Mesh) revocationsUnder(charter *identity.Charter) (*identity.Revocations, error) {
	stored, err := storedRevocations(m.book)
	next, _ := charter.NoRevocations().With(append(stored, m.revocations.Load().All()...))
	return next, err
}

var errOutdated = errors.New("the charter has changed since that was proposed; propose it again")

// enact puts a proposal that has enough signatures into force at this site.
func (m *Mesh) enact(proposal *identity.Proposal) error {
	charter, err := proposal.Passed()
	if err != nil {
		return err
	}
	if adopted, err := m.adopt(charter); err != nil || adopted {
		return err
	}
	return errOutdated
}
