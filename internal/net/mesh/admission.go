package mesh

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"forage/identity"
	"forage/internal/wire"
)

const (
	helloProtocol       protocol.ID = "/forage/hello/1"
	maxHelloBytes                   = 16 << 10
	maxHelloAnswerBytes             = maxHelloBytes + identity.MaxRevocationBytes
)

// ErrNotAdmitted is returned for a connection that ended without proof of membership.
var ErrNotAdmitted = errors.New("the two sites did not accept each other as members of one federation")

// hello is the first thing that each side of a connection says, the dialler first.
type hello struct {
	Chain   identity.Chain `cbor:"1,keyasint"`
	Addrs   []string       `cbor:"2,keyasint,omitempty"`
	Run     uint64         `cbor:"3,keyasint"`
	Version uint           `cbor:"4,keyasint"`
	Uptime  time.Duration  `cbor:"5,keyasint,omitempty"`
	// Duplicate, in an answer, refuses the dialler.
	Duplicate *duplicate `cbor:"6,keyasint,omitempty"`
	// Revocations is the digest of those that the sender holds.
	Revocations []byte `cbor:"7,keyasint,omitempty"`
	// Revoked, in an answer, refuses the dialler and proves why.
	Revoked identity.Revocation `cbor:"8,keyasint,omitempty"`
	// Charter is the digest of the sender's. Refused, in an answer, refuses the dialler where no revocation can prove why.
	Charter []byte `cbor:"9,keyasint,omitempty"`
	Refused bool   `cbor:"10,keyasint,omitempty"`
}

// link is the mesh's record of one connection. Its channels are closed as the connection reaches each stage.
type link struct {
	conn      network.Conn
	admitted  chan struct{}
	announced chan struct{} // OnConnect has returned
	closed    chan struct{}
	greeted   atomic.Bool // a connection gets one hello
	// maySwapCharters is set once the key has shown a chain of this federation's, and is refused all the same.
	maySwapCharters atomic.Bool
	waiting         atomic.Int32 // streams that wait for admitted
	run             uint64       // the other peer's Mesh.run; Mesh.mu guards it
}

// await waits for one of the link's stages.
func (l *link) await(ctx context.Context, stage <-chan struct{}) error {
	select {
	case <-stage:
		return nil
	case <-l.closed:
		return ErrNotAdmitted
	case <-ctx.Done():
		return ctx.Err()
	}
}

// linkOf returns conn's link, or nil if it has closed. libp2p hands out a connection slightly
// before it reports it, so whoever asks first makes the link.
func (m *Mesh) linkOf(conn network.Conn) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.links[conn]
	if l == nil && !conn.IsClosed() {
		l = &link{conn: conn, admitted: make(chan struct{}), announced: make(chan struct{}), closed: make(chan struct{})}
		m.links[conn] = l
	}
	return l
}

func (m *Mesh) connected(_ network.Network, conn network.Conn) {
	if l := m.linkOf(conn); l != nil {
		m.spawn(func() { m.admitOrClose(l) })
	}
}

func (m *Mesh) admitOrClose(l *link) {
	ctx, cancel := context.WithTimeout(m.ctx, m.tuning.admission)
	defer cancel()
	var err error
	if l.conn.Stat().Direction == network.DirOutbound {
		err = m.sayHello(ctx, l)
	} else {
		err = l.await(ctx, l.admitted)
	}
	if err != nil {
		m.log.Debug("connection not admitted", "site", l.conn.RemotePeer(), "address", l.conn.RemoteMultiaddr(), "error", err)
		_ = l.conn.Close()
	}
}

func (m *Mesh) hello() hello {
	return hello{
		Chain: m.self.Chain, Addrs: formatAddrs(m.Addrs()), Run: m.run, Version: m.tuning.version, Uptime: time.Since(m.began),
		Revocations: m.revocations.Load().Digest(), Charter: m.Charter().Digest(),
	}
}

// exchange asks one question on a given connection. A stream from the host might use another connection to that site.
func exchange[Answer, Question any](ctx context.Context, conn network.Conn,
	id protocol.ID, question Question, limit int,
) (answer Answer, err error) {
	stream, err := conn.NewStream(ctx)
	if err != nil {
		return answer, err
	}
	defer func() { _ = stream.Close() }()
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if err := stream.SetProtocol(id); err != nil {
		return answer, err
	}
	negotiated := multistream.NewMSSelect(stream, id)
	if err := wire.Write(negotiated, question); err != nil {
		return answer, err
	}
	return wire.Read[Answer](bufio.NewReader(negotiated), limit)
}

func (m *Mesh) sayHello(ctx context.Context, l *link) error {
	theirs, err := exchange[hello](ctx, l.conn, helloProtocol, m.hello(), maxHelloAnswerBytes)
	if err != nil {
		return err
	}
	// The charter comes first, since it may void the refusal, or make the other site's key a member's.
	if !bytes.Equal(theirs.Charter, m.Charter().Digest()) {
		m.swapCharters(ctx, l)
	}
	if theirs.Revoked != nil {
		m.takeRevocations(l.conn.RemotePeer(), []identity.Revocation{theirs.Revoked})
	}
	if theirs.Revoked != nil || theirs.Refused {
		return ErrNotAdmitted
	}
	return m.admit(l, theirs)
}

func (m *Mesh) answerHello(stream network.Stream) {
	l := m.linkOf(stream.Conn())
	if l == nil || l.conn.Stat().Direction != network.DirInbound || l.greeted.Swap(true) {
		_ = stream.Reset()
		return
	}
	// No deadline is needed: admitOrClose ends the connection in time.
	theirs, err := wire.Read[hello](bufio.NewReader(stream), maxHelloBytes)
	if err == nil {
		err = m.admit(l, theirs)
	}
	// A member is told why it is refused. It then closes the connection, or admitOrClose does.
	answer := m.hello()
	if revoked, ok := errors.AsType[*identity.RevokedError](err); ok {
		answer.Revoked, answer.Refused, answer.Addrs = revoked.Proof, true, nil
		member, _ := theirs.Chain.Verify(m.self.Federation) // it was valid, and only revoked
		l.maySwapCharters.Store(member.ID == l.conn.RemotePeer())
	} else if errors.Is(err, errRival) && m.rivals.Allow() {
		m.log.Warn("refused a key", "address", l.conn.RemoteMultiaddr(), "error", err)
	}
	if answer.Refused || errors.As(err, &answer.Duplicate) || errors.Is(err, ErrVersion) || err == nil {
		err = wire.Write(stream, answer)
	}
	if err != nil {
		m.log.Debug("hello refused", "site", l.conn.RemotePeer(), "address", l.conn.RemoteMultiaddr(), "error", err)
		_ = l.conn.Close()
		return
	}
	_ = stream.Close()
}

// admit checks the other side's hello. If that shows a member, it admits the connection and has OnConnect called.
func (m *Mesh) admit(l *link, theirs hello) error {
	lineage, err := m.verify(theirs.Chain)
	if err != nil {
		return err
	}
	member := lineage.Member()
	switch {
	case member.ID != l.conn.RemotePeer():
		return fmt.Errorf("it showed the chain of %s, which has another key", member.Name)
	case member.ID == m.self.ID:
		return errors.New("it has this site's own key")
	}
	m.learn(lineage, theirs.Chain)
	if err := m.checkMemberVersion(member, theirs.Version); err != nil {
		return err
	}
	if theirs.Duplicate != nil {
		return m.refusedAsDuplicate(member, theirs.Duplicate)
	}
	if err := m.keepOneRun(member, theirs, l.conn.RemoteMultiaddr()); err != nil {
		return err
	}

	m.mu.Lock()
	s := m.sites[member.ID]
	// If another run or a revocation has come in meanwhile, the connection is refused, and its next dial is judged anew.
	if m.links[l.conn] == nil || s.revoked != nil || len(s.otherRuns(theirs.Run)) > 0 {
		m.mu.Unlock()
		return network.ErrNoConn
	}
	s.setAddrs(seenFrom(l.conn.LocalMultiaddr(), l.conn.RemoteMultiaddr(), parseAddrs(theirs.Addrs)))
	addrs := s.addrs
	l.run = theirs.Run
	s.links = append(s.links, l)
	close(l.admitted)
	m.events.put(event{site: member.Site(), connected: true, delivered: l.announced})
	m.mu.Unlock()

	m.log.Debug("site connected", "site", member.Name, "address", l.conn.RemoteMultiaddr())
	// A slow disk must not hold up the answer to a hello.
	m.spawn(func() { m.storeOrWarn(member.ID) })
	if !m.listens() {
		m.spawn(func() { m.stayReachable(l, addrs) })
	}
	if !bytes.Equal(theirs.Revocations, m.revocations.Load().Digest()) {
		m.spawn(func() { _ = m.sendRevocations(m.ctx, l) })
	}
	return nil
}

func (m *Mesh) disconnected(_ network.Network, conn network.Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.links[conn]
	if l == nil {
		return
	}
	delete(m.links, conn)
	close(l.closed)
	s := m.sites[conn.RemotePeer()]
	if s == nil || !slices.Contains(s.links, l) {
		return
	}
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
	if len(s.links) == 0 {
		s.dropped(time.Now(), conn.Stat().Opened)
		if present := m.present(s.member.Site()); present == s || !present.reachable() {
			m.events.put(event{site: s.member.Site()})
		}
		m.redial.Wake()
	}
}
