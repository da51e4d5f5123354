package pace

import (
	"context"
	"errors"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"forage/internal/clock"
)

const (
	// stuckAfter ends a Steady stream's read when none of the connection's streams has read a segment for so long.
	stuckAfter = 30 * time.Second
	// streamPatience ends a Steady stream's read or write however busy the others are.
	streamPatience = 10 * time.Minute
)

// ErrStuck ends a Steady stream that makes no progress.
var ErrStuck = errors.New("nothing has crossed the link for too long")

// Stream is a stream whose writes wait for their turn on the connection.
type Stream struct {
	network.Stream
	// Lane may be changed between writes.
	Lane Lane

	conn   *conn
	steady bool
	// ctx ends the wait for a turn.
	ctx context.Context
	end context.CancelCauseFunc
}

// New paces a stream, which may be silent for any time. Its connection must come from a Muxer.
func New(stream network.Stream, lane Lane) *Stream {
	s := &Stream{Stream: stream, Lane: lane}
	if !stream.Conn().As(&s.conn) {
		panic("a connection was not made by pace.Muxer")
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s
}

// Steady is like New, but a read or a write that is stuck fails. One that is merely slow may take any time.
func Steady(stream network.Stream, lane Lane) *Stream {
	s := New(stream, lane)
	s.steady = true
	return s
}

// Portion returns about how many bytes the link is known to deliver within half a second.
func (s *Stream) Portion() int {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return int(2 * s.conn.window.size)
}

func (s *Stream) Read(p []byte) (int, error) {
	if s.steady {
		defer s.watchRead()()
	}
	n, err := s.Stream.Read(p)
	if n >= leastSegment { // a few short answers are no reason for this stream's silence
		s.conn.moved.set()
	}
	if err != nil && errors.Is(context.Cause(s.ctx), ErrStuck) {
		err = ErrStuck
	}
	return n, err
}

// watchRead resets the stream if a read is stuck. While other streams move, this one's bytes may be queued behind theirs.
// A deadline could not be extended like that, because libp2p gives up a new stream whose first read has timed out.
func (s *Stream) watchRead() (stop func()) {
	began := time.Now()
	reading, done := context.WithCancel(context.Background())
	first := time.AfterFunc(stuckAfter, func() {
		for {
			left := min(stuckAfter-s.conn.moved.age(), streamPatience-time.Since(began))
			if left <= 0 {
				s.end(ErrStuck)
				_ = s.Stream.Reset()
				return
			} else if !clock.Sleep(reading, left) {
				return
			}
		}
	})
	return func() {
		first.Stop()
		done()
	}
}

func (s *Stream) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := s.conn.reserve(s.ctx, s.Lane, len(p)-written)
		if err != nil {
			return written, err
		}
		if s.steady {
			// A reader that is held to its site's bandwidth makes room only after 128 KiB, so this wait can be long.
			_ = s.SetWriteDeadline(time.Now().Add(streamPatience))
		}
		n, err = s.Stream.Write(p[written : written+n])
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close also ends a write that waits for its turn.
func (s *Stream) Close() error {
	s.end(network.ErrReset)
	return s.Stream.Close()
}

// StopWriting is Close for the writing half alone.
func (s *Stream) StopWriting() error {
	s.end(network.ErrReset)
	return s.CloseWrite()
}

// Reset also ends a write that waits for its turn.
func (s *Stream) Reset() error {
	s.end(network.ErrReset)
	return s.Stream.Reset()
}
