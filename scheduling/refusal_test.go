package scheduling

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/internal/wire"
	"forage/job"
)

// A scene brings site a, which has no cores, to a verdict on site b, which has two.
type scene func(*grid) Verdict

// asking is the scene in which a job is submitted and b has answered.
func asking(changes ...func(*job.Spec)) scene {
	return func(g *grid) Verdict {
		id := g.submit("a", "ann", changes...)
		g.deliverAll()
		return g.verdictOf(id, "b")
	}
}

// given prepares the grid and then plays the scene.
func (s scene) given(prepare func(*grid)) scene {
	return func(g *grid) Verdict {
		prepare(g)
		return s(g)
	}
}

func policyAtB(policy Policy) func(*grid) { return func(g *grid) { g.setPolicy("b", policy) } }

// kindAtB changes b's one kind of node, and lets a know.
func kindAtB(change func(*Kind)) func(*grid) {
	return func(g *grid) {
		kind := g.sites["b"].core.Kinds[0]
		change(&kind)
		g.sites["b"].SetKinds(0, []Kind{kind})
		g.view.Put(g.sites["b"].Summary(), 0)
	}
}

func conditionsAtB(c Conditions) func(*grid) { return func(g *grid) { g.observeAtB(c) } }

// answered is the scene in which b's answer to a's ticket is made up, and goes over the wire.
func answered(answer Answer) scene {
	return func(g *grid) Verdict {
		id := g.submit("a", "ann")
		answer.Ticket = g.take()[0].Message.Ticket.ID
		message, err := wire.Unmarshal[Message](wire.Marshal(Message{Answer: &answer}))
		if err != nil {
			g.Fatal(err)
		}
		g.deliver(letter{"b", Envelope{"a", message}})
		return g.verdictOf(id, "b")
	}
}

// fetchingGenome is the scene in which the job has a large input, and then something happens.
func fetchingGenome(then func(*grid)) scene {
	return func(g *grid) Verdict {
		id := g.submit("a", "ann", reading(genome, false))
		g.locate(genome)
		then(g)
		g.flush("b")
		g.deliverAll()
		return g.verdictOf(id, "b")
	}
}

// failingAtB is the scene in which b ends an array's first tasks in one way, while a runs one well.
func failingAtB(outcome job.Outcome) scene {
	return func(g *grid) Verdict {
		g.addWorker("a", Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 1}})
		id := g.submit("a", "ann", tasks(20))
		g.deliverAll()
		g.end(g.started[1], outcome)
		g.end(g.started[2], outcome)
		g.deliverAll()
		return g.verdictOf(id, "b")
	}
}

// halfMustered is the scene in which b has had one of the two slots of a gang for some time, and waits for at most a minute.
func halfMustered(since time.Duration) scene {
	return func(g *grid) Verdict {
		g.allowPlans()
		g.setPolicy("b", Policy{MaxGangWait: time.Minute})
		g.submit("b", "bob")
		id := g.submit("a", "ann", together(2, 1))
		g.advance(since+time.Second, false)
		return g.verdictOf(id, "b")
	}
}

func (g *grid) addWorker(site SiteID, kind Kind) {
	g.sites[site].SetKinds(g.now, []Kind{kind})
	g.sites[site].WorkerUp(g.now, Worker{ID: WorkerID(kind.Name), Kind: kind.Name, Size: kind.Node}, nil)
}

var oneCore = job.Shape{Owner: "ann", Needs: job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Hour}}

func scenesByCode() map[Code]scene {
	return map[Code]scene{
		CodeNoNodes:         asking().given(func(g *grid) { g.view.Put(&Summary{Site: "b", Name: "b"}, 0) }),
		CodeTooFewCores:     asking(needing(3, time.Hour)),
		CodeTooLittleMemory: asking(func(s *job.Spec) { s.Memory = 1 << 40 }),
		CodeTooLittleDisk:   asking(func(s *job.Spec) { s.Disk = 1 << 40 }),
		CodeTooFewGPUs:      asking(func(s *job.Spec) { s.GPUs = 1 }),
		CodeTooFewNodes:     asking(func(s *job.Spec) { s.Nodes = 2 }),
		CodeTimeLimit:       asking().given(policyAtB(Policy{MaxTime: time.Minute})),
		CodeMissingCapability: func(g *grid) Verdict {
			return g.verdictOf(g.submitNeeding("mounts"), "b")
		},
		CodeRequirementUnmet: asking(func(s *job.Spec) { s.Require = "cores > 2" }),

		CodeCannotConfine: asking().given(func(g *grid) {
			g.sites["b"].SetShortcomings(0, map[string]Shortcoming{g.sites["b"].core.Kinds[0].Name: {CannotConfine: "noexec"}})
		}),
		CodeNotLending: asking().given(func(g *grid) {
			g.sites["b"].Reconfigure(0, Config{LostAfter: testLostAfter, Closed: "it has no account for guests"})
		}),
		CodeDiskFull:     asking().given(conditionsAtB(Conditions{DiskFull: true})),
		CodeDraining:     asking().given(conditionsAtB(Conditions{Drain: Drain{On: true}})),
		CodeOwnerPresent: asking().given(policyAtB(Policy{IdleAfter: time.Minute})),
		CodeOutsideHours: asking().given(policyAtB(Policy{Hours: []Window{{time.Hour, 2 * time.Hour}}})),
		CodeDenied:       asking().given(policyAtB(Policy{Admit: func(SiteID, *job.Shape) Grant { return Grant{Refusal: "no"} }})),
		CodeCoreCap:      asking(needing(2, time.Hour)).given(policyAtB(Policy{MaxCores: 1})),
		CodeGPUCap: asking(func(s *job.Spec) { s.GPUs = 2 }).given(kindAtB(func(k *Kind) { k.Node.GPUs = 2 })).
			given(policyAtB(Policy{Admit: func(SiteID, *job.Shape) Grant { return Grant{Caps: []Cap{{Group: "ann", GPUs: 1}}} }})),
		CodeBudgetSpent: asking().given(func(g *grid) {
			g.setPolicy("b", Policy{Budgets: []Budget{annsBudget(1)}})
			g.recountAtB(date(2027, 1, 1), Usage{Lent: true, Site: "a", Owner: "ann", CoreHours: 1})
		}),
		CodeBudgetPromised: asking(tasks(2)).given(func(g *grid) {
			g.setPolicy("b", Policy{Budgets: []Budget{annsBudget(1)}})
			g.recountAtB(date(2027, 1, 1))
		}),
		CodeBanned: asking().given(func(g *grid) { g.sanctionAtB(Sanctions{Bans: []Ban{{Home: "a"}}}) }),
		CodeNoFreeAccount: asking().given(func(g *grid) {
			g.setPolicy("b", Policy{Admit: func(SiteID, *job.Shape) Grant { return Grant{Accounts: []string{"one", "two"}} }})
			g.submit("a", "amy")
			g.submit("a", "ada")
		}),
		CodeTooManyTickets: asking().given(func(g *grid) {
			g.submit("b", "bob", tasks(2))
			for i := range maxRequests {
				g.deliver(letter{"a", Envelope{"b", Message{Ticket: &Ticket{ID: TicketID(i), Shape: oneCore, Want: Want{Tasks: 1}}}}})
			}
		}),
		CodeTooManyResults: asking().given(func(g *grid) {
			loans := make([]Loan, maxUnacknowledged)
			for i := range loans {
				loans[i] = Loan{Attempt: job.AttemptID{Job: "old", Task: i}, Home: "a", Shape: oneCore, Outcome: &success}
			}
			g.sites["b"].Restore(0, &Saved{Loans: loans})
			g.sites["b"].Flush(0) // the results are lost on their way
		}),
		CodeNoCacheRoom: asking(func(s *job.Spec) { s.OutputBytes = 20 }).given(func(g *grid) { g.sites["b"].SetRoom(0, 10) }),
		CodeFetchFailed: fetchingGenome(func(g *grid) { g.sites["b"].NotFetched(g.now, genome.CID, "broken") }),
		CodeRefused:     answered(Answer{Standing: Refused, Reason: "from a version that has no codes"}),

		CodeSiteNotNamed:  asking(func(s *job.Spec) { s.Sites = []string{"a"} }),
		CodeSiteForbidden: asking().given(func(g *grid) { g.setPolicy("a", Policy{Destinations: []string{"c"}}) }),
		CodeNotApproved: asking().
			given(func(g *grid) { g.setPolicy("a", Policy{Unapproved: func(SiteID) string { return "no" }}) }),
		CodeUnreachable:     asking().given(func(g *grid) { g.sites["a"].Disconnected(0, "b") }),
		CodeSoftwareMissing: failingAtB(exit(127)),
		CodeSiteFailing:     failingAtB(siteBroken),
		CodeInputsMissing:   asking(reading(genome, true)),
		CodeInputsElsewhere: fetchingGenome(func(*grid) {}).given(func(g *grid) {
			g.addWorker("a", Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 1}})
			g.submit("a", "amy")
			g.give("a", genome)
		}),
		CodeOtherShapesFirst: asking().given(func(g *grid) {
			g.submit("b", "bob", tasks(2))
			g.view.Put(g.sites["b"].Summary(), 0)
			for i := range maxSeats {
				g.submit("a", "user"+strconv.Itoa(i))
			}
		}),
		CodeSlowLink: asking(reading(sample, false)).given(func(g *grid) {
			g.addWorker("a", Kind{Name: "node", Nodes: 1, Node: job.Resources{Cores: 1}})
			g.submit("a", "bob")
			g.sites["a"].home.replicas.staged("b", sample.Size, time.Minute)
		}),
		CodeNotDrawn: func(g *grid) Verdict {
			id := g.submit("a", "ann", reading(job.File{CID: "input", Size: job.LargeBytes}, false)) // its search has not ended
			return g.verdictOf(id, "b")
		},

		CodeUnanswered:      func(g *grid) Verdict { return g.verdictOf(g.submit("a", "ann"), "b") },
		CodeFetching:        fetchingGenome(func(*grid) {}),
		CodeWorkersStarting: answered(Answer{Standing: Starting, Workers: 1}),
		CodeWorkersFailing:  answered(Answer{Standing: Queued, Reason: "no account"}),
		CodeBatchQueued:     answered(Answer{Standing: Queued, BatchReason: "Priority"}),
		CodeBatchRefused:    answered(Answer{Standing: Refused, Code: CodeBatchRefused, Reason: "Invalid account"}),
		CodeWrongGPUs: asking(func(s *job.Spec) { s.GPUs, s.GPUType = 1, "a100" }).
			given(kindAtB(func(k *Kind) { k.Node.GPUs = 1 })),
		CodeKeptForGPUs: asking().given(kindAtB(func(k *Kind) { k.Node.GPUs, k.GPUTasksOnly = 1, true })),
		CodeNoRoute: asking().
			given(kindAtB(func(k *Kind) { k.Routes = []Route{{Terms: job.Terms{MinNodes: 2}, Guests: true}} })),
		CodeOwnersDue: asking().given(func(g *grid) {
			g.sites["b"].WorkerOutlook(0, "w", Outlook{IsWatched: true, LikelyFreeFor: time.Minute})
		}),
		CodeQueued: asking(tasks(3)),
		CodeOrigin: asking(keptFor("b")),
		CodeNotPledged: asking(reserved).given(func(g *grid) {
			g.addWorker("a", Kind{Name: "node", Nodes: 1, Node: oneCore.Resources})
			g.allowPlans()
			g.mustReserve("r", 1, time.Hour)
		}),
		CodeReserved: asking(reserved).given(func(g *grid) {
			g.allowPlans()
			g.mustReserve("r", 1, time.Hour)
		}),
		CodePledged: asking().given(func(g *grid) {
			g.allowPlans()
			g.mustReserve("r", 2, 30*time.Minute)
		}),
		CodeTooFewSlots:       asking(together(3, 1)).given((*grid).allowPlans),
		CodeMustering:         halfMustered(0),
		CodeGangWaitedTooLong: halfMustered(time.Minute),
		CodeResultNotCollected: func(g *grid) Verdict {
			id := running(g)
			g.end(g.last(), job.Outcome{Cause: job.CauseJob, Started: true, Outputs: "files"})
			g.deliverAll()
			g.sites["a"].NotCollected(g.now, g.last().Attempt, false, "the disk is full")
			return g.verdictOf(id, "b")
		},
		CodeAvailable: func(g *grid) Verdict { return g.sites["a"].Preview(0, "ann", &job.Spec{Needs: oneCore.Needs})[1] },
	}
}

// The grid also fails any test in which a refusal is sent, or a verdict is given, without a code.
func TestEveryReasonHasItsCode(t *testing.T) {
	source, err := os.ReadFile("refusal.go")
	if err != nil {
		t.Fatal(err)
	}
	scenes, declared := scenesByCode(), regexp.MustCompile(`Code = "(.*?)"`).FindAllSubmatch(source, -1)
	if len(declared) != len(scenes) {
		t.Errorf("%d codes are declared, and %d have a scene", len(declared), len(scenes))
	}
	for code, play := range scenes {
		t.Run(string(code), func(t *testing.T) {
			if v := play(newGrid(t, 0, 2)); v.Code != code || v.Detail == "" || code.orRefused() != code {
				t.Errorf("got %+v", v)
			}
		})
	}
}

func TestARefusalStandsWhateverItsCode(t *testing.T) {
	for sent, want := range map[Code]Code{
		"from_a_later_version": "from_a_later_version", "a\x1b[2Jb": CodeRefused, Code(strings.Repeat("x", 1<<20)): CodeRefused,
	} {
		v := answered(Answer{Standing: Refused, Code: sent, Reason: "no"})(newGrid(t, 0, 2))
		if v.Status != StatusRefused || v.Code != want || v.Detail != "no" {
			t.Errorf("for the code %.20q: %.100v", sent, v)
		}
	}
}
