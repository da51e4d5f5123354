// Package scheduling makes every decision of a Forage site, as a home and as a lender.
//
// It has no I/O, clock or goroutine. The caller tells a Site what happened, then calls Flush and
// carries out the Output, so the peer and the simulator run the very same code:
//
//	site.Receive(now, from, message) // or Submit, Finished, ...: any number of events
//	out := site.Flush(now)
//	store(out.Changes)               // durably, and first
//	send(out.Send); start(out.Start); ...
//	wakeAt(site.NextFlush())
//
// Equal events, times and random numbers give equal outputs.
package scheduling

import (
	"math/rand/v2"
	"time"

	"forage/job"
)

// Time is a reading of the caller's monotonic clock. It is never stored or sent.
type Time = time.Duration

// Config is a site's part in the federation.
type Config struct {
	Site  SiteID
	Name  string
	Kinds []Kind
	// Capabilities are what the site can do on all of its nodes. Each Kind lists what its own nodes add.
	Capabilities job.Capabilities
	// FirstSeq must be above the Seq of every summary that the site issued before.
	FirstSeq uint64
	// LostAfter is how long a lender may be silent before its tasks are bound again.
	LostAfter time.Duration
	// MaxAttempts is how often sites may fail a task before the task fails.
	MaxAttempts int
	// Weight is a lender's chance of being asked. Nil means DefaultWeight.
	Weight func(*Candidate) float64
	// Closed, if set, is the reason for which every other site's ticket is refused.
	Closed string
	Pilots PilotPolicy
	Policy Policy
}

// Site is the state of one site. It is not safe for concurrent use.
type Site struct {
	core   *core
	home   *home
	lender *lender

	announcer *announcer
	flushed   Output
}

// core is what a site's home and lender share.
type core struct {
	Config
	self     *Summary // without a load
	now      Time
	rand     *rand.Rand
	timers   timers
	matcher  matcher
	ledger   ledger
	out      Output
	loopback []Message
	held     map[string]bool // the files that count in placement, by CID
	rate     float64
}

// New returns a site with no jobs and no workers. It only reads view, so sites may share one.
func New(config Config, view *View, random *rand.Rand) *Site {
	if config.Weight == nil {
		config.Weight = DefaultWeight
	}
	c := &core{Config: config, rand: random, held: map[string]bool{}}
	c.describeSelf()
	s := &Site{core: c, home: newHome(c, view), lender: newLender(c)}
	s.lender.applyClosure()
	return s
}

func (c *core) describeSelf() {
	c.self = &Summary{Site: c.Site, Name: c.Name, Kinds: c.Kinds, Capabilities: c.Capabilities}
}

func (c *core) send(to SiteID, m Message) {
	if to == c.Site {
		c.loopback = append(c.loopback, m)
		return
	}
	c.out.Send = append(c.out.Send, Envelope{To: to, Message: m})
}

// Submit accepts jobs whose specs are valid: one, or a workflow and its steps, each step after those
// that it awaits. Any other job that they await must have succeeded, or be yet to end.
func (s *Site) Submit(now Time, jobs ...*Job) {
	s.core.now = now
	s.home.submit(jobs)
}

// Cancel ends a job and stops its attempts. It reports false if the job had ended.
func (s *Site) Cancel(now Time, id job.ID) bool {
	s.core.now = now
	return s.home.cancel(id)
}

// Release lets a held job's tasks be bound. It reports false if the job was not held.
func (s *Site) Release(now Time, id job.ID) bool {
	s.core.now = now
	return s.home.release(id)
}

// Receive takes a message from another member. A malformed one is dropped, and the error says why.
func (s *Site) Receive(now Time, from SiteID, m Message) error {
	s.core.now = now
	if err := m.validate(); err != nil {
		return err
	}
	s.dispatch(from, m)
	return nil
}

func (s *Site) dispatch(from SiteID, m Message) {
	switch {
	case m.Ticket != nil:
		s.lender.onTicket(from, m.Ticket)
	case m.Withdrawal != nil:
		s.lender.onWithdrawal(from, m.Withdrawal)
	case m.Bind != nil:
		s.lender.onBind(from, m.Bind)
	case m.Stop != nil:
		s.lender.onStop(from, m.Stop)
	case m.Ack != nil:
		s.lender.onAck(from, m.Ack)
	case m.Renewal != nil:
		s.lender.onRenewal(from, m.Renewal)
	case m.Answer != nil:
		s.home.onAnswer(s.home.heard(from, m.Load), m.Answer)
	case m.Offer != nil:
		s.home.onOffer(s.home.heard(from, m.Load), m.Offer)
	case m.Report != nil:
		s.home.onReport(s.home.heard(from, m.Load), m.Report)
	case m.Result != nil:
		s.home.onResult(s.home.heard(from, m.Load), m.Result)
	}
}

// Connected says that a site can be reached, and that earlier messages may have been lost.
func (s *Site) Connected(now Time, site SiteID) {
	s.core.now = now
	s.home.connected(site)
	s.lender.connected(site)
}

// Disconnected says that a site cannot be reached. Its tickets go; its attempts stay.
func (s *Site) Disconnected(now Time, site SiteID) {
	s.core.now = now
	s.home.disconnected(site)
	s.lender.disconnected(site)
}

// Reconsider makes waiting shapes look at the view again, after View.Put reported news.
func (s *Site) Reconsider(now Time) {
	s.core.now = now
	s.home.reconsider()
}

// Collected says that the files of a Collection are durably at home.
func (s *Site) Collected(now Time, id job.AttemptID) {
	s.core.now = now
	s.home.collected(id)
}

// NotCollected says that a Collection failed. It is tried again, unless the files are lost for good.
func (s *Site) NotCollected(now Time, id job.AttemptID, lost bool, reason string) {
	s.core.now = now
	s.home.notCollected(id, lost, reason)
}

// WorkerUp says that a worker has connected, and which attempts it holds, finished or not.
func (s *Site) WorkerUp(now Time, w Worker, held []job.AttemptID) {
	s.core.now = now
	s.lender.workerUp(w, held)
}

// WorkerDown says that the link to a worker broke. Its tasks may still be running.
func (s *Site) WorkerDown(now Time, id WorkerID) {
	s.core.now = now
	s.lender.workerDown(id)
}

// WorkerGone says that a worker and its tasks have ended for certain, or that a pilot will never
// start. The cause is job.CauseSite or job.CauseEvicted.
func (s *Site) WorkerGone(now Time, id WorkerID, cause job.Cause, reason string) {
	s.core.now = now
	s.lender.workerGone(id, cause, reason)
}

// Progressed says that an attempt has reached a phase on a worker.
func (s *Site) Progressed(now Time, worker WorkerID, id job.AttemptID, phase job.Phase) {
	s.core.now = now
	s.lender.progressed(worker, id, phase)
}

// Finished says that an attempt has ended on a worker, and that the outcome's files are durably here.
func (s *Site) Finished(now Time, worker WorkerID, id job.AttemptID, outcome job.Outcome) {
	s.core.now = now
	s.lender.finished(worker, id, outcome)
}

// Capacity gives what the batch system has idle on each usable node of a kind.
func (s *Site) Capacity(now Time, kind string, idle []job.Resources) {
	s.core.now = now
	s.lender.capacity(kind, idle)
}

// Summary issues a new summary of this site.
func (s *Site) Summary() *Summary {
	summary := *s.home.self
	summary.Kinds, summary.Load = s.home.kindsForOthers(), s.load()
	return &summary
}

func (s *Site) load() Load {
	s.core.FirstSeq++
	return Load{Seq: s.core.FirstSeq, Free: s.lender.lendable(), Backlog: s.home.backlog, Closed: s.NotLending() != "", Rate: s.core.rate}
}

// Flush makes the decisions that the events so far, and the time, call for. The output is valid
// until the next call of any method.
func (s *Site) Flush(now Time) *Output {
	c := s.core
	c.now = now
	for s.step() {
	}
	s.home.collectChanges(&c.out.Changes)
	s.lender.collectChanges(&c.out.Changes)
	c.ledger.collectChanges(&c.out.Changes)
	s.attachLoad()
	s.announce()
	s.flushed = c.out
	c.out.reset()
	return &s.flushed
}

// step does the most urgent piece of work. The order is what puts home first: the site's own
// tickets reach its lender before it serves anyone, and its offers are taken up before others are asked.
func (s *Site) step() bool {
	c := s.core
	switch {
	case len(c.loopback) > 0:
		for i := 0; i < len(c.loopback); i++ {
			s.dispatch(c.Site, c.loopback[i])
		}
		clear(c.loopback)
		c.loopback = c.loopback[:0]
	case c.timers.fireNext(c.now):
	case s.lender.changed:
		s.lender.serve()
	default:
		return s.home.reviewNext()
	}
	return true
}

func (s *Site) attachLoad() {
	var load *Load
	for i := range s.core.out.Send {
		if m := &s.core.out.Send[i].Message; m.Answer != nil || m.Offer != nil || m.Result != nil {
			if load == nil {
				load = new(s.load())
			}
			m.Load = load
		}
	}
}

// NextFlush returns when Flush is due even if nothing happens. It reports false if never.
func (s *Site) NextFlush() (Time, bool) { return s.core.timers.next() }

// Idle reports whether the site holds no job, ticket, offer, loan or pilot.
func (s *Site) Idle() bool { return s.home.idle() && s.lender.idle() }
