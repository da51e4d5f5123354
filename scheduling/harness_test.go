package scheduling

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"forage/job"
)

// grid is a few sites whose messages a test delivers, drops or holds back by hand.
type grid struct {
	*testing.T
	now      Time
	view     View
	sites    map[SiteID]*Site
	order    []SiteID
	inFlight []letter
	sent     []letter
	started  []startedAt
	stopped  []job.AttemptID
	fetching []SiteID
	gathers  []job.ID
	tallies  map[job.ID]Tally
	attempts map[job.AttemptID]Attempt
	jobs     int64

	// silent, if set, is a site that no message reaches or leaves.
	silent       SiteID
	usage        []Usage
	reservations map[job.ID]Reservation
	refused      []RefusedReservation
	notices      []Notice
}

type letter struct {
	from SiteID
	Envelope
}

type startedAt struct {
	site SiteID
	Loan
}

const testLostAfter = 10 * time.Minute

// newGrid makes sites called a, b, c... with one worker of so many cores each.
func newGrid(t *testing.T, cores ...int) *grid {
	g := &grid{T: t, sites: map[SiteID]*Site{}, tallies: map[job.ID]Tally{}, attempts: map[job.AttemptID]Attempt{}}
	g.reservations = map[job.ID]Reservation{}
	g.view.Period = 1000 * time.Hour
	for i, n := range cores {
		id := SiteID(rune('a' + i))
		config := Config{Site: id, Name: string(id), LostAfter: testLostAfter, MaxAttempts: 3, Capabilities: job.RunsDAGNodes}
		size := job.Resources{Cores: n, Memory: 64 << 30}
		if n > 0 {
			config.Kinds = []Kind{{Name: "node", Nodes: 1, Node: size}}
		}
		site := New(config, &g.view, rand.New(rand.NewPCG(1, uint64(i))))
		if n > 0 {
			site.WorkerUp(0, Worker{ID: "w", Kind: "node", Size: size}, nil)
		}
		g.sites[id], g.order = site, append(g.order, id)
		g.view.Put(site.Summary(), 0)
	}
	return g
}

func (g *grid) flush(id SiteID) {
	out := g.sites[id].Flush(g.now)
	for _, envelope := range out.Send {
		a := envelope.Message.Answer
		if a != nil && a.Code == "" && (a.Standing == Refused || a.Standing == Lacking && a.Reason != "") {
			g.Errorf("a refusal has no code: %+v", a)
		}
		g.inFlight, g.sent = append(g.inFlight, letter{id, envelope}), append(g.sent, letter{id, envelope})
	}
	for _, loan := range out.Start {
		g.started = append(g.started, startedAt{id, loan})
	}
	for _, stop := range out.Stop {
		g.stopped = append(g.stopped, stop.Attempt)
	}
	for range out.Abandon {
		g.fetching = without(g.fetching, id)
	}
	for range out.Prefetch {
		g.fetching = append(g.fetching, id)
	}
	for _, j := range out.Gather {
		g.gathers = append(g.gathers, j.ID)
	}
	for _, tally := range out.Changes.Tallies {
		g.tallies[tally.Job] = tally
	}
	for _, a := range out.Changes.Attempts {
		g.attempts[a.ID] = a
	}
	for _, r := range out.Changes.Reservations {
		g.reservations[r.ID()] = r
	}
	g.usage, g.notices = append(g.usage, out.Changes.Usage...), append(g.notices, out.Changes.Notices...)
	g.refused = append(g.refused, out.Refused...)
}

// submit leaves the job's messages in flight. Each change may alter a one-core job of an hour.
func (g *grid) submit(home SiteID, owner string, changes ...func(*job.Spec)) job.ID {
	g.jobs++
	spec := job.Spec{Command: []string{"work"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Hour}}
	for _, change := range changes {
		change(&spec)
	}
	id, site := job.ID(fmt.Sprint("job", g.jobs)), g.sites[home]
	site.Submit(g.now, &Job{ID: id, Seq: g.jobs, Shape: site.ShapeOf(owner, &spec), Spec: spec})
	g.flush(home)
	return id
}

func tasks(n int) func(*job.Spec) {
	return func(s *job.Spec) { s.Array = job.Array{{First: 1, Last: n, Step: 1}} }
}

func needing(cores int, limit time.Duration) func(*job.Spec) {
	return func(s *job.Spec) { s.Cores, s.Time = cores, limit }
}

func (g *grid) deliver(l letter) {
	if l.from == g.silent || l.To == g.silent {
		return
	}
	if err := g.sites[l.To].Receive(g.now, l.from, l.Message); err != nil {
		g.Fatal(err)
	}
	g.flush(l.To)
}

// take removes the messages in flight.
func (g *grid) take() []letter {
	letters := g.inFlight
	g.inFlight = nil
	return letters
}

// hop delivers the messages in flight, and not their answers.
func (g *grid) hop() {
	for _, l := range g.take() {
		g.deliver(l)
	}
}

func (g *grid) deliverAll() {
	for len(g.inFlight) > 0 {
		g.hop()
	}
}

// advance moves time on by the second. After each, messages are delivered or, if cut, lost.
func (g *grid) advance(d time.Duration, cut bool) {
	for end := g.now + d; g.now < end; {
		g.now = min(g.now+time.Second, end)
		for _, id := range g.order {
			g.flush(id)
		}
		if cut {
			g.take()
		}
		g.deliverAll()
	}
}

func (g *grid) end(run startedAt, outcome job.Outcome) {
	g.sites[run.site].Finished(g.now, run.Worker, run.Attempt, outcome)
	g.flush(run.site)
}

func (g *grid) finish(run startedAt) { g.end(run, job.Outcome{Cause: job.CauseJob, Started: true}) }

// expectStarts compares every start so far, each written as job@site.
func (g *grid) expectStarts(want ...string) {
	g.Helper()
	var got []string
	for _, run := range g.started {
		got = append(got, fmt.Sprintf("%s@%s", run.Attempt.Job, run.site))
	}
	if !slices.Equal(got, want) {
		g.Fatalf("started %v, want %v", got, want)
	}
}

func (g *grid) expectState(id job.ID, want job.State) {
	g.Helper()
	if got := g.tallies[id]; got.State != want {
		g.Fatalf("%s is %s (%s), want %s", id, got.State, got.Reason, want)
	}
}

func (g *grid) count(match func(*letter) bool) (n int) {
	for i := range g.sent {
		if match(&g.sent[i]) {
			n++
		}
	}
	return n
}

func isTicket(l *letter) bool { return l.Message.Ticket != nil }
