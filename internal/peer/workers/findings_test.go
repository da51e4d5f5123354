package workers

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"forage/internal/peer/engine"
	"forage/internal/peer/runas"
	"forage/internal/peer/settings"
	"forage/internal/site/config"
	"forage/internal/site/setup"
	"forage/internal/task/workerwire"
	"forage/scheduling"
)

func TestOnlyAPilotsFaultIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFindings(&Options{
			Settings: settings.NewLive("", config.Default()), Log: slog.New(slog.DiscardHandler),
			Saved: &scheduling.Saved{Pilots: []scheduling.Pilot{{ID: "pilot", Kind: "cluster"}}},
		})
		told := make(chan engine.NodesExamined, 9)
		f.post = func(e engine.Event) { told <- e.(engine.NodesExamined) }
		noexec := &workerwire.Node{Landlock: 6, Filter: true, ScratchFault: "noexec"}
		f.note("standing", noexec, &runas.Runner{})
		<-told
		f.note("pilot", noexec, &runas.Runner{})
		f.note("pilot", noexec, &runas.Runner{}) // this changes nothing, so the site's summary must not be issued again
		f.forget("pilot")
		both := <-told
		if len(told) > 0 || len(both.Shortcomings) != 2 || both.Attributes["cluster"][levelAttribute].Text != "namespaces+landlock" {
			t.Errorf("the engine is told %+v, and %d things more", both, len(told))
		}
		began := time.Now()
		later := <-told
		_, standingRemains := later.Shortcomings[setup.OwnMachine]
		if time.Since(began) != faultLifetime || len(later.Shortcomings) != 1 || !standingRemains {
			t.Errorf("after %v the engine is told %+v", time.Since(began), later)
		}
	})
}
