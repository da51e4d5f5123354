package running

import (
	"context"
	"errors"
	"net"
	"time"

	"forage/internal/clock"
	"forage/internal/streams"
	"forage/internal/wire"
	"forage/scheduling"
)

// listenPatience is how long a connection waits for the other task of a gang to listen. The caller's connect has succeeded by
// then, so it would not try again by itself.
const listenPatience = 2 * time.Minute

// relayToPeer carries a connection from one task of a gang to another. The home is in the middle, because it can reach every
// lender of its tasks, even where those cannot reach each other.
func (t *Tasks) relayToPeer(ctx context.Context, from net.Conn, find func(context.Context) (*streams.Peer, error)) {
	defer from.Close()
	defer context.AfterFunc(ctx, func() { _ = from.Close() })()
	to, err := t.awaitPeer(ctx, find)
	_ = streams.Answer(from, err) // the first frame then fails too
	if err == nil {
		wire.Splice(from, to)
	}
}

func (t *Tasks) awaitPeer(ctx context.Context, find func(context.Context) (*streams.Peer, error)) (net.Conn, error) {
	backoff := clock.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for deadline := time.Now().Add(listenPatience); ; {
		other, err := find(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := t.Open(ctx, scheduling.SiteID(other.Lender), &other.Opening)
		verdict, refused := errors.AsType[*streams.Verdict](err)
		if !refused || !verdict.NotListening && !verdict.NotRunning || time.Now().After(deadline) || !backoff.Sleep(ctx) {
			return conn, err
		}
	}
}
