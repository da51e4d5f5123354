package pace

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	goyamux "github.com/libp2p/go-yamux/v5"

	"forage/internal/clock"
)

const (
	// pendingPatience is how long a segment that was given room may take to reach an idle connection. After that it must be
	// waiting for its own stream's reader, and its room goes to others.
	pendingPatience = 20 * time.Millisecond

	// A connection is pinged after silence, and closed if nothing at all arrives within pingPatience.
	silence, pingPatience = 15 * time.Second, 10 * time.Second
	// maxBacklog closes a connection whose bytes take that long to arrive, as when a fast link has turned slow. That empties
	// its queues, and transfers resume on the next.
	maxBacklog = 2 * time.Minute
)

// Muxer is yamux, with connections whose streams can be paced.
type Muxer struct{ Yamux yamux.Transport }

// NewConn implements network.Multiplexer.
func (m Muxer) NewConn(secure net.Conn, isServer bool, scope network.PeerScope) (network.MuxedConn, error) {
	// Yamux would close a connection whose ping or write is slow, even while bytes arrive.
	m.Yamux.EnableKeepAlive, m.Yamux.ConnectionWriteTimeout = false, maxBacklog
	c := &conn{Conn: secure, turns: NewTurns(), changed: clock.NewWakeup(), window: window{size: firstWindow}}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.heard.set()
	c.moved.set()
	muxed, err := m.Yamux.NewConn(c, isServer, scope)
	if err != nil {
		return nil, err
	}
	var session *goyamux.Session
	muxed.As(&session)
	go c.watch(session)
	return muxedConn{muxed, c}, nil
}

// muxedConn lets a stream find its conn.
type muxedConn struct {
	network.MuxedConn
	conn *conn
}

func (m muxedConn) As(target any) bool {
	if found, ok := target.(**conn); ok {
		*found = m.conn
		return true
	}
	return m.MuxedConn.As(target)
}

// conn lies between yamux and the secure connection. Yamux reads on one goroutine and writes on another.
type conn struct {
	net.Conn
	// ctx ends when the connection closes.
	ctx context.Context
	end context.CancelCauseFunc

	scanner scanner
	// heard is when anything last arrived, and moved is when a Stream last read a segment.
	heard, moved moment

	turns *Turns
	// changed wakes the stream whose turn it is.
	changed clock.Wakeup

	mu     sync.Mutex
	window window
	// pending bytes have been given room, and have not been written yet.
	pending int64
	// busyAt is when a segment was last given room or written, and writing says that a write is under way.
	busyAt  time.Time
	writing bool
	// jumped counts the bytes of Messages that have gone without a turn since the last turn.
	jumped int
}

// moment is a time that any goroutine may set.
type moment struct{ sinceStart atomic.Int64 }

func (m *moment) set()               { m.sinceStart.Store(int64(time.Since(start))) }
func (m *moment) age() time.Duration { return time.Since(start) - time.Duration(m.sinceStart.Load()) }

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.heard.set()
	c.scanner.scan(p[:n], c.arrived)
	return n, err
}

func (c *conn) arrived(h *header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch stamp, isAnswer, isMark := h.mark(); {
	case !isMark:
		c.window.back.received += h.dataBytes()
	case isAnswer:
		c.window.confirm(time.Now(), stamp)
		c.changed.Wake()
	default:
		c.window.back.marked(time.Now(), stamp)
	}
}

// Write sends one frame, which is how yamux calls it, and a mark after that if one is due.
func (c *conn) Write(frame []byte) (int, error) {
	out := frame
	c.mu.Lock()
	// Another stream's frame may be taken for a pending segment. That only moves a mark ahead by a few bytes.
	if paced := min(int64(len(frame)-headerBytes), c.pending); paced > 0 {
		c.pending -= paced
		if stamp, due := c.window.wrote(time.Now(), paced); due {
			out = slices.Concat(frame, markFrame(stamp))
		}
	}
	c.writing = true
	c.mu.Unlock()

	n, err := c.Conn.Write(out)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing = false
	if len(frame) > headerBytes {
		c.busyAt = time.Now()
	}
	c.changed.Wake()
	return min(n, len(frame)), err
}

func (c *conn) Close() error {
	c.end(network.ErrReset)
	return c.Conn.Close()
}

// reserve waits until a stream may write, and returns how many of the bytes that it wants to.
func (c *conn) reserve(ctx context.Context, lane Lane, wanted int) (allowed int, err error) {
	if lane == Messages && c.jump(wanted) {
		return wanted, nil
	}
	err = c.turns.Do(ctx, lane, func() error {
		for {
			var again <-chan time.Time
			var isPending bool
			allowed, isPending = c.takeRoom(wanted)
			if allowed > 0 {
				return nil
			} else if isPending {
				again = time.After(pendingPatience)
			}
			select {
			case <-c.changed:
			case <-again:
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-c.ctx.Done():
				return context.Cause(c.ctx)
			}
		}
	})
	return allowed, err
}

// jump lets one segment of messages pass between two turns. More would let a flood of messages starve the other lanes.
func (c *conn) jump(bytes int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.jumped+bytes > c.window.segment() {
		return false
	}
	c.jumped, c.pending, c.busyAt = c.jumped+bytes, c.pending+int64(bytes), time.Now()
	return true
}

// takeRoom returns 0 if the window is full, and then whether some of its room is pending.
func (c *conn) takeRoom(wanted int) (allowed int, isPending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing && time.Since(c.busyAt) >= pendingPatience {
		c.pending = 0
	}
	if !c.window.hasRoom(c.pending) {
		return 0, c.pending > 0
	}
	allowed = min(wanted, c.window.segment())
	c.jumped, c.pending, c.busyAt = 0, c.pending+int64(allowed), time.Now()
	return allowed, false
}

// watch closes the connection when it is dead. Any byte that arrives is a sign of life, since an answer to a ping may
// be queued behind the other site's data.
func (c *conn) watch(session *goyamux.Session) {
	defer session.Close()
	for clock.Sleep(c.ctx, silence-c.heard.age()) && !c.backlogged() {
		if c.heard.age() < silence {
			continue
		}
		pinged := time.Now()
		go func() { _, _ = session.Ping() }()
		if !clock.Sleep(c.ctx, pingPatience) || c.heard.age() > time.Since(pinged) {
			return
		}
	}
}

func (c *conn) backlogged() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.window.oldestMark(time.Now()) > maxBacklog
}
