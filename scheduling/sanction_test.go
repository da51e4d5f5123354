package scheduling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

func (g *grid) sanctionAtB(sanctions Sanctions) {
	g.sites["b"].Sanction(g.now, sanctions)
	g.flush("b")
	g.deliverAll()
}

var recalled = job.Outcome{Cause: job.CauseRecalled, Started: true}

func TestABanStrikesOnlyThatUserOfThatSite(t *testing.T) {
	g := newGrid(t, 0, 4, 0)
	banned := g.submit("a", "ann")
	g.deliverAll()
	g.submit("a", "amy")
	g.submit("c", "ann")
	g.submit("b", "ann")
	g.deliverAll()
	g.sanctionAtB(Sanctions{Bans: []Ban{{Home: "a", Owner: "ann", Reason: "mining"}}})
	if !slices.Equal(g.stopped, []job.AttemptID{g.started[0].Attempt}) {
		t.Fatalf("stopped %v", g.stopped)
	}
	g.end(g.started[0], recalled)
	g.advance(time.Minute, false)
	g.expectState(banned, job.Waiting)
	g.expectRefusalByB(banned, "banned the user ann: mining")
	if outcome := g.attempts[g.started[0].Attempt].Outcome; outcome.Cause != job.CauseEvicted || len(g.sites["b"].Guests()) != 2 {
		t.Fatalf("%+v, and the guests are %+v", outcome, g.sites["b"].Guests())
	}

	g.sanctionAtB(Sanctions{})
	g.advance(2*refusedFor, false)
	g.expectState(banned, job.Running)
}

// A ban may come while an offer, or the task that was bound to it, is on its way.
func TestNothingStartsAfterABan(t *testing.T) {
	for hops := range 3 {
		g := newGrid(t, 0, 1)
		id := g.submit("a", "ann")
		for range hops {
			g.hop()
		}
		g.sanctionAtB(Sanctions{Bans: []Ban{{Home: "a"}}})
		g.advance(time.Minute, false)
		g.expectStarts()
		g.expectRefusalByB(id, "banned this site")
	}
}

func TestAKilledTaskNeverStartsThereAgain(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann", func(s *job.Spec) { s.Retries = 5 })
	g.deliverAll()
	g.sanctionAtB(Sanctions{Kills: []Kill{{Home: "a", Job: id, Task: g.started[0].Attempt.Task, Reason: "it leaks"}}})
	g.end(g.started[0], recalled)
	g.advance(10*time.Minute, false)
	g.expectStarts("job1@b")
	g.expectState(id, job.Failed)
	if reason := g.tallies[id].Reason; !strings.Contains(reason, "killed by the admin of b: it leaks") {
		t.Fatal(reason)
	}
}

func TestJobsWaitForAMemberThatIsNotApproved(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.setPolicy("a", Policy{Unapproved: func(SiteID) string { return "it is a stranger" }})
	id := g.submit("a", "ann")
	g.advance(time.Minute, false)
	if v := g.verdictOf(id, "b"); g.count(isTicket) > 0 || !strings.Contains(v.Detail, "it is a stranger") {
		t.Fatalf("%d tickets, and %+v", g.count(isTicket), v)
	}
	g.setPolicy("a", Policy{})
	g.advance(time.Minute, false)
	g.expectStarts("job1@b")

	// A lender that loses its approval loses the task, and its result no longer counts.
	g.setPolicy("a", Policy{Unapproved: func(SiteID) string { return "it is dishonest" }})
	g.sites["a"].Reapproved(g.now, "b")
	g.advance(time.Second, false)
	g.finish(g.started[0])
	g.advance(time.Minute, false)
	g.expectState(id, job.Waiting)
	g.expectStarts("job1@b")
	if len(g.stopped) == 0 {
		t.Fatal("the task was not stopped")
	}
}
