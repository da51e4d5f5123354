package worker

import (
	"context"
	"errors"
	"net"

	"forage/internal/streams"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/job"
)

// maxTaskStreams bounds the streams of one task. A browser with a notebook takes a few dozen.
const maxTaskStreams = 128

// maxStreams returns how many streams a worker can have under a limit of open files. Each takes up to four descriptors of
// the reserve.
func maxStreams(openFiles int) int { return max(openFiles/reserveShare/4, 1) }

// openStream obeys an Open order in the background. The caller must hold mu.
func (w *worker) openStream(order *workerwire.Open) {
	a := w.attempts[order.Attempt]
	isRunning := a != nil && a.phase == job.PhaseRunning
	go func() {
		ctx, hangUp := context.WithCancel(w.alive)
		defer hangUp()
		conn, err := w.dial(ctx, workerwire.Hello{Opened: order.Number})
		if err != nil {
			return // the peer stops waiting for it
		}
		if err = order.Validate(); err == nil && !isRunning {
			err = streams.NotRunning
		} else if err == nil {
			err = a.withStream(func() error { return a.serveStream(ctx, &order.Opening, conn) })
		}
		if err != nil {
			_ = streams.Answer(conn, err)
		}
	}()
}

// withStream calls serve unless the task or the worker has all the streams that it may.
func (a *attempt) withStream(serve func() error) error {
	ofTask, ofWorker := a.streams.Add(1), a.worker.streams.Add(1)
	defer a.streams.Add(-1)
	defer a.worker.streams.Add(-1)
	if most := maxStreams(proc.OpenFileLimit()); ofTask > maxTaskStreams || int(ofWorker) > most {
		return streams.Refuse("the task has as many connections and commands as it may, which is at most %d; close some",
			min(most, maxTaskStreams))
	}
	return serve()
}

// serveStream returns an error only if it has not answered the opening.
func (a *attempt) serveStream(ctx context.Context, opening *streams.Opening, conn net.Conn) error {
	accept := func() *streams.Conn {
		_ = streams.Answer(conn, nil) // the first frame then fails too
		return streams.NewConn(conn)
	}
	switch {
	case len(opening.Command) > 0:
		return a.runCompanion(ctx, opening, accept)
	case opening.Attach && a.terminal == nil:
		return streams.Refuse("the task has no terminal; `forage exec --pty` starts a command on one")
	case opening.Attach:
		a.terminal.attach(ctx, accept(), opening.Offset)
		return nil
	case opening.Port > 0:
		port, err := a.dialOwnPort(ctx, opening.Port)
		if err == nil {
			a.carryPort(ctx, accept(), port)
		}
		return err
	}
	return streams.Refuse("a task cannot be asked for a port of its home")
}

func (a *attempt) carryPort(ctx context.Context, stream *streams.Conn, local *net.TCPConn) {
	stream.OnBreak = a.noteCutOff
	stream.CarryPort(ctx, local)
}

// carryHome leads one of the task's connections to a port of its home.
func (a *attempt) carryHome(port uint16, task *net.TCPConn) {
	ctx, hangUp := context.WithCancel(a.worker.alive)
	defer hangUp()
	err := a.withStream(func() error {
		conn, err := a.worker.dial(ctx, workerwire.Hello{Reach: &workerwire.HomePort{Attempt: a.Attempt, Home: a.Home, Port: port}})
		if err == nil {
			conn, err = streams.AwaitVerdict(conn)
		}
		if err == nil {
			a.carryPort(ctx, streams.NewConn(conn), task)
		}
		return err
	})
	if err != nil {
		if verdict, refused := errors.AsType[*streams.Verdict](err); !refused || !verdict.NotListening {
			a.noteCutOff()
		}
		a.reach.noteFailure(port, err)
		_ = task.SetLinger(0)
		_ = task.Close()
	}
}
