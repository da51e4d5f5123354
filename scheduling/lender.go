package scheduling

import (
	"cmp"
	"math"
	"slices"

	"forage/job"
)

// lender is the side of a site that hands out its slots, to its own home and to others. It builds its parts,
// passes events to them, and runs the few steps that involve many of them. Each part calls only parts that
// are listed above it.
type lender struct {
	core   *core
	agenda *agenda

	// These parts know what the site has to give.
	stock    *stock
	workers  *workerTable
	health   *machineHealth
	calendar *calendar

	// These parts decide who may have it, and in which order.
	closure   *closureWatch
	sanctions *sanctionTable
	budgets   *budgetTable
	gate      *gate
	borrowers *borrowerTable
	fairShare *fairShare
	savings   *savings
	pilots    *pilotFleet
	planner   *pilotPlanner

	// These parts take a ticket as far as an offer.
	offers    *offerTable
	requests  *requestTable
	musters   *musterTable
	backfill  *backfill
	admission *admission
	openings  *openingFinder

	// These parts take a bound task as far as its result.
	loans    *loanTable
	pipeline *pipeline
	runner   *runner
	intake   *intake
	pledges  *pledgeTracker
	evictor  *evictor
	reporter *reporter

	allocator *allocator
}

func newLender(c *core) *lender {
	l := &lender{core: c, agenda: &agenda{}}
	l.stock = &stock{core: c, agenda: l.agenda, files: map[string]*stockFile{}, room: math.MaxInt64}
	l.workers = &workerTable{core: c, agenda: l.agenda, stock: l.stock}
	l.health = &machineHealth{core: c, agenda: l.agenda, workers: l.workers, byMachine: map[string]*suspicion{}}

	l.calendar = &calendar{core: c, workers: l.workers}
	l.closure = &closureWatch{core: c, workers: l.workers}
	accounts := &accountLeases{holders: map[string]*demand{}}
	l.sanctions, l.budgets = &sanctionTable{core: c}, &budgetTable{core: c}
	l.gate = &gate{
		core: c, closure: l.closure, sanctions: l.sanctions, budgets: l.budgets, accounts: accounts, groups: map[capKey]*capGroup{},
	}
	l.borrowers = &borrowerTable{core: c, gate: l.gate, byKey: map[borrowerKey]*borrower{}, ownTickets: map[TicketID]*request{}}
	l.fairShare = &fairShare{core: c}
	l.savings = &savings{core: c, agenda: l.agenda, fairShare: l.fairShare, forecast: forecaster{c, l.stock, l.calendar, l.workers}}
	trouble := &pilotTrouble{
		core: c, agenda: l.agenda, failures: map[failureKey]*failureRun{}, streaks: map[bool]*streak{false: {}, true: {}},
	}
	l.pilots = &pilotFleet{
		core: c, agenda: l.agenda, workers: l.workers, calendar: l.calendar, trouble: trouble,
		byID: map[WorkerID]*pilot{}, vacancies: newVacancies(c.Kinds), surprises: map[routeID]surprise{},
	}
	l.planner = &pilotPlanner{
		core: c, agenda: l.agenda, stock: l.stock, health: l.health, fairShare: l.fairShare, savings: l.savings, fleet: l.pilots,
	}

	l.offers = &offerTable{core: c, agenda: l.agenda, workers: l.workers, byID: map[OfferID]*offer{}}
	l.requests = &requestTable{core: c, agenda: l.agenda, stock: l.stock, savings: l.savings, offers: l.offers}
	l.offers.onLapse = l.requests.handBackAll
	l.musters = &musterTable{
		core: c, agenda: l.agenda, workers: l.workers, calendar: l.calendar, pilots: l.pilots, requests: l.requests,
		lastSeq: c.FirstSeq,
	}
	l.backfill = &backfill{
		core: c, stock: l.stock, calendar: l.calendar, musters: l.musters, workers: l.workers, health: l.health, savings: l.savings,
		pilots: l.pilots,
	}
	l.admission = &admission{
		core: c, stock: l.stock, gate: l.gate, borrowers: l.borrowers, savings: l.savings, pilots: l.pilots, requests: l.requests,
		calendar: l.calendar,
	}
	l.openings = &openingFinder{
		core: c, workers: l.workers, calendar: l.calendar, closure: l.closure, gate: l.gate, borrowers: l.borrowers,
		admission: l.admission,
	}

	l.loans = &loanTable{core: c, borrowers: l.borrowers, byAttempt: map[job.AttemptID]*loan{}}
	l.loans.discardTimer.fire = func() {} // it only has to cause a flush
	l.pipeline = &pipeline{core: c, loans: l.loans}
	l.runner = &runner{
		core: c, sanctions: l.sanctions, workers: l.workers, health: l.health, requests: l.requests, loans: l.loans,
		pipeline: l.pipeline, calendar: l.calendar,
	}
	l.intake = &intake{
		core: c, workers: l.workers, offers: l.offers, requests: l.requests, loans: l.loans, pipeline: l.pipeline, runner: l.runner,
		sanctions: l.sanctions, musters: l.musters,
	}
	l.pledges = &pledgeTracker{
		core: c, agenda: l.agenda, workers: l.workers, calendar: l.calendar, gate: l.gate, pilots: l.pilots, openings: l.openings,
		runner: l.runner,
	}
	l.evictor = &evictor{core: c, calendar: l.calendar, sanctions: l.sanctions, workers: l.workers, runner: l.runner}
	l.evictor.timer.fire = l.agenda.serveAgain
	l.reporter = &reporter{core: c, borrowers: l.borrowers, offers: l.offers, requests: l.requests, loans: l.loans}
	l.borrowers.onDue = l.reporter.followUp

	l.allocator = &allocator{
		core: c, workers: l.workers, pilots: l.pilots, fairShare: l.fairShare, savings: l.savings, backfill: l.backfill,
		musters: l.musters, offers: l.offers, pipeline: l.pipeline, runner: l.runner,
	}
	return l
}

// receive takes a message if it is one that a home sends to a lender, and reports whether it was.
func (l *lender) receive(from SiteID, m *Message) bool {
	switch {
	case m.Ticket != nil:
		l.admission.onTicket(from, m.Ticket)
	case m.Withdrawal != nil:
		l.admission.onWithdrawal(from, m.Withdrawal)
	case m.Bind != nil:
		l.intake.onBind(from, m.Bind)
	case m.Stop != nil:
		l.runner.onStop(from, m.Stop)
	case m.Ack != nil:
		l.loans.onAck(from, m.Ack)
	case m.Renewal != nil:
		l.reporter.onRenewal(from, m.Renewal)
	case m.Inquiry != nil:
		l.openings.onInquiry(from, m.Inquiry)
	case m.Reserve != nil:
		l.pledges.onReserve(from, m.Reserve)
	case m.Pulse != nil:
		l.runner.onPulse(from, m.Pulse)
	default:
		return false
	}
	return true
}

// serve hands out what is free, starts pilots and evicts for what is not, and answers the tickets that get no offer.
func (l *lender) serve() {
	if l.budgets.anyRanOut() {
		l.admission.refuseForbidden()
	}
	l.agenda.beginServing()
	requests := l.requests.all
	if l.workers.hasFreeCore() || l.pilots.enabled() {
		l.allocator.fillSlots(requests)
		l.planner.plan(append(slices.Clip(requests), l.pledges.standIns()...))
		l.savings.endRound(requests)
	}
	l.musters.giveWay()
	l.evictor.evictForOwn(requests)
	l.allocator.offerAhead(requests)
	if len(l.budgets.all) > 0 {
		l.requests.noteBudgets()
	}
	l.agenda.payAnswers(l.answer)
}

// answer tells a home what its request waits for, or that the batch system will never run it.
func (l *lender) answer(r *request) {
	if r.isStandIn {
		return
	}
	if refused := l.pilots.check(r.demand, r.kinds); refused.refuses() {
		l.requests.dropWith(r, refused.answer(r.id))
		return
	}
	l.requests.answerWaiting(r, holdups{
		failure: cmp.Or(l.pilots.trouble.lastFailure(r.demand), l.health.lastFailure(r)), batchReason: l.pilots.waitReason(r.demand),
		ownersAreDue: l.workers.awaitsLongerAbsence(r), pledgedIn: l.calendar.pledgedIn(r),
	})
}

func (l *lender) workerUp(description Worker, attempts []job.AttemptID) {
	w := l.pilots.findOrAddWorker(description.ID)
	l.workers.up(w, description)
	l.health.workerUp(w)
	if w.pilot != nil {
		l.pilots.connected(w)
	}
	l.runner.reconcile(w, attempts)
	l.pledges.reviewAll()
}

func (l *lender) workerGone(id WorkerID, cause job.Cause, reason string) {
	w := l.workers.find(id)
	if w != nil {
		l.workers.remove(w)
		l.runner.endAllOn(w, job.Outcome{Cause: cause, Started: true, Reason: reason})
	}
	l.pledges.reviewAll()
	neverStarted := w == nil && cause == job.CauseSite
	l.pilots.gone(id, neverStarted, reason, l.requests.all)
}

// connected also ends an expulsion, since only a member can connect. A quorum can undo a revocation.
func (l *lender) connected(site SiteID) {
	if b := l.borrowers.find(site); b != nil {
		b.expelled = false
	}
	l.reporter.connected(site)
	l.pledges.connected(site)
}

func (l *lender) disconnected(site SiteID) {
	if b := l.borrowers.find(site); b != nil {
		l.requests.dropAll(b)
	}
}

// expel ends the tickets and tasks of a home that is no longer a member.
func (l *lender) expel(site SiteID) {
	if b := l.borrowers.find(site); b != nil {
		b.expelled = true
		l.requests.dropAll(b)
		l.runner.endAllOf(b, "its home is no longer a member")
	}
	l.pledges.expel(site)
}

// applyPolicy judges every ticket afresh. Tasks that are running carry on.
func (l *lender) applyPolicy() {
	l.borrowers.regrant()
	l.admission.refuseForbidden()
	l.pledges.reviewAll()
	l.pipeline.returnAll("the lender's policy changed")
	l.agenda.serveAgain()
}

// applyClosure opens or closes the site as its conditions demand, and reports whether anything has changed.
func (l *lender) applyClosure() bool {
	changed := l.closure.update()
	if closed := l.closure.current; changed && closed.refuses() {
		l.applyPolicy()
		if closed.vacate {
			l.evictor.evictAllGuests(closed.reason)
		}
	}
	l.requests.endPatience()
	if l.workers.applyOwners(&l.closure.conditions) {
		l.evictor.vacateForOwner()
		l.agenda.serveAgain()
	}
	return changed
}

// kindsChanged renumbers all that refers to a kind by its index.
func (l *lender) kindsChanged(old []Kind) {
	l.workers.kindsChanged()
	l.pilots.kindsChanged(old)
	l.pipeline.kindsChanged()
	l.requests.kindsChanged()
	l.agenda.serveAgain()
}

// free is what guests, or the site's own users, could have now of each kind of node. It leaves the policy aside.
func (l *lender) free(guests bool) []job.Resources {
	free := make([]job.Resources, len(l.core.Kinds))
	if !l.closure.current.own {
		l.workers.addFree(free, guests)
		l.calendar.withhold(free, guests)
		l.pilots.addFree(free, guests)
	}
	return free
}

// lendable is the part of what is free that other sites could have.
func (l *lender) lendable() []job.Resources {
	free, cores := l.free(true), l.gate.coresForGuests()
	for i := range free {
		free[i].Cores = min(free[i].Cores, cores)
		if l.core.cannotConfine(i) != "" {
			free[i] = job.Resources{}
		}
		cores -= free[i].Cores
	}
	return free
}

// load is the lender's part of what the site says of itself.
func (l *lender) load() Load {
	load := Load{Free: l.lendable(), Closed: l.closure.current.refuses(), BatchDelay: l.core.batchDelay}
	load.Saved, load.SavedFor = l.savings.idle(load.FreeCores())
	load.LikelyFreeFor = l.workers.likelyFreeFor()
	return load
}

func (l *lender) restore(saved *Saved) {
	l.reporter.mayLackLoans = saved.FromCopy
	for _, record := range saved.Pilots {
		d := l.borrowers.demandFor(l.borrowers.of(record.Home, &record.Shape), record.Shape)
		l.pilots.restore(record, d)
		l.gate.accounts.restore(record.Account, d)
	}
	for _, record := range saved.Pledges {
		l.pledges.add(record)
	}
	for _, record := range saved.Loans {
		loan := l.loans.restore(record)
		if loan.Outcome == nil {
			l.runner.restore(loan, l.pilots.findOrAddWorker(record.Worker))
			l.gate.accounts.restore(record.Account, loan.demand)
		}
	}
	l.sanctions.set(saved.Sanctions)
	l.evictor.enforceSanctions()
}

func (l *lender) idle() bool {
	return len(l.requests.all)+len(l.offers.byID)+len(l.loans.byAttempt)+len(l.loans.discarded)+len(l.pilots.byID)+
		len(l.calendar.all) == 0
}
