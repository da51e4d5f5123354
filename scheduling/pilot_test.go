package scheduling

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/job"
)

// batchSite is a site with one idle batch node of 4 cores, whose partition allows an hour.
type batchSite struct {
	*testing.T
	*Site
	now      Time
	jobs     int64
	launched []Pilot
	retired  []WorkerID
	started  []Loan
	answers  []Answer // to other sites
	usage    []Usage
	stored   map[WorkerID]Pilot
}

var batchNode = job.Resources{Cores: 4, Memory: 64 << 30}

func newBatchSite(t *testing.T, policy PilotPolicy) *batchSite {
	kind := Kind{Name: "main", Nodes: 2, Node: batchNode, Batch: true, MaxTime: 58 * time.Minute, Margin: 2 * time.Minute}
	s := newSiteOf(t, policy, kind)
	s.Capacity(0, "main", []job.Resources{batchNode})
	return s
}

func newSiteOf(t *testing.T, policy PilotPolicy, kinds ...Kind) *batchSite {
	config := Config{Site: "a", Name: "a", Kinds: kinds, LostAfter: time.Hour, MaxAttempts: 3, Pilots: policy}
	return &batchSite{T: t, Site: New(config, &View{}, rand.New(rand.NewPCG(1, 1))), stored: map[WorkerID]Pilot{}}
}

func (s *batchSite) advance(d time.Duration) {
	s.now += d
	out := s.Flush(s.now)
	s.launched, s.retired = append(s.launched, out.Launch...), append(s.retired, out.Retire...)
	s.started, s.usage = append(s.started, out.Start...), append(s.usage, out.Changes.Usage...)
	for _, p := range out.Changes.Pilots {
		s.stored[p.ID] = p
	}
	for _, envelope := range out.Send {
		if answer := envelope.Message.Answer; answer != nil {
			s.answers = append(s.answers, *answer)
		}
	}
}

func (s *batchSite) submit(owner string, count int, limit time.Duration, changes ...func(*job.Spec)) job.ID {
	s.jobs++
	spec := job.Spec{
		Command: []string{"work"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: limit},
		Array: job.Array{{First: 1, Last: count, Step: 1}},
	}
	for _, change := range changes {
		change(&spec)
	}
	id := job.ID(rune('a' + s.jobs))
	s.Submit(s.now, &Job{ID: id, Seq: s.jobs, Shape: s.ShapeOf(owner, &spec), Spec: spec})
	s.advance(0)
	return id
}

func (s *batchSite) expectLaunched(n int) {
	s.Helper()
	if len(s.launched) != n {
		s.Fatalf("%d pilots were launched, want %d", len(s.launched), n)
	}
}

func TestFailingPilotsBackOffForTheirAccountAlone(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{MaxQueued: 10})
	id := s.submit("ann", 2, time.Minute)
	s.WorkerGone(s.now, s.launched[0].ID, job.CauseSite, "no account")
	for i, pause := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		s.WorkerGone(s.now, s.launched[i+1].ID, job.CauseSite, "no account")
		s.advance(pause - time.Millisecond)
		s.expectLaunched(i + 2)
		s.advance(time.Millisecond)
		s.expectLaunched(i + 3)
	}
	if why := s.Explain(s.now, id)[0].Detail; !strings.Contains(why, "no account") {
		t.Error(why)
	}
	s.submit("bob", 2, time.Minute)
	s.expectLaunched(7)
}

func TestPilotsStayWithinTheCoresLent(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{MaxQueued: 10, MaxCores: 3})
	if free := s.Summary().FreeCores(); free != 3 {
		t.Errorf("%d cores are free", free)
	}
	s.submit("ann", 20, time.Minute)
	s.expectLaunched(3)
	s.WorkerGone(s.now, s.launched[0].ID, job.CauseEvicted, "cancelled")
	s.advance(0)
	s.expectLaunched(4)
}

func TestPilotTimeAllowsForTheMargin(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{30 * time.Minute: 45 * time.Minute, time.Hour: time.Hour} {
		s := newBatchSite(t, PilotPolicy{})
		s.submit("ann", 1, asked)
		if s.launched[0].Time != want {
			t.Errorf("for %s a pilot has %s", asked, s.launched[0].Time)
		}
	}
	s := newBatchSite(t, PilotPolicy{})
	s.submit("ann", 1, time.Hour+time.Second)
	s.expectLaunched(0)
}

func TestRestoredPilotKeepsItsPlaceOnlyIfTicketsReturn(t *testing.T) {
	shape := job.Shape{Owner: "ann", Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Minute}}
	s := newBatchSite(t, PilotPolicy{MaxQueued: 10})
	s.Restore(0, &Saved{Pilots: []Pilot{
		{ID: "wanted", Kind: "main", Home: "a", Shape: shape},
		{ID: "spare", Kind: "main", Home: "b", Shape: shape},
	}})
	s.advance(time.Second)
	s.submit("ann", 1, time.Minute)
	s.advance(startingWait)
	s.expectLaunched(0)
	if len(s.retired) != 1 || s.retired[0] != "spare" {
		t.Errorf("retired %v", s.retired)
	}
}

func TestAnotherSitesTaskMayBeKeptToOneNode(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{MaxQueued: 10, NoGuestSpan: "no account"})
	shape := job.Shape{Owner: "ann", Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 2, Time: time.Minute}}
	if err := s.Receive(0, "b", Message{Ticket: &Ticket{ID: 1, Shape: shape, Want: Want{Tasks: 1, Pilots: 1}}}); err != nil {
		t.Fatal(err)
	}
	s.advance(0)
	if !slices.Equal(s.answers, []Answer{{Ticket: 1, Standing: Refused, Code: CodeTooFewNodes, Reason: "no account"}}) {
		t.Errorf("%+v", s.answers)
	}
}

func TestKindsComeAndGoAroundWaitingTasks(t *testing.T) {
	s := newBatchSite(t, PilotPolicy{})
	before := s.Summary()
	s.submit("ann", 6, time.Minute)
	lab := Kind{Name: "lab", Nodes: 1, Node: job.Resources{Cores: 2, Memory: 64 << 30}}
	s.SetKinds(s.now, []Kind{lab, before.Kinds[0]})
	s.WorkerUp(s.now, Worker{ID: "lab@1", Kind: "lab", Size: lab.Node}, nil)
	s.advance(0)
	if len(s.started) != 2 || s.Summary().Cores() != 10 || before.Cores() != 8 {
		t.Fatalf("%d tasks started on %d cores", len(s.started), s.Summary().Cores())
	}

	s.WorkerGone(s.now, "lab@1", job.CauseEvicted, "left")
	s.SetKinds(s.now, before.Kinds)
	pilot := s.launched[0]
	s.WorkerUp(s.now, Worker{ID: pilot.ID, Kind: "main", Size: pilot.Shape.Resources, Left: pilot.Time}, nil)
	s.advance(0)
	if len(s.started) != 3 || s.started[2].Worker != pilot.ID {
		t.Errorf("%d tasks started", len(s.started))
	}
}
