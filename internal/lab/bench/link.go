package bench

import (
	"bytes"
	"net"
	"time"
)

// delayLink forwards each connection to an address, and delays the bytes in both directions. It returns when the
// listener is closed.
func delayLink(listener net.Listener, to string, delay time.Duration) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", to)
		if err != nil {
			near.Close()
			continue
		}
		go delayCopy(near, far, delay)
		go delayCopy(far, near, delay)
	}
}

func delayCopy(to, from net.Conn, delay time.Duration) {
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
		pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
