package scheduling

import (
	"testing"
	"time"

	"forage/job"
)

// newOffice makes a home a, and a lender b that has a workstation for each forecast, named after it.
func newOffice(t *testing.T, forecasts ...time.Duration) *grid {
	g := newGrid(t, 0, 0)
	size := job.Resources{Cores: 1, Memory: 64 << 30}
	g.sites["b"].SetKinds(g.now, []Kind{{Name: "desk", Nodes: len(forecasts), Node: size}})
	for _, forecast := range forecasts {
		g.sites["b"].WorkerUp(g.now, Worker{ID: WorkerID(forecast.String()), Kind: "desk", Size: size}, nil)
		g.sites["b"].WorkerOutlook(g.now, WorkerID(forecast.String()), Outlook{IsWatched: true, LikelyFreeFor: forecast})
	}
	g.view.Put(g.sites["b"].Summary(), g.now)
	return g
}

func TestATaskTakesTheShortestAbsenceThatItFitsIn(t *testing.T) {
	g := newOffice(t, 60*time.Hour, 5*time.Minute, 2*time.Hour)
	g.submit("a", "ann", needing(1, time.Hour))
	g.deliverAll()
	g.submit("a", "ann", needing(1, 20*time.Hour))
	g.deliverAll()
	g.expectStarts("job1@b", "job2@b")
	if g.started[0].Worker != "2h0m0s" || g.started[1].Worker != "60h0m0s" {
		t.Fatalf("they took %s and %s", g.started[0].Worker, g.started[1].Worker)
	}
}

func TestALongTaskWaitsForTheNightAndAShortOnePasses(t *testing.T) {
	g := newOffice(t, time.Hour)
	long := g.submit("a", "ann", needing(1, 20*time.Hour))
	g.advance(time.Minute, false)
	g.submit("a", "ann", needing(1, time.Hour))
	g.advance(time.Minute, false)
	g.expectStarts("job2@b")
	g.finish(g.started[0])
	g.advance(time.Minute, false)
	g.expectState(long, job.Waiting)
	g.sites["b"].WorkerOutlook(g.now, "1h0m0s", Outlook{IsWatched: true, LikelyFreeFor: 14 * time.Hour})
	g.advance(time.Minute, false)
	g.expectStarts("job2@b", "job1@b")
}

func TestNoTaskWaitsForEverForALongAbsence(t *testing.T) {
	g := newOffice(t, time.Hour)
	g.submit("a", "ann", needing(1, 20*time.Hour))
	g.advance(patienceForWorkstations-time.Hour, false)
	g.observeAtB(Conditions{})
	g.expectStarts()
	g.advance(2*time.Hour, false)
	g.observeAtB(Conditions{})
	g.expectStarts("job1@b")
}

func TestATaskWithCheckpointsTakesAnyAbsenceAndSavesSeveralTimesInIt(t *testing.T) {
	g := newOffice(t, time.Hour)
	g.submit("a", "ann", needing(1, 20*time.Hour), func(s *job.Spec) {
		s.Checkpoint = &job.Checkpointing{Path: "state", Signal: "TERM", Every: 2 * time.Hour}
	})
	g.advance(time.Minute, false)
	g.expectStarts("job1@b")
	if every := g.started[0].Task.Checkpoint.Every; every != 15*time.Minute {
		t.Fatalf("it saves every %v", every)
	}
}

func TestTheAdvertisedForecastIsRoundedDownFar(t *testing.T) {
	for forecast, want := range map[time.Duration]time.Duration{
		61 * time.Hour: 16 * time.Hour, 15 * time.Hour: 4 * time.Hour, 59 * time.Minute: 15 * time.Minute, 0: 0,
	} {
		if got := newOffice(t, forecast).sites["b"].Summary().LikelyFreeFor; got != want {
			t.Errorf("%v is advertised as %v", forecast, got)
		}
	}
}
