package chaos

import (
	"slices"
	"strings"
	"time"

	"forage/api"
	"forage/internal/lab/check"
	"forage/job"
)

// stampLag allows for a home that stamps an event when it stores it, a little after it happened.
const stampLag = time.Second

// replayer tells the checker what the users were told, and what the ledger shows.
type replayer struct {
	history *check.History
	report  *Report
	sites   []string
	records map[job.ID]*jobRecord
	// recorded is each attempt as its home last showed it.
	recorded map[job.AttemptID]api.Attempt
	pledged  map[job.ID]check.Pledge
}

// replay builds the history of a run, and fills in the report's counts.
func replay(
	sites []string, records []*jobRecord, reservations []api.Reservation, entries []entry, report *Report,
) *check.History {
	p := &replayer{
		history: check.New(lostAfter), report: report, sites: sites,
		records: map[job.ID]*jobRecord{}, recorded: map[job.AttemptID]api.Attempt{}, pledged: map[job.ID]check.Pledge{},
	}
	// A site counts as one worker, so a new one must not start tasks beside those of a killed one.
	for _, site := range sites {
		p.history.Worker(site, job.Resources{Cores: coresPerSite})
	}
	for _, a := range records {
		p.records[a.id] = a
		p.history.Accepted(a.id, a.tasks, a.noRerun)
		for _, site := range a.storedAt {
			p.history.StoredAt(a.id, site)
		}
		if a.isGang {
			p.history.Together(a.id, gangBound)
		}
		for _, attempt := range a.last().Attempts {
			p.recorded[a.attemptID(&attempt)] = attempt
		}
	}
	p.pledges(reservations)
	p.silences(records)
	p.runs(entries)
	for _, a := range records {
		p.results(a)
	}
	return p.history
}

func (a *jobRecord) last() *api.Details { return &a.seen[len(a.seen)-1] }

func (a *jobRecord) attemptID(attempt *api.Attempt) job.AttemptID {
	return job.AttemptID{Job: a.id, Task: attempt.Task, Number: attempt.Number}
}

// silences finds the attempts that a home gave up, or could have given up. The second kind matters because a home
// takes an attempt back if its lender returns, and its record then shows no silence.
//
// The length of a silence is not taken from the home. Each bind and each reported start proves that the home heard
// from that lender at that time, so the silence is the longest gap between those.
func (p *replayer) silences(records []*jobRecord) {
	type pair struct {
		home   int
		lender string
	}
	heard := map[pair][]time.Time{}
	for id, attempt := range p.recorded {
		between := pair{p.records[id.Job].home, attempt.Site}
		heard[between] = append(heard[between], attempt.BoundAt)
		if attempt.StartedAt != nil {
			heard[between] = append(heard[between], *attempt.StartedAt)
		}
	}
	for _, times := range heard {
		slices.SortFunc(times, time.Time.Compare)
	}
	for _, a := range records {
		for _, attempt := range a.last().Attempts {
			id := a.attemptID(&attempt)
			next, replaced := p.recorded[job.AttemptID{Job: id.Job, Task: id.Task, Number: id.Number + 1}]
			admitted, until := strings.Contains(attempt.Reason, "was silent for"), next.BoundAt
			if admitted && attempt.EndedAt != nil && attempt.EndedAt.After(until) {
				until = *attempt.EndedAt
			}
			if !admitted && !replaced || a.isGang { // a gang gives up a silent task, and not a silent lender
				continue
			}
			silence := longestGap(heard[pair{a.home, attempt.Site}], attempt.BoundAt, until) + stampLag
			if admitted || silence >= lostAfter && attempt.Site != p.sites[a.home] {
				p.report.GivenUp++
				p.history.GaveUp(id, silence)
			}
		}
	}
}

func longestGap(sorted []time.Time, from, until time.Time) (longest time.Duration) {
	i, _ := slices.BinarySearchFunc(sorted, from, time.Time.Compare)
	for ; i < len(sorted) && sorted[i].Before(until); i++ {
		longest, from = max(longest, sorted[i].Sub(from)), sorted[i]
	}
	return max(longest, until.Sub(from))
}

func (p *replayer) runs(entries []entry) {
	deaths := p.deaths(entries)
	started := map[job.AttemptID]bool{} // by task
	aliveUntil := map[job.AttemptID]time.Time{}
	for i, e := range entries {
		p.history.At(sinceEpoch(e.readAt))
		switch e.kind {
		case entryStart:
			p.history.Started(e.attempt, e.site, job.Resources{Cores: e.cores})
			p.lent(&e)
			aliveUntil[e.attempt] = e.aliveUntil
			p.report.Starts++
			if a := p.records[e.attempt.Job]; a != nil && p.sites[a.home] != e.site {
				p.report.Forwarded++
			}
			task := job.AttemptID{Job: e.attempt.Job, Task: e.attempt.Task}
			if started[task] {
				p.report.Reruns++
			}
			started[task] = true
		case entryEnd:
			p.history.Exited(e.attempt, e.exitCode)
			p.history.Returned(e.attempt)
		}
		for _, attempt := range deaths[i] {
			p.history.At(sinceEpoch(aliveUntil[attempt]))
			p.history.Returned(attempt)
			p.history.Died(attempt)
		}
	}
}

// deaths finds the runs that could never bring a result. It lists each under the index of the ledger entry after
// which that was so.
func (p *replayer) deaths(entries []entry) map[int][]job.AttemptID {
	ends, kills := map[job.AttemptID]int{}, map[string]int{}
	for i, e := range entries {
		switch e.kind {
		case entryEnd:
			ends[e.attempt] = i
		case entryKilled:
			kills[e.worker] = i
		}
	}
	deaths := map[int][]job.AttemptID{}
	for _, e := range entries {
		if e.kind != entryStart {
			continue
		}
		end, ended := ends[e.attempt]
		kill, killed := kills[e.worker]
		switch recorded := p.recorded[e.attempt]; {
		case !ended:
			end = e.aliveAt
		case killed && recorded.Cause != job.CauseJob: // The outcome died with the worker.
			end = max(end, kill)
		case entries[end].exitCode != 0 && !recorded.Final &&
			p.records[e.attempt.Job] != nil && p.records[e.attempt.Job].tasks > 1:
			// A home may doubt a quick failure in an array, and run the task again elsewhere.
		default:
			continue
		}
		deaths[end] = append(deaths[end], e.attempt)
	}
	return deaths
}

func (p *replayer) results(a *jobRecord) {
	if a.cancelled {
		p.history.Cancelled(a.id)
	}
	for _, details := range a.seen {
		for _, attempt := range details.Attempts {
			if attempt.Final {
				outcome := job.Outcome{Cause: attempt.Cause}
				if attempt.ExitCode != nil {
					outcome.ExitCode = *attempt.ExitCode
				}
				p.history.Result(a.attemptID(&attempt), &outcome)
			}
		}
		p.history.State(a.id, details.State)
	}
	if a.damage != "" {
		p.history.Damaged(a.id, a.damage)
	}
	p.report.count(a)
}

func (r *Report) count(a *jobRecord) {
	r.Jobs++
	if a.fetched {
		r.Fetched++
	}
	if a.mounted {
		r.Mounted++
	}
	if a.isGang {
		r.Gangs++
	}
	if a.origin != a.home {
		r.Kept++
	}
	switch last := a.last(); {
	case last.State == job.Succeeded:
		r.Succeeded++
	case last.State == job.Cancelled:
		r.Cancelled++
	case last.State != job.Failed:
		r.Lost++
	case last.ExitCode != nil:
		r.Exited++
	default:
		r.Abandoned++
	}
}
