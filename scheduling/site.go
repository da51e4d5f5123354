package scheduling

import (
	"math/rand/v2"
	"time"

	"forage/job"
)

// Time is a reading of the caller's monotonic clock. It is never stored or sent.
type Time = time.Duration

// Config is a site's identity, nodes and settings.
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
	// DefaultTime is the time limit of a job that states none, and so says nothing of how long that job runs.
	DefaultTime time.Duration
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

	announcer       *announcer // nil until Announce
	lastSeq         uint64     // of the last load that the site issued
	advertisedKinds []Kind     // caches kindsForOthers
	flushed         Output
}

// New returns a site with no jobs and no workers. Sites may share one view, since only Expel changes it.
func New(config Config, view *View, random *rand.Rand) *Site {
	if config.Weight == nil {
		config.Weight = DefaultWeight
	}
	c := &core{Config: config, rand: random, cached: map[string]bool{}}
	c.describeSelf()
	s := &Site{core: c, lender: newLender(c), lastSeq: config.FirstSeq}
	s.home = newHome(c, view, func() Load { return Load{Free: s.lender.free(false), BatchDelay: c.batchDelay} })
	s.lender.applyClosure()
	return s
}

// Submit accepts one job, or a workflow and its steps. The specs must be valid, and each step must come after
// the steps that it awaits. Any other job that they await must be yet to end, or have ended as they accept.
func (s *Site) Submit(now Time, jobs ...*Job) {
	s.core.now = now
	s.home.loader.submit(jobs)
}

// Cancel ends a job and stops its attempts, whose files are thrown away. It reports false if the job had ended.
func (s *Site) Cancel(now Time, id job.ID) bool {
	cancelled, _ := s.CancelTasks(now, id, Cancellation{}) // only a choice of tasks can be refused
	return cancelled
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
	wasForLender := s.lender.receive(from, &m)
	if !wasForLender {
		s.home.receive(from, &m)
	}
}

// Connected says that a site can be reached, and that earlier messages may have been lost.
func (s *Site) Connected(now Time, site SiteID) {
	s.core.now = now
	s.home.watchdog.connected(site)
	s.lender.connected(site)
}

// Disconnected says that a site cannot be reached. The tickets between the two sites end, and the attempts go on.
func (s *Site) Disconnected(now Time, site SiteID) {
	s.core.now = now
	s.home.watchdog.disconnected(site)
	s.lender.disconnected(site)
}

// Reconsider makes waiting shapes look at the view again, after View.Put or View.Hear reported news.
func (s *Site) Reconsider(now Time) {
	s.core.now = now
	s.home.seats.reconsider()
}

// Collected says that the files of a Collection are durably at home.
func (s *Site) Collected(now Time, id job.AttemptID) {
	s.core.now = now
	s.home.attempts.collected(id)
}

// NotCollected says that a Collection failed. It is tried again, unless the files are lost for good.
func (s *Site) NotCollected(now Time, id job.AttemptID, lost bool, reason string) {
	s.core.now = now
	s.home.attempts.notCollected(id, lost, reason)
}

// WorkerUp says that a worker has connected, and which attempts it has, finished or not.
func (s *Site) WorkerUp(now Time, w Worker, attempts []job.AttemptID) {
	s.core.now = now
	s.lender.workerUp(w, attempts)
	s.reviewClosure()
}

// WorkerDown says that the link to a worker broke. Its tasks may still be running.
func (s *Site) WorkerDown(now Time, id WorkerID) {
	s.core.now = now
	s.lender.workers.down(id)
}

// WorkerGone says that a worker and its tasks have ended for certain, or that a pilot will never
// start. The cause is job.CauseSite or job.CauseEvicted.
func (s *Site) WorkerGone(now Time, id WorkerID, cause job.Cause, reason string) {
	s.core.now = now
	s.lender.workerGone(id, cause, reason)
	s.reviewClosure()
}

// Progressed says that an attempt has reached a phase on a worker.
func (s *Site) Progressed(now Time, worker WorkerID, id job.AttemptID, phase job.Phase) {
	s.core.now = now
	s.lender.runner.progressed(worker, id, phase)
}

// Checkpointed says that a running attempt's state is durably at this site.
func (s *Site) Checkpointed(now Time, worker WorkerID, id job.AttemptID, checkpoint job.Checkpoint) {
	s.core.now = now
	s.lender.runner.checkpointed(worker, id, checkpoint)
}

// Finished says that an attempt has ended on a worker, and that the outcome's files are durably here.
func (s *Site) Finished(now Time, worker WorkerID, id job.AttemptID, outcome job.Outcome) {
	s.core.now = now
	s.lender.runner.finished(worker, id, outcome)
}

// Summary issues a new summary of this site.
func (s *Site) Summary() *Summary {
	summary := *s.core.self
	summary.Kinds, summary.Load = s.kindsForOthers(), s.issueLoad()
	return &summary
}

func (s *Site) issueLoad() Load {
	s.lastSeq++
	load := s.lender.load()
	load.Seq, load.Backlog, load.Rate = s.lastSeq, s.home.queues.backlog, s.core.rate
	return load
}

// Flush makes the decisions that the events so far, and the time, call for. The output is valid
// until the next call of any method.
func (s *Site) Flush(now Time) *Output {
	c := s.core
	c.now = now
	for s.step() {
	}
	s.home.jobs.collectChanges(&c.out.Changes)
	s.lender.loans.collectChanges(&c.out.Changes)
	c.ledger.collectChanges(&c.out.Changes)
	s.attachLoad()
	s.announceIfDue()
	s.flushed = c.out
	c.out.reset()
	return &s.flushed
}

// step does the most urgent piece of work, and reports false if there is none. The order puts the site's own users
// first. Their tickets reach its lender before that serves anyone, and its offers are taken up before other sites are asked.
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
	case s.lender.agenda.due:
		s.lender.serve()
	default:
		return s.home.reviewNext()
	}
	return true
}

// attachLoad adds the present load to every answer, offer and result that is about to go out.
func (s *Site) attachLoad() {
	var load *Load
	for i := range s.core.out.Send {
		if m := &s.core.out.Send[i].Message; m.Answer != nil || m.Offer != nil || m.Result != nil {
			if load == nil {
				load = new(s.issueLoad())
			}
			m.Load = load
		}
	}
}

// NextFlush returns when Flush is due even if nothing happens. It reports false if never.
func (s *Site) NextFlush() (Time, bool) { return s.core.timers.next() }

// Idle reports whether the site has no job, reservation, ticket, offer, loan, pledge or pilot.
func (s *Site) Idle() bool { return s.home.idle() && s.lender.idle() }
