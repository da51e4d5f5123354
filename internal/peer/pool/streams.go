package pool

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"

	"forage/internal/streams"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
)

// awaitedStream is an Open that a worker has yet to answer by dialling.
type awaitedStream struct {
	worker string
	dialed chan net.Conn
}

// Open has an attempt's worker open a stream. The worker's verdict is the first that comes on the connection.
func (p *Pool) Open(ctx context.Context, opening *streams.Opening) (net.Conn, error) {
	p.mu.Lock()
	a := p.attempts[opening.Attempt]
	if a == nil || a.worker.link == nil || !a.worker.knowsStreams {
		defer p.mu.Unlock()
		return nil, whyNoStream(a)
	}
	p.lastRead++
	number, l, awaited := p.lastRead, a.worker.link, awaitedStream{a.worker.id, make(chan net.Conn, 1)}
	p.streams[number] = awaited
	l.send(workerwire.Order{Open: &workerwire.Open{Number: number, Opening: *opening}})
	p.mu.Unlock()

	select {
	case conn := <-awaited.dialed:
		return conn, nil
	case <-ctx.Done():
	case <-l.lost:
	}
	if _, isFirst := p.takeAwaited(number, awaited.worker); !isFirst {
		return <-awaited.dialed, nil
	}
	return nil, errors.New("the task's worker does not answer; try again shortly")
}

func whyNoStream(a *attempt) error {
	switch {
	case a == nil:
		return streams.NotRunning
	case a.worker.link == nil:
		return ErrWorkerDown
	}
	return streams.Refuse("the task was started by an older Forage, which has no way into it")
}

func (p *Pool) takeAwaited(number uint64, worker string) (awaitedStream, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	awaited, found := p.streams[number]
	if !found || awaited.worker != worker {
		return awaited, false
	}
	delete(p.streams, number)
	return awaited, true
}

// serveOpened hands a worker's connection to the Open that waits for it, and returns when that is closed.
func (p *Pool) serveOpened(conn net.Conn, r *bufio.Reader, worker string, number uint64) {
	if awaited, found := p.takeAwaited(number, worker); found {
		closed := make(chan struct{})
		awaited.dialed <- &lentConn{wire.Rest(conn, r), sync.OnceFunc(func() { close(closed) })}
		select {
		case <-closed:
		case <-p.ctx.Done():
		}
	}
}

// lentConn tells serveOpened when it is closed, so that the stream counts against its quota until then.
type lentConn struct {
	net.Conn
	giveBack func()
}

func (c *lentConn) Close() error {
	defer c.giveBack()
	return c.Conn.Close()
}

// serveReach leads one of a task's connections to its home, whose verdict is the reply.
func (p *Pool) serveReach(conn net.Conn, r *bufio.Reader, worker string, port *workerwire.HomePort) {
	if _, own := p.attemptOf(worker, port.Attempt); !own || p.opts.ReachHome == nil {
		return
	}
	home, err := p.opts.ReachHome(p.ctx, port)
	if err != nil {
		_ = streams.Answer(conn, err)
		return
	}
	wire.Splice(wire.Rest(conn, r), home)
}
