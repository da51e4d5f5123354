package scheduling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

func (g *grid) setPolicy(id SiteID, policy Policy) {
	g.sites[id].Reconfigure(g.now, Config{LostAfter: testLostAfter, MaxAttempts: 3, Policy: policy})
	g.flush(id)
	g.deliverAll()
}

func (g *grid) observeAtB(conditions Conditions) {
	g.sites["b"].Observe(g.now, conditions)
	g.flush("b")
	g.deliverAll()
}

func (g *grid) expectRefusalByB(id job.ID, reason string) {
	g.Helper()
	if v := g.verdictOf(id, "b"); v.Status != StatusRefused || !strings.Contains(v.Detail, reason) {
		g.Fatalf("want a refusal with %q, got %+v", reason, v)
	}
}

func capPerUser(cores int) func(SiteID, *job.Shape) Grant {
	return func(_ SiteID, shape *job.Shape) Grant { return Grant{Caps: []Cap{{Group: shape.Owner, Cores: cores}}} }
}

func TestCapsHoldTogetherAndSpareTheSitesOwnUsers(t *testing.T) {
	g := newGrid(t, 0, 8)
	g.setPolicy("b", Policy{MaxCores: 3, Admit: capPerUser(2)})
	g.submit("a", "ann", tasks(5))
	g.deliverAll()
	g.submit("a", "amy", tasks(5))
	g.deliverAll()
	wide := g.submit("a", "ada", needing(3, time.Hour))
	g.submit("b", "bob", needing(5, time.Hour))
	g.deliverAll()
	g.expectStarts("job1@b", "job1@b", "job2@b", "job4@b")
	g.expectRefusalByB(wide, "at most 2 to ada")

	// A new policy counts the tasks that are already running.
	g.finish(g.started[3])
	g.setPolicy("b", Policy{MaxCores: 4})
	if len(g.started) != 5 || g.sites["b"].Summary().FreeCores() != 0 {
		t.Fatalf("%d starts, and %d cores advertised", len(g.started), g.sites["b"].Summary().FreeCores())
	}
}

func TestTheLongestForeignTaskIsAdvertised(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.setPolicy("b", Policy{MaxTime: time.Minute})
	g.view.Put(g.sites["b"].Summary(), g.now)
	spec := &job.Spec{Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Hour}}
	err := g.sites["a"].Check(spec)
	if err == nil || !strings.Contains(err.Error(), "limit is 1m") || g.sites["b"].Check(spec) != nil {
		t.Fatal(err)
	}
}

func TestHoursMayRunOverTheEndOfTheWeek(t *testing.T) {
	const day = 24 * time.Hour
	g := newGrid(t, 0, 1)
	g.setPolicy("b", Policy{Hours: []Window{{6*day + 18*time.Hour, 7*day + 8*time.Hour}}})
	openAt := map[time.Duration]bool{6*day + 18*time.Hour: true, 7 * time.Hour: true, 8 * time.Hour: false, 6 * day: false}
	for week, open := range openAt {
		g.observeAtB(Conditions{Week: week})
		if (g.sites["b"].NotLending() == "") != open {
			t.Errorf("at %v: %q", week, g.sites["b"].NotLending())
		}
	}
}

func TestAWorkstationVacatesForItsOwnerAtNoCostInAttempts(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.setPolicy("b", Policy{IdleAfter: time.Minute})
	id := g.submit("a", "ann")
	g.deliverAll()
	g.expectRefusalByB(id, "its owner is using it")
	for round := range 6 {
		g.observeAtB(Conditions{OwnerIdle: time.Minute})
		g.workers(func(startedAt) (time.Duration, job.Outcome) { return time.Hour, success }).runUntil(id, 2*refusedFor)
		g.observeAtB(Conditions{})
		if len(g.started) != round+1 || !slices.Contains(g.stopped, g.started[round].Attempt) {
			t.Fatalf("round %d: %d starts, stopped %v", round, len(g.started), g.stopped)
		}
		g.stopped = nil
		g.end(g.started[round], job.Outcome{Cause: job.CauseRecalled, Started: true})
		g.deliverAll()
	}
	g.expectState(id, job.Waiting)
	if g.attempts[g.started[0].Attempt].Outcome.Cause != job.CauseEvicted || g.sites["a"].Avoided("b", "ann") != "" {
		t.Fatal("an eviction was taken for a failure")
	}
}

func TestOwnUsersEvictOnlyAsMuchAsTheyNeedYoungestFirst(t *testing.T) {
	g := newGrid(t, 0, 4)
	g.setPolicy("b", Policy{EvictAfter: 10 * time.Second})
	for range 4 {
		running(g)
		g.advance(time.Second, false)
	}
	g.submit("b", "bob", needing(2, time.Hour))
	g.advance(9*time.Second, false)
	if len(g.stopped) > 0 {
		t.Fatal("evicted before the wait was over")
	}
	g.advance(time.Minute, false)
	if !slices.Equal(g.stopped, []job.AttemptID{g.started[3].Attempt, g.started[2].Attempt}) {
		t.Fatalf("stopped %v", g.stopped)
	}
	for _, run := range g.started[2:4] {
		g.end(run, job.Outcome{Cause: job.CauseRecalled, Started: true})
		g.deliverAll()
	}
	g.expectStarts("job1@b", "job2@b", "job3@b", "job4@b", "job5@b")
}

func TestEachUserHasTheirOwnAccountOfAPool(t *testing.T) {
	g := newGrid(t, 0, 8)
	g.setPolicy("b", Policy{Admit: func(SiteID, *job.Shape) Grant { return Grant{Accounts: []string{"one", "two"}} }})
	g.submit("a", "ann")
	g.submit("a", "amy")
	g.submit("a", "ann", needing(2, time.Hour))
	third := g.submit("a", "ada")
	g.deliverAll()
	g.expectRefusalByB(third, "all 2 of its accounts")
	g.finish(g.started[1])
	g.advance(2*refusedFor, false)
	var accounts []string
	for _, run := range g.started[:4] {
		accounts = append(accounts, run.Shape.Owner+"="+run.Account)
	}
	if !slices.Equal(accounts, []string{"ann=one", "amy=two", "ann=one", "ada=two"}) {
		t.Fatal(accounts)
	}
}

func TestJobsNeverGoToASiteThatTheAdminHasStruckOff(t *testing.T) {
	g := newGrid(t, 0, 1, 0)
	id := g.submit("a", "ann")
	g.hop() // an offer is on its way
	g.setPolicy("a", Policy{Destinations: []string{"c"}})
	g.advance(time.Hour, false)
	g.expectStarts()
	if g.verdictOf(id, "b").Status != StatusExcluded {
		t.Fatal(g.verdictOf(id, "b"))
	}
}

func TestAnExpelledSiteLosesItsWorkBothWays(t *testing.T) {
	g := newGrid(t, 1, 2)
	g.submit("b", "bob", func(s *job.Spec) { s.Sites = []string{"a"} })
	g.deliverAll()
	id := running(g)
	g.sites["a"].Expel(g.now, "b")
	g.flush("a")
	g.take()
	g.end(g.started[0], job.Outcome{Cause: job.CauseRecalled, Started: true})
	g.expectStarts("job1@a", "job2@b", "job2@a")
	g.finish(g.started[2])
	g.expectState(id, job.Succeeded)
	if len(g.stopped) != 1 || !g.sites["a"].Idle() {
		t.Fatalf("stopped %v, or something of the site's remains", g.stopped)
	}
}

func TestBalancesHalveEachWeekAndOutlastARestart(t *testing.T) {
	g := newGrid(t, 0, 2)
	running(g, needing(2, 4*time.Hour))
	g.now += 3 * time.Hour
	g.finish(g.started[0])
	g.deliverAll()
	given, taken := g.sites["b"].Balance(g.now, "a"), g.sites["a"].Balance(g.now, "b")
	if given.Given != 6 || taken.Taken != 6 {
		t.Fatalf("%+v and %+v", given, taken)
	}
	restarted := newGrid(t, 0, 2).sites["b"]
	given.Age = halfLife / 2
	restarted.Restore(0, &Saved{Balances: []Balance{given}})
	if later := restarted.Balance(halfLife/2, "a"); later.Given != 3 {
		t.Fatalf("%+v", later)
	}
}

func TestSharesDivideABusyLender(t *testing.T) {
	g := newGrid(t, 0, 0, 8)
	g.setPolicy("c", Policy{Share: func(home SiteID) float64 { return map[SiteID]float64{"a": 3, "b": 1}[home] }})
	id := g.submit("a", "ann", tasks(10_000))
	g.submit("b", "bob", tasks(10_000))
	g.workers(func(run startedAt) (time.Duration, job.Outcome) {
		return time.Duration(300+run.Attempt.Task%200) * time.Second, success
	}).runUntil(id, 5*time.Hour)
	if a, b := g.sites["c"].Balance(g.now, "a").Given, g.sites["c"].Balance(g.now, "b").Given; a/b < 2.5 || a/b > 3.5 {
		t.Fatalf("shares of 3 and 1 got %.1f and %.1f core-hours", a, b)
	}
}

func TestAHomeBooksItsLendersFigureWithinWhatItHasSeen(t *testing.T) {
	for claimed, want := range map[time.Duration]time.Duration{
		0: 2 * time.Second, time.Second: time.Second, time.Hour: 9 * time.Second,
	} {
		g := newGrid(t, 0, 1)
		g.submit("a", "ann")
		g.deliverAll()
		g.advance(9*time.Second, false)
		outcome := job.Outcome{Cause: job.CauseJob, Started: true, Held: claimed}
		if claimed == 0 {
			outcome.Ran = want // as a lender of the first release says it
		}
		g.deliver(letter{"b", Envelope{"a", Message{Result: &Result{Attempt: g.started[0].Attempt, Outcome: outcome}}}})
		if got := g.sites["a"].Balance(g.now, "b").Taken; got != want.Hours() {
			t.Errorf("for a claim of %v it took %v hours, want %v", claimed, got, want.Hours())
		}
	}
}
