// Package running reaches the tasks that are running now, wherever they run.
//
// Four things travel between a running task and its home: its log, its owner's questions (to list or read its files,
// signal it or feed it), its own calls to the home's API, and streams (streams.go).
// Each has two ends here. At the home, a method finds the
// lender and asks it, or takes a short cut if the lender is this site. At the lender, a method checks in the store that
// the asking site really is the attempt's home, and then turns to the pool of workers.
package running

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/mesh"
	"forage/internal/net/tasklink"
	"forage/internal/net/transfer"
	"forage/internal/peer/audit"
	"forage/internal/peer/network"
	"forage/internal/peer/pool"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/internal/streams"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

// Gate takes a task's connections to the API and the ports of this site, which is the task's home.
type Gate interface {
	Admit(lender scheduling.SiteID, attempt job.AttemptID, conn net.Conn)
	// AdmitPort returns the owner of an attempt that may reach a port here. It calls over once the attempt has ended, unless
	// ctx ends first.
	AdmitPort(ctx context.Context, lender scheduling.SiteID, attempt job.AttemptID, port uint16, over func()) (owner string,
		err error)
	// FindPeer returns the attempt to which one of a gang's peer ports leads, with the port that it listens on. For any other
	// port it returns nil.
	FindPeer(ctx context.Context, lender scheduling.SiteID, attempt job.AttemptID, port uint16) (*streams.Peer, error)
}

// Ways are the parts of the peer that lead to tasks.
type Ways struct {
	Pool     *pool.Pool
	Mesh     *mesh.Mesh
	Transfer *transfer.Transfer
	Gate     Gate
	// These decide which streams are allowed, and record them.
	Settings *settings.Live
	Audit    *audit.Log
}

// Tasks reaches running tasks. It is safe for concurrent use.
type Tasks struct {
	self  peer.ID
	store *store.Store
	// open is nil until Connect. Workers that have outlived the last peer may call before that.
	open atomic.Pointer[openWays]
}

type openWays struct {
	Ways
	links *tasklink.Links
	ctx   context.Context
}

var errStarting = errors.New("the peer is starting")

// New returns Tasks that refuse everything until Connect. The pool and the transfers need Tasks in order to be
// made, and Tasks needs them in turn, so it is made in two steps.
func New(self peer.ID, records *store.Store) *Tasks { return &Tasks{self: self, store: records} }

// Connect opens the ways to the tasks, and serves other sites until ctx ends.
func (t *Tasks) Connect(ctx context.Context, ways Ways) {
	links := tasklink.New(ctx, tasklink.Options{
		Mesh: ways.Mesh, Answer: t.answer, Lead: t.lead,
		Accept: func(lender peer.ID, attempt job.AttemptID, conn net.Conn) {
			ways.Gate.Admit(network.SiteID(lender), attempt, conn)
		},
	})
	t.open.Store(&openWays{ways, links, ctx})
}

// runsHere reports whether this site runs an attempt for the given home. If it does, the ways are open.
func (t *Tasks) runsHere(ctx context.Context, home peer.ID, attempt job.AttemptID) (*openWays, bool, error) {
	ways := t.open.Load()
	if ways == nil {
		return nil, false, errStarting
	}
	runs, err := t.store.Runs(ctx, network.SiteID(home), attempt)
	return ways, runs && err == nil, err
}

// ReadLog reads the output of one of this site's attempts, at its lender.
func (t *Tasks) ReadLog(ctx context.Context, lender scheduling.SiteID, request transfer.LogRequest) (transfer.LogChunk, error) {
	switch ways := t.open.Load(); {
	case ways == nil:
		return transfer.LogChunk{}, errStarting
	case network.PeerID(lender) == t.self:
		return t.ServeLog(ctx, t.self, request)
	default:
		return ways.Transfer.FetchLog(ctx, network.PeerID(lender), request)
	}
}

// ServeLog reads the output of an attempt that runs here, for its home alone.
func (t *Tasks) ServeLog(ctx context.Context, home peer.ID, request transfer.LogRequest) (transfer.LogChunk, error) {
	ways, runs, err := t.runsHere(ctx, home, request.Attempt)
	if !runs {
		return transfer.LogChunk{Ended: true}, err
	}
	data, ended, err := ways.Pool.ReadLog(ctx, request.Attempt, request.Stream, request.Offset, request.Wait)
	if errors.Is(err, pool.ErrNoAttempt) {
		return transfer.LogChunk{Ended: true}, nil
	}
	return transfer.LogChunk{Data: data, Ended: ended}, err
}

// Ask puts a question to one of this site's attempts, at its lender.
func (t *Tasks) Ask(ctx context.Context, lender scheduling.SiteID, question *questions.Question) (questions.Answer, error) {
	switch ways := t.open.Load(); {
	case ways == nil:
		return questions.Answer{}, errStarting
	case network.PeerID(lender) == t.self:
		ctx, cancel := context.WithTimeout(ctx, tasklink.Patience)
		defer cancel()
		return t.answer(ctx, t.self, question)
	default:
		return ways.links.Ask(ctx, network.PeerID(lender), question)
	}
}

// answer puts a question to an attempt that runs here, for its home alone.
func (t *Tasks) answer(ctx context.Context, home peer.ID, question *questions.Question) (questions.Answer, error) {
	ways, runs, err := t.runsHere(ctx, home, question.Attempt)
	if !runs {
		return questions.Answer{NotRunning: true}, err
	}
	question.Use = false // the answer would show this site's own numbers for the processes
	return ways.Pool.Ask(ctx, question)
}

// CallHome connects a task that runs here to the API at its home.
func (t *Tasks) CallHome(ctx context.Context, call *workerwire.Call) (io.ReadWriteCloser, error) {
	home := network.PeerID(scheduling.SiteID(call.Home))
	ways, runs, err := t.runsHere(ctx, home, call.Attempt)
	switch {
	case err != nil:
		return nil, err
	case !runs:
		return nil, errors.New("this site runs no such attempt for that home")
	case home != t.self:
		return ways.links.Call(ctx, home, call.Attempt)
	}
	ours, theirs := net.Pipe()
	ways.Gate.Admit(network.SiteID(home), call.Attempt, theirs)
	return ours, nil
}
