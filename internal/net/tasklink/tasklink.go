// Package tasklink joins a running task and its home when they are at different sites. It has three protocols.
//
// With Ask, the home puts an owner's question (see package questions) to the task's lender, and gets one answer. With
// Call, the lender opens a byte stream to the home's API for a task that has connected to its socket. With Open,
// either site opens a stream of package streams (streams.go). Each of these has a libp2p stream of its own, and is served
// on that stream's goroutine. The package checks only sizes and numbers. The functions in Options decide whether a site has
// any business with an attempt.
//
// Visits (visits.go) have a fourth protocol, which joins a kept job's owner and its home.
package tasklink

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"

	"forage/internal/net/mesh"
	"forage/internal/net/pace"
	"forage/internal/streams"
	"forage/internal/task/questions"
	"forage/internal/wire"
	"forage/job"
)

const (
	questionsProtocol = "/forage/questions/1"
	callsProtocol     = "/forage/calls/1"

	// Patience bounds a worker's answer to a question, and the opening of a call. A slow link may add any time to a question.
	Patience = 30 * time.Second
	// These bound the streams to one site, so that enough remain for its other business.
	maxCalls, maxQuestions      = 256, 64
	questionBytes, openingBytes = questions.MaxPart + 16<<10, 1 << 10
)

// Options connect the links to the rest of the peer. No function may trust the attempt that it is given.
type Options struct {
	Mesh *mesh.Mesh
	// Answer answers a site's question about an attempt that runs here.
	Answer func(ctx context.Context, home peer.ID, question *questions.Question) (questions.Answer, error)
	// Accept takes a connection that a lender has opened for one of this site's tasks, and must close it in the end.
	Accept func(lender peer.ID, attempt job.AttemptID, conn net.Conn)
	// Lead returns a connection towards where another site's stream leads, on which a verdict will come.
	Lead func(ctx context.Context, from peer.ID, opening *streams.Opening) (net.Conn, error)
}

// Links serves other sites, and asks and calls them.
type Links struct {
	Options
	ctx context.Context
	// asking has a *semaphore.Weighted for each lender.
	asking sync.Map

	calls, streams streams.Counts[peer.ID]
}

// New registers the protocols. Questions end with ctx.
func New(ctx context.Context, options Options) *Links {
	l := &Links{Options: options, ctx: ctx}
	l.Mesh.Host().SetStreamHandler(questionsProtocol, l.serveQuestion)
	l.Mesh.Host().SetStreamHandler(callsProtocol, l.serveCall)
	l.Mesh.Host().SetStreamHandler(streamsProtocol, l.serveStream)
	return l
}

type reply struct {
	Answer questions.Answer `cbor:"1,keyasint"`
	Error  string           `cbor:"2,keyasint,omitempty"`
}

// Ask puts a question to the site that runs an attempt of this one.
func (l *Links) Ask(ctx context.Context, lender peer.ID, question *questions.Question) (questions.Answer, error) {
	stored, _ := l.asking.LoadOrStore(lender, semaphore.NewWeighted(maxQuestions))
	turns := stored.(*semaphore.Weighted)
	if err := turns.Acquire(ctx, 1); err != nil {
		return questions.Answer{}, err
	}
	defer turns.Release(1)
	defer l.Mesh.Hold(lender)()
	opened, err := l.Mesh.NewStream(ctx, lender, questionsProtocol)
	if err != nil {
		return questions.Answer{}, err
	}
	stream := pace.Steady(opened, pace.Questions)
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	if err := wire.Write(stream, question); err != nil {
		return questions.Answer{}, err
	}
	r, err := wire.Read[reply](bufio.NewReader(stream), wire.MaxFrame)
	if err == nil && r.Error != "" {
		err = errors.New(r.Error)
	}
	return r.Answer, err
}

func (l *Links) serveQuestion(opened network.Stream) {
	stream := pace.Steady(opened, pace.Questions)
	defer stream.Close()
	question, err := wire.Read[questions.Question](bufio.NewReader(stream), questionBytes)
	if err != nil {
		_ = stream.Reset() // closing alone would leave the sender of a question that is too large waiting to write
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, Patience)
	defer cancel()
	var r reply
	if r.Answer, err = l.Answer(ctx, l.Mesh.Remote(stream), &question); err != nil {
		r.Error = err.Error()
	}
	// A home of an earlier version gives a whole question only 30 s. Any home asks again for the rest of a file.
	r.Answer.Data = r.Answer.Data[:min(len(r.Answer.Data), stream.Portion())]
	_ = wire.Write(stream, r)
}

// Call returns a connection to the API of an attempt's home, once that has taken it.
func (l *Links) Call(ctx context.Context, home peer.ID, attempt job.AttemptID) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	stream, err := l.Mesh.NewStream(ctx, home, callsProtocol)
	if err != nil {
		return nil, err
	}
	c := &conn{Stream: pace.New(stream, pace.Calls), release: l.Mesh.Hold(home)}
	keep := context.AfterFunc(ctx, func() { _ = stream.Reset() })
	defer keep()
	r := bufio.NewReader(stream)
	if err = wire.Write(stream, attempt); err == nil {
		_, err = r.ReadByte()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return wire.Rest(c, r), nil
}

func (l *Links) serveCall(stream network.Stream) {
	lender := l.Mesh.Remote(stream)
	c := &conn{Stream: pace.New(stream, pace.Calls), release: sync.OnceFunc(func() { l.calls.Add(lender, -1) })}
	calls := l.calls.Add(lender, 1)
	if calls > maxCalls {
		_ = c.Close()
		return
	}
	_ = stream.SetDeadline(time.Now().Add(Patience))
	r := bufio.NewReader(stream)
	attempt, err := wire.Read[job.AttemptID](r, openingBytes)
	if err == nil {
		_, err = stream.Write([]byte{0})
	}
	if err != nil {
		_ = c.Close()
		return
	}
	_ = stream.SetDeadline(time.Time{})
	l.Accept(lender, attempt, wire.Rest(c, r))
}

// conn is a stream as a net.Conn.
type conn struct {
	network.Stream
	release func()
}

func (c *conn) Close() error {
	c.release()
	return c.Stream.Close()
}

func (c *conn) LocalAddr() net.Addr  { return address(c.Conn().LocalPeer()) }
func (c *conn) RemoteAddr() net.Addr { return address(c.Conn().RemotePeer()) }

type address peer.ID

func (address) Network() string  { return "libp2p" }
func (a address) String() string { return peer.ID(a).String() }
