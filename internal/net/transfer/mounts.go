package transfer

import (
	"bufio"
	"context"
	"io"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
)

// mountsProtocol carries the requests of package mount from a lender to a home. One stream serves any number of attempts.
const mountsProtocol = "/forage/mounts/1"

// mountStream counts its replies as files, and holds them to the site's bandwidth. It may be silent for any time.
type mountStream struct {
	io.Reader
	io.Writer
	stream  network.Stream
	release func()
}

func (s *mountStream) Close() error {
	s.release()
	return s.stream.Reset()
}

// DialMounts opens a stream to a home, on which to ask for its tasks' mounts.
func (t *Transfer) DialMounts(ctx context.Context, home peer.ID) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	stream, err := t.Mesh.NewStream(ctx, home, mountsProtocol)
	if err != nil {
		return nil, err
	}
	replies := &link{ctx: t.ctx, stream: stream, limit: t.incoming, total: &t.totals.received}
	return &mountStream{replies, steady{stream}, stream, t.Mesh.Hold(home)}, nil
}

// HandleMounts has each stream that a lender opens given to a function, on a goroutine of its own.
func (t *Transfer) HandleMounts(serve func(lender peer.ID, requests *bufio.Reader, replies io.WriteCloser)) {
	t.Mesh.Host().SetStreamHandler(mountsProtocol, func(stream network.Stream) {
		replies := &link{ctx: t.ctx, stream: steady{stream}, limit: t.outgoing, total: &t.totals.sent}
		s := &mountStream{stream, replies, stream, func() {}}
		defer s.Close()
		serve(stream.Conn().RemotePeer(), bufio.NewReader(s), s)
	})
}
