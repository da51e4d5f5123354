// Package transfer moves files and live logs between sites, and gives them only to sites that have a right to them.
//
// A site that has a file is a replica of it. To get a file, Fetch (fetch.go) asks the job's home, then surveys other
// sites (search.go), and downloads from the replica that is likely to be fastest. If that one fails or sends bad bytes,
// it goes on from the same offset at the next. The serving side is in serve.go, and asks Rules who may have what.
//
// A lender has no right of its own to a job's inputs. The home vouches for it with a signed pass (pass.go), which any
// replica honours if it would give the file to that home.
//
// Each request has a stream of its own, and is served on that stream's goroutine. Only one fetch of a file runs at a
// time, and it waits only for files of a like size (turns.go). A search belongs to the goroutine that made it.
package transfer

import (
	"bufio"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/net/mesh"
	"forage/internal/net/pace"
	"forage/internal/wire"
)

const (
	filesProtocol = "/forage/files/1"
	logsProtocol  = "/forage/logs/1"

	requestBytes = 4 << 10
)

// Rules are what the site knows of its files, and of who may have them.
type Rules interface {
	// Vouch returns nil if a lender needs a file for a job of this site whose owner may read it.
	// The owner may be left out.
	Vouch(ctx context.Context, lender peer.ID, owner, cid string) error
	// Admits reports whether a site may have this site's copy. With a user, that one must have a share.
	Admits(ctx context.Context, site peer.ID, user, cid string) (bool, error)
	// Terms returns what this site tells another about its copy of a file.
	Terms(ctx context.Context, site peer.ID, cid string) Terms
	// Release ends the keeping of outputs that were left here for a home.
	Release(ctx context.Context, home peer.ID, cid string) error
	// Providers returns the sites that have announced a file, and closes the channel by the end of ctx.
	Providers(ctx context.Context, cid string) <-chan peer.AddrInfo
	// Measured hears how fast a sizeable file has crossed, in either direction.
	Measured(site peer.ID, bytesPerSecond float64)
}

// Terms are what a site says of a file to one that may have it.
type Terms struct {
	// Listed says that the site has announced its copy.
	Listed bool `cbor:"1,keyasint,omitempty"`
	// KeptFor is how much longer it keeps outputs that were left for the one that asks.
	KeptFor time.Duration `cbor:"2,keyasint,omitempty"`
	// LeftAt are the lenders that keep the file for the site that answers.
	LeftAt []peer.ID `cbor:"3,keyasint,omitempty"`
}

// Options connect transfers to the rest of the peer.
type Options struct {
	Mesh        *mesh.Mesh
	Credentials *identity.Credentials
	Cache       *files.Cache
	Rules       Rules
	// Bandwidth, if set, bounds the bytes of files a second, in each direction.
	Bandwidth int64
	// ReadLog reads the log of an attempt that runs here, if the site that asks is its home.
	ReadLog func(ctx context.Context, home peer.ID, request LogRequest) (LogChunk, error)
	Log     *slog.Logger
}

// Transfer serves other sites, and fetches from them.
type Transfer struct {
	Options
	ctx                context.Context
	incoming, outgoing *limit
	totals             totals
	// fetching lets one fetch of a CID run at a time, so that it crosses once.
	fetching clock.Turns[string]
	sending  atomic.Int64

	// tails are those of the fetches that have failed, by CID.
	tails *lru.Cache[string, tail]

	turns    sync.Map // of *siteTurns, by site
	rates    sync.Map // of the last measured bytes a second, by site
	checking sync.Map // of the CIDs whose copies are being verified
}

// New registers the protocols. Transfers end with ctx.
func New(ctx context.Context, options Options) *Transfer {
	t := &Transfer{Options: options, ctx: ctx, incoming: newLimit(options.Bandwidth), outgoing: newLimit(options.Bandwidth)}
	t.tails, _ = lru.New[string, tail](maxTails) // the size is valid
	t.Mesh.Host().SetStreamHandler(filesProtocol, t.serveFile)
	t.Mesh.Host().SetStreamHandler(logsProtocol, t.serveLog)
	return t
}

func readRequest[T any](stream *pace.Stream) (T, error) {
	return wire.Read[T](bufio.NewReader(stream), requestBytes)
}
