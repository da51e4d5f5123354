package pool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

// hopelessTries is how often a fetch is tried when its error is not the home's absence.
const hopelessTries = 3

type input struct{ home, owner, cid string }

// fetch brings one input for all the attempts that wait for it, and ends when none does.
type fetch struct {
	waiting int // under the pool's mu
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

// serveGet sends a worker an input of one of its attempts, after fetching it if need be.
func (p *Pool) serveGet(conn net.Conn, r *bufio.Reader, worker string, get *workerwire.Get) {
	a, own := p.attemptOf(worker, get.Attempt)
	if !own {
		return // its control connection may yet claim the attempt
	}
	if as := a.assignment; as != nil &&
		(as.Home != get.Home || as.Owner != get.Owner ||
			!slices.ContainsFunc(as.Task.Inputs, func(in job.Input) bool { return in.CID == get.CID })) {
		refuse(conn, job.CauseSite, "the worker asked for a file that is no input of its task")
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	asked := make(chan struct{})
	p.routines.Go(func() {
		if _, err := r.ReadByte(); err == nil {
			close(asked)
			_, _ = r.ReadByte()
		}
		cancel() // the worker has hung up
	})
	if get.Damaged {
		p.opts.Log.Warn("a worker could not verify a cached file", "cid", get.CID, "check", p.opts.Cache.Check(get.CID))
	}
	err := p.bring(ctx, input{get.Home, get.Owner, get.CID})
	if err == nil {
		if err = p.sendCached(ctx, conn, get, asked); err != nil {
			refuse(conn, job.CauseSite, err.Error())
		}
		return
	}
	switch {
	case ctx.Err() != nil || p.ctx.Err() != nil: // the pool's end may reach the fetch before it reaches ctx
	case errors.Is(err, files.ErrRefused):
		refuse(conn, job.CauseJob, "the job's owner may not read "+get.CID+
			"; whoever stored it can allow that with `forage data share`")
	case errors.Is(err, files.ErrMissing): // no other lender would fare better
		refuse(conn, job.CauseJob, "the job's home no longer has its input "+get.CID+
			", nor has any other site; submit the job again")
	case hopeless(err):
		refuse(conn, job.CauseSite, err.Error())
	default:
		refuse(conn, job.CauseRecalled, "the home could not be reached, or no site that has the file: "+err.Error())
	}
}

// sendCached sends a cached input. It returns an error only before it has replied, since the worker itself sees
// any later failure.
func (p *Pool) sendCached(ctx context.Context, conn net.Conn, get *workerwire.Get, asked <-chan struct{}) error {
	if get.Have {
		_ = wire.Write(conn, workerwire.Reply{})
		return nil
	}
	f, err := p.opts.Cache.Open(get.CID)
	if err != nil {
		return err
	}
	defer f.Close()
	reply := workerwire.Reply{Size: f.Size}
	if p.opts.Cache.Shared && !get.Damaged { // it may have been the node's view of the file that was wrong
		reply.Path = f.Name()
	}
	if wire.Write(conn, reply) == nil && (reply.Path == "" || awaitStreamRequest(ctx, asked)) {
		_, _ = io.Copy(conn, f)
	}
	return nil
}

// awaitStreamRequest reports whether the worker asks for the stream. It hangs up instead if it could open the file itself.
func awaitStreamRequest(ctx context.Context, asked <-chan struct{}) bool {
	select {
	case <-asked:
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *Pool) servePut(conn net.Conn, r *bufio.Reader, worker string, put *workerwire.Put) {
	if _, own := p.attemptOf(worker, put.Attempt); !own {
		return
	}
	// The worker keeps the result meanwhile, which beats running the task again.
	const patience = time.Hour
	waiting, stop := context.WithTimeout(p.ctx, patience)
	p.opts.Cache.AwaitRoom(waiting, put.Size)
	stop()
	stream := &io.LimitedReader{R: r, N: put.Size}
	err := p.opts.Cache.Store(files.Arrival{File: job.File{CID: put.CID, Size: put.Size}, Result: true}, stream)
	// The worker reads the reply only when it has written everything.
	_, _ = io.Copy(io.Discard, stream)
	if stream.N > 0 {
		return
	}
	if err != nil {
		refuse(conn, job.CauseSite, err.Error())
		return
	}
	_ = wire.Write(conn, workerwire.Reply{})
}

// bring returns once the input is cached, and its owner is known to have a right to it.
func (p *Pool) bring(ctx context.Context, in input) error {
	if err := files.CheckCID(in.cid); err != nil {
		return err
	}
	p.mu.Lock()
	f := p.fetches[in]
	if f == nil {
		fetching, cancel := context.WithCancel(p.ctx)
		f = &fetch{cancel: cancel, done: make(chan struct{})}
		p.fetches[in] = f
		p.routines.Go(func() {
			f.err = p.fetchPatiently(fetching, in)
			close(f.done)
		})
	}
	f.waiting++
	p.mu.Unlock()

	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		f.waiting--
		if f.waiting == 0 {
			f.cancel()
			delete(p.fetches, in)
		}
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-f.done:
		return f.err
	}
}

func (p *Pool) fetchPatiently(ctx context.Context, in input) error {
	var firstFailure time.Time // a long transfer that breaks deserves as much patience as a short one
	backoff := clock.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
	for try := 1; ; try++ {
		err := p.opts.Fetch(ctx, in.home, in.owner, in.cid)
		if err == nil {
			return nil
		}
		if try == 1 {
			firstFailure = time.Now()
		}
		if hopeless(err) && try >= hopelessTries || time.Since(firstFailure) >= p.opts.FetchPatience || !backoff.Sleep(ctx) {
			return fmt.Errorf("fetching failed %d times: %w", try, err)
		}
	}
}

// hopeless reports whether waiting for the home would not help.
func hopeless(err error) bool {
	kinds := []error{
		files.ErrMissing, files.ErrRefused, files.ErrCorrupt, files.ErrBadCID, files.ErrFull,
		syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EIO,
	}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
