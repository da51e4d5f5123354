package scheduling

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"forage/job"
)

func TestHomeComesFirstAndCostsNoMessage(t *testing.T) {
	g := newGrid(t, 1, 8)
	g.submit("a", "ann")
	g.expectStarts("job1@a")
	if len(g.sent) != 0 {
		t.Fatalf("sent %+v", g.sent)
	}
}

func TestOneJobOnAnIdleFederationCostsOneTicket(t *testing.T) {
	g := newGrid(t, 0, 4, 4, 4, 4, 4)
	g.submit("a", "ann")
	g.deliverAll()
	if len(g.started) != 1 || len(g.sent) != 3 {
		t.Fatalf("%d starts and %d messages; want one start for a ticket, an offer and a bind", len(g.started), len(g.sent))
	}
}

func TestStaleSummariesCommitNoJob(t *testing.T) {
	g := newGrid(t, 0, 1, 1)
	g.submit("b", "bob")
	g.submit("c", "cat")
	waiting := g.submit("a", "ann") // both lenders still look idle
	g.deliverAll()
	g.expectState(waiting, job.Waiting)
	g.finish(g.started[1])
	g.deliverAll()
	g.expectStarts("job1@b", "job2@c", "job3@c")
	if len(g.sites["b"].lender.requests.all) != 0 {
		t.Error("the other ticket was not withdrawn")
	}
}

func TestTheTaskIsChosenWhenTheOfferComes(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("a", "ann")
	g.hop() // the offer is on its way
	g.submit("a", "ann", func(s *job.Spec) { s.Priority = 1 })
	g.deliverAll()
	g.expectStarts("job2@b")
}

func TestALenderServesItsOwnUsersFirstAndThenHomesInTurn(t *testing.T) {
	g := newGrid(t, 0, 0, 1)
	g.now = time.Second
	g.submit("a", "ann", tasks(3))
	g.deliverAll()
	g.submit("b", "bob", tasks(2))
	g.submit("c", "cat")
	for i := range 5 {
		g.advance(time.Second, false)
		g.finish(g.started[i])
		g.deliverAll()
	}
	g.expectStarts("job1@c", "job3@c", "job2@c", "job1@c", "job2@c", "job1@c")
}

func TestBackfillNeverDelaysTheReservedJob(t *testing.T) {
	g := newGrid(t, 4)
	g.submit("a", "ann", needing(2, time.Hour))
	g.submit("a", "ann", needing(4, time.Hour))
	g.submit("a", "ann", needing(1, 2*time.Hour))
	g.submit("a", "ann", needing(1, 30*time.Minute))
	g.expectStarts("job1@a", "job4@a")
	g.finish(g.started[1])
	g.finish(g.started[0])
	g.expectStarts("job1@a", "job4@a", "job2@a")
}

func TestShortTasksArePipelinedAndReturnedIfTheyStall(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann", tasks(100))
	g.hop()
	g.hop()
	g.now += 50 * time.Millisecond // the bind takes this long, and each task a tenth of it
	g.deliverAll()
	g.now += 5 * time.Millisecond
	g.finish(g.started[0])
	g.deliverAll()
	ahead := g.tallies[id].Running
	if ahead < 10 || len(g.started) != 2 {
		t.Fatalf("%d tasks are bound and %d started; want many bound behind the second", ahead, len(g.started))
	}
	g.finish(g.started[1])
	if len(g.started) != 3 {
		t.Fatal("the next task waited for the home")
	}
	g.advance(3*aheadWait, false)
	if running := g.tallies[id].Running; running != 1 {
		t.Fatalf("%d tasks stay bound behind one that does not end", running)
	}
}

func TestOnlyTheForemostShapesHoldTicketsAndEveryOwnerGetsOne(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("b", "bob")
	g.view.Put(g.sites["b"].Summary(), 0)
	for i := range 2 * maxSeats {
		g.submit("a", "ann", func(s *job.Spec) { s.Require = fmt.Sprint("cores < ", i+2) })
	}
	g.submit("a", "amy")
	g.advance(time.Second, false)
	owners := map[string]int{}
	for _, r := range g.sites["b"].lender.requests.all {
		owners[r.demand.shape.Owner]++
	}
	if owners["ann"] != maxSeats-1 || owners["amy"] != 1 {
		t.Fatalf("tickets by owner: %v", owners)
	}
}

func TestAnUnansweredOfferEndsTheHomesTickets(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.submit("a", "ann")
	g.hop()
	g.take()
	g.advance(offerLasts, true)
	if !g.sites["b"].Idle() {
		t.Fatal("the lender still holds the slot or the ticket")
	}
	g.advance(time.Minute, false)
	g.expectStarts("job1@b")
}

func TestDrawsFollowTheWeights(t *testing.T) {
	const draws = 20_000
	random, weights, picks := rand.New(rand.NewPCG(1, 2)), []float64{1, 3, 6}, map[int]float64{}
	for range draws {
		candidates := []Candidate{{weight: weights[0]}, {Slots: 1, weight: weights[1]}, {Slots: 2, weight: weights[2]}}
		picks[draw(candidates, random).Slots]++
	}
	for i, weight := range weights {
		if share := picks[i] / draws; math.Abs(share-weight/10) > 0.01 {
			t.Errorf("weight %v of 10 was drawn %.3f of the time", weight, share)
		}
	}
}

func TestASummaryExpiresButIsKept(t *testing.T) {
	g := newGrid(t, 0, 1)
	g.view.Period, g.now = time.Second, time.Minute
	id := g.submit("a", "ann")
	if verdict := g.sites["a"].Explain(g.now, id)[1]; g.count(isTicket) != 0 || verdict.Status != StatusOffline {
		t.Fatalf("%d tickets, and %+v", g.count(isTicket), verdict)
	}
	if g.view.Put(g.sites["b"].Summary(), g.now) {
		g.sites["a"].Reconsider(g.now)
	}
	g.flush("a")
	g.deliverAll()
	g.expectStarts("job1@b")
}

func TestBlockedShapesDoNotKeepAnotherFromAnIdleSite(t *testing.T) {
	g := newGrid(t, 0, 1, 1)
	g.submit("b", "bob")
	for i := range 2 * maxSeats {
		g.submit("a", "ann", func(s *job.Spec) { s.Require, s.Sites = fmt.Sprint("cores < ", i+2), []string{"b"} })
	}
	g.advance(time.Second, false)
	id := g.submit("a", "ann")
	g.advance(time.Second, false)
	g.expectState(id, job.Running)
}

func TestOnlyAChangeThatLastsIsGossipedEarly(t *testing.T) {
	g := newGrid(t, 1)
	site := g.sites["a"]
	gossips := func(after time.Duration) bool {
		g.now += after
		return site.Flush(g.now).Summary != nil
	}
	site.Announce()
	if !gossips(0) || gossips(2*time.Second) {
		t.Fatal("want one summary at the start")
	}
	g.submit("a", "ann")
	if gossips(changeLasts / 2) {
		t.Error("a task that has just started was gossiped")
	}
	g.finish(g.started[0])
	if gossips(2 * time.Second) {
		t.Error("a task that has come and gone was gossiped")
	}
	g.submit("a", "ann")
	if next, _ := site.NextFlush(); next != g.now+changeLasts || !gossips(changeLasts) {
		t.Error("a task that lasts was not gossiped")
	}
}
