package scheduling

import (
	"fmt"
	"slices"
	"time"

	"forage/internal/words"
	"forage/job"
)

// Status is where a job stands with one site.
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

// Explain gives a verdict for every site, this one first. If no task of the job waits, it has only
// those where its attempts are held up.
func (s *Site) Explain(now Time, id job.ID) []Verdict {
	s.core.now = now
	j := s.home.jobs[id]
	if j == nil {
		return nil
	}
	var verdicts []Verdict
	if j.queue != nil {
		verdicts = s.verdicts(j.queue, j)
	}
	for _, entry := range s.Sites(now) {
		if code, detail := s.delay(j, entry); detail != "" {
			verdicts = slices.DeleteFunc(verdicts, func(v Verdict) bool { return v.Site == entry.Site })
			verdicts = append(verdicts, Verdict{Site: entry.Site, Name: entry.Name, Status: StatusDelayed, Code: code, Detail: detail})
		}
	}
	return verdicts
}

// delay says what holds up the job's attempts at a site, if anything does.
func (s *Site) delay(j *openJob, entry Entry) (Code, string) {
	h := s.home
	c := h.contacts[entry.Site]
	if c == nil {
		return "", ""
	}
	for _, a := range c.attempts {
		switch {
		case a.task.job != j:
		case !s.Reachable(h.now, entry):
			return CodeUnreachable, fmt.Sprintf("it has task %d and cannot be reached; after %s of silence the task is given up there",
				a.ID.Task, job.FormatDuration(h.LostAfter))
		case a.trouble != "":
			return CodeResultNotCollected, fmt.Sprintf("it keeps the result of task %d until that can be brought home: %s", a.ID.Task, a.trouble)
		}
	}
	return "", ""
}

// Preview gives the verdicts for a job that has not been submitted.
func (s *Site) Preview(now Time, owner string, spec *job.Spec) []Verdict {
	s.core.now = now
	return s.preview(s.ShapeOf(owner, spec), spec)
}

func (s *Site) preview(shape job.Shape, spec *job.Spec) []Verdict {
	q := &queue{queueKey: queueKey{shape: shape}, siteList: spec.Sites, data: s.home.replicasOf(spec)}
	verdicts := s.verdicts(q, &openJob{})
	// What the owner has yet to upload will be here.
	away := slices.DeleteFunc(q.data, func(r *replica) bool {
		return slices.ContainsFunc(spec.Inputs, func(input job.Input) bool { return input.CID == r.CID && !input.Away })
	})
	own := s.home.costAt(away, s.core.Site, &Load{Rate: s.core.rate})
	verdicts[0].FetchBytes, verdicts[0].Fetch = min(verdicts[0].FetchBytes, own.bytes), min(verdicts[0].Fetch, own.time)
	return verdicts
}

// Sites lists this site and then the others, each with the freshest load that is known of it.
func (s *Site) Sites(now Time) []Entry {
	s.core.now = now
	self := s.Summary()
	self.Kinds, self.Free = s.core.Kinds, s.lender.free()
	entries := []Entry{{self, now}}
	for _, entry := range s.home.view.entries {
		if entry.Site != s.core.Site {
			summary := *entry.Summary
			load, at := freshest(entry, s.home.contacts[entry.Site])
			summary.Load = *load
			entries = append(entries, Entry{&summary, max(at, entry.At)})
		}
	}
	return entries
}

// Reachable reports whether a site's summary is live and nothing has shown it to be away since.
func (s *Site) Reachable(now Time, entry Entry) bool {
	c := s.home.contacts[entry.Site]
	return s.home.view.online(entry, now) && (c == nil || now >= c.awayUntil)
}

// Avoided says why an owner's tasks are kept from a site, or "" if they are not.
func (s *Site) Avoided(site SiteID, owner string) string {
	if c := s.home.contacts[site]; c.distrusts(owner) {
		return "it gets one task at a time, with pauses, until one ends well; the last failed: " + c.reason
	}
	return ""
}

// OpenJobs counts the jobs that the site keeps in memory.
func (s *Site) OpenJobs() int { return len(s.home.jobs) }

func (s *Site) verdicts(q *queue, j *openJob) []Verdict {
	var verdicts []Verdict
	for _, entry := range s.Sites(s.core.now) {
		verdict := Verdict{Site: entry.Site, Name: entry.Name}
		if verdict.Status, verdict.Code, verdict.Detail = s.verdict(q, j, entry); verdict.Status != StatusExcluded && verdict.Status != StatusUnfit {
			cost := s.home.costAt(q.data, entry.Site, &entry.Load)
			verdict.FetchBytes, verdict.Fetch = cost.bytes, cost.time
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func (s *Site) verdict(q *queue, j *openJob, entry Entry) (Status, Code, string) {
	h := s.home
	if !allowed(q.siteList, entry.Summary) {
		return StatusExcluded, CodeSiteNotNamed, "it is not among the sites that the job names"
	}
	if !h.mayReceive(entry.Summary) {
		return StatusExcluded, CodeSiteForbidden, "this site's admin does not let jobs go there"
	}
	if nearest, missed := h.matcher.nearestMiss(&q.shape, entry.Summary); missed {
		return StatusUnfit, nearest.code, nearest.reason
	}
	if j.avoids(entry.Site) {
		return StatusAvoided, CodeSoftwareMissing, fmt.Sprintf("the job's tasks failed there at once%s and none succeeded, so it may lack the job's software",
			j.doubts.trials[entry.Site].code())
	}
	c := h.contacts[entry.Site]
	load := fmt.Sprintf("%d of %d cores free", entry.FreeCores(), entry.Cores())
	if i := slices.IndexFunc(q.tickets, func(t *ticket) bool { return t.contact == c }); i >= 0 {
		return q.tickets[i].verdict(load)
	}
	switch refusal := q.refusals[entry.Site]; {
	case !s.Reachable(h.now, entry):
		return StatusOffline, CodeUnreachable, "it could run the job, but cannot be reached"
	case h.now < refusal.until:
		return StatusRefused, refusal.code, refusal.reason
	case c.distrusts(q.shape.Owner):
		return StatusAvoided, CodeSiteFailing, s.Avoided(entry.Site, q.shape.Owner)
	case entry.Closed && entry.Site != h.Site:
		return StatusRefused, CodeNotLending, "it lends nothing just now"
	case q.waiting == 0:
		return StatusAvailable, CodeAvailable, load
	case slices.ContainsFunc(q.data, h.isMissing):
		return StatusNotAsked, CodeInputsMissing, "no site is known to have all of the job's inputs"
	case h.fetchAt(q, h.costAt(q.data, entry.Site, &entry.Load)) > h.now:
		return StatusNotAsked, CodeInputsElsewhere, "sites that have the job's inputs, or are fetching them, come first; " + load
	case q.seat == standing:
		return StatusNotAsked, CodeOtherShapesFirst, fmt.Sprintf("%d other shapes of job at this site hold tickets first", maxSeats)
	default:
		return StatusNotAsked, CodeNotDrawn, "other sites were drawn first; " + load
	}
}

// code is not known after a restart.
func (t *trial) code() string {
	if t.exitCode == 0 {
		return ""
	}
	return fmt.Sprintf(" (exit code %d)", t.exitCode)
}

func (t *ticket) verdict(load string) (Status, Code, string) {
	switch {
	case !t.answered:
		return StatusAsked, CodeUnanswered, "it has not answered yet"
	case t.fetching:
		return StatusFetching, CodeFetching, "it is fetching the job's inputs, and offers slots once it has them; " + load
	case t.starting > 0:
		return StatusStarting, CodeWorkersStarting, "its batch system is starting " + words.Count(t.starting, "worker")
	case t.reason != "":
		return StatusQueued, CodeWorkersFailing, "its workers are failing: " + t.reason
	default:
		return StatusQueued, CodeQueued, "it holds a ticket until a slot frees; " + load
	}
}
