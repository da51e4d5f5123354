package transfer

import (
	"bufio"
	"context"
	"io"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/pace"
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
	opened, err := t.Mesh.NewStream(ctx, home, mountsProtocol)
	if err != nil {
		return nil, err
	}
	stream := pace.New(opened, pace.Mounts)
	replies := &link{ctx: t.ctx, from: stream, lane: pace.Mounts, limit: t.incoming, total: &t.totals.received}
	return &mountStream{replies, stream, stream, t.Mesh.Hold(home)}, nil
}

// HandleMounts has each stream that a lender opens given to a function, on a goroutine of its own.
func (t *Transfer) HandleMounts(serve func(lender peer.ID, requests *bufio.Reader, replies io.WriteCloser)) {
	t.Mesh.Host().SetStreamHandler(mountsProtocol, func(opened network.Stream) {
		stream := pace.Steady(opened, pace.Mounts)
		replies := &link{ctx: t.ctx, to: stream, lane: pace.Mounts, limit: t.outgoing, total: &t.totals.sent}
		s := &mountStream{opened, replies, stream, func() {}}
		defer s.Close()
		serve(t.Mesh.Remote(stream), bufio.NewReader(s), s)
	})
}
