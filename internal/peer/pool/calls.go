package pool

import (
	"bufio"
	"context"
	"net"

	"forage/internal/mount"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
)

// serveCall connects a task to its home. Without a reply the worker tries again.
func (p *Pool) serveCall(conn net.Conn, r *bufio.Reader, worker string, call *workerwire.Call) {
	if _, own := p.attemptOf(worker, call.Attempt); !own || p.opts.CallHome == nil {
		return
	}
	home, err := p.opts.CallHome(p.ctx, call)
	if err != nil {
		p.opts.Log.Debug("a task cannot reach its home", "attempt", call.Attempt, "error", err)
		return
	}
	defer home.Close()
	defer context.AfterFunc(p.ctx, func() { _ = home.Close() })()
	if wire.Write(conn, workerwire.Reply{}) == nil {
		wire.SpliceCalls(wire.Rest(conn, r), home)
	}
}

// serveMounts answers a worker's requests for one attempt's mounts. If the connection closes, the worker tries again.
func (p *Pool) serveMounts(conn net.Conn, r *bufio.Reader, worker string, call *workerwire.Call) {
	if _, own := p.attemptOf(worker, call.Attempt); !own || p.opts.OpenMounts == nil {
		return
	}
	source, err := p.opts.OpenMounts(p.ctx, call)
	if err != nil {
		p.opts.Log.Debug("a task cannot reach its mounts", "attempt", call.Attempt, "error", err)
		return
	}
	// This bounds the content in memory. What is only asked for ahead goes to the disk as it comes.
	const readsAtOnce = 16
	turns := make(chan struct{}, readsAtOnce)
	mount.Serve(p.ctx, r, conn, source, func(_ context.Context, request *mount.Request) (done func()) {
		if request.Op != mount.Read || request.Ahead {
			return func() {}
		}
		turns <- struct{}{}
		return func() { <-turns }
	})
}
