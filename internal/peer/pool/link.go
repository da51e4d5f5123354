package pool

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	"forage/internal/clock"
	"forage/internal/files"
	"forage/internal/task/proc"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

const (
	helloPatience = 30 * time.Second
	// leavePatience is how long a closing pool waits for a worker to take its last orders.
	leavePatience = time.Second
	maxOrders     = 1 << 18
	// maxHello bounds what a stranger can make the peer read.
	maxHello = 1 << 20
)

// link is a worker's control connection.
type link struct {
	conn   net.Conn
	orders *wire.Outbox[workerwire.Order]
	reads  map[uint64]chan *workerwire.Report // awaits each answer, by its number; under the pool's mu
	lost   chan struct{}                      // closed when the connection has ended
	// unanswered counts the pings since the last report.
	unanswered atomic.Int32
}

// send may drop the order, if the link is down or full. Reconnecting makes up for that.
func (l *link) send(order workerwire.Order) {
	if l != nil && !l.orders.Put(order) {
		l.hangUp()
	}
}

func (l *link) hangUp() {
	if l != nil {
		_ = l.conn.SetDeadline(time.Now()) // unlike closing, this cannot block
	}
}

func (p *Pool) accept(listener net.Listener, remote bool) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			p.opts.Log.Warn("cannot accept a worker's connection", "error", err)
			clock.Sleep(p.ctx, 100*time.Millisecond)
			continue
		}
		p.routines.Go(func() { p.serve(conn, remote) })
	}
}

// refuse answers a hello. Like any reply, it is asked for again if it gets lost.
func refuse(conn net.Conn, cause job.Cause, reason string) {
	_ = wire.Write(conn, workerwire.Reply{Refusal: &workerwire.Refusal{Cause: cause, Reason: reason}})
}

func (p *Pool) serve(conn net.Conn, remote bool) {
	defer conn.Close()
	keepOpen := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	defer keepOpen()
	r := bufio.NewReader(conn)
	_ = conn.SetDeadline(time.Now().Add(helloPatience))
	hello, err := wire.Read[workerwire.Hello](r, maxHello)
	_ = conn.SetDeadline(time.Time{})
	var refusal string
	if err == nil {
		refusal, err = p.authenticate(&hello)
	}
	switch {
	case err != nil:
		p.opts.Log.Debug("cannot tell which worker has connected", "error", err)
	case refusal != "":
		refuse(conn, job.CauseSite, refusal)
	case hello.Get != nil:
		p.quotas.pass(p.quotas.gets, p.opts.Log, func() { p.serveGet(conn, r, hello.Worker, hello.Get) })
	case hello.Put != nil:
		p.quotas.pass(p.quotas.puts, p.opts.Log, func() { p.servePut(conn, r, hello.Worker, hello.Put) })
	case hello.Call != nil:
		p.quotas.pass(p.quotas.calls, p.opts.Log, func() { p.serveCall(conn, r, hello.Worker, hello.Call) })
	case hello.Mounts != nil:
		p.quotas.pass(p.quotas.mounts, p.opts.Log, func() { p.serveMounts(conn, r, hello.Worker, hello.Mounts) })
	case hello.Opened != 0:
		p.quotas.pass(p.quotas.streams, p.opts.Log, func() { p.serveOpened(conn, r, hello.Worker, hello.Opened) })
	case hello.Reach != nil:
		p.quotas.pass(p.quotas.streams, p.opts.Log, func() { p.serveReach(conn, r, hello.Worker, hello.Reach) })
	case keepOpen(): // so that the last orders can be delivered
		p.serveControl(conn, r, &hello, remote)
	}
}

func (p *Pool) serveControl(conn net.Conn, r *bufio.Reader, hello *workerwire.Hello, remote bool) {
	w, refusal := p.recognise(hello, remote)
	if refusal != nil {
		refuse(conn, refusal.Cause, refusal.Reason)
		return
	}
	if w.origin == joined {
		p.displace(w)
	}
	p.warnIfCramped(w, &hello.Self)
	leaving := p.converse(w, conn, r, hello)
	if leaving && w.origin != standing {
		p.giveUp(w, job.CauseEvicted, "the worker has left")
	}
}

// converse serves a worker's control connection until it ends, and reports whether the worker said that it is leaving.
func (p *Pool) converse(w *worker, conn net.Conn, r *bufio.Reader, hello *workerwire.Hello) (leaving bool) {
	w.eventsMu.Lock()
	defer w.eventsMu.Unlock()
	l := &link{
		conn: conn, orders: wire.NewOutbox[workerwire.Order](maxOrders),
		reads: map[uint64]chan *workerwire.Report{}, lost: make(chan struct{}),
	}
	attempts, ok := p.attach(w, l, hello)
	if !ok {
		return false
	}
	defer p.detach(w, l)
	defer context.AfterFunc(p.ctx, func() {
		_ = conn.SetDeadline(time.Now().Add(leavePatience))
		l.send(workerwire.Order{HangUp: true})
	})()
	writing, stopWriting := context.WithCancel(context.Background())
	defer stopWriting()
	p.routines.Go(func() {
		_, disk, _ := files.Disk(p.opts.Cache.Dir()) // with 0 the worker sets no bound
		if wire.Write(conn, workerwire.Reply{Disk: disk}) == nil {
			_ = l.orders.Drain(writing, conn, func(order workerwire.Order, err error) { p.unsendable(w, l, order, err) })
		}
		// Reports that a dead worker has sent can still be read.
		_ = conn.SetReadDeadline(time.Now().Add(leavePatience))
	})

	p.routines.Go(func() { p.ping(writing, l) })

	p.opts.Events.WorkerUp(w.id, &hello.Self, attempts)
	for {
		l.unanswered.Store(0)
		report, err := wire.Read[workerwire.Report](r, wire.MaxFrame)
		if err != nil {
			return leaving && p.ctx.Err() == nil
		}
		leaving = leaving || report.Leaving
		l.unanswered.Store(receiving)
		p.receive(w, l, &report)
	}
}

// unsendable deals with an order that is too large for a frame. Only a Start or an Ask can be that large.
func (p *Pool) unsendable(w *worker, l *link, order workerwire.Order, err error) {
	switch {
	case order.Start != nil:
		p.failUnsent(w, order.Start, err)
	case order.Ask != nil:
		p.opts.Log.Warn("a question cannot be sent to a task's worker", "worker", w.id, "attempt", order.Ask.Attempt, "error", err)
		answer := questions.Answer{Problem: "the question cannot be sent to the task's worker: " + err.Error()}
		p.answer(l, order.Ask.Number, &workerwire.Report{Answer: &answer})
	default:
		p.opts.Log.Warn("an order cannot be sent to a worker", "worker", w.id, "error", err)
	}
}

// failUnsent ends an attempt whose Start cannot be sent. It sends a Stop instead, which a worker answers even for
// an attempt that it never had, and receive puts the true outcome in place of that answer. Finished thus comes
// in order with the worker's other events, and comes again after a lost link, like any other outcome.
func (p *Pool) failUnsent(w *worker, assignment *Assignment, err error) {
	id := assignment.Attempt
	p.opts.Log.Warn("a task cannot be sent to its worker, so its attempt ends", "worker", w.id, "attempt", id, "error", err)
	outcome := job.Outcome{Cause: job.CauseSite, Reason: "the task cannot be sent to its worker: " + err.Error()}
	if assignment.Task.Validate() != nil { // the fault is in the task and not in this site's settings
		const cannotRun = 126
		outcome.Cause, outcome.ExitCode = job.CauseJob, cannotRun
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.attempts[id]; a != nil && a.worker == w && a.stop == nil {
		a.unsent, a.stop = &outcome, &workerwire.Order{Stop: &id}
		w.link.send(*a.stop)
	}
}

// receiving replaces the count of unanswered pings while the peer handles a report. The worker's answers cannot be read
// meanwhile, and that must not count against the worker.
const receiving = math.MinInt32

// ping hangs up on a worker that has frozen, so that it gets no more tasks and is given up in time.
// It counts pings and not seconds, so a pause of the peer does not count against the worker.
func (p *Pool) ping(ctx context.Context, l *link) {
	const most = 3
	for clock.Sleep(ctx, min(10*time.Second, max(p.opts.LostAfter/most, time.Second))) {
		if l.unanswered.Add(1) > most {
			l.hangUp()
		}
		l.send(workerwire.Order{Ping: true})
	}
}

// attach makes l the worker's link, records the attempts that the worker has, and repeats the orders that it may have missed.
func (p *Pool) attach(w *worker, l *link, hello *workerwire.Hello) (attempts []job.AttemptID, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.gone {
		return nil, false
	}
	w.link, w.cameUp, w.token = l, true, hello.Token
	w.knowsStreams = hello.Self.Node != nil && hello.Self.Node.KnowsStreams
	w.outdated = w.origin == standing && hello.Self.Outdated
	if hello.Self.Footprint.Boot == proc.Boot() {
		w.footprint = new(proc.Footprint(hello.Self.Footprint))
	}
	close(w.linked)
	p.tellTerms(w)
	atWorker := make(map[job.AttemptID]bool, len(hello.Attempts))
	for _, id := range hello.Attempts {
		atWorker[id] = true
		if p.attempts[id] == nil {
			p.attempts[id] = &attempt{worker: w}
		}
	}
	for id, a := range p.attempts {
		if a.worker != w {
			continue
		}
		if a.stop != nil {
			l.send(*a.stop)
		} else if !atWorker[id] && a.assignment != nil {
			l.send(workerwire.Order{Start: a.assignment})
		}
		attempts = append(attempts, id)
	}
	if w.outdated {
		p.dismiss(w)
	}
	return attempts, true
}

func (p *Pool) detach(w *worker, l *link) {
	p.mu.Lock()
	w.link, w.linked, w.changed = nil, make(chan struct{}), time.Now()
	p.mu.Unlock()
	close(l.lost)
	if p.ctx.Err() == nil {
		p.opts.Events.WorkerDown(w.id)
		p.superviseNow.Wake()
	}
}

func (p *Pool) receive(w *worker, l *link, report *workerwire.Report) {
	if report.Leaving {
		p.opts.Events.WorkerDown(w.id)
		p.mu.Lock()
		defer p.mu.Unlock()
		w.leaving = true
		p.dismiss(w)
		return
	}
	if report.Outlook != nil {
		p.opts.Events.OutlookChanged(w.id, *report.Outlook)
		return
	}
	if report.Node != nil {
		p.opts.Events.NodeExamined(w.id, report.Node)
		return
	}
	if report.Log != nil {
		p.answer(l, report.Log.Number, report)
		return
	} else if report.Answer != nil {
		p.answer(l, report.Answer.Number, report)
		return
	}
	a, own := p.attemptOf(w.id, report.Attempt)
	if !own || p.ctx.Err() != nil {
		return
	}
	switch {
	case report.Trace != nil:
		p.opts.Events.Traced(w.id, report.Attempt, report.Trace)
	case report.Outcome != nil && a.unsent != nil:
		p.opts.Events.Finished(w.id, report.Attempt, *a.unsent)
	case report.Outcome != nil:
		p.opts.Events.Finished(w.id, report.Attempt, p.backedByFiles(report.Outcome))
	case report.Checkpoint.CID != "" && p.opts.Cache.Has(report.Checkpoint.CID):
		p.opts.Events.Checkpointed(w.id, report.Attempt, report.Checkpoint)
	case report.Ready:
		p.opts.Events.Ready(w.id, report.Attempt)
	case report.Phase == job.PhaseRunning || report.Phase == job.PhaseReturning:
		p.opts.Events.Progress(w.id, report.Attempt, report.Phase)
	}
}

// backedByFiles returns the outcome if the cache has all the files that it names, and otherwise a failure of the site.
func (p *Pool) backedByFiles(outcome *job.Outcome) job.Outcome {
	// A checkpoint may be missing without harm: it has gone home already, or an older one will serve.
	if cid := outcome.Checkpoint.CID; cid != "" && !p.opts.Cache.Has(cid) {
		outcome.Checkpoint = job.Checkpoint{}
	}
	for _, cid := range outcome.Files() {
		if !p.opts.Cache.Has(cid) {
			return job.Outcome{
				Cause: job.CauseSite, Started: true,
				Reason: "the task's results have vanished from the lender's file cache",
			}
		}
	}
	return *outcome
}
