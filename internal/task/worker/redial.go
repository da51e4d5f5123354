package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/time/rate"

	"forage/internal/clock"
	"forage/internal/net/unixsock"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

// redialPeriod is longer over the network, where a whole cluster may be waiting for one peer.
func (w *worker) redialPeriod() time.Duration {
	if w.setup.Peer != nil {
		return 500 * time.Millisecond
	}
	return 50 * time.Millisecond
}

// dial opens a connection to the peer that lasts until ctx ends.
func (w *worker) dial(ctx context.Context, hello workerwire.Hello) (conn net.Conn, err error) {
	if w.setup.Peer != nil {
		conn, err = w.setup.Peer.Dial(ctx)
	} else {
		conn, err = unixsock.Dial(ctx, w.setup.Socket)
	}
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	hello.Version, hello.Worker, hello.Token = workerwire.Version, w.setup.Worker, w.setup.Token
	return conn, wire.Write(conn, hello)
}

// stayLinked returns when there is no more reason to reach the peer.
func (w *worker) stayLinked() error {
	complaints := rate.Sometimes{Interval: 10 * time.Minute}
	for since := time.Now(); ; {
		accepted, err := w.converse()
		if _, refused := errors.AsType[*workerwire.Refusal](err); refused {
			return err
		}
		if w.enrolWith != nil && !accepted && w.acceptsWork() {
			complaints.Do(func() { slog.Warn("waiting for the peer", "error", w.unreachable(err)) })
		}
		hasAttempts, running := w.activity()
		if accepted || running {
			since = time.Now() // a peer that is away stops no task
		}
		switch {
		case !w.acceptsWork():
			return nil
		case !w.keepsWaiting(time.Since(since), hasAttempts):
			return w.unreachable(err)
		case !clock.Sleep(w.alive, w.redialPeriod()):
			return nil
		}
	}
}

func (w *worker) activity() (hasAttempts, running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range w.attempts {
		running = running || a.phase == job.PhaseRunning
	}
	return len(w.attempts) > 0, running
}

// keepsWaiting reports whether a worker should dial again, when it has had no peer and no running task for a while.
func (w *worker) keepsWaiting(away time.Duration, hasAttempts bool) bool {
	switch {
	case w.setup.Peer == nil:
		return hasAttempts // watchSite ends the wait if the site's folder is removed
	case w.enrolWith != nil:
		return true // nobody is there to start a fleet's machine again
	case w.machine != nil && !w.everLinked:
		return false // the person who started it should hear of the failure at once
	case w.machine != nil || hasAttempts:
		return away < peerPatience
	default:
		return away < pilotPatience
	}
}

func (w *worker) unreachable(err error) error {
	switch {
	case w.setup.Peer != nil && w.everLinked && w.enrolWith == nil:
		return fmt.Errorf("the worker gave up waiting for its peer at %s: %w", w.setup.Peer.Address, err)
	case w.setup.Peer != nil:
		return fmt.Errorf("the worker cannot reach its peer at %s: %w; "+
			"check workers.address in the site's config.toml, and the firewall", w.setup.Peer.Address, err)
	case w.everLinked:
		return nil // the next peer starts another
	}
	return err
}
