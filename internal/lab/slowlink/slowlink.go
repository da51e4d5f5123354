// Package slowlink stands in for a long, narrow or unreliable way between two sites on one machine.
package slowlink

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

// Link is a proxy on loopback that delays the bytes in both directions, and counts them.
type Link struct {
	net.Listener
	// BytesPerSecond, if set, limits each direction of a connection, behind a queue that drops nothing.
	BytesPerSecond int64
	// BreakAfter, if set, ends a connection when so many bytes have crossed it in one direction. Set both before Forward.
	BreakAfter int64

	roundTrip             time.Duration
	carried, longestQueue atomic.Int64
}

// Listen returns a link that leads nowhere yet. It must be closed.
func Listen(roundTrip time.Duration) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &Link{Listener: listener, roundTrip: roundTrip}, err
}

// Carried returns the bytes that have crossed so far, in both directions together.
func (l *Link) Carried() int64 { return l.carried.Load() }

// LongestQueue returns the most bytes that have been on their way at one time in one direction of a connection.
func (l *Link) LongestQueue() int64 { return l.longestQueue.Load() }

// Forward leads each connection to an address. It returns when the link is closed.
func (l *Link) Forward(to string) {
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", to)
		if err != nil {
			near.Close()
			continue
		}
		go l.delayCopy(near, far)
		go l.delayCopy(far, near)
	}
}

func (l *Link) delayCopy(to, from net.Conn) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	var delivered atomic.Int64
	go func() {
		defer to.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The goroutine that reads from this connection notices if it has closed.
			delivered.Add(int64(len(p.data)))
		}
	}()
	defer close(pieces)
	buffer := make([]byte, 64<<10)
	var taken int64
	var busyUntil time.Time
	for l.BreakAfter == 0 || taken < l.BreakAfter {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.carried.Add(int64(n))
		taken += int64(n)
		l.noteQueue(taken - delivered.Load())
		busyUntil = time.Now().Add(max(time.Until(busyUntil), 0))
		if l.BytesPerSecond > 0 {
			busyUntil = busyUntil.Add(time.Duration(n) * time.Second / time.Duration(l.BytesPerSecond))
		}
		pieces <- piece{bytes.Clone(buffer[:n]), busyUntil.Add(l.roundTrip / 2)}
	}
}

func (l *Link) noteQueue(bytes int64) {
	for longest := l.longestQueue.Load(); bytes > longest && !l.longestQueue.CompareAndSwap(longest, bytes); {
		longest = l.longestQueue.Load()
	}
}
