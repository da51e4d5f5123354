package scheduling

import (
	"testing"
	"time"

	"forage/job"
)

func keptFor(origin SiteID) func(*job.Spec) { return func(s *job.Spec) { s.KeptFor = string(origin) } }

func TestAKeptJobRunsAsAGuestAndItsOriginPaysForAll(t *testing.T) {
	g := newGrid(t, 3, 1, 4)
	g.setPolicy("a", Policy{MaxCores: 1})
	id := g.submit("a", "ann@c", tasks(5), keptFor("c"))
	g.advance(30*time.Minute, false)
	g.expectRunning(id, map[SiteID]int{"a": 1, "b": 1})
	for _, run := range g.started[:2] {
		g.finish(run)
	}
	g.deliverAll()
	if owed, paid := g.sites["a"].Balance(g.now, "c").Given, g.sites["a"].Balance(g.now, "b").Taken; owed < 0.99 || paid < 0.49 {
		t.Fatalf("the origin owes %v core-hours, and the keeper %v", owed, paid)
	}
}

func TestASiteThatIsKeptOutDoesNotGetInThroughAKeeper(t *testing.T) {
	deny := func(home SiteID, _ *job.Shape) (grant Grant) {
		if home == "c" {
			grant.Refusal = "not for c"
		}
		return grant
	}
	for reason, keepOut := range map[string]func(*grid){
		"not for c": policyAtB(Policy{Admit: deny}),
		"spam":      func(g *grid) { g.sanctionAtB(Sanctions{Bans: []Ban{{Home: "c", Owner: "ann", Reason: "spam"}}}) },
	} {
		g := newGrid(t, 0, 2, 0)
		keepOut(g)
		id := g.submit("a", "ann@c", keptFor("c"))
		g.deliverAll()
		g.expectRefusalByB(id, reason)
	}
}

func TestNoTaskStartsWhileTooMuchIsStoredForItsOrigin(t *testing.T) {
	g := newGrid(t, 0, 2, 0)
	g.setPolicy("a", Policy{KeepBytes: 100})
	g.sites["a"].KeptBytes(0, map[SiteID]int64{"c": 101})
	g.submit("a", "ann@c", keptFor("c"))
	g.submit("a", "amy")
	g.advance(time.Minute, false)
	g.expectStarts("job2@b")
	g.sites["a"].KeptBytes(g.now, map[SiteID]int64{"c": 100})
	g.advance(time.Second, false)
	g.expectStarts("job2@b", "job1@b")
}

func TestTheJobsOfAnOriginThatIsNoMemberAnyMoreAreCancelled(t *testing.T) {
	g := newGrid(t, 0, 0, 0)
	id := g.submit("a", "ann@c", keptFor("c"))
	g.sites["a"].Expel(0, "c")
	g.flush("a")
	g.expectState(id, job.Cancelled)
}
