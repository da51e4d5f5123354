package mount

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"

	"forage/internal/clock"
	"forage/internal/wire"
)

const (
	// maxRequestBytes allows MaxSpans with paths of ordinary lengths. Bundles keeps within it.
	maxRequestBytes = 2 << 20
	// maxServed bounds the requests of one connection that are in hand. Further ones wait in the connection.
	maxServed = 512
)

// Remote is a Source at the other end of a connection. It dials when it has a request and no connection.
type Remote struct {
	dial func(context.Context) (io.ReadWriteCloser, error)
	// turn is a lock that a waiting caller can give up. It guards current and closed.
	turn    chan struct{}
	current *connection
	closed  bool
}

// NewRemote returns a Remote that has not dialled yet. The connection that dial returns must outlast its context.
func NewRemote(dial func(context.Context) (io.ReadWriteCloser, error)) *Remote {
	return &Remote{dial: dial, turn: make(chan struct{}, 1)}
}

// Ask implements Source. It fails if the connection breaks, and the next call dials again.
func (r *Remote) Ask(ctx context.Context, request Request) (Reply, error) {
	c, err := r.connect(ctx)
	if err != nil {
		return Reply{}, err
	}
	return c.ask(ctx, request)
}

func (r *Remote) connect(ctx context.Context) (*connection, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if r.closed {
		return nil, errHungUp
	}
	if r.current == nil || r.current.ctx.Err() != nil {
		conn, err := r.dial(ctx)
		if err != nil {
			return nil, err
		}
		r.current = newConnection(conn)
	}
	return r.current, nil
}

// Close hangs up for good.
func (r *Remote) Close() {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.closed = true
	if r.current != nil {
		r.current.hangUp()
	}
}

var errHungUp = errors.New("the connection to the job's home broke")

// connection matches the replies of one connection with the requests that wait for them.
type connection struct {
	ctx      context.Context
	hangUp   context.CancelFunc
	requests chan Request

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan Reply
}

func newConnection(conn io.ReadWriteCloser) *connection {
	c := &connection{requests: make(chan Request), waiting: map[uint64]chan Reply{}}
	c.ctx, c.hangUp = context.WithCancel(context.Background())
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	go c.send(conn)
	go c.receive(bufio.NewReader(conn))
	return c
}

func (c *connection) send(to io.Writer) {
	defer c.hangUp()
	for {
		select {
		case request := <-c.requests:
			if wire.Write(to, request) != nil {
				return
			}
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *connection) receive(from *bufio.Reader) {
	defer c.hangUp()
	for {
		reply, err := wire.Read[Reply](from, wire.MaxFrame)
		if err != nil {
			return
		}
		if answer := c.forget(reply.Number); answer != nil {
			answer <- reply
		}
	}
}

func (c *connection) forget(number uint64) chan Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[number]
	delete(c.waiting, number)
	return answer
}

func (c *connection) ask(ctx context.Context, request Request) (Reply, error) {
	answer := make(chan Reply, 1)
	c.mu.Lock()
	c.last++
	request.Number, c.waiting[c.last] = c.last, answer
	c.mu.Unlock()
	defer c.forget(request.Number)
	for toSend := c.requests; ; {
		select {
		case toSend <- request:
			toSend = nil
		case reply := <-answer:
			if reply.Fault != nil {
				return Reply{}, reply.Fault
			}
			return reply, nil
		case <-c.ctx.Done():
			return Reply{}, errHungUp
		case <-ctx.Done():
			return Reply{}, context.Cause(ctx)
		}
	}
}

// Admit waits until a request may be answered, and returns the function to call once its reply has been sent. That bounds
// the replies which are in memory.
type Admit func(context.Context, *Request) (done func())

// Serve answers the requests of a connection until it breaks or ctx ends. The function admit may be nil.
func Serve(ctx context.Context, from *bufio.Reader, to io.WriteCloser, source Source, admit Admit) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = to.Close() })
	var writing sync.Mutex
	answer := func(request Request) {
		if admit != nil {
			defer admit(ctx, &request)()
		}
		reply, err := source.Ask(ctx, request)
		if err != nil {
			reply = Reply{Fault: &Fault{KindOf(err), err.Error()}}
		}
		reply.Number = request.Number
		writing.Lock()
		defer writing.Unlock()
		if err = wire.Write(to, reply); errors.Is(err, wire.ErrTooLarge) {
			err = wire.Write(to, Reply{Number: request.Number, Fault: &Fault{Broken, "a mount has too many files to list"}})
		}
		if err != nil {
			hangUp()
		}
	}
	for inHand := make(chan struct{}, maxServed); ; {
		request, err := wire.Read[Request](from, maxRequestBytes)
		if err != nil {
			return
		}
		select {
		case inHand <- struct{}{}:
		case <-ctx.Done():
			return
		}
		go func() {
			answer(request)
			<-inHand
		}()
	}
}

// Patient returns a Source that asks again for as long as the home is away.
func Patient(source Source, backoff clock.Backoff) Source {
	return SourceFunc(func(ctx context.Context, request Request) (Reply, error) {
		for pauses := backoff; ; {
			reply, err := source.Ask(ctx, request)
			if KindOf(err) != Away {
				return reply, err
			} else if !pauses.Sleep(ctx) {
				return Reply{}, context.Cause(ctx)
			}
		}
	})
}
