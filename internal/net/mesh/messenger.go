package mesh

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"forage/internal/net/pace"
	"forage/internal/wire"
)

const readBuffer = 32 << 10

var errQueueFull = errors.New("the site has stopped reading")

// Messenger carries one-way messages between members, in order, over one stream for each site and
// direction. Messages may be lost; OnConnect or OnDisconnect then follows.
type Messenger[T any] struct {
	mesh     *Mesh
	protocol protocol.ID
	receive  func(from peer.ID, batch []T)

	// onUnsendable is nil unless OnUnsendable was called.
	onUnsendable func(to peer.ID, message T, err error)

	mu       sync.Mutex
	outgoing map[peer.ID]*outgoing[T]
	incoming map[peer.ID]*incoming
}

// outgoing is the queue of messages for one site. It lasts as long as one stream.
type outgoing[T any] struct {
	queue *queue[T]
	stop  context.CancelCauseFunc
}

// incoming is the stream on which a site's messages arrive. done is closed when its last batch has been handled.
type incoming struct {
	stream network.Stream
	done   chan struct{}
}

// NewMessenger serves a protocol such as "/forage/messages/1". Call it before Start. receive gets
// all the messages that have already arrived from a site, and owns the batch. Calls for one site
// never overlap, and a call that blocks slows only that site.
func NewMessenger[T any](m *Mesh, id protocol.ID, receive func(from peer.ID, batch []T)) *Messenger[T] {
	messenger := &Messenger[T]{
		mesh:     m,
		protocol: id,
		receive:  receive,
		outgoing: make(map[peer.ID]*outgoing[T]),
		incoming: make(map[peer.ID]*incoming),
	}
	m.Host().SetStreamHandler(id, messenger.serve)
	return messenger
}

// OnUnsendable sets a function that hears of each message that is too large to send. Only that message is
// dropped, and neither OnConnect nor OnDisconnect follows. Each message has a frame of its own, so messages are
// never too large together. Call OnUnsendable before the first Send.
//
// The function runs on the goroutine that writes to the site. It may call Send, and while it blocks, the site's
// other messages wait.
func (g *Messenger[T]) OnUnsendable(f func(to peer.ID, message T, err error)) { g.onUnsendable = f }

// Send queues a message for another site, dialling it if need be, and never blocks. The message is
// encoded later, so it must not be changed afterwards.
func (g *Messenger[T]) Send(to peer.ID, message T) { g.SendRepeatable(to, message, Repeatable{}) }

// SendRepeatable is like Send, but later messages may overtake this one. While the stream that took the first copy lasts,
// the others go only as the link has time to spare, and the newest replaces any that still waits.
func (g *Messenger[T]) SendRepeatable(to peer.ID, message T, r Repeatable) {
	g.mesh.use(to)
	g.mu.Lock()
	defer g.mu.Unlock()
	out := g.outgoing[to]
	if out == nil {
		ctx, stop := context.WithCancelCause(g.mesh.ctx)
		out = &outgoing[T]{queue: newQueue[T](), stop: stop}
		g.outgoing[to] = out
		g.mesh.spawn(func() { g.carry(ctx, to, out) })
	}
	if !out.queue.put(message, r) {
		out.stop(errQueueFull)
	}
}

// Forget says that a site needs no more copies of a Repeatable message.
func (g *Messenger[T]) Forget(to peer.ID, key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if out := g.outgoing[to]; out != nil {
		out.queue.forget(key)
	}
}

// carry sends until the stream fails. It forgets the queue before it reports the loss, so whatever
// is sent in answer goes to a new stream.
func (g *Messenger[T]) carry(ctx context.Context, to peer.ID, out *outgoing[T]) {
	opened, err := g.mesh.NewStream(ctx, to, g.protocol)
	if err == nil {
		stream := pace.New(opened, pace.Messages)
		context.AfterFunc(ctx, func() { _ = stream.Reset() })
		g.mesh.spawn(func() {
			// Nothing comes back, so this returns when the stream breaks, even while it is idle.
			_, err := stream.Read(make([]byte, 1))
			out.stop(err)
		})
		err = out.queue.drain(ctx, stream, func(message T, err error) {
			g.mesh.log.Warn("a message to a site cannot be sent, and was dropped", "site", to, "protocol", g.protocol, "error", err)
			if g.onUnsendable != nil {
				g.onUnsendable(to, message, err)
			}
		})
	}
	out.stop(err)
	g.mu.Lock()
	delete(g.outgoing, to)
	g.mu.Unlock()

	g.logLoss("messages to a site were dropped", to, context.Cause(ctx))
	if opened == nil {
		g.mesh.undelivered(to)
	} else {
		g.mesh.resync(to)
	}
}

func (g *Messenger[T]) serve(stream network.Stream) {
	from := g.mesh.Remote(stream)
	defer g.takeOver(from, stream)()
	err := ErrNotAdmitted
	if l := g.mesh.linkOf(stream.Conn()); l != nil {
		err = l.await(g.mesh.ctx, l.announced)
	}
	reader := bufio.NewReaderSize(stream, readBuffer)
	for err == nil {
		var batch []T
		if batch, err = readBatch[T](reader); len(batch) > 0 {
			g.mesh.use(from)
			g.receive(from, batch)
		}
	}
	_ = stream.Reset()
	g.logLoss("a stream of messages from a site ended", from, err)
	g.mesh.resync(from)
}

// takeOver ends the site's previous stream, so that older messages cannot follow newer ones.
func (g *Messenger[T]) takeOver(from peer.ID, stream network.Stream) (finish func()) {
	in := &incoming{stream: stream, done: make(chan struct{})}
	g.mu.Lock()
	previous := g.incoming[from]
	g.incoming[from] = in
	g.mu.Unlock()
	if previous != nil {
		_ = previous.stream.Reset()
		<-previous.done
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.incoming[from] == in {
			delete(g.incoming, from)
		}
		close(in.done)
	}
}

// logLoss stays quiet about the usual causes, which are a site's restart or absence.
func (g *Messenger[T]) logLoss(what string, id peer.ID, cause error) {
	log := g.mesh.log.Debug
	if errors.Is(cause, wire.ErrTooLarge) || errors.Is(cause, errQueueFull) {
		log = g.mesh.log.Warn
	}
	log(what, "site", id, "protocol", g.protocol, "error", cause)
}

// readBatch waits for one frame, and adds those that need no further wait.
func readBatch[T any](reader *bufio.Reader) ([]T, error) {
	var batch []T
	for len(batch) == 0 || holdsFrame(reader) {
		message, err := wire.Read[T](reader, wire.MaxFrame)
		if err != nil {
			return batch, err
		}
		batch = append(batch, message)
	}
	return batch, nil
}

func holdsFrame(reader *bufio.Reader) bool {
	buffered, _ := reader.Peek(reader.Buffered())
	size, header := binary.Uvarint(buffered)
	return header > 0 && size <= uint64(len(buffered[header:]))
}
