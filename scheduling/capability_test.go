package scheduling

import (
	"errors"
	"strings"
	"testing"
	"time"

	"forage/job"
)

// shapeNeeding can name any capabilities, whether or not a spec could need them.
func shapeNeeding(names ...string) job.Shape {
	shape := oneCore
	shape.Capabilities = job.NewCapabilities(names...)
	return shape
}

func (g *grid) submitNeeding(names ...string) job.ID {
	spec := job.Spec{Command: []string{"work"}, Needs: oneCore.Needs}
	g.sites["a"].Submit(g.now, &Job{ID: "job", Shape: shapeNeeding(names...), Spec: spec})
	g.flush("a")
	g.deliverAll()
	return "job"
}

// equip replaces a site by one with the given capabilities, and with a kind of node and a worker for each of ofKinds.
func (g *grid) equip(id SiteID, ofSite job.Capabilities, ofKinds ...job.Capabilities) {
	config := Config{Site: id, Name: string(id), LostAfter: testLostAfter, MaxAttempts: 3, Capabilities: ofSite}
	for _, has := range ofKinds {
		config.Kinds = append(config.Kinds, Kind{Name: "with " + string(has), Nodes: 1, Node: oneCore.Resources, Capabilities: has})
	}
	site := New(config, &g.view, g.sites[id].core.rand)
	for _, kind := range config.Kinds {
		site.WorkerUp(g.now, Worker{ID: WorkerID(kind.Name), Kind: kind.Name, Size: kind.Node}, nil)
	}
	g.sites[id] = site
	g.view.Put(site.Summary(), g.now)
}

func TestOnlyALenderWhoseSiteAndOneKindHaveEveryCapabilityIsAsked(t *testing.T) {
	g := newGrid(t, 4, 0, 0, 0)
	g.equip("b", "mounts", "")
	g.equip("c", "mounts", "fuse", "userns") // no node has both
	g.equip("d", "mounts", "fuse", "fuse,userns")
	g.submitNeeding("mounts", "fuse", "userns")
	g.expectStarts("job@d")
	if worker := g.last().Worker; worker != "with fuse,userns" || g.count(isTicket) != 1 {
		t.Errorf("it runs on the worker %q after %d tickets", worker, g.count(isTicket))
	}
}

func TestALenderRefusesATicketForACapabilityThatItHasLost(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "mounts", "fuse")
	g.addWorker("b", Kind{Name: "plain", Nodes: 1, Node: oneCore.Resources}) // the home has not heard of this
	id := g.submitNeeding("mounts", "fuse")
	g.expectStarts()
	g.expectRefusalByB(id, "capability fuse,")
	if code := g.verdictOf(id, "b").Code; code != CodeMissingCapability {
		t.Error(code)
	}
}

func TestCheckPreviewAndExplainNameTheMissingCapability(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "mounts", "userns")
	site, shape := g.sites["a"], shapeNeeding("mounts", "fuse", "userns")
	const want = "needs the capability fuse,"
	if err := site.home.members.checkShape(shape, nil); !errors.Is(err, ErrNoSite) || !strings.Contains(err.Error(), want) {
		t.Errorf("Check gives %v", err)
	}
	if err := site.home.members.checkShape(shapeNeeding("mounts", "userns"), nil); err != nil {
		t.Error(err)
	}
	previewed := site.home.explainer.preview(shape, &job.Spec{}, site.Sites(0))[1]
	for _, v := range []Verdict{previewed, g.verdictOf(g.submitNeeding("mounts", "fuse"), "b")} {
		if v.Status != StatusUnfit || v.Code != CodeMissingCapability || !strings.Contains(v.Detail, want) {
			t.Errorf("%+v", v)
		}
	}
}

func TestASiteThatGainsACapabilityIsNewsForAWaitingJob(t *testing.T) {
	g := newGrid(t, 0, 0)
	g.equip("b", "mounts", "")
	upgraded := g.sites["b"].Summary()
	before := *upgraded
	before.Capabilities = ""
	g.view.Put(&before, g.now)
	g.submitNeeding("mounts")
	g.expectStarts()
	if g.view.Put(upgraded, g.now) {
		g.sites["a"].Reconsider(g.now)
	}
	g.advance(time.Second, false)
	g.expectStarts("job@b")
}

func TestRoundingSparesOnlySitesThatHaveTheCapabilities(t *testing.T) {
	g := newGrid(t, 0, 0, 0)
	g.equip("b", "mounts", "")
	g.equip("c", "", "")
	g.setPolicy("c", Policy{MaxTime: 50 * time.Minute})
	g.view.Put(g.sites["c"].Summary(), g.now)
	for needs, want := range map[string]time.Duration{"": 40 * time.Minute, "mounts": time.Hour} {
		shape := shapeNeeding(needs)
		shape.Time = 40 * time.Minute
		if got := g.sites["a"].home.members.roundIfFree(shape).Time; got != want {
			t.Errorf("a shape that needs %q asks for %v, want %v", needs, got, want)
		}
	}
}

func TestATicketWithMalformedCapabilitiesIsDropped(t *testing.T) {
	site := newGrid(t, 1).sites["a"]
	for _, bad := range []job.Capabilities{"b,a", job.Capabilities(strings.Repeat("x", 1<<20))} {
		ticket := &Ticket{ID: 1, Shape: oneCore, Want: Want{Tasks: 1}}
		ticket.Shape.Capabilities = bad
		if err := site.Receive(0, "b", Message{Ticket: ticket}); err == nil {
			t.Errorf("%.20q was accepted", bad)
		}
	}
}
