package mesh

import (
	"context"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// maxWaiting bounds the streams that a stranger can keep waiting for admission. A member that dials opens no stream
// until it has been admitted.
const maxWaiting = 16

// Host returns the host for every other protocol. Its handlers and streams see members only.
// It dials remembered addresses but asks no Finder, because the DHT itself dials through it;
// Mesh.NewStream does both. Close the mesh, and not this.
func (m *Mesh) Host() host.Host { return guardedHost{Host: m.host, mesh: m} }

type guardedHost struct {
	host.Host
	mesh *Mesh
}

func (h guardedHost) SetStreamHandler(id protocol.ID, handler network.StreamHandler) {
	h.Host.SetStreamHandler(id, h.mesh.membersOnly(handler))
}

func (h guardedHost) SetStreamHandlerMatch(id protocol.ID, match func(protocol.ID) bool, handler network.StreamHandler) {
	h.Host.SetStreamHandlerMatch(id, match, h.mesh.membersOnly(handler))
}

func (h guardedHost) Connect(ctx context.Context, target peer.AddrInfo) error {
	return h.mesh.dial(ctx, target)
}

func (h guardedHost) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	if noDial, _ := network.GetNoDial(ctx); !noDial {
		if err := h.mesh.dial(ctx, peer.AddrInfo{ID: id}); err != nil {
			return nil, err
		}
	}
	stream, err := h.Host.NewStream(network.WithNoDial(ctx, "dialled above"), id, protocols...)
	if err != nil {
		return nil, err
	}
	if err := h.mesh.awaitAdmission(ctx, stream.Conn()); err != nil {
		_ = stream.Reset()
		return nil, err
	}
	return stream, nil
}

func (m *Mesh) awaitAdmission(ctx context.Context, conn network.Conn) error {
	l := m.linkOf(conn)
	if l == nil {
		return ErrNotAdmitted
	}
	return l.await(ctx, l.admitted)
}

func (m *Mesh) membersOnly(handler network.StreamHandler) network.StreamHandler {
	return m.tracked(func(stream network.Stream) {
		if l := m.linkOf(stream.Conn()); l != nil && l.letsIn(m.ctx) {
			handler(stream)
		} else {
			_ = stream.Reset()
		}
	})
}

// letsIn makes an incoming stream wait until its connection is admitted or closed.
func (l *link) letsIn(ctx context.Context) bool {
	select {
	case <-l.admitted:
		return true
	default:
	}
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > maxWaiting && l.conn.Stat().Direction == network.DirInbound {
		return false
	}
	return l.await(ctx, l.admitted) == nil
}
