package scheduling

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// leastForecast is the shortest wait that a home is told of. A task that overruns its limit would otherwise have the
// lenders of one job outbid each other without a pause.
const leastForecast = 30 * time.Second

// savings keeps small tasks from starving a large one, whatever it lacks: room on a worker, under a cap, or in the
// cache. In each round of serving, room is saved for the first request that is blocked by each of those.
//
// A job has tickets at many lenders, and they must not all idle for it. So each tells the home when it could start the
// task, and the home's saverChoice has all but the best give way.
type savings struct {
	*core
	agenda    *agenda
	fairShare *fairShare
	forecast  forecaster

	// blocked are this round's unserved requests. They are planned for only once a later request wants some room.
	blocked   []*request
	lackNodes []*request // those that have been planned for, and that no cap holds back
	plans     []*saving
	told      []*request // whose homes believe that room is saved here
}

// savingTerms is what savings knows of a request.
type savingTerms struct {
	// forecastAt is the start that the home was last told of, or 0 if no room is saved.
	forecastAt Time
	// firstForecastAt is the first start that the home was told of, since the request was last served.
	firstForecastAt Time
	// elsewhereAt is when another lender expects to start the task.
	elsewhereAt Time
	// isOutbid says that the home has asked for the saving to end, and has not been told whether it will.
	isOutbid bool
}

func (sv *savings) beginRound() {
	clear(sv.blocked)
	sv.blocked, sv.lackNodes, sv.plans = sv.blocked[:0], sv.lackNodes[:0], sv.plans[:0]
}

func (sv *savings) noteBlocked(r *request) { sv.blocked = append(sv.blocked, r) }

// planForBlocked saves room for each blocked request that does not lack the same as an earlier one.
func (sv *savings) planForBlocked() {
	for _, r := range sv.blocked {
		lacks, isBlocked := sv.forecast.shortageOf(r)
		if lacks == (shortage{}) {
			sv.lackNodes = append(sv.lackNodes, r)
		}
		if !isBlocked || slices.ContainsFunc(sv.plans, func(s *saving) bool { return s.lacksTheSameAs(r, lacks) }) {
			sv.stopSaving(r)
			continue
		}
		s := sv.forecast.plan(r, lacks)
		if !sv.beatsOtherLenders(s) {
			sv.stopSaving(r)
			continue
		}
		sv.plans = append(sv.plans, s)
		// A request that is held back by a cap gains no place on those that wait for the nodes themselves.
		if lacks == (shortage{}) || !slices.ContainsFunc(sv.lackNodes, r.sharesKindWith) {
			sv.fairShare.keepAhead(r)
		}
		sv.tellIfNews(s)
	}
	clear(sv.blocked)
	sv.blocked = sv.blocked[:0]
}

// beatsOtherLenders reports whether a saving is worth its idle cores. It must be far better than another lender's to
// begin, since that lender has idled already, and only better to go on.
func (sv *savings) beatsOtherLenders(s *saving) bool {
	here, elsewhere := sv.waitFor(s), s.request.elsewhereAt-sv.now
	switch {
	case elsewhere <= 0:
		return true
	case s.request.forecastAt == 0:
		return here < elsewhere/2
	}
	return here < elsewhere-leastForecast
}

// waitFor is the forecast for a saving. One that is overdue counts as that much further off, so that a lender which
// keeps putting the task off is outbid in the end.
func (sv *savings) waitFor(s *saving) time.Duration {
	wait := max(s.startAt-sv.now, leastForecast)
	if first := s.request.firstForecastAt; first != 0 {
		wait = max(wait, sv.now-first)
	}
	return min(wait, maxForecast)
}

// tellIfNews tells the home of a saving that is new, or that will take much longer than it was told.
func (sv *savings) tellIfNews(s *saving) {
	r, wait := s.request, sv.waitFor(s)
	if r.forecastAt == 0 {
		sv.told = append(sv.told, r)
	}
	if r.forecastAt-sv.now < wait/2 || r.forecastAt == 0 || r.isOutbid {
		r.forecastAt, r.isOutbid = sv.now+wait, false
		r.firstForecastAt = cmp.Or(r.firstForecastAt, r.forecastAt)
		sv.agenda.oweAnswer(r)
	}
}

// endRound takes back the forecasts of guests that were not planned for, if the site's own users want the same nodes.
func (sv *savings) endRound(requests []*request) {
	for i := len(sv.told) - 1; i >= 0; i-- {
		r := sv.told[i]
		comesFirst := func(own *request) bool {
			return own.demand.borrower.own && own.unoffered() > 0 && own.sharesKindWith(r)
		}
		isPlanned := slices.ContainsFunc(sv.plans, func(s *saving) bool { return s.request == r })
		if !r.demand.borrower.own && !isPlanned && slices.ContainsFunc(requests, comesFirst) {
			sv.stopSaving(r)
		}
	}
}

// stopSaving tells the home that a request has lost its saving, unless the home asked for that.
func (sv *savings) stopSaving(r *request) {
	if r.forecastAt != 0 && !r.isOutbid {
		sv.agenda.oweAnswer(r)
	}
	sv.forget(r)
}

// forget ends a saving without a word, as when the request is served or has ended.
func (sv *savings) forget(r *request) {
	if r.forecastAt != 0 {
		r.forecastAt, r.isOutbid, sv.told = 0, false, without(sv.told, r)
	}
}

func (sv *savings) noteServed(r *request) {
	r.firstForecastAt = 0
	sv.forget(r)
}

// setElsewhere takes a home's word on how soon another lender will start the task. With 0, none has said.
func (sv *savings) setElsewhere(r *request, wait time.Duration) {
	r.elsewhereAt, r.isOutbid = sv.now+wait, wait > 0 && r.forecastAt != 0
}

// repeatTo tells a home of its savings again, in case an earlier answer or its reply was lost.
func (sv *savings) repeatTo(b *borrower) {
	for _, r := range sv.told {
		if r.demand.borrower == b {
			sv.agenda.oweAnswer(r)
			sv.agenda.serveAgain()
		}
	}
}

// binding lists the savings that r must not delay: those of earlier requests, and never a guest's against an own user.
func (sv *savings) binding(r *request) []*saving {
	sv.planForBlocked()
	end := slices.IndexFunc(sv.plans, func(s *saving) bool {
		return s.request == r || (r.demand.borrower.own && !s.request.demand.borrower.own)
	})
	if end < 0 {
		return sv.plans
	}
	return sv.plans[:end]
}

// spareSlots is how many more tasks of r could start on a worker without delaying a saving. A nil worker is a new pilot.
func (sv *savings) spareSlots(r *request, w *worker) int {
	slots := math.MaxInt
	for _, s := range sv.binding(r) {
		if sv.now+r.demand.shape.Time > s.startAt {
			slots = min(slots, s.spareSlots(r.demand, w))
		}
	}
	return slots
}

// take records that a task of r will run on a worker.
func (sv *savings) take(r *request, w *worker) {
	for _, s := range sv.binding(r) {
		if sv.now+r.demand.shape.Time > s.startAt {
			s.take(r.demand, w)
		}
	}
}

// idle returns how many of the cores that are free for guests are saved, and for how long a task could still borrow them.
func (sv *savings) idle(free int) (cores int, lasts time.Duration) {
	for _, s := range sv.plans {
		if saved := s.idleCores(free); saved > cores && s.request.forecastAt != 0 {
			cores, lasts = saved, max(s.startAt-sv.now, 0)
		}
	}
	return cores, lasts
}
