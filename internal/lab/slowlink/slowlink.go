// Package slowlink stands in for a long way between two sites on one machine.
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
	roundTrip time.Duration
	carried   atomic.Int64
}

// Listen returns a link that leads nowhere yet. It must be closed.
func Listen(roundTrip time.Duration) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &Link{Listener: listener, roundTrip: roundTrip}, err
}

// Carried returns the bytes that have crossed so far, in both directions together.
func (l *Link) Carried() int64 { return l.carried.Load() }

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
	go func() {
		defer to.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The goroutine that reads from this connection notices if it has closed.
		}
	}()
	defer close(pieces)
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		l.carried.Add(int64(n))
		pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(l.roundTrip / 2)}
	}
}
