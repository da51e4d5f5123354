package tasklink

import (
	"bufio"
	"context"
	"errors"
	"net"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"forage/internal/net/pace"
	"forage/internal/streams"
	"forage/internal/wire"
)

const (
	streamsProtocol = "/forage/streams/1"
	// maxStreams bounds those that one site may have open to this one, so that enough remain for its other business.
	maxStreams = 384
)

// laneOf keeps a terminal's keystrokes from waiting behind a port's bulk.
func laneOf(opening *streams.Opening) pace.Lane {
	if opening.Attach || opening.Terminal != nil {
		return pace.Terminals
	}
	return pace.Ports
}

// Open sends an opening to the other site of an attempt. That site's verdict is the first that comes on the connection.
func (l *Links) Open(ctx context.Context, site peer.ID, opening *streams.Opening) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	stream, err := l.Mesh.NewStream(ctx, site, streamsProtocol)
	if errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) {
		return nil, streams.Refuse("the site has an older Forage, which has no way into its tasks")
	} else if err != nil {
		return nil, err
	}
	c := newResettingConn(pace.New(stream, laneOf(opening)), l.Mesh.Hold(site))
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if err := wire.Write(c, opening); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (l *Links) serveStream(stream network.Stream) {
	site, paced := l.Mesh.Remote(stream), pace.New(stream, pace.Ports)
	c := newResettingConn(paced, l.Mesh.Hold(site))
	defer c.Close()
	defer l.streams.Add(site, -1)
	isTooMany := l.streams.Add(site, 1) > maxStreams
	_ = stream.SetDeadline(time.Now().Add(Patience))
	r := bufio.NewReader(c)
	opening, err := wire.Read[streams.Opening](r, streams.MaxOpeningBytes)
	if err != nil {
		_ = stream.Reset()
		return
	}
	paced.Lane = laneOf(&opening)
	if isTooMany {
		_ = streams.Answer(c, streams.Refuse("the two sites have %d connections and commands open, which is the limit", maxStreams))
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, Patience)
	defer cancel()
	onward, err := l.Lead(ctx, site, &opening)
	if err != nil {
		_ = streams.Answer(c, err)
		return
	}
	_ = stream.SetDeadline(time.Time{})
	wire.Splice(wire.Rest(c, r), onward)
}
