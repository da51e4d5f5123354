package engine_test

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"forage/internal/expr"
	"forage/internal/peer/engine"
	"forage/internal/peer/engine/enginetest"
	"forage/internal/peer/runas"
	"forage/job"
	"forage/scheduling"
)

var (
	node     = scheduling.Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 2, Memory: 1 << 30}}
	workerUp = engine.WorkerUp{Worker: "w", Kind: "node", Runner: runas.Runner{User: "forage"}}
	errFull  = &engine.StallError{Cause: errors.New("the disk is full")}
)

func newCore(effects *enginetest.Recorder, kinds ...scheduling.Kind) *engine.Core {
	return engine.NewCore(0, engine.Options{
		Config: scheduling.Config{
			Site: "home", Name: "home", Kinds: kinds, LostAfter: time.Hour, MaxAttempts: 3, Pilots: scheduling.PilotPolicy{MaxQueued: 1},
			Capabilities: job.NewCapabilities(string(scheduling.MakesPledges)),
		},
		View: &scheduling.View{}, Rand: rand.New(rand.NewPCG(1, 2)), Saved: &scheduling.Saved{}, Effects: effects.Effects(),
	})
}

func newSpec() *job.Spec {
	return &job.Spec{Command: []string{"true"}, Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Minute}}
}

func oneJob(id job.ID) *engine.Submission {
	return &engine.Submission{Owner: "ada", Jobs: []engine.NewJob{{ID: id, Spec: newSpec()}}, Chosen: []job.ID{id}}
}

// stepper drives a Core by hand, at one moment in time.
type stepper struct {
	*engine.Core
	t       *testing.T
	effects *enginetest.Recorder
}

func newStepper(t *testing.T, kinds ...scheduling.Kind) *stepper {
	effects := &enginetest.Recorder{}
	return &stepper{newCore(effects, kinds...), t, effects}
}

// expect applies some events, takes a step, and compares the effects.
func (s *stepper) expect(want string, events ...engine.Event) {
	s.t.Helper()
	for _, event := range events {
		s.Apply(0, event)
	}
	if err := s.Step(0); err != nil {
		s.t.Fatal(err)
	}
	if got := s.effects.Take(); got != want {
		s.t.Fatalf("the effects are %q, want %q", got, want)
	}
}

func (s *stepper) lastSent() scheduling.Envelope {
	sent := s.effects.State().Sent
	return sent[len(sent)-1]
}

func from(site scheduling.SiteID, message scheduling.Message) engine.Received {
	return engine.Received{From: site, Messages: []scheduling.Message{message}}
}

func summaryOf(site scheduling.SiteID) engine.Heard {
	load := scheduling.Load{Seq: 1, Free: []job.Resources{node.Node}}
	return engine.Heard{Summary: &scheduling.Summary{Site: site, Name: string(site), Kinds: []scheduling.Kind{node}, Load: load}}
}

func TestNothingIsCarriedOutBeforeItIsStored(t *testing.T) {
	s := newStepper(t, node)
	s.expect("", workerUp)
	s.effects.With(func(state *enginetest.State) { state.WriteErr = errFull })
	s.Accept(0, oneJob("a"))
	for range 2 {
		if err := s.Step(0); !errors.Is(err, errFull) || s.effects.Take() != "" {
			t.Fatalf("a step whose commit failed returned %v, or had effects", err)
		}
	}
	s.effects.With(func(state *enginetest.State) { state.WriteErr = nil })
	s.expect("commit, start as forage")
	finished := engine.Finished{Worker: "w", Attempt: s.effects.State().Loan.Attempt, Outcome: job.Outcome{Cause: job.CauseJob}}
	s.expect("commit, release", finished)
	if state := s.effects.State().Jobs["a"]; state != job.Succeeded || !s.Idle() {
		t.Errorf("the job is %s", state)
	}
}

func TestAPilotIsAsLargeAsItsRecordSays(t *testing.T) {
	batch := scheduling.Kind{Name: "batch", Nodes: 1, Node: job.Resources{Cores: 8}, Batch: true}
	s := newStepper(t, batch)
	s.Accept(0, oneJob("a"))
	idle := map[string][]job.Vacancy{"batch": {{Resources: job.Resources{Cores: 1}}}}
	s.expect("commit, launch on batch of 8 cores", engine.BatchSurveyed{Idle: idle})
	s.Accept(0, oneJob("b"))
	s.Apply(0, engine.WorkerUp{Worker: s.effects.State().Pilot.ID, Kind: "batch", Remaining: time.Hour})
	if err := s.Step(0); err != nil || strings.Count(s.effects.Take(), "start") != 1 {
		t.Errorf("a pilot of one core did not start exactly one task: %v", err)
	}
}

func TestJoinedMachinesAreKindsWithAttributesOfTheirOwn(t *testing.T) {
	s := newStepper(t, node)
	text := func(value string) expr.Attributes { return expr.Attributes{"modules": expr.Value{Text: value}} }
	s.expect("",
		engine.MachineChanged{Worker: "desk", Machine: &engine.Machine{Kind: "desk", Size: node.Node}},
		engine.SoftwareChanged{Site: text("shared"), Joined: text("none")},
		engine.MachineChanged{Worker: "laptop", Machine: &engine.Machine{Kind: "laptop", Size: node.Node}},
		engine.MachineChanged{Worker: "gone", Machine: &engine.Machine{Kind: "gone", Size: node.Node}},
		engine.MachineChanged{Worker: "gone"})
	var got []string
	for _, kind := range s.Summary().Kinds {
		got = append(got, kind.Name+"="+kind.Attributes["modules"].Text)
	}
	if want := "node=shared desk=none laptop=none"; strings.Join(got, " ") != want || node.Attributes != nil {
		t.Errorf("the kinds are %q, want %s", got, want)
	}
}

func TestAnExpelledSiteIsNoLongerHeard(t *testing.T) {
	s := newStepper(t, node)
	ticket := scheduling.Message{Ticket: &scheduling.Ticket{ID: 1, Shape: newSpec().Shape("bob"), Want: scheduling.Want{Tasks: 1}}}
	s.expect("malformed from north", workerUp, from("north", scheduling.Message{Ticket: &scheduling.Ticket{}}))
	s.expect("send to north", from("north", ticket))
	s.effects.With(func(state *enginetest.State) { state.Excluded = []scheduling.SiteID{"south"} })
	s.expect("", engine.MembersChanged{}, engine.Connected{Site: "south"}, summaryOf("south"), from("south", ticket))
	submission := oneJob("a")
	submission.Jobs[0].Spec.Sites = []string{"south"}
	s.Accept(0, submission)
	s.expect("commit")
}

func TestASiteIsAskedByTheNameThatItNowGoesBy(t *testing.T) {
	s := newStepper(t)
	submission := oneJob("a")
	submission.Jobs[0].Spec.Sites = []string{"north-2"}
	s.Accept(0, submission)
	s.expect("commit", summaryOf("north"))
	s.effects.With(func(state *enginetest.State) { state.Names = map[scheduling.SiteID]string{"north": "north-2"} })
	s.expect("send to north", engine.MembersChanged{})
}

func TestTheAnswerToAnAbandonedPrefetchIsIgnored(t *testing.T) {
	s := newStepper(t, node)
	file := job.File{CID: "big", Size: job.LargeBytes}
	ticket := func(id scheduling.TicketID) engine.Event {
		return from("north", scheduling.Message{Ticket: &scheduling.Ticket{
			ID: id, Shape: newSpec().Shape("bob"), Want: scheduling.Want{Tasks: 1}, Data: []job.File{file}, Fetch: true,
		}})
	}
	s.expect("send to north, prefetch big", workerUp, ticket(1))
	abandoned := s.effects.State().Prefetch
	s.expect("abandon big", from("north", scheduling.Message{Withdrawal: &scheduling.Withdrawal{Ticket: 1}}))
	s.expect("send to north, prefetch big", ticket(2))
	s.expect("", engine.Prefetched{CID: "big", ID: abandoned, Err: errors.New("cancelled")})
	s.effects.With(func(state *enginetest.State) { state.Sizes = map[string]int64{"big": file.Size} })
	s.expect("send to north", engine.Prefetched{CID: "big", ID: s.effects.State().Prefetch})
	if s.lastSent().Message.Offer == nil {
		t.Errorf("with the file here, the lender sent %+v", s.lastSent().Message)
	}
}

func TestATaskThatCannotBeSentEndsAndFreesTheOthers(t *testing.T) {
	s := newStepper(t)
	huge := oneJob("huge")
	huge.Jobs[0].Spec.Dialect = job.Dialect(strings.Repeat("x", 1<<20)) // An earlier version accepted and stored such jobs.
	s.Accept(0, oneJob("small"))
	s.Accept(0, huge)
	s.expect("commit, send to north", summaryOf("north"))
	offer := &scheduling.Offer{ID: 1, Ticket: s.lastSent().Message.Ticket.ID, Slots: 2}
	s.expect("commit, send to north", from("north", scheduling.Message{Offer: offer}))
	s.Apply(0, engine.Unsendable{Envelope: s.lastSent(), Err: errors.New("too large")})
	if err := s.Step(0); err != nil {
		t.Fatal(err)
	}
	if jobs := s.effects.State().Jobs; jobs["huge"] != job.Failed || jobs["small"] != job.Waiting {
		t.Errorf("the jobs are %v", jobs)
	}
}

func TestASlowStartDoesNotPostponeAPledge(t *testing.T) {
	shape := newSpec().Shape("ada")
	shape.Reservation = "r"
	effects := &enginetest.Recorder{}
	e := engine.New(slog.New(slog.DiscardHandler))
	go e.Run(t.Context(), engine.NewCore(e.Now(), engine.Options{ //nolint:errcheck // Pledges fails if this does.
		Config: scheduling.Config{Site: "home"}, View: &scheduling.View{}, Rand: rand.New(rand.NewPCG(1, 2)),
		Effects:  effects.Effects(),
		Saved:    &scheduling.Saved{Pledges: []scheduling.Pledge{{Home: "home", Shape: shape, Slots: 1, BeginsIn: time.Hour}}},
		SavedAge: 10 * time.Minute,
	}))
	if pledges, err := e.Pledges(t.Context()); err != nil || len(pledges) != 1 || pledges[0].BeginsIn > 50*time.Minute {
		t.Fatalf("got %+v, %v", pledges, err)
	}
}
