package scheduling

import (
	"slices"

	"forage/job"
)

// home is the side of a site that owns its users' jobs. It only builds its parts and passes events to
// them. Each part calls only parts that are listed above it.
type home struct {
	// These parts know the other sites.
	members      *members
	contacts     *contactTable
	replicas     *replicaTable
	reservations *reservationTable
	search       *reservationSearch

	// These parts find slots for waiting tasks.
	queues     *queueTable
	candidates *candidateFinder
	allotter   *allotter
	tickets    *ticketSender
	seats      *seatTable
	musterer   *musterer
	scout      *scout
	savers     *saverChoice
	asker      *asker

	// These parts keep the jobs and decide how they end.
	jobs        *jobTable
	workflows   *workflows
	checkpoints *checkpointTracker
	results     *resultTracker
	doubts      *doubtJudge
	losses      *lossJudge
	grower      *grower
	pauses      *pauseTracker
	gangs       *gangJudge
	reserved    *reservationTracker
	keeping     *keeping
	steering    *steering

	// These parts bind tasks and follow them at their lenders.
	distrust *distrustJudge
	recaller *recaller
	attempts *attemptTracker
	binder   *binder
	pulser   *gangPulser
	watchdog *watchdog

	loader    *jobLoader
	explainer *explainer
}

func newHome(c *core, view *View, ownLoad func() Load) *home {
	h := &home{}
	h.members = &members{core: c, view: view}
	h.contacts = &contactTable{core: c, bySite: map[SiteID]*contact{}}
	h.replicas = &replicaTable{core: c, view: view, byCID: map[string]*replica{}, rates: map[SiteID]float64{}}
	h.replicas.paces = map[SiteID]pace{}

	h.reservations = &reservationTable{core: c, byID: map[job.ID]*reservation{}}
	h.search = &reservationSearch{core: c, members: h.members, reservations: h.reservations}
	h.queues = &queueTable{core: c, replicas: h.replicas, byKey: map[queueKey]*queue{}, byTicket: map[TicketID]*queue{}}
	h.candidates = &candidateFinder{
		core: c, members: h.members, contacts: h.contacts, replicas: h.replicas, reservations: h.reservations,
	}
	h.allotter = &allotter{core: c, candidates: h.candidates}
	h.tickets = &ticketSender{core: c, contacts: h.contacts, replicas: h.replicas, queues: h.queues, allotter: h.allotter}
	h.seats = &seatTable{core: c, members: h.members, queues: h.queues, tickets: h.tickets}
	h.seats.timer.fire = h.seats.reseat
	h.musterer = &musterer{core: c, members: h.members, tickets: h.tickets}
	h.scout = &scout{
		core: c, members: h.members, contacts: h.contacts, tickets: h.tickets, candidates: h.candidates, seats: h.seats,
		musterer: h.musterer, inVain: map[SiteID]look{},
	}
	h.scout.timer.fire = h.scout.lookAtNoticed
	h.savers = &saverChoice{core: c, tickets: h.tickets}
	h.asker = &asker{
		core: c, contacts: h.contacts, replicas: h.replicas, queues: h.queues, tickets: h.tickets,
		candidates: h.candidates, seats: h.seats, scout: h.scout, savers: h.savers, musterer: h.musterer,
	}

	h.jobs = &jobTable{core: c, members: h.members, contacts: h.contacts, asker: h.asker, byID: map[job.ID]*openJob{}}
	h.jobs.lines = map[job.ID][]*openJob{}
	h.workflows = &workflows{core: c, jobs: h.jobs}
	h.checkpoints = &checkpointTracker{core: c}
	h.results = &resultTracker{core: c, replicas: h.replicas, jobs: h.jobs, workflows: h.workflows, checkpoints: h.checkpoints}
	h.doubts = &doubtJudge{core: c, members: h.members, queues: h.queues, jobs: h.jobs, results: h.results}
	h.losses = &lossJudge{core: c, members: h.members, workflows: h.workflows}

	h.grower = &grower{core: c, members: h.members, jobs: h.jobs}
	h.pauses = &pauseTracker{jobs: h.jobs, workflows: h.workflows, results: h.results}
	h.gangs = &gangJudge{core: c, jobs: h.jobs, checkpoints: h.checkpoints, results: h.results}
	h.reserved = &reservationTracker{
		core: c, members: h.members, reservations: h.reservations, search: h.search, queues: h.queues, jobs: h.jobs,
	}
	h.keeping = &keeping{core: c, jobs: h.jobs, workflows: h.workflows}
	h.steering = &steering{core: c, jobs: h.jobs, results: h.results, doubts: h.doubts}
	h.recaller = &recaller{core: c, replicas: h.replicas, candidates: h.candidates, ownLoad: ownLoad}
	h.recaller.timer.fire = h.recaller.check
	h.distrust = &distrustJudge{core: c, queues: h.queues, tickets: h.tickets, seats: h.seats}
	h.attempts = &attemptTracker{
		core: c, jobs: h.jobs, checkpoints: h.checkpoints, results: h.results, doubts: h.doubts,
		gangs: h.gangs, grower: h.grower, pauses: h.pauses, distrust: h.distrust, recaller: h.recaller,
	}
	h.binder = &binder{
		core: c, members: h.members, contacts: h.contacts, queues: h.queues, tickets: h.tickets, scout: h.scout,
		jobs: h.jobs, doubts: h.doubts, recaller: h.recaller,
	}
	h.pulser = &gangPulser{core: c, attempts: h.attempts}
	h.jobs.onPulseDue = h.pulser.pulse
	h.watchdog = &watchdog{core: c, contacts: h.contacts, queues: h.queues, tickets: h.tickets, seats: h.seats, attempts: h.attempts}
	h.contacts.onDue = h.watchdog.followUp

	h.loader = &jobLoader{
		core: c, contacts: h.contacts, jobs: h.jobs,
		workflows: h.workflows, checkpoints: h.checkpoints, results: h.results, doubts: h.doubts,
	}
	h.explainer = &explainer{
		core: c, members: h.members, contacts: h.contacts, replicas: h.replicas, candidates: h.candidates, musterer: h.musterer,
	}
	return h
}

// receive takes a message if it is one that a lender sends to a home.
func (h *home) receive(from SiteID, m *Message) {
	switch {
	case m.Answer != nil:
		h.tickets.onAnswer(h.contacts.heard(from, m.Load), m.Answer)
	case m.Offer != nil:
		h.binder.onOffer(h.contacts.heard(from, m.Load), m.Offer)
	case m.Report != nil:
		h.attempts.onReport(h.contacts.heard(from, m.Load), m.Report)
	case m.Result != nil:
		h.attempts.onResult(h.contacts.heard(from, m.Load), m.Result)
	case m.Muster != nil:
		h.binder.onMuster(h.contacts.heard(from, m.Load), m.Muster)
	case m.Openings != nil:
		h.search.onOpenings(from, m.Openings)
	case m.Pledged != nil:
		h.reserved.onPledged(from, m.Pledged)
	}
	h.scout.notice(from, m.Load)
}

// reviewNext brings one queue's tickets up to date. It reports false if no queue needs that.
func (h *home) reviewNext() bool {
	q := h.queues.nextToReview()
	if q == nil {
		return false
	}
	h.reserved.freeIfEnded(q)
	if q.waiting == 0 {
		h.asker.close(q) // inReview stays set, so nothing brings the queue back
		return true
	}
	if len(q.skipped) > 0 && h.queues.isDueToSearch(q) {
		// The jobs avoid some sites in favour of others, which may have gone since.
		for _, l := range slices.Clone(q.lots) {
			h.doubts.resolve(l.job)
		}
	}
	h.asker.review(q)
	return true
}

// fileArrived lets the queues that need a file ask again, since this site has it.
func (h *home) fileArrived(file job.File) {
	if r := h.replicas.byCID[file.CID]; r != nil {
		r.Size = max(r.Size, file.Size)
		h.queues.searchAgainFor(r)
	}
}

func (h *home) restore(saved *Saved) {
	h.members.restarted()
	h.reserved.restore(saved.Reservations)
	h.loader.restore(saved)
}

func (h *home) idle() bool { return len(h.jobs.byID)+len(h.queues.byKey)+len(h.reservations.byID) == 0 }
