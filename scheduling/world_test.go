package scheduling

import (
	"testing"

	"forage/internal/expr"
	"forage/job"
)

func mounting(m job.Mount) func(*job.Spec) { return func(s *job.Spec) { s.Mounts = []job.Mount{m} } }

func TestAJobGoesOnlyWhereItsMountsCanBeShown(t *testing.T) {
	g := newGrid(t, 0, 4, 0)
	g.equip("c", "", "mounts")
	large := g.submit("a", "ann", mounting(job.Mount{Path: "/data"}))
	small := g.submit("a", "ann", mounting(job.Mount{Path: "/data", Size: 1}))
	g.deliverAll()
	g.expectStarts(string(small) + "@c")
	if verdict := g.verdictOf(large, "c"); verdict.Code != CodeMissingCapability {
		t.Errorf("%+v", verdict)
	}
}

func TestAKindWithoutNamespacesRunsOnlyItsOwnUsersJobsWithMounts(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "", "mounts")
	g.sites["b"].SetShortcomings(g.now, map[string]Shortcoming{"with mounts": {Lacks: "mounts"}})
	guest := g.submit("a", "ann", mounting(job.Mount{Path: "/data", Size: 1})) // its home has not heard of that
	g.deliverAll()
	g.expectRefusalByB(guest, "mounts takes a newer Forage and namespaces")
	own := g.submit("b", "bob", mounting(job.Mount{Path: "/data", Size: 1}))
	g.deliverAll()
	g.expectStarts(string(own) + "@b")
}

func TestWhenATaskRunsInItsHomesSystem(t *testing.T) {
	c := newGrid(t, 1).sites["a"].core
	for _, one := range []struct {
		module     string
		system     job.System
		able, want bool
	}{
		{"gcc", "", true, false},
		{"rare", "", true, true},
		{"rare", "", false, false},
		{"gcc", job.HomeSystem, true, true},
		{"rare", job.LenderSystem, true, false},
	} {
		kind := &Kind{Attributes: expr.Attributes{"modules": expr.List([]string{"gcc"}), job.HomeSystemsAttribute: expr.Bool(one.able)}}
		var task job.Task
		task.System, task.SystemNeeds.Modules = one.system, []string{one.module}
		task.Offer = &job.SystemOffer{Condition: job.HomeSystemsAttribute}
		if c.usesHomeSystem(&task, kind) != one.want {
			t.Errorf("wrong for %+v", one)
		}
	}
}

func TestAnEnvironmentCostsNothingWhereItHasGone(t *testing.T) {
	g := newGrid(t, 0, 0, 0)
	g.equip("b", "", "mounts")
	g.submit("a", "ann", mounting(job.Mount{Path: "/env", Kind: job.EnvironmentMount, Size: 1 << 30}), tasks(2))
	g.deliverAll()
	g.finish(g.last())
	home := g.sites["a"].home
	q := &queue{queueKey: queueKey{shape: job.Shape{Owner: "ann"}}, environments: []job.Mount{{Path: "/env", Size: 1 << 30}}}
	g.deliverAll()
	there, elsewhere := home.replicas.environmentTime(q, "b", &Load{}), home.replicas.environmentTime(q, "c", &Load{})
	if there != 0 || elsewhere <= 0 {
		t.Errorf("it takes %v where it has gone, and %v elsewhere", there, elsewhere)
	}
}
