package wire

import (
	"bufio"
	"io"
	"net"
)

// Rest returns a connection for the plain bytes that follow its frames, starting with those that r has read ahead.
func Rest(conn net.Conn, r *bufio.Reader) net.Conn { return rest{conn, r} }

type rest struct {
	net.Conn
	r *bufio.Reader
}

func (c rest) Read(p []byte) (int, error) { return c.r.Read(p) }

// spliceBytes has room for the largest frame of a stream to a task, so that each is passed on in one write.
const spliceBytes = 65 << 10

// Splice copies bytes both ways, until either side closes or can no longer be written to. It then closes both. A failed write
// is the only sign of a side that has gone while the other reads nothing.
func Splice(a, b io.ReadWriteCloser) { splice(a, b, false) }

// SpliceCalls is Splice for requests and their answers. A side that has only stopped reading does not end the copy, since its
// answer may still be on its way.
func SpliceCalls(a, b io.ReadWriteCloser) { splice(a, b, true) }

func splice(a, b io.ReadWriteCloser, outlastsFailedWrite bool) {
	ended := make(chan struct{})
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, spliceBytes))
		if outlastsFailedWrite {
			_, _ = io.Copy(io.Discard, from)
		}
		ended <- struct{}{}
	}
	go relay(a, b)
	go relay(b, a)
	<-ended
	_, _ = a.Close(), b.Close()
	<-ended
}
