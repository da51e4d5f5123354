package lrms_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"forage/internal/lab/batchrig/rigtest"
	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// TestMain gives the peer an environment that no driver may pass on or obey.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"PEERS_OWN_VARIABLE": "private", "SBATCH_PARTITION": "none", "SQUEUE_USERS": "daemon",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// TestConformance holds every driver to the same behaviour, on the real batch system.
func TestConformance(t *testing.T) {
	t.Parallel()
	together(t, systems, func(t *testing.T, name string, _ system) {
		var peer, user string
		if os.Geteuid() == 0 {
			peer, user = rigtest.NewAccount(t), rigtest.NewAccount(t)
		}
		c := startCluster(t, name, rigtest.Options{Cores: clusterCores, Tuned: true})
		t.Run("capacity falls by what a worker holds", func(t *testing.T) { testCapacity(c.newSite(t)) })
		together(t, map[string]func(*site){
			"arguments and input arrive byte for byte and the environment does not": testData,
			"a failed worker gives its status and errors":                           testFailure,
			"a missing program is a failure":                                        testMissingProgram,
			"a restarted driver finds and cancels its worker":                       testRestart,
			"the token is hidden from other accounts":                               testToken,
			"one query lists all workers and no other site's":                       testOneQuery,
			"a held worker has failed":                                              testHold,
			"an evicted worker is not started again":                                testEviction,
			"the time limit evicts":                                                 testTimeLimit,
			"a worker keeps off a node that it is to avoid":                         testAvoid,
			"what no node can run is refused":                                       testRefusal,
			"an ordinary account submits as another by the sudoers rule":            func(s *site) { testSudo(s, peer, user) },
		}, func(t *testing.T, _ string, test func(*site)) { test(c.newSite(t)) })
		t.Run("a drained node is not free", func(t *testing.T) { testDrain(c.newSite(t)) })
	})
}

func (s *site) awaitIdle(nodes, cores int) (kind lrms.Kind) {
	s.t.Helper()
	eventually(s.t, func() error {
		kinds, err := s.Capacity(s.t.Context())
		check(s.t, err)
		kind = kinds[0]
		if len(kinds) != 1 || len(kind.Idle) != nodes || kind.Free.Cores != cores {
			return fmt.Errorf("got %+v, want %d idle cores on %d nodes", kinds, cores, nodes)
		}
		return nil
	})
	return kind
}

func testCapacity(s *site) {
	limit := 24 * time.Hour
	if s.name == "htcondor" {
		limit = 0
	}
	k := s.awaitIdle(1, clusterCores)
	if k.Nodes != 1 || k.MaxNodes != 1 || k.Node.Cores != clusterCores || k.Node.Memory < 1<<30 ||
		k.MaxTime != limit || k.Idle[0] != k.Free {
		s.t.Errorf("detected %+v", k)
	}
	request := s.request("wide", lasting)
	request.Needs.Cores, request.Needs.Memory = 3, 512<<20
	s.submit(request)
	s.await("wide", lrms.Running)
	// Grid Engine, as installed, does not count memory.
	if k := s.awaitIdle(1, clusterCores-3); s.name != "gridengine" && k.Free.Memory != k.Node.Memory-512<<20 {
		s.t.Errorf("free is %+v of %+v", k.Free, k.Node)
	}
}

func testDrain(s *site) {
	s.admin(s.drain, "")
	if k := s.awaitIdle(0, 0); k.Nodes != 1 {
		s.t.Errorf("a drained node no longer counts: %+v", k)
	}
}

// testAvoid has a cluster of one node. Slurm refuses to exclude that, so it is tested with two.
func testAvoid(s *site) {
	if s.name != "htcondor" && s.name != "gridengine" {
		return
	}
	s.submit(s.request("first", `if [ "$_CONDOR_MACHINE_AD" ]; then sed -n 's/^Machine = "\(.*\)"$/\1/p' "$_CONDOR_MACHINE_AD"
		else echo $HOSTNAME; fi >$1/host`))
	s.awaitEnd("first", lrms.Exited, "")
	request := s.request("avoiding", "true")
	request.Avoid = []string{strings.TrimSpace(s.read("host"))}
	s.submit(request)
	later := s.request("later", "true")
	for i := range 1000 { // the other kinds of a large cluster
		later.Avoid = append(later.Avoid, fmt.Sprint("elsewhere", i))
	}
	s.submit(later)
	s.awaitEnd("later", lrms.Exited, "")
	s.await("avoiding", lrms.Queued)
}

func testData(s *site) {
	args := []string{"", "two  words", `'"\$HOME $(id) *`, "\n#SBATCH --hold\n#$ -h\nqueue 9\n", "%s\xff"}
	request := s.request("data", `cd $1; shift; cat >input; printf '%s|' "$@" >args; env >env`, args...)
	for b := range 256 {
		request.Input = append(request.Input, byte(b))
	}
	s.submit(request)
	s.awaitEnd("data", lrms.Exited, "exited")
	if got := s.read("input"); got != string(request.Input) {
		s.t.Errorf("the input was %q", got)
	}
	if got := s.read("args"); got != strings.Join(args, "|")+"|" {
		s.t.Errorf("the arguments were %q", got)
	}
	env := "\n" + s.read("env")
	for text, want := range map[string]bool{
		"PEERS_OWN": false, "SUDO_": false, "\nPATH=/": true, "\nHOME=/": true, "\nUSER=" + s.Account + "\n": true,
	} {
		if strings.Contains(env, text) != want {
			s.t.Errorf("%q should be in the environment: %t%s", text, want, env)
		}
	}
	check(s.t, s.Cancel(s.t.Context(), "data"))
	s.awaitNoTrace()
}

// Status 99 asks Grid Engine to run a job again.
func testFailure(s *site) {
	s.submit(s.request("failing", `seq 1000 >&2; echo "no route to|the peer" >&2; exit 99`))
	if w := s.awaitEnd("failing", lrms.Failed, "status 99"); !strings.HasSuffix(w.Output, "1000 no route to|the peer") {
		s.t.Errorf("the errors were %q", w.Output)
	}
}

func testMissingProgram(s *site) {
	request := s.request("missing", "")
	request.Command[0] = "/no/such/forage"
	if err := s.Submit(s.t.Context(), request); err != nil && s.name == "htcondor" {
		return // it reads the program at once
	}
	if w := s.awaitEnd("missing", lrms.Failed, ""); !strings.Contains(w.Output+w.Reason, "forage") {
		s.t.Errorf("nothing names the program: %+v", w)
	}
}

func (s *site) awaitDeath() {
	s.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("pid")))
	check(s.t, err)
	eventually(s.t, func() error {
		if !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return errors.New("the worker's process lives")
		}
		return nil
	})
}

func testRestart(s *site) {
	s.submit(s.request("kept", lasting))
	s.read("pid")
	s.restart()
	wantError(s.t, s.Submit(s.t.Context(), s.request("kept", lasting)), "already submitted")
	s.await("kept", lrms.Running)
	for _, tag := range []string{"kept", "kept", "unknown"} {
		check(s.t, s.Cancel(s.t.Context(), tag))
	}
	s.awaitDeath()
	s.awaitNoTrace()
	check(s.t, s.Cancel(s.t.Context(), "kept"))
}

func testToken(s *site) {
	rigtest.NeedRoot(s.t, "looking as another account")
	s = s.newSite(s.t, withOptions(s.never))
	request := s.request("secret", lasting)
	request.Input = []byte(rand.Text())
	s.submit(request)
	id := s.await("secret", lrms.Queued).ID
	look := s.inspect + "; scontrol write batch_script $1 -; find $2 $3 -type f -size -100k -exec cat {} +"
	seen, _ := s.Command("games", "sh", "-c", look, "sh", id, s.dir, s.Dir).Output()
	if !strings.Contains(string(seen), s.settings.Tag+"-secret") {
		s.t.Error("the other account did not see the job at all")
	}
	if strings.Contains(string(seen), string(request.Input)) || strings.Contains(string(seen), batch.Printf(request.Input)) {
		s.t.Error("the other account saw the token")
	}
}

func testOneQuery(other *site) {
	s := other.newSite(other.t, withOptions(other.never))
	for i := range 5 {
		s.submit(s.request(fmt.Sprint("w", i), lasting))
	}
	check(s.t, other.Cancel(s.t.Context(), "w0"))
	if workers := other.list(); len(workers) != 0 {
		s.t.Errorf("another site sees %+v", workers)
	}
	_ = os.Remove(s.dir + "/" + s.status + ".calls") // the first submit has asked for the nodes, with qstat too
	workers := s.list()
	for _, w := range workers {
		if w.State != lrms.Queued || w.ID == "" {
			s.t.Errorf("%+v", w)
		}
		check(s.t, s.Cancel(s.t.Context(), w.Tag))
	}
	if calls, _ := os.ReadFile(s.dir + "/" + s.status + ".calls"); len(workers) != 5 || len(calls) != 1 {
		s.t.Errorf("%d workers took %d queries", len(workers), len(calls))
	}
	s.awaitNoTrace()
}

func testHold(s *site) {
	s = s.newSite(s.t, withOptions(s.hold))
	s.submit(s.request("held", lasting))
	s.awaitEnd("held", lrms.Failed, "")
	check(s.t, s.Cancel(s.t.Context(), "held"))
	s.awaitNoTrace()
}

func testEviction(s *site) {
	s.submit(s.request("evicted", "echo >>$1/starts; "+lasting))
	s.read("pid")
	s.admin(s.evict, s.await("evicted", lrms.Running).ID)
	s.awaitEnd("evicted", lrms.Evicted, "")
	s.awaitDeath()
	// A later worker shows that the scheduler has had its chance.
	s.submit(s.request("later", "true"))
	s.awaitEnd("later", lrms.Exited, "")
	s.awaitEnd("evicted", lrms.Evicted, "")
	if starts := len(s.read("starts")); starts != 1 {
		s.t.Errorf("the worker started %d times", starts)
	}
}

// The worker exits with 0 when told to, which must not pass for its own choice. Slurm looks at time
// limits every 30 seconds, with no setting for that, so this package takes at least as long.
func testTimeLimit(s *site) {
	const limit = 30 * time.Second
	s = s.newSite(s.t, func(s *lrms.Settings) { s.Kinds[0].MaxTime.Duration = limit })
	request := s.request("slow", `trap 'kill $!; exit 0' TERM USR1; sleep 600 & echo $$ >$1/pid; wait`)
	request.Needs.Time = limit
	s.submit(request)
	s.read("pid")
	if s.expire != "" { // Slurm counts in minutes
		s.admin(s.expire, s.await("slow", lrms.Running).ID)
	}
	reason := "time limit"
	if s.name == "gridengine" { // it does not say why, and the job script's guess needs a prompt start
		reason = ""
	}
	s.awaitEnd("slow", lrms.Evicted, reason)
}

func testRefusal(s *site) {
	s = s.newSite(s.t, func(s *lrms.Settings) { s.Kinds[0].MaxTime.Duration = time.Hour })
	for want, edit := range map[string]func(*lrms.Request){
		"too small":           func(r *lrms.Request) { r.Needs.Cores = clusterCores + 1 },
		"0 GPUs":              func(r *lrms.Request) { r.Needs.GPUs = 1 },
		"cannot hold 2 nodes": func(r *lrms.Request) { r.Needs.Nodes = 2 },
		"the limit is 1h":     func(r *lrms.Request) { r.Needs.Time = 2 * time.Hour },
		"at least one core":   func(r *lrms.Request) { r.Needs = job.Needs{} },
		"no kind":             func(r *lrms.Request) { r.Kind = "other" },
		"not a worker's tag":  func(r *lrms.Request) { r.Tag = "a b" },
		"name of an account":  func(r *lrms.Request) { r.Account = "#0" },
	} {
		request := s.request("refused", "true")
		edit(&request)
		wantError(s.t, s.Submit(s.t.Context(), request), want)
	}
	s.awaitNoTrace()
}
