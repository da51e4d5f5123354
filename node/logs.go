package node

import (
	"context"
	"errors"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/transfer"
	"forage/internal/peer/pool"
	"forage/scheduling"
)

// readLog reads the output of one of this site's attempts, wherever it runs.
func (n *node) readLog(ctx context.Context, lender scheduling.SiteID, request transfer.LogRequest) (transfer.LogChunk, error) {
	if lender == n.self {
		return n.serveLog(ctx, n.credentials.ID, request)
	}
	return n.network.transfer.FetchLog(ctx, peerID(lender), request)
}

// serveLog reads the output of an attempt that runs here, for its home alone.
func (n *node) serveLog(ctx context.Context, home peer.ID, request transfer.LogRequest) (chunk transfer.LogChunk, err error) {
	runs, err := n.store.Runs(ctx, siteID(home), request.Attempt)
	if err != nil || !runs {
		return transfer.LogChunk{Ended: true}, err
	}
	chunk.Data, chunk.Ended, err = n.workers.pool.ReadLog(ctx, request.Attempt, request.Stream, request.Offset, request.Wait)
	if errors.Is(err, pool.ErrNotHeld) {
		return transfer.LogChunk{Ended: true}, nil
	}
	return chunk, err
}
