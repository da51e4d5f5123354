package pool

import (
	"bufio"
	"context"
	"net"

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
		wire.Splice(wire.Rest(conn, r), home)
	}
}
