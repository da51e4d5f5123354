package mesh

import (
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/pb"
	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/util"
)

// maxHopBytes is libp2p's own bound on a request to a relay.
const maxHopBytes = 4 << 10

// relayHost is the host that libp2p's relay sees. That relay leads only to sites which have asked it for a reservation, and a
// site that listens never asks, since it cannot know whose firewall will block it. So this host makes the reservation for it
// when the first request comes. The site needs to know nothing of that, and may run any release.
type relayHost struct {
	host.Host
	mesh *Mesh
}

func (h relayHost) SetStreamHandler(id protocol.ID, relay network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(stream network.Stream) {
		var read bytes.Buffer
		var request pb.HopMessage
		_ = stream.SetReadDeadline(time.Now().Add(dialTimeout))
		reader := util.NewDelimitedReader(io.TeeReader(stream, &read), maxHopBytes)
		if reader.ReadMsg(&request) == nil && request.GetType() == pb.HopMessage_CONNECT {
			if conn := h.mesh.connectionToListener(peer.ID(request.GetPeer().GetId())); conn != nil {
				relay(newReservationFor(conn))
			}
		}
		reader.Close()
		relay(replayed{stream, io.MultiReader(&read, stream)})
	})
}

// connectionToListener returns a direct connection to a member that listens, and dials it if need be. It returns nil for
// any other key.
func (m *Mesh) connectionToListener(key peer.ID) network.Conn {
	direct := func() (conn network.Conn, listens bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		s := m.sites[key]
		if s == nil || s.revoked != nil || len(s.addrs) == 0 {
			return nil, false
		}
		if i := slices.IndexFunc(s.links, (*link).isDirect); i >= 0 {
			conn = s.links[i].conn
		}
		return conn, true
	}
	if conn, listens := direct(); conn != nil || !listens {
		return conn
	}
	ctx, cancel := context.WithTimeout(m.ctx, dialTimeout/2) // the asker's own patience has begun earlier
	defer cancel()
	_ = m.dial(ctx, peer.AddrInfo{ID: key}) // without a connection the relay refuses the request
	conn, _ := direct()
	return conn
}

// replayed is a stream whose first bytes are read again.
type replayed struct {
	network.Stream
	from io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.from.Read(p) }

// reservationFor is a stream on which the other end of a connection seems to ask for a reservation. The answer is dropped.
type reservationFor struct {
	bytes.Reader
	conn network.Conn
}

func newReservationFor(conn network.Conn) *reservationFor {
	var request bytes.Buffer
	_ = util.NewDelimitedWriter(&request).WriteMsg(&pb.HopMessage{Type: pb.HopMessage_RESERVE.Enum()}) // a buffer cannot fail
	return &reservationFor{*bytes.NewReader(request.Bytes()), conn}
}

func (r *reservationFor) Conn() network.Conn                         { return r.conn }
func (*reservationFor) Scope() network.StreamScope                   { return &network.NullScope{} }
func (*reservationFor) Write(p []byte) (int, error)                  { return len(p), nil }
func (*reservationFor) Close() error                                 { return nil }
func (*reservationFor) CloseRead() error                             { return nil }
func (*reservationFor) CloseWrite() error                            { return nil }
func (*reservationFor) Reset() error                                 { return nil }
func (*reservationFor) ResetWithError(network.StreamErrorCode) error { return nil }
func (*reservationFor) SetDeadline(time.Time) error                  { return nil }
func (*reservationFor) SetReadDeadline(time.Time) error              { return nil }
func (*reservationFor) SetWriteDeadline(time.Time) error             { return nil }
func (*reservationFor) SetProtocol(protocol.ID) error                { return nil }
func (*reservationFor) Protocol() protocol.ID                        { return "" }
func (*reservationFor) ID() string                                   { return "" }
func (*reservationFor) Stat() network.Stats                          { return network.Stats{} }
