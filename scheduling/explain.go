package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"forage/internal/words"
	"forage/job"
)

// Status is how far a job has got with one site.
type Status string

// The statuses, from the least hopeful to the most.
const (
	StatusExcluded  Status = "excluded"
	StatusUnfit     Status = "unfit"
	StatusOffline   Status = "offline"
	StatusRefused   Status = "refused"
	StatusAvoided   Status = "avoided"
	StatusNotAsked  Status = "not asked"
	StatusAsked     Status = "asked"
	StatusFetching  Status = "fetching"
	StatusQueued    Status = "queued"
	StatusDelayed   Status = "delayed" // for tasks that are bound there
	StatusStarting  Status = "starting"
	StatusAvailable Status = "available" // for a job that has not been submitted
)

// Verdict says why a job's waiting tasks are not running at one site.
type Verdict struct {
	Site   SiteID
	Name   string
	Status Status
	// Code and Detail give the reason for the status, to programs and to people. Code is never empty.
	Code   Code
	Detail string
	// FetchBytes is what the site lacks of the job's large inputs, and Fetch the time to bring that.
	FetchBytes int64
	Fetch      time.Duration
}

// Explain gives a verdict for every site, this one first. If no task of the job waits, it gives verdicts only
// for the sites where the job's attempts are delayed.
func (s *Site) Explain(now Time, id job.ID) []Verdict {
	s.core.now = now
	j := s.home.jobs.byID[id]
	if j == nil {
		return nil
	}
	var verdicts []Verdict
	if l := j.foremostLot(); l != nil {
		verdicts = s.home.explainer.verdicts(l.queue, j, s.Sites(now))
	}
	for _, entry := range s.Sites(now) {
		if code, detail := s.home.explainer.delay(j, entry); code != "" {
			verdicts = slices.DeleteFunc(verdicts, func(v Verdict) bool { return v.Site == entry.Site })
			verdicts = append(verdicts, Verdict{Site: entry.Site, Name: entry.Name, Status: StatusDelayed, Code: code, Detail: detail})
		}
	}
	return verdicts
}

// Preview gives the verdicts for a job that has not been submitted.
func (s *Site) Preview(now Time, owner string, spec *job.Spec) []Verdict {
	s.core.now = now
	return s.home.explainer.preview(s.ShapeOf(owner, spec), spec, s.Sites(now))
}

// Awaiting reports whether a job cannot start until another has ended.
func (s *Site) Awaiting(id job.ID) bool {
	j := s.home.jobs.findOpen(id)
	return j != nil && j.awaited > 0
}

// Holdup says why none of a job's tasks waits for a slot although some have yet to run, or "".
func (s *Site) Holdup(id job.ID) string {
	open := s.home.jobs.byID
	j := open[id]
	switch {
	case j == nil || j.State.Ended():
	case j.Steps > 0:
		return s.holdupOfSteps(j)
	case j.awaited > 0:
		for _, id := range j.Spec.Awaits() {
			if awaited := open[id]; awaited != nil && !awaited.State.Ended() {
				return fmt.Sprintf("it awaits %s, which is %s", awaited.nameForUser(), awaited.State)
			} else if awaited != nil && awaited.isStopping() {
				return fmt.Sprintf("it awaits %s, whose cancelled tasks are still stopping", awaited.nameForUser())
			}
		}
	case len(j.children) > 0:
		return fmt.Sprintf("it awaits job %s, which it has submitted and which is %s", j.children[0].ID, j.children[0].State)
	case s.home.jobs.isOverQuota(j):
		return "its home stores as much for the job's site as lending.keep_per_site allows; it goes on once results have been " +
			"fetched, old logs have expired, or that home's admin allows more"
	case j.gang != nil && j.begin.isSet() && j.gang.tries > 0:
		return "the gang could not gather all its slots in time, and tries again in " +
			job.FormatDuration(untilSecond(j.begin.at-s.core.now))
	case j.awaitsTurn:
		return "steps that run scripts take turns, and it is the turn of " + s.home.jobs.lines[j.line][0].nameForUser()
	case j.Spec.Pauses && j.begin.isSet() && j.Bound > 0:
		return "it has paused for a while"
	case j.gathering:
		return "its inputs are being put together from the outputs of other jobs"
	case j.foremostLot() != nil:
		return s.home.explainer.missingData(j.foremostLot().queue)
	case j.Spec.AtOnce > 0 && j.unbound() > 0:
		return "it may run " + words.Count(j.Spec.AtOnce, "task") + " at once"
	}
	return ""
}

// holdupOfSteps says what the first step of a workflow waits for, if none of its steps runs.
func (s *Site) holdupOfSteps(workflow *openJob) string {
	i := slices.IndexFunc(workflow.steps, func(step *openJob) bool { return !step.State.Ended() })
	if i < 0 || workflow.Running > 0 {
		return ""
	}
	step := workflow.steps[i]
	return "its " + step.nameForUser() + " is next, and " + cmp.Or(s.Holdup(step.ID), "waits for a site to start it")
}

// Sites lists this site and then the others, each with the freshest load that is known of it.
func (s *Site) Sites(now Time) []Entry {
	s.core.now = now
	self := s.Summary()
	self.Kinds, self.Free = s.core.self.Kinds, s.lender.free(false) // as the site's own users see it
	entries := []Entry{{self, now}}
	for _, entry := range s.home.members.view.entries {
		if entry.Site != s.core.Site {
			summary := *entry.Summary
			load, heardAt := s.home.contacts.bySite[entry.Site].freshestLoad(entry)
			summary.Load = *load
			entries = append(entries, Entry{&summary, max(heardAt, entry.At)})
		}
	}
	return entries
}

// Reachable reports whether a site's summary is live and nothing has shown it to be away since.
func (s *Site) Reachable(now Time, entry Entry) bool { return s.home.explainer.reachable(entry, now) }

// Avoided says why an owner's tasks are kept from a site, or "" if they are not.
func (s *Site) Avoided(site SiteID, owner string) string {
	if c := s.home.contacts.bySite[site]; c.isDistrustedFor(owner) {
		return c.distrust.describe()
	}
	return ""
}

// explainer puts the home's state into words for users. It decides nothing. In its sentences, "it" is the site.
type explainer struct {
	*core
	members    *members
	contacts   *contactTable
	replicas   *replicaTable
	candidates *candidateFinder
	musterer   *musterer
}

// preview explains a queue that it makes up for the spec. The first entry must be this site's.
func (e *explainer) preview(shape job.Shape, spec *job.Spec, entries []Entry) []Verdict {
	q := &queue{queueKey: queueKey{shape: shape}, sites: spec.Sites, data: e.replicas.of(spec)}
	verdicts := e.verdicts(q, &openJob{}, entries)
	// The inputs that the owner has yet to upload will be here, so this site has only the others to fetch.
	away := slices.DeleteFunc(q.data, func(r *replica) bool {
		return slices.ContainsFunc(spec.Inputs, func(input job.Input) bool { return input.CID == r.CID && !input.Away })
	})
	own, cost := &verdicts[0], e.replicas.costAt(away, e.Site, &Load{Rate: e.rate})
	own.FetchBytes, own.Fetch = min(own.FetchBytes, cost.bytes), min(own.Fetch, cost.time)
	return verdicts
}

func (e *explainer) verdicts(q *queue, j *openJob, entries []Entry) []Verdict {
	var verdicts []Verdict
	for _, entry := range entries {
		v := Verdict{Site: entry.Site, Name: entry.Name}
		v.Status, v.Code, v.Detail = e.verdict(q, j, entry)
		if v.Status != StatusExcluded && v.Status != StatusUnfit {
			cost := e.replicas.costAt(q.data, entry.Site, &entry.Load)
			v.FetchBytes, v.Fetch = cost.bytes, cost.time
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// freeFor sums what a site has free on the kinds of node that fit a shape.
func (e *explainer) freeFor(shape *job.Shape, entry Entry) (free job.Resources) {
	for i := range min(len(entry.Kinds), len(entry.Free)) {
		if e.matcher.fit(shape, entry.Summary, &entry.Kinds[i]) == fits {
			free = free.Plus(entry.Free[i])
		}
	}
	return free
}

// verdict gives the first reason that applies, from the most lasting to the least.
func (e *explainer) verdict(q *queue, j *openJob, entry Entry) (Status, Code, string) {
	if !allowed(q.sites, entry.Summary) {
		return StatusExcluded, CodeSiteNotNamed, "it is not among the sites that the job names"
	}
	if !e.members.isDestination(entry.Summary) {
		return StatusExcluded, CodeSiteForbidden, "this site's admin does not let jobs go there"
	}
	if isOriginOf(&q.shape, q.sites, entry.Summary) {
		return StatusExcluded, CodeOrigin, "the job is kept for it, and goes there only if it names it with --site"
	}
	if !e.candidates.reservations.allows(&q.shape, entry.Site) {
		return StatusExcluded, CodeNotPledged, "it has no part of the job's reservation"
	}
	if nearest, missed := e.matcher.nearestMiss(&q.shape, entry.Summary); missed {
		return StatusUnfit, nearest.code, nearest.reason
	}
	if reason := e.members.unapproved(entry.Site); reason != "" {
		return StatusExcluded, CodeNotApproved, reason
	}
	if q == j.usual.queue && j.avoids(entry.Site) {
		return StatusAvoided, CodeSoftwareMissing, j.doubts.trials[entry.Site].describe()
	}
	c, refused := e.contacts.bySite[entry.Site], q.refusals[entry.Site]
	load := fmt.Sprintf("%d of %d cores free", entry.FreeCores(), entry.Cores())
	if free := e.freeFor(&q.shape, entry); free.Cores >= q.shape.Cores && free.Memory < q.shape.Memory {
		load += ", but only " + job.FormatBytes(free.Memory) + " of memory"
	} else if entry.Saved > 0 {
		load += fmt.Sprintf(", of which %d are saved for a larger task", entry.Saved)
	}
	if i := slices.IndexFunc(q.tickets, func(t *ticket) bool { return t.contact == c }); i >= 0 {
		if r := e.candidates.reservations.findMade(q.shape.Reservation); r != nil && q.tickets[i].answered && !q.tickets[i].fetching {
			return r.verdict(e.now)
		}
		return q.tickets[i].verdict(load, e.now)
	}
	switch {
	case !e.reachable(entry, e.now):
		return StatusOffline, CodeUnreachable, "it could run the job, but cannot be reached"
	case e.now < refused.until:
		return StatusRefused, refused.code, refused.reason
	case c.isDistrustedFor(q.shape.Owner):
		return StatusAvoided, CodeSiteFailing, c.distrust.describe()
	case entry.Closed && entry.Site != e.Site:
		return StatusRefused, CodeNotLending, "it lends nothing just now"
	case q.waiting == 0: // only a preview's queue is empty
		return StatusAvailable, CodeAvailable, load
	case e.musterer.isOutOfReach(q):
		return StatusNotAsked, CodeTooFewSlots, fmt.Sprintf("%d tasks are to start together, and the sites in reach lend room for %d",
			q.waiting, e.musterer.slotsInReach(q))
	case slices.ContainsFunc(q.data, e.replicas.isMissing):
		return StatusNotAsked, CodeInputsMissing, "no site is known to have all of the job's inputs"
	case q.nextFetch(e.replicas.costAt(q.data, entry.Site, &entry.Load), e.now) > e.now:
		return StatusNotAsked, CodeInputsElsewhere, "sites that have the job's inputs, or are fetching them, come first; " + load
	case e.candidates.isTooSlowFor(q, entry.Site):
		return StatusNotAsked, CodeSlowLink, "inputs have lately been slow to reach it, so other sites come first; " + load
	case q.seat == waitsForSeat:
		return StatusNotAsked, CodeOtherShapesFirst,
			fmt.Sprintf("%d groups of other jobs from this site have their turn first", maxSeats)
	default:
		return StatusNotAsked, CodeNotDrawn, "other sites are being asked first; " + load
	}
}

// delay says what delays the job's attempts at a site. The code is empty if nothing does.
func (e *explainer) delay(j *openJob, entry Entry) (Code, string) {
	c := e.contacts.bySite[entry.Site]
	if c == nil {
		return "", ""
	}
	for _, a := range c.attempts {
		switch {
		case a.task.job != j:
		case !e.reachable(entry, e.now):
			const format = "it has task %d and cannot be reached; after %s of silence the task is given up there"
			return CodeUnreachable, fmt.Sprintf(format, a.ID.Task, job.FormatDuration(e.LostAfter))
		case a.collectError != "":
			const format = "it keeps the result of task %d until that can be brought home: %s"
			return CodeResultNotCollected, fmt.Sprintf(format, a.ID.Task, a.collectError)
		}
	}
	return "", ""
}

func (e *explainer) reachable(entry Entry, now Time) bool {
	c := e.contacts.bySite[entry.Site]
	return e.members.view.online(entry, now) && (c == nil || now >= c.awayUntil)
}

// missingData names an input that a search has found at no site, or returns "".
func (e *explainer) missingData(q *queue) string {
	for _, r := range q.data {
		if !r.searched || !e.replicas.isMissing(r) {
			continue
		}
		if len(r.leftAt) > 0 {
			return fmt.Sprintf("its input %s was left at a site that cannot be reached or no longer has it; "+
				"the job fails once that is certain, or after %s", r.CID, job.FormatDuration(awayHolderWait))
		}
		return fmt.Sprintf("no site that can be reached has its input %s; it goes on once one has, as after `forage data put`", r.CID)
	}
	return ""
}

func (d *distrust) describe() string {
	return "it gets one task at a time, with pauses, until one ends well; the last failed: " + d.reason
}

func (t *trial) describe() string {
	exit := ""
	if t.exitCode != 0 {
		exit = fmt.Sprintf(" (exit code %d)", t.exitCode)
	}
	return fmt.Sprintf("the job's tasks failed there at once%s and none succeeded, so it may lack the job's software", exit)
}

func (t *ticket) verdict(load string, now Time) (Status, Code, string) {
	switch {
	case !t.answered:
		return StatusAsked, CodeUnanswered, "it has not answered yet"
	case t.fetching:
		return StatusFetching, CodeFetching, "it is fetching the job's inputs, and can start tasks once it has them; " + load
	case t.muster.Slots > 0:
		return StatusQueued, CodeMustering, fmt.Sprintf("it keeps %s idle for the gang, which has %d of the %d that it needs",
			words.Count(t.muster.Slots, "slot"), t.queue.mustered(), t.queue.waiting)
	case t.starting.count > 0:
		return StatusStarting, CodeWorkersStarting, "its batch system is starting workers for " + words.Count(t.starting.count, "task")
	case t.reason != "":
		return StatusQueued, CodeWorkersFailing, "its workers are failing: " + t.reason
	case t.batchReason != "":
		return StatusQueued, CodeBatchQueued, "its batch system keeps the job's worker waiting: " + t.batchReason
	case t.budgetIsPromised:
		return StatusQueued, CodeBudgetPromised, "the rest of its budget is held for running tasks, in case they reach their time " +
			"limits; with a shorter --time, more can run at once"
	case t.ownersAreDue:
		return StatusQueued, CodeOwnersDue, "its free workstations' owners will probably be back before the task ends, " +
			"so it waits for a longer absence; a shorter --time or checkpoints would let it start; " + load
	case t.pledgedAt > 0:
		if fitting := longestTimeWithin(t.pledgedAt - now - clearance); fitting > 0 {
			return StatusQueued, CodePledged, fmt.Sprintf("its free cores are reserved from before the task's time limit would end; "+
				"with a --time of %s it could start now", job.FormatDuration(fitting))
		}
		return StatusQueued, CodePledged, "its free cores are reserved; " + load
	case t.savesUntil > now:
		const format = "it saves up room for a task, which going by time limits starts within %s; %s"
		wait := (t.savesUntil - now).Truncate(time.Minute) + time.Minute
		return StatusQueued, CodeQueued, fmt.Sprintf(format, job.FormatDuration(wait), load)
	case t.covered > 0 && t.allotted == 0:
		return StatusQueued, CodeQueued, "it starts no worker, since other sites start theirs sooner; " + load
	default:
		return StatusQueued, CodeQueued, "the job is in its queue until enough is free; " + load
	}
}

func (r *reservation) verdict(now Time) (Status, Code, string) {
	if now < r.from {
		return StatusQueued, CodeReserved, "the job's reservation begins in " + job.FormatDuration(untilSecond(r.from-now))
	}
	return StatusQueued, CodeReserved, "its part of the job's reservation has no room, or no worker yet"
}

// longestTimeWithin returns the longest time limit that fits a gap once a shape has rounded it up, or 0.
func longestTimeWithin(gap time.Duration) time.Duration {
	fits, tooLong := time.Duration(0), gap.Truncate(time.Minute)+time.Minute
	for tooLong-fits > time.Minute {
		if middle := (fits + (tooLong-fits)/2).Truncate(time.Minute); (job.Shape{Needs: job.Needs{Time: middle}}).Rounded().Time > gap {
			tooLong = middle
		} else {
			fits = middle
		}
	}
	return fits
}

// untilSecond rounds a wait up to whole seconds.
func untilSecond(wait time.Duration) time.Duration {
	return max(wait, 0).Truncate(time.Second) + time.Second
}
