package scheduling

import (
	"testing"
	"time"

	"forage/internal/expr"
	"forage/job"
)

func TestAKindThatCannotConfineRunsOnlyItsSitesOwnTasks(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "", "bare", "sound")
	g.sites["b"].SetShortcomings(g.now, map[string]Shortcoming{"with bare": {CannotConfine: "noexec"}})
	if summary := g.sites["b"].Summary(); summary.Closed || summary.FreeCores() != 1 {
		t.Errorf("it advertises %+v", summary.Load)
	}
	g.submit("a", "ann", tasks(2))
	g.deliverAll()
	if len(g.started) != 1 || g.last().Worker != "with sound" {
		t.Fatalf("the guest's tasks run as %+v", g.started)
	}
	g.submit("b", "bob")
	g.deliverAll()
	if len(g.started) != 2 || g.last().Worker != "with bare" {
		t.Errorf("the site's own task runs as %+v", g.started)
	}
}

func TestATicketThatOnlySuchAKindFitsIsRefusedUntilThatIsMended(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "", "bare", "sound")
	g.sites["b"].SetShortcomings(g.now, map[string]Shortcoming{"with bare": {CannotConfine: "noexec"}})
	id := g.submit("a", "ann", func(s *job.Spec) { s.Require = `kind == "with bare"` })
	g.deliverAll()
	if verdict := g.verdictOf(id, "b"); verdict.Code != CodeCannotConfine || len(g.started) > 0 {
		t.Fatalf("the verdict is %+v, and %d tasks run", verdict, len(g.started))
	}
	g.sites["b"].SetShortcomings(g.now, nil)
	g.advance(10*time.Minute, false)
	if len(g.started) != 1 {
		t.Errorf("%d tasks run", len(g.started))
	}
}

func TestOnlyOtherSitesAreToldWhatGuestsCannotUse(t *testing.T) {
	g := newGrid(t, 0, 0)
	hasIt := expr.Attributes{"apptainer": expr.Bool(true)}
	g.addWorker("b", Kind{Name: "node", Nodes: 1, Node: oneCore.Resources, Attributes: hasIt})
	g.sites["b"].SetShortcomings(g.now, map[string]Shortcoming{"node": {ForGuests: expr.Attributes{"apptainer": expr.Bool(false)}}})
	g.view.Put(g.sites["b"].Summary(), g.now)
	withImage := func(s *job.Spec) { s.Require = "apptainer" }
	g.submit("a", "ann", withImage)
	g.deliverAll()
	g.expectStarts()
	own := g.submit("b", "bob", withImage)
	g.deliverAll()
	g.expectStarts(string(own) + "@b")
}
