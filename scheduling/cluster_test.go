package scheduling

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/expr"
	"forage/job"
)

var usualPilots = PilotPolicy{MaxQueued: 10, BundleCores: 32, WorkerMemory: 64 << 20, Margin: 2 * time.Minute}

// routes gives a partition to the site's own users and to guests.
func routes(partition string, terms job.Terms) []Route {
	route := job.Route{Partition: partition}
	return []Route{{Route: route, Terms: terms}, {Route: route, Terms: terms, Guests: true}}
}

func clusterKind(name string, nodes, cores int, routes ...Route) Kind {
	return Kind{Name: name, Nodes: nodes, Node: job.Resources{Cores: cores, Memory: int64(cores) << 32}, Batch: true, Routes: routes}
}

// newCluster is a site whose nodes are all idle.
func newCluster(t *testing.T, policy PilotPolicy, kinds ...Kind) *batchSite {
	s := newSiteOf(t, policy, kinds...)
	s.surveyIdle(0)
	return s
}

func wholeNodes(t *testing.T, policy PilotPolicy) *batchSite {
	return newCluster(t, policy, clusterKind("big", 3, 128, routes("whole", job.Terms{WholeNodes: true, CoreStep: 128})...))
}

// surveyIdle shows every node idle until a reservation, of which 0 is none.
func (s *batchSite) surveyIdle(gap time.Duration) {
	for _, kind := range s.core.Kinds {
		s.Vacancies(s.now, kind.Name, slices.Repeat([]job.Vacancy{{Resources: kind.Node, Empty: true, For: gap}}, kind.Nodes))
	}
}

// live returns the pilots that have been launched and not retired.
func (s *batchSite) live() []Pilot {
	return slices.DeleteFunc(slices.Clone(s.launched), func(p Pilot) bool {
		return slices.Contains(s.retired, p.ID) || s.lender.pilots.byID[p.ID] == nil
	})
}

func (s *batchSite) last() *Pilot { return &s.launched[len(s.launched)-1] }

func (s *batchSite) connect(p Pilot) {
	s.WorkerUp(s.now, Worker{ID: p.ID, Kind: p.Kind, Size: p.Room(), Left: p.Time}, nil)
	s.advance(0)
}

func (s *batchSite) finish(loan Loan) {
	s.Finished(s.now, loan.Worker, loan.Attempt, success)
	s.advance(0)
}

func (s *batchSite) refuse(p Pilot, state BatchState, reason string) {
	s.Sighted(s.now, p.ID, Sighting{State: state})
	s.WorkerGone(s.now, p.ID, job.CauseSite, reason)
	s.advance(0)
}

// guestAsks sends a ticket from another site.
func (s *batchSite) guestAsks(id TicketID, shape job.Shape, tasks int) {
	ticket := &Ticket{ID: id, Shape: shape, Want: Want{Tasks: tasks, Pilots: tasks}}
	if err := s.Receive(s.now, "b", Message{Ticket: ticket}); err != nil {
		s.Fatal(err)
	}
	s.advance(0)
}

func (s *batchSite) why(id job.ID) Verdict { return s.Explain(s.now, id)[0] }

func memory(bytes int64) func(*job.Spec) { return func(s *job.Spec) { s.Memory = bytes } }

func TestSmallTasksOfSeveralShapesShareOneWholeNode(t *testing.T) {
	s := wholeNodes(t, usualPilots)
	s.submit("ann", 3, time.Hour)
	s.submit("ann", 2, time.Minute, memory(1<<30))
	s.expectLaunched(1)
	s.connect(*s.last())
	if len(s.started) != 5 || s.last().Needs().Cores != 128 {
		t.Errorf("%d tasks started in %+v", len(s.started), s.last())
	}
	s.submit("bob", 1, time.Minute)
	s.expectLaunched(2) // his tasks run under another account
}

func TestEveryCapCountsWhatIsAllocated(t *testing.T) {
	policy := usualPilots
	policy.MaxCores = 200
	s := wholeNodes(t, policy)
	s.submit("ann", 1, time.Minute)
	s.submit("bob", 1, time.Minute)
	s.expectLaunched(1)

	s = wholeNodes(t, usualPilots)
	s.Reconfigure(0, Config{Policy: Policy{MaxCores: 8}})
	s.guestAsks(1, oneCore, 3)
	s.expectLaunched(0)
	if s.answers[0].Code != CodeCoreCap || !strings.Contains(s.answers[0].Reason, "128 cores") {
		t.Errorf("%+v", s.answers)
	}
}

func TestAPilotIsSizedByThreadsAndByMemoryForEachCore(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 1, 64, routes("p", job.Terms{CoreStep: 2, MemoryPerCore: 2 << 30})...))
	s.submit("ann", 2, time.Minute)
	s.expectLaunched(1)
	if s.last().Slots != 2 || s.last().Needs().Cores != 2 {
		t.Errorf("two tasks on the threads of one core got %+v", s.last())
	}
	s.submit("bob", 1, time.Minute, memory(10<<30))
	if got := s.last(); got.Allocation.Cores != 6 || got.Needs().Memory != 10<<30+64<<20 {
		t.Errorf("a task of 10G got %+v", got)
	}
}

func TestAnUnforeseenWholeNodeIsCountedAndExpected(t *testing.T) {
	policy := usualPilots
	policy.MaxCores = 130
	s := newCluster(t, policy, clusterKind("k", 3, 64, routes("p", job.Terms{})...))
	s.submit("ann", 1, time.Minute)
	s.Sighted(s.now, s.last().ID, Sighting{State: BatchRunning, Cores: 64})
	s.submit("bob", 3, time.Minute)
	s.submit("cy", 3, time.Minute)
	s.expectLaunched(2)
	if !s.last().WholeNodes || s.last().Slots != 3 {
		t.Errorf("%+v", s.last())
	}
}

func TestOnlyTasksThatFarOutnumberTheSlotsAreBundled(t *testing.T) {
	for tasks, want := range map[int]int{8: 1, 2000: 8} {
		s := newCluster(t, usualPilots, clusterKind("k", 4, 8, routes("p", job.Terms{})...))
		s.submit("ann", tasks, time.Minute)
		for _, p := range slices.Clone(s.launched) {
			s.connect(p)
		}
		if len(s.launched) != min(tasks, 32)/want || s.launched[0].Slots != want || len(s.started) != min(tasks, 32) {
			t.Errorf("%d tasks got %d pilots like %+v", tasks, len(s.launched), s.launched[0])
		}
	}
}

func TestABundleThatCannotBeKeptBusyLeaves(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 1, 8, routes("p", job.Terms{})...))
	id := s.submit("ann", 100, 10*time.Minute)
	bundle := *s.last()
	s.connect(bundle)
	s.Cancel(s.now, id)
	for _, loan := range s.started[1:] {
		s.finish(loan)
	}
	s.advance(thinPatience)
	s.submit("ann", 1, time.Minute)
	s.finish(s.started[0])
	s.advance(pilotIdle)
	s.surveyIdle(0)
	s.advance(0)
	if len(s.started) != 8 || s.last().Slots != 1 {
		t.Errorf("a lone task was to keep 8 cores: %d started, and the last pilot is %+v", len(s.started), s.last())
	}
}

func TestOnlyAsManyPilotsEmptyAsARivalCanUse(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 4, 8, routes("p", job.Terms{})...))
	s.submit("ann", 2000, time.Hour)
	for _, p := range slices.Clone(s.launched) {
		s.connect(p)
	}
	s.Vacancies(s.now, "k", nil)
	s.advance(leastTenure)
	s.submit("bob", 3, time.Hour)
	for _, loan := range slices.Clone(s.started) {
		s.finish(loan)
	}
	s.advance(pilotIdle)
	if len(s.started) != 32+24 || len(s.retired) != 1 {
		t.Errorf("%d tasks have started, and %d pilots have left", len(s.started), len(s.retired))
	}
}

func TestAPilotFitsTheGapBeforeAReservation(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 1, 8, routes("p", job.Terms{})...))
	s.surveyIdle(25 * time.Minute)
	s.submit("ann", 1, 16*time.Minute) // without a batch system that is rounded up to 30
	if limit, _ := s.last().BatchTime(&s.core.Kinds[0], 2*time.Minute); limit != 24*time.Minute {
		t.Errorf("the pilot asks for %s", limit)
	}
	id := s.submit("ann", 1, time.Hour)
	if v := s.why(id); v.Status != StatusQueued {
		t.Errorf("a task that does not fit the gap is %+v", v)
	}
}

func TestPilotsThatStayPendingBesideIdleNodesAreQueued(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 3, 128, routes("p", job.Terms{})...))
	id := s.submit("ann", 300, 12*time.Hour)
	s.guestAsks(1, oneCore, 1)
	for range 30 {
		s.advance(10 * time.Second)
		if len(s.live()) > 2*usualPilots.MaxQueued {
			t.Fatalf("%d pilots are pending", len(s.live()))
		}
		for _, p := range s.live() {
			s.Sighted(s.now, p.ID, Sighting{State: BatchPending, Reason: "QOSGrpCpuLimit"})
		}
		s.surveyIdle(0)
	}
	s.advance(pilotIdle)
	v := s.why(id)
	if len(s.live()) != usualPilots.MaxQueued || len(s.launched) > 30 ||
		v.Code != CodeBatchQueued || !strings.Contains(v.Detail, "QOSGrpCpuLimit") {
		t.Errorf("%d of %d pilots are pending, and the job is %+v", len(s.live()), len(s.launched), v)
	}
	if free := s.Summary().FreeCores(); free != 0 {
		t.Errorf("%d cores are advertised", free)
	}
}

func TestARefusalIsOfOneRouteAndOneShape(t *testing.T) {
	both := slices.Concat(routes("first", job.Terms{}), routes("second", job.Terms{}))
	s := newCluster(t, usualPilots, clusterKind("k", 1, 8, both...))
	id := s.submit("ann", 1, time.Hour)
	s.refuse(*s.last(), BatchRefused, "QOSMaxWall")
	if limit, _ := s.last().BatchTime(&s.core.Kinds[0], 2*time.Minute); limit != time.Hour || s.last().Route.Partition != "first" {
		t.Errorf("the padding was not dropped first: %+v", s.last())
	}
	s.refuse(*s.last(), BatchRefused, "QOSMaxWall")
	if s.last().Route.Partition != "second" {
		t.Errorf("the next route was not tried: %+v", s.last())
	}
	for i := 0; s.why(id).Code != CodeBatchRefused && i < 100; i++ {
		for _, p := range s.live() {
			s.refuse(p, BatchRefused, "QOSMaxWall")
		}
		s.surveyIdle(0)
		s.advance(time.Second)
	}
	if v := s.why(id); v.Status != StatusRefused || !strings.Contains(v.Detail, "QOSMaxWall (partition first)") {
		t.Errorf("%+v", v)
	}
	s.submit("ann", 1, time.Minute)
	if p := s.last(); p.Shape.Time != time.Minute || p.Route.Partition != "first" {
		t.Errorf("another shape got %+v", p)
	}
}

func TestASiteIsUnhealthyWhilePilotsKeepFailing(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 1, 8, routes("p", job.Terms{})...))
	s.guestAsks(1, oneCore, 1)
	for range alarmingFailures {
		if problems := s.Stats(s.now).PilotProblems; problems != nil {
			t.Fatal(problems)
		}
		s.refuse(*s.last(), BatchEnded, "no route to the peer")
		s.advance(10 * time.Second)
	}
	if problems := s.Stats(s.now).PilotProblems; len(problems) != 1 || !strings.Contains(problems[0], "lending is backed off") {
		t.Fatal(problems)
	}
	s.connect(*s.last())
	wide := oneCore
	wide.Cores = 8
	s.guestAsks(2, wide, 1)
	s.refuse(*s.last(), BatchForbidden, "not for so many cores")
	if problems := s.Stats(s.now).PilotProblems; problems != nil {
		t.Errorf("one refused job has made the site unhealthy: %q", problems)
	}
}

func TestGuestsAndOwnUsersHaveTheirOwnRoutes(t *testing.T) {
	route := func(partition string, limit time.Duration, guests bool) Route {
		return Route{Route: job.Route{Partition: partition, Account: "site"}, Terms: job.Terms{MaxTime: limit}, Guests: guests}
	}
	s := newCluster(t, usualPilots, clusterKind("kept", 1, 8, route("short", time.Hour, false), route("long", 0, false)),
		clusterKind("lent", 1, 4, route("scavenger", 4*time.Hour, true)))
	if summary := s.Summary(); summary.Cores() != 4 || summary.FreeCores() != 4 || summary.Kinds[1].TimeLimit() != 4*time.Hour {
		t.Errorf("guests are told of %+v", summary)
	}
	chosen, greedy := job.Route{Partition: "long", Account: "mine", QOS: "high"}, oneCore
	greedy.Route = chosen
	s.submit("ann", 1, time.Minute)
	s.submit("ann", 1, 2*time.Hour)
	s.submit("ann", 1, time.Minute, func(spec *job.Spec) { spec.Route = chosen })
	s.guestAsks(1, greedy, 1)
	var got []job.Route
	for _, p := range s.launched {
		got = append(got, p.Route)
	}
	want := []job.Route{
		{Partition: "short", Account: "site"},
		{Partition: "long", Account: "site"},
		chosen,
		{Partition: "scavenger", Account: "site"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	s.connect(s.launched[2])
	if len(s.started) != 1 || s.started[0].Shape.Route != chosen {
		t.Errorf("the pilot of a user's own route has run %+v", s.started)
	}
}

func TestGPUsAreChosenByTypeAndMemoryAndKeptFromOtherTasks(t *testing.T) {
	kind := func(model string, gib int64) Kind {
		k := clusterKind(model, 1, 8, routes("gpu", job.Terms{})...)
		k.Node.GPUs, k.GPUTasksOnly = 2, true
		k.Attributes = expr.Attributes{job.GPUModelAttribute: expr.Text(model), job.GPUMemoryAttribute: expr.Number(gib << 30)}
		return k
	}
	for choice, want := range map[job.GPUChoice]string{
		{}: "t4", {GPUType: "A100"}: "a100", {GPUMemory: 20 << 30}: "a100", {GPUType: "h100"}: "",
	} {
		s := newCluster(t, usualPilots, kind("t4", 16), kind("a100", 40))
		s.core.self.Capabilities = job.ChoosesGPUs
		id := s.submit("ann", 1, time.Minute)
		s.submit("ann", 1, time.Minute, func(spec *job.Spec) { spec.GPUs, spec.GPUChoice = 1, choice })
		if len(s.launched) != min(len(want), 1) || (want != "" && s.last().Kind != want) || s.why(id).Code != CodeKeptForGPUs {
			t.Errorf("%+v got %+v", choice, s.launched)
		}
	}
}

func TestUnknownDiskIsNotZeroDisk(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("k", 1, 8, routes("p", job.Terms{})...))
	s.submit("ann", 1, time.Minute, func(spec *job.Spec) { spec.Disk = 1 << 30 })
	s.expectLaunched(1)
	s.connect(*s.last())
	if len(s.started) != 1 || s.last().Needs().Disk != 0 {
		t.Errorf("%d tasks started in %+v", len(s.started), s.last())
	}
}

func TestUsageAddsUpToTheAllocationAcrossARestart(t *testing.T) {
	s := wholeNodes(t, usualPilots)
	s.submit("ann", 2, 4*time.Hour)
	p := *s.last()
	s.advance(time.Hour)
	s.Sighted(s.now, p.ID, Sighting{State: BatchRunning, Ran: time.Hour}) // a long prolog
	s.connect(p)
	s.advance(time.Hour)
	s.finish(s.started[0])

	after, running := wholeNodes(t, usualPilots), s.started[1]
	running.Ran = 2 * time.Hour
	after.Restore(0, &Saved{Pilots: []Pilot{s.stored[p.ID]}, Loans: []Loan{running}})
	after.Sighted(0, p.ID, Sighting{State: BatchEnded, Ran: 3 * time.Hour})
	after.WorkerGone(0, p.ID, job.CauseEvicted, "preempted")
	after.advance(0)
	got := map[Use]float64{}
	for _, use := range slices.Concat(s.usage, after.usage) {
		got[use.Use] += use.CoreHours
	}
	if got[UseWork] != 1 || got[UseEvicted] != 2 || math.Abs(got[UseIdle]-(3*128-3)) > 1e-6 {
		t.Error(got)
	}
}

func TestBothSitesBookCancelledWork(t *testing.T) {
	g := newGrid(t, 0, 1)
	id := g.submit("a", "ann")
	g.deliverAll()
	g.advance(9*time.Second, false)
	g.sites["a"].Cancel(g.now, id)
	g.flush("a")
	g.deliverAll()
	g.end(g.started[0], job.Outcome{Cause: job.CauseRecalled, Started: true})
	g.deliverAll()
	if taken, given := g.sites["a"].Balance(g.now, "b").Taken, g.sites["b"].Balance(g.now, "a").Given; taken != given || taken == 0 {
		t.Errorf("%v hours were taken, and %v given", taken, given)
	}
}

func TestAJobIsToldWhatItsOwnPartitionLacks(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("small", 1, 4, routes("short", job.Terms{})...),
		clusterKind("large", 1, 8, routes("long", job.Terms{})...))
	id := s.submit("ann", 1, time.Minute, func(spec *job.Spec) { spec.Cores, spec.Route.Partition = 9, "short" })
	if v := s.why(id); !strings.HasSuffix(v.Detail, "it has 4 in the partition short") {
		t.Errorf("%+v", v)
	}
}

func TestPilotsFromBeforeAChangeOfHostsTakeNoMoreTasks(t *testing.T) {
	s := wholeNodes(t, usualPilots)
	s.submit("ann", 1000, time.Minute)
	running, queued := s.launched[0], s.launched[1]
	s.connect(running)
	kinds := slices.Clone(s.core.Kinds)
	kinds[0].Edition++
	s.SetKinds(s.now, kinds)
	for _, loan := range slices.Clone(s.started) {
		s.finish(loan)
	}
	s.advance(pilotIdle)
	if len(s.started) != 128 || !slices.Contains(s.retired, running.ID) || !slices.Contains(s.retired, queued.ID) {
		t.Errorf("%d tasks have started, and %v have left", len(s.started), s.retired)
	}
	s.surveyIdle(0)
	s.advance(pilotIdle)
	if s.last().Edition != 1 {
		t.Errorf("no pilot has taken their place: %+v", s.last())
	}
}

func TestRoutesAreRankedAcrossKindsAndMeetTheRequirement(t *testing.T) {
	kind := func(name string, routes ...Route) Kind {
		k := clusterKind(name, 1, 8, routes...)
		k.Attributes = expr.Attributes{partitionAttribute: expr.Text(routes[0].Partition)}
		return k
	}
	short := Route{Route: job.Route{Partition: "short"}, Terms: job.Terms{MaxTime: time.Hour}}
	long, spare := Route{Route: job.Route{Partition: "long"}, Rank: 1}, Route{Route: job.Route{Partition: "spare"}, Rank: 2}
	for require, want := range map[string]string{"": "long", `partition == "spare"`: "spare", `partition == "short"`: ""} {
		s := newCluster(t, usualPilots, kind("small", short, spare), kind("large", short, long, spare))
		s.submit("ann", 1, 3*time.Hour, func(spec *job.Spec) { spec.Require = require })
		if len(s.launched) != min(len(want), 1) || (want != "" && s.last().Route.Partition != want) {
			t.Errorf("%q got %+v", require, s.launched)
		}
	}
}

func TestALimitOnSubmitsHoldsForEveryKindAndIsGivenAsTheReason(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("a", 1, 8, routes("p", job.Terms{})...),
		clusterKind("b", 1, 8, routes("p", job.Terms{})...))
	id := s.submit("ann", 1, time.Minute)
	s.refuse(*s.last(), BatchOverLimit, "AssocMaxSubmitJobLimit")
	s.advance(10 * time.Second)
	s.expectLaunched(1)
	if v := s.why(id); !strings.Contains(v.Detail, "AssocMaxSubmitJobLimit") {
		t.Errorf("%+v", v)
	}
}

func TestOnlyTheWholeNodesThatTheCapAllowsAreAdvertised(t *testing.T) {
	policy := usualPilots
	policy.MaxCores = 200
	if summary := wholeNodes(t, policy).Summary(); summary.Cores() != 128 || summary.FreeCores() != 128 {
		t.Errorf("%d of %d cores are free", summary.FreeCores(), summary.Cores())
	}
}

func TestAPilotThatStartsBetweenTheTwoQueriesOfASurveyIsKept(t *testing.T) {
	s := newCluster(t, usualPilots, clusterKind("big", 1, 8, routes("whole", job.Terms{WholeNodes: true, CoreStep: 8})...))
	s.submit("ann", 3, time.Minute)
	s.advance(time.Second)
	s.Sighted(s.now, s.last().ID, Sighting{State: BatchPending})
	s.Vacancies(s.now, "big", []job.Vacancy{{}})
	s.advance(0)
	s.advance(time.Second)
	if len(s.retired) != 0 || len(s.launched) != 1 {
		t.Errorf("%d of %d pilots were withdrawn", len(s.retired), len(s.launched))
	}
}
