package streams

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

func connectedPair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err == nil {
		far, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

// A gang starts again if a stream breaks, so a program's own fault must not look like that.
func TestOnlyALostStreamCountsAsABreak(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(first, second, stream *net.TCPConn)
		isBreak bool
	}{
		"both close": {end: func(first, second, _ *net.TCPConn) { _, _ = first.Close(), second.Close() }},
		"one resets": {end: func(first, second, _ *net.TCPConn) {
			_, _ = first.SetLinger(0), first.Close()
			if _, err := io.ReadAll(second); err == nil {
				t.Error("a reset arrives as an orderly end")
			}
		}},
		"one closes, and the other writes on": {end: func(first, second, _ *net.TCPConn) {
			for err := first.Close(); err == nil; {
				_, err = second.Write(make([]byte, 1000))
			}
		}},
		"one answers an upload early": {end: func(first, second, _ *net.TCPConn) {
			go func() { _, _ = second.Write(make([]byte, 8<<20)) }()
			_, _ = first.Read(make([]byte, 1))
			_, _ = first.Write([]byte("too large"))
			_ = first.Close()
			if answer, _ := io.ReadAll(second); string(answer) != "too large" {
				t.Errorf("the answer arrives as %q", answer)
			}
			_ = second.Close()
		}},
		"the stream is lost": {end: func(_, _, stream *net.TCPConn) { _ = stream.Close() }, isBreak: true},
	} {
		first, firstPort := connectedPair(t)
		second, secondPort := connectedPair(t)
		here, there := connectedPair(t)
		var hasBroken atomic.Bool
		var ends sync.WaitGroup
		for stream, port := range map[*Conn]*net.TCPConn{NewConn(here): firstPort, NewConn(there): secondPort} {
			stream.OnBreak = func() { hasBroken.Store(true) }
			ends.Go(func() { stream.CarryPort(t.Context(), port) })
		}
		c.end(first, second, here)
		ends.Wait()
		if hasBroken.Load() != c.isBreak {
			t.Errorf("%s: it counts as a break: %v", name, !c.isBreak)
		}
	}
}
