package node

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/net/tasklink"
	"forage/internal/peer/server"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/job"
	"forage/scheduling"
)

// tasks connects running tasks with their owners and their homes.
type tasks struct {
	node *node
	// open is nil until the API is served, which workers do not wait for.
	open atomic.Pointer[taskWays]
}

type taskWays struct {
	links *tasklink.Links
	gate  *server.Gate
}

func (t *tasks) serve(ctx context.Context, n *node, api http.Handler) {
	gate := server.NewGate(ctx, api, n.store, n.self, n.log)
	t.open.Store(&taskWays{gate: gate, links: tasklink.New(ctx, tasklink.Options{
		Mesh: n.network.mesh, Answer: t.answer,
		Accept: func(lender peer.ID, attempt job.AttemptID, conn net.Conn) { gate.Admit(siteID(lender), attempt, conn) },
	})})
	n.background.Go(gate.Serve)
}

// ask is for one of this site's attempts, wherever it runs.
func (t *tasks) ask(ctx context.Context, lender scheduling.SiteID, question *questions.Question) (questions.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, tasklink.Patience)
	defer cancel()
	if lender == t.node.self {
		return t.answer(ctx, t.node.credentials.ID, question)
	}
	ways := t.open.Load()
	if ways == nil {
		return questions.Answer{}, errStarting
	}
	return ways.links.Ask(ctx, peerID(lender), question)
}

var errStarting = errors.New("the peer is starting")

// answer is for an attempt that runs here, and for its home alone.
func (t *tasks) answer(ctx context.Context, home peer.ID, question *questions.Question) (questions.Answer, error) {
	if runs, err := t.node.store.Runs(ctx, siteID(home), question.Attempt); err != nil || !runs {
		return questions.Answer{NotRunning: true}, err
	}
	return t.node.workers.pool.Ask(ctx, question)
}

// callHome connects a task that runs here to the API at its home.
func (t *tasks) callHome(ctx context.Context, call *workerwire.Call) (io.ReadWriteCloser, error) {
	ways, home := t.open.Load(), scheduling.SiteID(call.Home)
	if ways == nil {
		return nil, errStarting
	}
	switch runs, err := t.node.store.Runs(ctx, home, call.Attempt); {
	case err != nil:
		return nil, err
	case !runs:
		return nil, errors.New("this site runs no such attempt for that home")
	case home != t.node.self:
		return ways.links.Call(ctx, peerID(home), call.Attempt)
	}
	ours, theirs := net.Pipe()
	ways.gate.Admit(home, call.Attempt, theirs)
	return ours, nil
}
