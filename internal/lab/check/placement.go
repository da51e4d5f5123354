package check

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/job"
)

// Placement checks who runs where while nothing disturbs the network: that no core idles, no job starves, and
// priorities and fair share hold. This file keeps the picture of the federation, and properties.go judges it.
type Placement struct {
	bounds Bounds
	sites  []*site
	byName map[string]*machine
	jobs   []*placedJob // those that have not been cancelled, oldest first
	byID   map[job.ID]*placedJob
	runs   map[job.AttemptID]*placedRun

	// violations has the first of each property, since one fault would be seen again at every look.
	violations   [properties]error
	lackedExcuse bool // the last look found idle cores that no blocked job excuses
}

// Bounds are the delays that a Placement tolerates.
type Bounds struct {
	// Grace allows for gossip and for round trips.
	Grace time.Duration
	// Patience is how long others may go on passing a user's foremost job.
	Patience time.Duration
}

// Site is a lender and its caps, in cores. A cap of 0 sets no bound.
type Site struct {
	Name string
	// AllCores bounds all tasks, GuestCores those of other sites together, and UserCores those of each of their users.
	AllCores, GuestCores, UserCores int
	// Batch says that a batch system has the machines, and holds cores back by rules of its own.
	Batch bool
	// Stranded, if set, counts the idle cores of the busy pilots that cannot take a task of a job: they are another account's, or
	// have too little time or memory left. Such cores come free only with their pilot.
	Stranded func(*Job) int
}

// User is a job's owner at its home.
type User struct{ Home, Name string }

// Job is what a Placement must know of a submission.
type Job struct {
	ID   job.ID
	User User
	// Needs are those of each task, with the time limit as a lender is told it.
	Needs           job.Needs
	Tasks, Priority int
	// Sites, if any, are the only ones at which it may run.
	Sites []string
	// Machine, if set, is the only one that meets its requirement.
	Machine string
}

type site struct {
	Site
	machines          []*machine
	cores, guestCores int
	coresOf           map[User]int
}

type machine struct {
	name       string
	site       *site
	size, free job.Resources
	runs       []*placedRun
	startedAt  time.Duration // of its last task
	// wasted is a job that has had room here since wastedSince, or nil.
	wasted      *placedJob
	wastedSince time.Duration
}

type placedJob struct {
	Job
	order   int
	waiting int
	// since is when it was submitted, or when one of its tasks last started or came back.
	since time.Duration
	// These count the starts of other jobs since then.
	passes
}

type placedRun struct {
	job     *placedJob
	machine *machine
	until   time.Duration // going by its time limit
}

// NewPlacement returns the picture of a federation with no sites.
func NewPlacement(bounds Bounds) *Placement {
	return &Placement{
		bounds: bounds, byName: map[string]*machine{}, byID: map[job.ID]*placedJob{}, runs: map[job.AttemptID]*placedRun{},
	}
}

// Site declares a site and its sound machines, by names that no other site uses.
func (p *Placement) Site(declared Site, names []string, sizes []job.Resources) {
	s := &site{Site: declared, coresOf: map[User]int{}}
	for i, name := range names {
		p.byName[name] = &machine{name: name, site: s, size: sizes[i], free: sizes[i]}
		s.machines = append(s.machines, p.byName[name])
	}
	p.sites = append(p.sites, s)
}

// Submitted records a job whose tasks could all start at once.
func (p *Placement) Submitted(now time.Duration, submitted Job) {
	j := &placedJob{Job: submitted, order: len(p.byID), waiting: submitted.Tasks, since: now}
	p.jobs, p.byID[j.ID] = append(p.jobs, j), j
}

// Cancelled records that a job's tasks wait no more.
func (p *Placement) Cancelled(id job.ID) {
	if j := p.byID[id]; j != nil {
		j.waiting = 0
	}
}

// Started records that a task's command began to run on a machine that was declared.
func (p *Placement) Started(now time.Duration, attempt job.AttemptID, machineName string) {
	j, m := p.byID[attempt.Job], p.byName[machineName]
	p.judgeStart(now, j, m)
	j.waiting, j.since, j.passes = max(j.waiting-1, 0), now, passes{}
	r := &placedRun{job: j, machine: m, until: now + j.Needs.Time}
	p.runs[attempt], m.runs = r, append(m.runs, r)
	m.free, m.startedAt = m.free.Minus(j.Needs.Resources), now
	m.site.charge(j, j.Needs.Cores)
}

// Ended records that a task's command has ended. It does nothing for one that never started.
func (p *Placement) Ended(attempt job.AttemptID) {
	if r := p.runs[attempt]; r != nil {
		m := r.machine
		delete(p.runs, attempt)
		m.runs = slices.DeleteFunc(m.runs, func(other *placedRun) bool { return other == r })
		m.free = m.free.Plus(r.job.Needs.Resources)
		m.site.charge(r.job, -r.job.Needs.Cores)
	}
}

func (s *site) charge(j *placedJob, cores int) {
	s.cores += cores
	s.coresOf[j.User] += cores
	if j.User.Home != s.Name {
		s.guestCores += cores
	}
}

// Verdict returns the first violation of each property.
func (p *Placement) Verdict() error { return errors.Join(p.violations[:]...) }

func (p *Placement) violate(broken property, now time.Duration, format string, args ...any) {
	if p.violations[broken] == nil {
		p.violations[broken] = fmt.Errorf("at %v, %s", now.Round(time.Second), fmt.Sprintf(format, args...))
	}
}

func within(cores, limit int) bool { return limit == 0 || cores <= limit }

func (j *placedJob) isAllowedAt(s *site) bool {
	return len(j.Sites) == 0 || slices.Contains(j.Sites, s.Name)
}

func (j *placedJob) accepts(m *machine) bool { return j.Machine == "" || j.Machine == m.name }

// capsAllow reports whether a task of j may start while so many cores are in use.
func (s *site) capsAllow(j *placedJob, all, guests, user int) bool {
	cores := j.Needs.Cores
	return within(all+cores, s.AllCores) &&
		(j.User.Home == s.Name || (within(guests+cores, s.GuestCores) && within(user+cores, s.UserCores)))
}

// couldEverRunAt reports whether a task of j could start at s if that were empty.
func (j *placedJob) couldEverRunAt(s *site) bool {
	return j.isAllowedAt(s) && s.capsAllow(j, 0, 0, 0) &&
		slices.ContainsFunc(s.machines, func(m *machine) bool { return j.accepts(m) && m.size.Covers(j.Needs.Resources) })
}

func (s *site) stranded(j *placedJob) int {
	if s.Stranded == nil {
		return 0
	}
	return s.Stranded(&j.Job)
}

// fitsOn reports whether a task of j could start on m now.
func (j *placedJob) fitsOn(m *machine) bool {
	s := m.site
	free, stranded := m.free, s.stranded(j)
	free.Cores -= stranded
	return free.Covers(j.Needs.Resources) && j.accepts(m) && j.isAllowedAt(s) &&
		s.capsAllow(j, s.cores+stranded, s.guestCores+stranded, s.coresOf[j.User]+stranded)
}
