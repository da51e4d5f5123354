package scheduling

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"forage/job"
)

const (
	// A task that fails everywhere must not go round the machines for ever. So only so many of its failures are blamed on
	// machines that seemed sound: fewer if its command ran, since that may have been the cause, and has cost more.
	excusedUnstarted, excusedStarted = 16, 2
	// maxAffected bounds the users who are listed for one machine. With more, it is set aside for everyone.
	maxAffected = 64
	// pardonAfter is how long a machine stays set aside after its rest, if no task comes to try it.
	pardonAfter = time.Hour
	// brokenAfter is the number of failures in a row after which no pledge counts on a machine.
	brokenAfter = 3
	// maxAvoidedNodes bounds the nodes that one pilot is kept off.
	maxAvoidedNodes = 256
)

// SetAside is a machine that has failed a task for a reason of its own, and has run none to its end since.
type SetAside struct {
	Machine string
	// Failures counts those in a row, and Reason is that of the last. There are none once the machine is in use again.
	Failures int
	Reason   string
	// Owner and Home are set while only that user's tasks have failed. The machine then stays open to everyone else.
	Owner string
	Home  SiteID
	// Rest is the time until the machine is tried again, or 0 if it will be with the next task.
	Rest time.Duration
	// Gone says that the machine's worker has ended. It is tried only if a new one connects.
	Gone bool
}

// suspicion is the live record of a SetAside. It outlasts a worker, since a machine that has crashed gets a new one.
type suspicion struct {
	SetAside
	kind string // of which the machine is a node

	// affected are the users whose tasks have failed. allGuests is set once a task of a second home has not even started.
	affected  []user
	allGuests bool

	// restUntil is for guests. The site's own users have a rest that goes by their own failures alone.
	restUntil, ownRestUntil Time
	ownFailures             int
	// wake has the site served when the machine may have a task again, and lapse pardons it.
	wake, lapse timer
}

// machineHealth keeps tasks from a broken machine, which looks idle and would otherwise draw them all. After a
// failure the machine rests, for a time that doubles with each further one. Then it gets one task at a time, until
// a command runs to its end there. While the site has a sound machine for a task, a failure is not held against the
// task or the site. distrustJudge is the homes' defence against a site that has none.
type machineHealth struct {
	*core
	agenda  *agenda
	workers *workerTable

	byMachine map[string]*suspicion
	// blamed has the machines on which a task has failed after its start, by an ID without number and token.
	blamed map[job.AttemptID]*[]string
}

// user is the owner of a demand.
type user struct {
	home SiteID
	name string
}

func (d *demand) user() user { return user{d.borrower.site, d.shape.Owner} }

// machineOf names a worker's machine. A kind of one node is that machine. It returns "" for a pilot that has not said.
func (mh *machineHealth) machineOf(w *worker) string {
	if w.pilot != nil {
		return w.Machine
	}
	if kind := kindIndex(mh.Kinds, w.Kind); kind >= 0 && mh.Kinds[kind].Nodes > 1 {
		return string(w.ID)
	}
	return cmp.Or(w.Kind, string(w.ID))
}

// workerUp lets a new worker inherit what is known of its machine.
func (mh *machineHealth) workerUp(w *worker) { w.suspicion = mh.byMachine[mh.machineOf(w)] }

func (s *suspicion) appliesTo(d *demand) bool {
	return s != nil && s.Failures > 0 &&
		((s.allGuests && !d.borrower.own) || len(s.affected) == maxAffected || slices.Contains(s.affected, d.user()))
}

// isResting gives the site's own users a rest of their own, which guests' failures do not lengthen.
func (s *suspicion) isResting(d *demand, now Time) bool {
	if d.borrower.own {
		return now < s.ownRestUntil
	}
	return now < s.restUntil
}

func (w *worker) isSetAsideFor(d *demand) bool { return w.suspicion.appliesTo(d) }

// isBrokenFor reports whether a machine that is set aside has failed its trials too.
func (w *worker) isBrokenFor(d *demand) bool {
	return w.isSetAsideFor(d) && w.suspicion.Failures >= brokenAfter
}

func (w *worker) isSetAsideForGuests() bool {
	return w.suspicion != nil && w.suspicion.Failures > 0 && w.suspicion.allGuests
}

// nodesToAvoid lists the resting nodes of a batch system's kind, which a demand's pilots are to keep off. It lists none
// if too few others would be left.
func (mh *machineHealth) nodesToAvoid(d *demand, kind int) (nodes []string) {
	for name, s := range mh.byMachine {
		if s.kind == mh.Kinds[kind].Name && s.appliesTo(d) && s.isResting(d, mh.now) {
			nodes = append(nodes, name)
		}
	}
	slices.Sort(nodes)
	if len(nodes)+d.shape.Nodes > mh.Kinds[kind].Nodes {
		return nil
	}
	return nodes[:min(len(nodes), maxAvoidedNodes)]
}

// mayRun reports whether a standing worker is sound for r's owner, or is due to be tried with one of r's tasks.
func (mh *machineHealth) mayRun(w *worker, r *request) bool {
	if !w.isSetAsideFor(r.demand) {
		return true
	}
	if w.suspicion.isResting(r.demand, mh.now) || (r.noRerun && mh.hasSoundMachine(r.demand, r.kinds)) {
		return false
	}
	tasks := 1 // and each that has lasted earns another
	for _, s := range w.slots {
		if s.loan != nil && s.loan.phase >= job.PhaseRunning && mh.now >= s.loan.since+provenAfter {
			tasks++
		} else if w.isSetAsideFor(s.demand) && (s.demand.borrower.own || !r.demand.borrower.own) {
			tasks--
		}
	}
	return tasks > 0
}

// noteSlot has the site served again once a trial has lasted long enough to earn another.
func (mh *machineHealth) noteSlot(w *worker, d *demand) {
	if w.isSetAsideFor(d) {
		mh.timers.set(&w.suspicion.wake, mh.now+provenAfter+offerLasts)
	}
}

func (mh *machineHealth) hasSoundMachine(d *demand, kinds []bool) bool {
	return slices.ContainsFunc(mh.workers.all, func(w *worker) bool { return w.isSoundFor(d, kinds) })
}

// judge keeps the record of the machine on which a loan has ended. It returns the outcome that the home is to see.
func (mh *machineHealth) judge(loan *loan, outcome job.Outcome) job.Outcome {
	w, d := loan.slot.worker, loan.demand
	hasFailed := outcome.Cause == job.CauseSite && !loan.stopping
	if w.pilot != nil && hasFailed {
		w.pilot.tenancy.hasFailed = true
		hasFailed = !w.up || mh.now < w.deadline || !outcome.Started // a pilot's time limit is no fault of its node's
	}
	switch {
	case outcome.Cause == job.CauseJob && outcome.Started && w.isSetAsideFor(d):
		mh.pardon(w.suspicion)
	case hasFailed && mh.machineOf(w) != "" && d.shape.Nodes == 1: // of several nodes, any may have been the cause
		mayExcuse := mh.mayExcuse(loan, outcome.Started)
		mh.setAside(w, d, &outcome)
		if mayExcuse && mh.couldRunElsewhere(d, w) {
			outcome.Cause = job.CauseEvicted
			outcome.Reason = fmt.Sprintf("the lender has set its machine %s aside: %.4000s", w.suspicion.Machine, outcome.Reason)
		}
	}
	return outcome
}

// mayExcuse reports whether a task has failed on so few machines that this one may still take the blame.
func (mh *machineHealth) mayExcuse(loan *loan, started bool) bool {
	if !started {
		return loan.slot.worker.isSetAsideFor(loan.demand) || loan.Attempt.Number <= excusedUnstarted
	}
	task := job.AttemptID{Job: loan.Attempt.Job, Task: loan.Attempt.Task}
	blamed := memoized(&mh.blamed, task, func() *[]string { return new([]string) })
	if machine := mh.machineOf(loan.slot.worker); !slices.Contains(*blamed, machine) && len(*blamed) <= excusedStarted {
		*blamed = append(*blamed, machine)
	}
	return len(*blamed) <= excusedStarted
}

// couldRunElsewhere reports whether the site has a sound machine for a task that has failed on a worker. A batch system
// does not count if it has put the pilot on a node that it was to avoid.
func (mh *machineHealth) couldRunElsewhere(d *demand, w *worker) bool {
	if mh.hasSoundMachine(d, mh.fittingKinds(d)) {
		return true
	}
	kind := kindIndex(mh.Kinds, w.Kind)
	if w.pilot == nil || kind < 0 || slices.Contains(w.pilot.Avoid, w.Machine) {
		return false
	}
	sound := mh.Kinds[kind].Nodes
	for _, s := range mh.byMachine {
		if s.kind == w.Kind && s.appliesTo(d) {
			sound--
		}
	}
	return sound > 0
}

// setAside records a failure. Those that come during one rest count once.
func (mh *machineHealth) setAside(w *worker, d *demand, outcome *job.Outcome) {
	s := mh.suspect(w)
	if !s.appliesTo(d) {
		isOfOtherHome := func(u user) bool { return u.home != d.borrower.site }
		s.allGuests = s.allGuests || (!outcome.Started && slices.ContainsFunc(s.affected, isOfOtherHome))
		s.affected = append(s.affected, d.user())
	} else if s.isResting(d, mh.now) {
		return
	}
	if d.borrower.own {
		s.ownFailures++
		s.ownRestUntil = mh.now + backoff(s.ownFailures)
		mh.timers.set(&timer{fire: mh.agenda.serveAgain}, s.ownRestUntil)
	}
	s.Failures++
	s.Reason, s.restUntil = outcome.Reason, mh.now+backoff(s.Failures)
	mh.timers.set(&s.wake, s.restUntil)
	mh.timers.set(&s.lapse, s.restUntil+pardonAfter)
	mh.out.SetAside = append(mh.out.SetAside, mh.describe(s))
}

// suspect finds or adds the record of a worker's machine.
func (mh *machineHealth) suspect(w *worker) *suspicion {
	name := mh.machineOf(w)
	s := mh.byMachine[name]
	if s == nil {
		s = &suspicion{SetAside: SetAside{Machine: name}, kind: w.Kind}
		s.wake.fire, s.lapse.fire = mh.agenda.serveAgain, func() { mh.pardon(s) }
		mh.byMachine[name] = s
	}
	w.suspicion = s
	for _, other := range mh.workers.all { // a node may have several pilots
		if other.pilot != nil && other.Machine == name {
			other.suspicion = s
		}
	}
	return s
}

func (mh *machineHealth) pardon(s *suspicion) {
	s.SetAside = SetAside{Machine: s.Machine}
	mh.timers.stop(&s.wake)
	mh.timers.stop(&s.lapse)
	delete(mh.byMachine, s.Machine)
	mh.out.SetAside = append(mh.out.SetAside, s.SetAside)
	mh.agenda.serveAgain()
}

func (mh *machineHealth) describe(s *suspicion) SetAside {
	described := s.SetAside
	described.Rest, described.Gone = max(s.restUntil-mh.now, 0), kindIndex(mh.Kinds, s.kind) < 0
	if len(s.affected) == 1 {
		described.Owner, described.Home = s.affected[0].name, s.affected[0].home
	}
	return described
}

// list returns the machines that are set aside, by name.
func (mh *machineHealth) list(now Time) (machines []SetAside) {
	mh.now = now
	for _, name := range slices.Sorted(maps.Keys(mh.byMachine)) {
		machines = append(machines, mh.describe(mh.byMachine[name]))
	}
	return machines
}

// lastFailure says why a request waits, if every machine that could run it is set aside. Otherwise it returns "".
func (mh *machineHealth) lastFailure(r *request) string {
	if len(mh.byMachine) == 0 || mh.hasSoundMachine(r.demand, r.kinds) {
		return ""
	}
	for _, w := range mh.workers.all {
		if w.up && r.kinds[w.kind] && w.isSetAsideFor(r.demand) {
			return fmt.Sprintf("machine %s is set aside, and is tried again after pauses", w.suspicion.Machine)
		}
	}
	return ""
}
