package worker

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

const maxReports = 1 << 18

// link is one control connection to the peer. A worker makes a new one each time that it reconnects.
type link struct {
	ctx     context.Context
	hangUp  context.CancelFunc
	reports *wire.Outbox[workerwire.Report]

	saidLeaving bool // under the worker's mu

	mu    sync.Mutex
	reads map[uint64]context.CancelFunc // cancels each Read or Ask that is not yet answered, by its number
}

// send may drop the report, if the link is down or full. Reconnecting makes up for that.
func (l *link) send(report workerwire.Report) {
	if l != nil && !l.reports.Put(report) {
		l.hangUp()
	}
}

// readReply returns a refusal as an error.
func readReply(r *bufio.Reader) (workerwire.Reply, error) {
	reply, err := wire.Read[workerwire.Reply](r, wire.MaxFrame)
	if reply.Refusal != nil {
		return reply, reply.Refusal
	}
	return reply, err
}

func (w *worker) acceptsWork() bool { return w.working.Err() == nil }

// converse serves one control connection.
func (w *worker) converse() (accepted bool, err error) {
	l := &link{reports: wire.NewOutbox[workerwire.Report](maxReports), reads: map[uint64]context.CancelFunc{}}
	l.ctx, l.hangUp = context.WithCancel(w.alive)
	defer l.hangUp()
	// Only orders add or remove attempts, so this list holds until the first one is read.
	w.mu.Lock()
	attempts := slices.Collect(maps.Keys(w.attempts))
	w.mu.Unlock()
	conn, err := w.dial(l.ctx, workerwire.Hello{Attempts: attempts, Self: w.describe(), Enrol: w.enrolWith})
	if err != nil {
		return false, err
	}
	r := bufio.NewReader(conn)
	reply, err := readReply(r)
	if err != nil {
		return false, err
	}
	w.peersDisk.Store(reply.Disk)
	w.everLinked = true
	if w.linked != nil {
		w.linked(w.shortage())
	}
	w.setLink(l)
	defer w.setLink(nil)
	// Reading fails soon after writing does, but first yields the orders that have arrived.
	go func() {
		_ = l.reports.Drain(l.ctx, conn, func(report workerwire.Report, err error) { w.unsendable(l, report, err) })
	}()
	for {
		order, err := wire.Read[workerwire.Order](r, wire.MaxFrame)
		if err != nil {
			return true, err
		} else if order.HangUp {
			return true, io.EOF
		}
		w.obey(l, &order)
	}
}

// unsendable sends a short report in place of one that is too large for a frame, so that nobody waits for it.
func (w *worker) unsendable(l *link, report workerwire.Report, err error) {
	slog.Warn("a report cannot be sent to the peer", "attempt", report.Attempt, "error", err)
	switch {
	case report.Outcome != nil:
		w.mu.Lock()
		defer w.mu.Unlock()
		if a := w.attempts[report.Attempt]; a != nil {
			// The stored outcome is replaced too, since it is reported again on each new link.
			a.outcome = job.Outcome{
				Cause: job.CauseSite, Started: a.outcome.Started, Ran: a.outcome.Ran,
				Reason: "the worker cannot send the task's outcome to its peer: " + err.Error(),
			}
			a.report()
		}
	case report.Answer != nil:
		answer := questions.Answer{Number: report.Answer.Number, Problem: "the worker cannot send its answer: " + err.Error()}
		l.send(workerwire.Report{Attempt: report.Attempt, Answer: &answer})
	case report.Log != nil:
		l.send(workerwire.Report{Attempt: report.Attempt, Log: &workerwire.LogPart{Number: report.Log.Number, Missing: true}})
	}
}

func (w *worker) describe() workerwire.Self {
	self := workerwire.Self{
		User: w.user, Root: os.Geteuid() == 0, Again: w.everLinked, Machine: w.machine,
		Footprint: workerwire.Footprint(w.family.Footprint()), Outdated: outdated(), Node: w.node.Load(), MaxTasks: cap(w.holding),
		Outlook: w.workstation.present(),
	}
	if w.inBatchJob() {
		self.Left = max(w.timeRemaining()-w.setup.Margin, 1)
		self.NodeName, self.BatchJob, self.Ran = nodeName(), batchJobID(), time.Since(w.began)
	}
	return self
}

// outdated reports whether the worker's program file has been replaced since it started, as by an upgrade.
func outdated() bool {
	path, _ := os.Executable() // this drops the " (deleted)" that the kernel adds for a removed file
	running, runningErr := os.Stat("/proc/self/exe")
	installed, err := os.Stat(path)
	return runningErr == nil && err == nil && !os.SameFile(running, installed)
}

// setLink tells a new link how far each attempt has come.
func (w *worker) setLink(l *link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.link = l
	w.sayLeaving()
	if w.workstation != nil { // it may have changed since the hello
		l.send(workerwire.Report{Outlook: new(w.workstation.present())})
	}
	for _, a := range w.attempts {
		a.report()
		if a.phase == job.PhaseRunning && a.saved.CID != "" {
			l.send(workerwire.Report{Attempt: a.Attempt, Checkpoint: a.saved})
		}
	}
}

// sayLeaving tells the peer, once for each link, that the worker is exiting. That must come before the outcomes of
// the evicted tasks, or the peer would send them back to this worker. The caller must hold mu.
func (w *worker) sayLeaving() {
	if w.link != nil && !w.link.saidLeaving && !w.acceptsWork() {
		w.link.saidLeaving = true
		w.link.send(workerwire.Report{Leaving: true})
	}
}

func (w *worker) obey(l *link, order *workerwire.Order) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case order.Start != nil:
		if w.attempts[order.Start.Attempt] == nil {
			a := w.addAttempt(order.Start)
			if w.workstation.present().OwnerPresent {
				a.stop(ownerIsBack)
			}
			w.running.Go(a.run)
		}
	case order.Stop != nil:
		w.stop(order)
	case order.Release != nil:
		if a := w.attempts[*order.Release]; a != nil {
			delete(w.attempts, a.Attempt)
			a.release()
		}
	case order.Read != nil:
		l.read(w.attempts[order.Read.Attempt], order.Read)
	case order.Ask != nil:
		l.ask(w.attempts[order.Ask.Attempt], order.Ask)
	case order.Cue != nil:
		w.cue(order.Cue)
	case order.Open != nil:
		w.openStream(order.Open)
	case order.Terms != nil && w.workstation != nil:
		w.workstation.takeTerms(*order.Terms)
	case order.Ping:
		l.send(workerwire.Report{})
	case order.Retire:
		w.exit(&ending{job.CauseEvicted, "the worker was retired"})
	case order.Abandon != 0:
		l.endRead(order.Abandon)
	}
}

// stop obeys a Stop order. The caller must hold mu.
func (w *worker) stop(order *workerwire.Order) {
	id := *order.Stop
	a := w.attempts[id]
	if a == nil {
		// A record of the unknown attempt keeps a late Start from running it, and gives the peer its outcome.
		a = w.addAttempt(&workerwire.Assignment{Attempt: id})
		defer w.running.Go(a.run)
	}
	if order.Salvage {
		a.salvaging.Store(true)
	}
	if order.Save && a.Task.Checkpoint != nil {
		a.stop(evicted)
	} else {
		a.recall()
	}
}

func (l *link) read(a *attempt, read *workerwire.Read) {
	l.answer(read.Number, func(ctx context.Context) workerwire.Report {
		part := workerwire.LogPart{Number: read.Number, Missing: true}
		if a != nil {
			data, ended, err := a.log(read.Stream).read(ctx, read.Offset, read.Wait)
			part.Data, part.Ended, part.Missing = data, ended, err != nil
		}
		return workerwire.Report{Attempt: read.Attempt, Log: &part}
	})
}

// ask answers a question in the background. The caller must hold the worker's mu.
func (l *link) ask(a *attempt, ask *workerwire.Ask) {
	running := a != nil && a.phase == job.PhaseRunning
	l.answer(ask.Number, func(ctx context.Context) workerwire.Report {
		answer := questions.Answer{NotRunning: true}
		if running {
			answer = a.answer(ctx, &ask.Question)
		}
		answer.Number = ask.Number
		return workerwire.Report{Attempt: ask.Attempt, Answer: &answer}
	})
}

// answer calls find in a new goroutine and sends its report, unless the peer has abandoned that number by then.
func (l *link) answer(number uint64, find func(context.Context) workerwire.Report) {
	ctx, cancel := context.WithCancel(l.ctx)
	l.mu.Lock()
	l.reads[number] = cancel
	l.mu.Unlock()
	go func() {
		defer l.endRead(number)
		if report := find(ctx); ctx.Err() == nil {
			l.send(report)
		}
	}()
}

func (l *link) endRead(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cancel := l.reads[number]; cancel != nil {
		delete(l.reads, number)
		cancel()
	}
}
