package streams

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// CarryPort carries one TCP connection over the stream, with half-closes, until both directions have ended. It then closes both.
// If the stream breaks, the connection is reset, so that its program does not take half of the bytes for all.
func (c *Conn) CarryPort(ctx context.Context, local *net.TCPConn) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	defer c.Close()
	defer local.Close()
	keep := context.AfterFunc(ctx, func() {
		_ = local.SetLinger(0)
		_, _ = local.Close(), c.Close()
	})
	defer keep()
	p := &carriedPort{stream: c, local: local, aborted: ctx.Done(), abort: abort, sent: make(chan struct{})}
	go c.KeepBeating(ctx, p.broken)
	var directions sync.WaitGroup
	directions.Go(p.send)
	directions.Add(1)
	go p.receive(sync.OnceFunc(directions.Done))
	directions.Wait()
	if p.isReset.Load() { // the other end hangs up once it has read the Reset, which closing here could discard
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		_ = local.SetLinger(0)
	}
}

// carriedPort is one call of CarryPort.
type carriedPort struct {
	stream  *Conn
	local   *net.TCPConn
	aborted <-chan struct{}
	abort   func()
	// sent is closed once all that the local program wrote has been sent.
	sent chan struct{}
	// isReset says that the local program has reset the connection.
	isReset atomic.Bool
}

func (p *carriedPort) isAborted() bool {
	select {
	case <-p.aborted:
		return true
	default:
		return false
	}
}

func (p *carriedPort) broken() {
	if !p.isAborted() && !p.isReset.Load() && p.stream.OnBreak != nil {
		p.stream.OnBreak()
	}
	p.abort()
}

// reset tells the other end that the local connection has failed. What the program wrote before goes first, as when a server
// refuses an upload and hangs up.
func (p *carriedPort) reset() {
	if p.isAborted() || p.isReset.Swap(true) {
		return
	}
	go func() {
		<-p.sent
		if p.stream.Send(Reset, nil) != nil {
			p.abort()
		}
	}()
}

func (p *carriedPort) send() {
	defer close(p.sent)
	reader := &watchedReader{Reader: p.local}
	if err := p.stream.SendFrom(Data, reader); reader.hasFailed || err == nil && p.isReset.Load() {
		p.reset()
	} else if err != nil || p.stream.Send(End, nil) != nil {
		p.broken()
	}
}

// receive calls ended once no more data will come. It reads on after that, since a Reset can follow an End.
func (p *carriedPort) receive(ended func()) {
	defer ended()
	for hasEnded := false; ; {
		switch kind, data, err := p.stream.Receive(); {
		case err != nil:
			if !hasEnded || p.isReset.Load() {
				p.broken()
			}
			return
		case kind == Reset:
			p.abort()
			return
		case kind == End:
			_, hasEnded = p.local.CloseWrite(), true
			ended()
		case kind == Data && !p.isReset.Load():
			if _, err := p.local.Write(data); err != nil {
				p.reset()
			}
		}
	}
}

// watchedReader tells a failure of the reader from one of whatever its bytes are written to.
type watchedReader struct {
	io.Reader
	hasFailed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.hasFailed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}
