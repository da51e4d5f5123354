package replicas

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"forage/internal/files"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/peer/store"
	"forage/internal/site/config"
	"forage/job"
	"forage/scheduling"
)

var running = scheduling.Attempt{Phase: job.PhaseRunning}

func TestAUserReadsTheirOwnFilesAndNobodyElseDoes(t *testing.T) {
	home, north, _ := federation(t)
	own := map[string]string{"pin": home.put("ann", "pin")}
	for _, what := range []string{"upload", "input", "outputs", "log", "checkpoint"} {
		own[what] = home.cache(what)
	}
	home.Uploaded("ann", own["upload"])
	home.submit("j", "ann", job.Input{CID: own["input"]})
	home.finish("j", north, job.Outcome{Outputs: own["outputs"], Stdout: job.Log{CID: own["log"]}})
	home.commit(scheduling.Changes{Checkpoints: []scheduling.TaskCheckpoint{
		{Job: "j", Checkpoint: job.Checkpoint{CID: own["checkpoint"]}},
	}})
	for what, file := range own {
		allowed(t, "ann's "+what, home.read("ann", file))
		refused(t, "bob, ann's "+what, home.read("bob", file))
		refused(t, "root, ann's "+what, home.read("root", file))
		refused(t, "an ann at another site, ann's "+what, north.read("ann", file))
	}
}

func TestKnowingACIDIsNotEnough(t *testing.T) {
	home, north, _ := federation(t)
	secret := home.put("ann", "secret")
	home.submit("guess", "eve", job.Input{CID: secret, Away: true})
	home.record("guess", north, running)
	refused(t, "eve", home.read("eve", secret))
	refused(t, "eve's task at home", home.input(home, "eve", secret))
	refused(t, "a prefetch at home", home.input(home, "", secret))
	refused(t, "eve's task at a lender", north.input(home, "eve", secret))
	refused(t, "a lender that names ann", north.input(home, "ann", secret))
	if north.Cache.Has(secret) {
		t.Error("the file has left its home")
	}
}

func TestOnlyAnAnnouncedFileIsAdmittedToExist(t *testing.T) {
	home, north, _ := federation(t)
	for file, want := range map[string]error{home.put("ann", "pinned"): files.ErrRefused, home.cache("small"): files.ErrMissing} {
		if err := north.read("eve", file); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAShareReachesThoseThatItNames(t *testing.T) {
	home, north, south := federation(t)
	readers := []struct {
		name, user string
		site       *site
	}{{"bob@home", "bob", home}, {"bob@north", "bob", north}, {"eve@north", "eve", north}, {"bob@south", "bob", south}}
	for name, test := range map[string]struct {
		with store.Grant
		want [4]bool // for each of the readers
	}{
		"bob@home":  {store.Grant{Site: home.id, User: "bob"}, [4]bool{true, false, false, false}},
		"bob@north": {store.Grant{Site: north.id, User: "bob"}, [4]bool{false, true, false, false}},
		"north":     {store.Grant{Site: north.id}, [4]bool{false, true, true, false}},
		"everyone":  {store.Grant{Site: store.AllSites}, [4]bool{true, true, true, true}},
	} {
		test.with.CID = home.put("ann", name)
		must(t, home.Store.AddShare("ann", test.with))
		for i, reader := range readers {
			expect := refused
			if test.want[i] {
				expect = allowed
			}
			expect(t, reader.name+", of a file shared with "+name, reader.site.read(reader.user, test.with.CID))
		}
	}
}

func TestAShareEndsWhenItIsWithdrawnOrItsPinGoes(t *testing.T) {
	home, north, _ := federation(t)
	share := store.Grant{CID: home.put("ann", "data"), Site: north.id}
	must(t, home.Store.AddShare("eve", share))
	refused(t, "shared by one who has not pinned it", north.read("bob", share.CID))

	must(t, home.Store.AddShare("ann", share))
	allowed(t, "shared", north.read("bob", share.CID))
	must(t, home.Store.RemoveShare("ann", share))
	refused(t, "unshared, though the copy is cached", north.read("bob", share.CID))

	must(t, home.Store.AddShare("ann", share))
	must(t, north.Pin("bob", "", share.CID))
	must(t, home.Store.RemovePins("ann", share.CID, ""))
	refused(t, "unpinned", north.read("eve", share.CID))
	allowed(t, "a copy that was pinned in time", north.read("bob", share.CID))
}

func TestTheAdminsListOfSitesBoundsUsersShares(t *testing.T) {
	home, north, south := federation(t)
	home.configure(func(c *config.Config) { c.Jobs.Sites = []string{"north"} })
	file := home.put("ann", "data")
	must(t, home.Store.AddShare("ann", store.Grant{CID: file, Site: store.AllSites}))
	allowed(t, "at home", home.read("bob", file))
	allowed(t, "a listed site", north.read("bob", file))
	refused(t, "another site", south.read("bob", file))
}

func TestADataSetIsForItsSitesUsersAndThoseInItsShare(t *testing.T) {
	var sets []config.DataSet
	for i, share := range [][]string{nil, {"north", "ada@south"}, {"*"}} {
		name := []string{"private", "some", "public"}[i]
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(name), 0o600))
		sets = append(sets, config.DataSet{Name: name, Path: path, Share: share})
	}
	home, north, south := federation(t, sets...)
	home.configure(func(c *config.Config) { c.Jobs.Sites = []string{"north"} }) // which does not bound data sets
	cidOf := func(i int) string {
		meshtest.Await(t, "the set is hashed", func() bool { return home.Sets(t.Context())[i].Problem == nil })
		return home.Sets(t.Context())[i].CID
	}
	private, some, public := cidOf(0), cidOf(1), cidOf(2)
	allowed(t, "a user of the site", home.read("bob", private))
	refused(t, "another site, with no share", north.read("bob", private))
	allowed(t, "a site in the share", north.read("bob", some))
	allowed(t, "a user in the share", south.read("ada", some))
	refused(t, "another user of her site", south.read("bob", some))
	allowed(t, "anyone, with *", south.read("bob", public))
}

func TestALenderReadsTheInputsAndCheckpointsOfItsOwnAttempts(t *testing.T) {
	home, north, south := federation(t)
	input, state, other := home.cache("input"), home.cache("state"), home.put("ann", "other")
	home.submit("j", "ann", job.Input{CID: input})
	home.commit(scheduling.Changes{Checkpoints: []scheduling.TaskCheckpoint{{Job: "j", Checkpoint: job.Checkpoint{CID: state}}}})
	refused(t, "before the attempt", north.input(home, "ann", input))

	home.record("j", north, running)
	allowed(t, "the input", north.input(home, "ann", input))
	allowed(t, "the checkpoint", north.input(home, "ann", state))
	refused(t, "another file of the owner", north.input(home, "ann", other))
	refused(t, "the cached input, for another owner", north.input(home, "eve", input))
	refused(t, "the cached input, for the lender's own user", north.read("ann", input))
	refused(t, "another lender", south.input(home, "ann", input))
}

func TestALendersRightEndsWithItsAttempt(t *testing.T) {
	home, north, _ := federation(t)
	for id, test := range map[job.ID]struct {
		attempt scheduling.Attempt
		expect  func(*testing.T, string, error)
	}{
		"ended with its task":        {scheduling.Attempt{TaskEnded: true}, refused},
		"ended, not yet delivered":   {scheduling.Attempt{TaskEnded: true, Undelivered: true}, refused},
		"ended, and the task waits":  {scheduling.Attempt{}, refused},
		"lost, and may be running":   {scheduling.Attempt{Lost: true}, allowed},
		"lost, and the task is over": {scheduling.Attempt{Lost: true, TaskEnded: true}, refused},
	} {
		input := home.cache(string(id))
		home.submit(id, "ann", job.Input{CID: input})
		home.record(id, north, running)
		test.attempt.Phase = job.PhaseEnded
		home.record(id, north, test.attempt)
		test.expect(t, string(id), north.input(home, "ann", input))
	}
}

func TestATicketLetsItsLenderPrefetch(t *testing.T) {
	home, north, south := federation(t)
	input := home.cache("input")
	home.submit("j", "ann", job.Input{CID: input})
	home.placeTicket(north, input, "ann")
	allowed(t, "with the ticket", north.input(home, "", input))
	refused(t, "another lender", south.input(home, "", input))

	home.placeTicket(south, input, "ann")
	home.placeTicket(south, input)
	refused(t, "once the ticket is withdrawn", south.input(home, "", input))
}

// Ann's job may be kept from north with --site. Eve's ticket there must not open the file on Ann's right.
func TestATicketCountsOnlyWithItsOwnOwnersRight(t *testing.T) {
	home, north, _ := federation(t)
	secret := home.cache("secret")
	home.submit("rightful", "ann", job.Input{CID: secret})
	home.submit("guess", "eve", job.Input{CID: secret, Away: true})
	home.placeTicket(north, secret, "eve")
	for _, owner := range []string{"", "eve", "ann"} {
		refused(t, "for the owner "+owner, north.input(home, owner, secret))
	}
}

func TestAPassOpensAReplicaThatAdmitsTheHome(t *testing.T) {
	home, lender, replica := federation(t)
	shared, private := replica.put("zoe", "shared"), replica.put("zoe", "private")
	must(t, replica.Store.AddShare("zoe", store.Grant{CID: shared, Site: home.id, User: "ann"}))
	for _, owner := range []string{"ann", "eve"} {
		home.submit(job.ID(owner), owner, job.Input{CID: shared, Away: true}, job.Input{CID: private, Away: true})
	}
	home.record("eve", lender, running)
	refused(t, "for an owner without the share", lender.input(home, "eve", shared))
	refused(t, "for ann, with no attempt of hers", lender.input(home, "ann", shared))

	home.record("ann", lender, running)
	allowed(t, "for ann", lender.input(home, "ann", shared))
	refused(t, "a file that the replica keeps from the home", lender.input(home, "ann", private))
	if home.Cache.Has(shared) {
		t.Error("the file went through the home")
	}
}

func TestALenderDoesNotHandOutItsCopyOnAHomesWordAlone(t *testing.T) {
	home, north, _ := federation(t)
	secret := north.put("zoe", "secret")
	// The home's records say that Eve may read the file, but it has no copy with which to prove that.
	home.submit("j", "eve", job.Input{CID: secret})
	home.record("j", north, running)
	refused(t, "without proof", north.input(home, "eve", secret))
	home.cache("secret")
	allowed(t, "once the home has the content", north.input(home, "eve", secret))
}

func TestAHomeReadsTheAnnouncedCopiesThatLendersKeepForItsJobs(t *testing.T) {
	home, north, south := federation(t)
	input := home.put("ann", "input")
	home.submit("j", "ann", job.Input{CID: input})
	home.record("j", north, running)
	allowed(t, "the lender", north.input(home, "ann", input))
	replicas, err := home.Survey(t.Context(), "ann", input)
	if err != nil || len(replicas) != 1 || replicas[0].Site != north.Self {
		t.Errorf("the home finds %v, %v", replicas, err)
	}
	_, err = home.Survey(t.Context(), "eve", input)
	refused(t, "another user of the home", err)
	refused(t, "another site", south.read("ann", input))
}

func TestAHomeCollectsOnlyTheResultsOfItsOwnTasks(t *testing.T) {
	home, north, south := federation(t)
	result, later := north.cache("result"), north.cache("later")
	loan := scheduling.Loan{Attempt: job.AttemptID{Job: "j"}, Home: home.id}
	loan.Outcome = &job.Outcome{Outputs: result, Stdout: job.Log{CID: later}}
	north.commit(scheduling.Changes{Loans: []scheduling.Loan{loan}})
	refused(t, "another home", south.Collect(t.Context(), north.Self, result))
	refused(t, "a user of the home who knows the CID", home.read("eve", result))
	allowed(t, "the home", home.Collect(t.Context(), north.Self, result))

	north.commit(scheduling.Changes{LoansDone: []job.AttemptID{loan.Attempt}})
	refused(t, "once the loan is over", home.Collect(t.Context(), north.Self, later))
}

func TestALenderCannotClaimAFileOfTheHomeAsAResult(t *testing.T) {
	home, north, _ := federation(t)
	secret := home.put("ann", "secret")
	north.commit(scheduling.Changes{Loans: []scheduling.Loan{{Home: home.id, Outcome: &job.Outcome{Outputs: secret}}}})
	refused(t, "a result that the lender does not have", home.Collect(t.Context(), north.Self, secret))
}

func TestOutputsThatWereLeftBelongToTheirOwner(t *testing.T) {
	home, north, south := federation(t)
	outputs := north.cache("outputs")
	loan := scheduling.Loan{Attempt: job.AttemptID{Job: "j"}, Home: home.id, Outcome: &job.Outcome{Outputs: outputs, Left: true}}
	north.commit(scheduling.Changes{Loans: []scheduling.Loan{loan}, LoansDone: []job.AttemptID{loan.Attempt}})
	north.List(outputs)
	home.submit("j", "ann")
	home.finish("j", north, *loan.Outcome)
	refused(t, "another user", home.read("eve", outputs))
	refused(t, "another site", south.read("ann", outputs))
	allowed(t, "the owner", home.read("ann", outputs))

	must(t, south.Transfer.Release(t.Context(), north.Self, outputs))
	_, err := home.Abandon(t.Context(), "eve", outputs)
	if err != nil || !north.Cache.Has(outputs) {
		t.Fatalf("others gave up ann's outputs: %v", err)
	}
	untold, err := home.Abandon(t.Context(), "ann", outputs)
	if err != nil || len(untold) > 0 {
		t.Fatal(untold, err)
	}
	if north.Keep([]string{outputs})[outputs] {
		t.Error("the lender still keeps outputs that their owner gave up")
	}
}
