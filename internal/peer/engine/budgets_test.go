package engine_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"forage/internal/peer/engine"
	"forage/internal/peer/engine/enginetest"
	"forage/job"
	"forage/scheduling"
)

func TestABudgetIsReadAgainWhenTheDateChanges(t *testing.T) {
	january, effects := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), &enginetest.Recorder{}
	effects.With(func(state *enginetest.State) {
		state.Lent = map[time.Time][]scheduling.Usage{january: {{Lent: true, Site: "north", CoreHours: 1}}}
	})
	everyone := func(scheduling.SiteID, string, string) bool { return true }
	policy := scheduling.Policy{Budgets: []scheduling.Budget{{Per: scheduling.Month, Hours: 1, Covers: everyone}}}
	s := &stepper{t: t, effects: effects, Core: engine.NewCore(0, engine.Options{
		Config: scheduling.Config{Site: "home", Name: "home", Kinds: []scheduling.Kind{node}, LostAfter: time.Hour, Policy: policy},
		View:   &scheduling.View{}, Rand: rand.New(rand.NewPCG(1, 2)), Saved: &scheduling.Saved{}, Effects: effects.Effects(),
		Today: january.AddDate(0, 0, 30),
	})}
	ticket := from("north", scheduling.Message{Ticket: &scheduling.Ticket{
		ID: 1, Shape: job.Shape{Owner: "ann", Needs: newSpec().Needs}, Want: scheduling.Want{Tasks: 1},
	}})
	s.expect("", workerUp, summaryOf("north"))
	s.expect("send to north", ticket)
	if answer := s.lastSent().Message.Answer; answer == nil || answer.Code != scheduling.CodeBudgetSpent {
		t.Fatalf("in January it sent %+v", s.lastSent())
	}
	s.expect("", engine.Sensed{Today: january.AddDate(0, 1, 0)})
	s.expect("send to north", ticket)
	if s.lastSent().Message.Offer == nil {
		t.Fatalf("in February it sent %+v", s.lastSent())
	}
}
