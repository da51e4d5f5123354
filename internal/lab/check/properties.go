package check

import (
	"slices"
	"time"
)

// property is one of the things that a Placement checks.
type property int

const (
	noIdleCore property = iota
	noStarvation
	priorityHolds
	fairShareHolds
	properties // how many there are
)

// savingSites is at how many sites cores may be saved up for one blocked job: at its home, and at two others.
const savingSites = 3

// toleratedPasses allows for the tasks that were already on their way, and for one that room had been saved for.
const toleratedPasses = 8

// passes is how a waiting job has been passed by others.
type passes struct {
	// firstAt is when a task with no better claim first started where the job could have run, or 0.
	firstAt time.Duration
	// byPriority and byShare count the starts that took room which the job could have used, and had the better claim to.
	byPriority, byShare int
}

// Look checks that no core idles. Call it a few times in every Grace.
//
// A machine is wasted if a waiting task has had room on it for a whole Grace, in which nothing has started there.
// That is excused only if the task could delay a blocked job, and each such job excuses only a few sites.
func (p *Placement) Look(now time.Duration) {
	p.jobs = slices.DeleteFunc(p.jobs, func(j *placedJob) bool { return j.waiting == 0 })
	var wasted []*machine // at most one of each site
	for _, s := range p.sites {
		var worst *machine
		for _, m := range s.machines {
			if p.isWasted(now, m) {
				worst = m
			}
		}
		if worst != nil {
			wasted = append(wasted, worst)
		}
	}
	// One look may fall between the moment when a blocked job fits and its start.
	m, lacked := p.findUnexcused(now, wasted), p.lackedExcuse
	p.lackedExcuse = m != nil
	if m != nil && lacked {
		p.violate(noIdleCore, now, "cores idle on %s, where a task of %s has had room for %v",
			m.name, m.wasted.ID, (now - m.wastedSince).Round(time.Second))
	}
}

func (p *Placement) isWasted(now time.Duration, m *machine) bool {
	if j := m.wasted; j == nil || j.waiting == 0 || !j.fitsOn(m) || m.startedAt >= m.wastedSince {
		m.wasted, m.wastedSince = nil, now
		for _, j := range p.jobs {
			if j.fitsOn(m) && (m.wasted == nil || j.Needs.Time < m.wasted.Needs.Time) {
				m.wasted = j
			}
		}
	}
	// Pilots may be emptying for a job that none of them can take. Their cores are free only once they have gone.
	isLeftOut := func(j *placedJob) bool { return j.couldEverRunAt(m.site) && m.site.stranded(j) > 0 }
	if m.wasted != nil && m.site.Batch && slices.ContainsFunc(p.jobs, isLeftOut) {
		m.wasted = nil
	}
	return m.wasted != nil && now > m.wastedSince+p.bounds.Grace
}

// findUnexcused shares the blocked jobs' excuses out among the wasted machines, and returns one that gets none.
func (p *Placement) findUnexcused(now time.Duration, wasted []*machine) *machine {
	excuses := map[*placedJob][]*machine{}
	// excuse finds a job for m. If that job's excuses are used up, one of its other machines must find another job.
	var excuse func(m *machine, tried map[*placedJob]bool) bool
	excuse = func(m *machine, tried map[*placedJob]bool) bool {
		for _, j := range p.jobs {
			if m.site.Batch && j.Needs.Cores > 1 && j.couldEverRunAt(m.site) {
				return true
			}
			if tried[j] || !j.isBlockedAt(m.site) {
				continue
			}
			tried[j] = true
			if len(excuses[j]) < min(j.waiting+1, savingSites) {
				excuses[j] = append(excuses[j], m)
				return true
			}
			if i := slices.IndexFunc(excuses[j], func(other *machine) bool { return excuse(other, tried) }); i >= 0 {
				excuses[j][i] = m
				return true
			}
		}
		return false
	}
	for _, m := range wasted {
		if !m.site.Batch && m.wastedTaskDelaysNothing(now+p.bounds.Grace) || !excuse(m, map[*placedJob]bool{}) {
			return m
		}
	}
	return nil
}

// wastedTaskDelaysNothing reports whether the task would end before any that runs at the site, by their limits.
func (m *machine) wastedTaskDelaysNothing(startsAt time.Duration) bool {
	endsAt := startsAt + m.wasted.Needs.Time
	return !slices.ContainsFunc(m.site.machines, func(other *machine) bool {
		return slices.ContainsFunc(other.runs, func(r *placedRun) bool { return r.until < endsAt })
	})
}

func (j *placedJob) isBlockedAt(s *site) bool {
	return j.couldEverRunAt(s) && !slices.ContainsFunc(s.machines, j.fitsOn)
}

// judgeStart holds the start of a task of one job against each job that still waits.
func (p *Placement) judgeStart(now time.Duration, started *placedJob, m *machine) {
	s := m.site
	foremost, ownWaits := map[User]*placedJob{}, false
	for _, j := range p.jobs {
		if j.waiting == 0 {
			continue
		}
		if first := foremost[j.User]; first == nil || j.Priority > first.Priority {
			foremost[j.User] = j
		}
		ownWaits = ownWaits || (j.User.Home == s.Name && j.couldEverRunAt(s))
	}
	for _, j := range p.jobs {
		if j.waiting == 0 || j == started || now < j.since+p.bounds.Grace || !j.couldEverRunAt(s) {
			continue
		}
		p.judgeOrder(now, j, started, m)
		// A job may wait behind its owner's other jobs, and behind a lender's own users, for as long as those keep coming.
		if foremost[j.User] != j {
			j.firstAt, j.byShare = 0, 0
		} else if j.accepts(m) && (j.User.Home == s.Name || !ownWaits) {
			p.judgeWait(now, j, started)
		}
	}
}

func (p *Placement) judgeWait(now time.Duration, j, started *placedJob) {
	if j.firstAt == 0 {
		j.firstAt = now
	}
	if now > j.firstAt+p.bounds.Patience {
		p.violate(noStarvation, now, "%s starves: others such as %s have passed it for %v", j.ID, started.ID, p.bounds.Patience)
	}
}

// judgeOrder counts a start that a waiting job could have had in its place, by needing no more.
func (p *Placement) judgeOrder(now time.Duration, j, started *placedJob, m *machine) {
	if !started.Needs.Covers(j.Needs.Resources) || j.Needs.Time > started.Needs.Time || !j.fitsOn(m) {
		return
	}
	switch coresOf := m.site.coresOf; {
	case j.User == started.User && j.Priority > started.Priority:
		j.byPriority++
	case j.User.Home == started.User.Home && coresOf[j.User]+started.Needs.Cores < coresOf[started.User]:
		j.byShare++
	}
	if j.byPriority > toleratedPasses {
		p.violate(priorityHolds, now, "%s is passed again and again by tasks of lower priority, such as %s on %s",
			j.ID, started.ID, m.name)
	}
	if j.byShare > toleratedPasses {
		p.violate(fairShareHolds, now, "%s is passed again and again by users who have more than their share, such as %s on %s",
			j.ID, started.ID, m.name)
	}
}
