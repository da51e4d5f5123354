package tasklink

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"forage/internal/net/mesh"
	"forage/internal/net/pace"
	"forage/internal/streams"
	"forage/internal/wire"
)

const visitsProtocol = "/forage/visits/1"

// ErrKeepsNoJobs is the error of a visit to a site from before there were kept jobs.
var ErrKeepsNoJobs = errors.New("it has an older Forage, which keeps no jobs for other sites")

// Visits are like calls, but come from a user of another site and not from a task. They lead to the API of the site that keeps
// that user's jobs.
type Visits struct {
	mesh *mesh.Mesh
	open streams.Counts[peer.ID]
}

// NewVisits returns the means to visit other sites. None can visit this one before Serve.
func NewVisits(m *mesh.Mesh) *Visits { return &Visits{mesh: m} }

// Dial returns a connection to another site's API, for a user of this one.
func (v *Visits) Dial(ctx context.Context, keeper peer.ID, user string) (net.Conn, error) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := v.mesh.NewStream(ctx, keeper, visitsProtocol)
	if errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) {
		return nil, ErrKeepsNoJobs
	} else if err != nil {
		return nil, err
	}
	c := &conn{Stream: pace.New(stream, pace.Calls), release: v.mesh.Hold(keeper)}
	if err := wire.Write(c, user); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Serve hands each visit to accept, which must close it in the end. The user's name is only the visiting site's word.
func (v *Visits) Serve(accept func(origin peer.ID, user string, conn net.Conn)) {
	v.mesh.Host().SetStreamHandler(visitsProtocol, func(stream network.Stream) {
		origin := v.mesh.Remote(stream)
		c := &conn{Stream: pace.New(stream, pace.Calls), release: sync.OnceFunc(func() { v.open.Add(origin, -1) })}
		isTooMany := v.open.Add(origin, 1) > maxCalls
		_ = stream.SetDeadline(time.Now().Add(Patience))
		r := bufio.NewReader(c)
		user, err := wire.Read[string](r, openingBytes)
		if err != nil || isTooMany {
			_ = c.Close()
			return
		}
		_ = stream.SetDeadline(time.Time{})
		accept(origin, user, wire.Rest(c, r))
	})
}
