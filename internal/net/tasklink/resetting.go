package tasklink

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"forage/internal/net/pace"
)

// resettingConn closes as TCP does: bytes that arrive afterwards reset it. A plain stream drops them in silence, so an end
// that has stopped reading would never learn that the other has gone.
type resettingConn struct {
	conn
	paced    *pace.Stream
	isClosed atomic.Bool
	reading  sync.Mutex
}

func newResettingConn(paced *pace.Stream, release func()) *resettingConn {
	return &resettingConn{conn: conn{Stream: paced, release: release}, paced: paced}
}

func (c *resettingConn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.isClosed.Load() {
		return 0, net.ErrClosed
	}
	return c.Stream.Read(p)
}

func (c *resettingConn) Close() error {
	if c.isClosed.Swap(true) {
		return nil
	}
	_ = c.SetReadDeadline(time.Now()) // this ends a Read that waits
	err := c.paced.StopWriting()
	go c.linger()
	return err
}

// linger waits a while for the other end to close too.
func (c *resettingConn) linger() {
	c.reading.Lock()
	_ = c.SetReadDeadline(time.Now().Add(Patience))
	c.reading.Unlock()
	if n, _ := c.Stream.Read(make([]byte, 1)); n > 0 {
		_ = c.Reset()
	}
	_ = c.conn.Close()
}
