package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"forage/internal/peer/pool"
	"forage/internal/tests/e2e"
	"forage/job"
)

// strays leaves processes that have shed their parent, then their session, then their environment,
// then their mark in place of that. It prints their numbers once they have.
const strays = `stray() { "$@" sh -c 'echo $$; exec sleep 600 >/dev/null' & }
echo $(stray env; stray setsid; stray setsid env -i; stray setsid bash -c 'ulimit -x 5; exec "$@"' -)
`

func TestEnvironment(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab,6")
	s, a := newSite(t), command("env")
	a.Attempt = job.AttemptID{Job: "../../j", Task: 7, Number: 2}
	a.Task.Cores, a.GPUs, a.Task.Env = 3, []int{1, 2}, []string{"X=1", "LANG=C", "X=a=b", "FORAGE_TASK=9"}
	a.Task.Env = append(a.Task.Env, "JAVA_TOOL_OPTIONS=-Dmine")
	me := must(user.Current())
	scratch, tmp := s.footprint().Scratch, s.footprint().Shortcut+"/1.tmp"
	expectSuccess(t, s.run(a), strings.Join([]string{
		"HOME=" + me.HomeDir, "USER=" + me.Username, "TMPDIR=" + tmp,
		"OMP_NUM_THREADS=3", "GOMAXPROCS=3", "PYTHON_CPU_COUNT=3", "LOKY_MAX_CPU_COUNT=3", "MC_CORES=3", "GOMEMLIMIT=966367638",
		"CUDA_VISIBLE_DEVICES=GPU-ab,6", "LANG=C", "X=a=b",
		"FORAGE_JOB=../../j", "FORAGE_TASK=7", "FORAGE_ATTEMPT=2", "FORAGE_SITE=alpha",
		"FORAGE_CORES=3", "FORAGE_NODES=1", "FORAGE_NTASKS=3", "FORAGE_CONFINEMENT=", "FORAGE_SOCKET=" + tmp + "/.forage",
		"PATH=" + scratch + "/tools/one-node/forage-slurm-commands:" + scratch + "/tools/one-node:" +
			scratch + "/tools:" + standardPath,
		"JAVA_TOOL_OPTIONS=-XX:+IgnoreUnrecognizedVMOptions -XX:ActiveProcessorCount=3 -XX:MaxRAM=1073741824 " +
			"-XX:MaxRAMPercentage=75.0 -Dmine", "",
	}, "\n"))
	expectSuccess(t, s.run(script(`ls -A; cat; echo "${CUDA_VISIBLE_DEVICES-unset}"; ls /proc/$$/fd; true`)), "\n0\n1\n2\n")

	a = command("true")
	a.GPUs = []int{3}
	expect(t, s.run(a), job.CauseSite, false, 0, "no GPU 3")
}

func TestCommands(t *testing.T) {
	t.Parallel()
	testCommands(t, newSite(t), func(a pool.Assignment) pool.Assignment { return a })
}

func TestCommandsOfGuests(t *testing.T) { inAndOutOfJails(t, testCommands) }

func testCommands(t *testing.T, s *site, place func(pool.Assignment) pool.Assignment) {
	inputs := []job.Input{
		s.file("bin/bare", "exit $1", 0o755), s.file("data", "", 0o644), s.file("alien", "#!/no/such/shell\n", 0o755),
	}
	for _, c := range []struct {
		args    []string
		started bool
		code    int
		reason  string
	}{
		{[]string{"bin/bare", "3"}, true, 3, ""},
		{[]string{"bare", "4"}, true, 4, ""},
		{[]string{"sh", "-c", "kill -SEGV $$"}, true, 139, "SIGSEGV"},
		{[]string{"sh", "-c", "kill 0"}, true, 143, "SIGTERM"},
		{[]string{"no-such-command"}, false, 127, "not found in PATH=bin:"},
		{[]string{"./none"}, false, 127, "does not exist"},
		{[]string{"./alien"}, false, 127, "interpreter"},
		{[]string{"./data"}, false, 126, "not executable"},
		{[]string{"./bin"}, false, 126, "not executable"},
		{[]string{"true", strings.Repeat("x", 200_000)}, false, 126, "too long"},
		{nil, false, 126, "no command"},
	} {
		a := place(command(c.args...))
		a.Task.Inputs, a.Task.Env = inputs, []string{"PATH=bin:" + standardPath}
		expect(t, s.run(a), job.CauseJob, c.started, c.code, c.reason)
	}
}

func TestFilesGoInAndOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := foreign(t, script(`echo more >>d/in; mkdir -p out locked/in; cp d/in out/copy; ln -s /etc/passwd out/link
		touch locked/in/f; chmod 0 locked/in locked; chmod 500 . $TMPDIR; seq 100000; echo oops >/dev/stderr; exit 2`))
	a.Task.Inputs, a.Task.Outputs = []job.Input{s.file("d/in", "text\n", 0o600)}, []string{"out", "none*"}
	o := s.run(a)
	expect(t, o, job.CauseJob, true, 2, "")
	if got := s.output(o, "out/copy"); got != "text\nmore\n" || len(o.Warnings) != 2 || s.phase(a.Attempt) != job.PhaseReturning {
		t.Errorf("output %q, warnings %q, phase %s", got, o.Warnings, s.phase(a.Attempt))
	}
	if o.Stdout.CID == "" || s.text(o.Stdout) != string(must(exec.Command("seq", "100000").Output())) ||
		string(o.Stderr.Text) != "oops\n" {
		t.Errorf("logs %+v and %+v", o.Stdout, o.Stderr)
	}
	if remaining := must(os.ReadDir(s.footprint().Scratch)); len(remaining) != 1 || remaining[0].Name() != "tools" {
		t.Errorf("left behind: %v", remaining)
	}
}

func TestTroubleWithInputs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	in, lost := s.file("in", "text", 0o644), s.file("lost", "lost", 0o644)
	s.home.Delete(lost.CID)
	with := func(inputs ...job.Input) job.Outcome {
		a := command("cat", "in")
		a.Task.Inputs = inputs
		return s.run(a)
	}
	expect(t, with(lost), job.CauseJob, false, 126, "no longer has its input")
	expect(t, with(job.Input{Path: "../in", CID: in.CID}), job.CauseJob, false, 126, "outside")
	expect(t, with(job.Input{Path: "in", CID: "../key"}), job.CauseJob, false, 126, "not a CID")
	expect(t, with(in, job.Input{Path: "in/in", CID: in.CID}), job.CauseJob, false, 126, "in the way")

	cached := must(s.opts.Cache.Open(in.CID))
	check(t, errors.Join(os.Truncate(cached.Name(), 70), cached.Close()))
	expectSuccess(t, with(in), "text")
}

func TestAbsentHome(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	began, ended := make(chan bool, 1), make(chan bool, 1)
	s.opts.FetchPatience = 100 * time.Millisecond
	s.opts.Fetch = func(ctx context.Context, home, _, _ string) error {
		if home == "slow" {
			began <- true
			<-ctx.Done()
			ended <- true
		}
		return errors.New("no route")
	}
	s.open()
	a := command("true")
	a.Task.Inputs = []job.Input{s.file("in", "", 0o644)}
	expect(t, s.run(a), job.CauseRecalled, false, 0, "no route")

	a.Attempt.Number, a.Home = 2, "slow"
	s.pool.Start(s.worker, a)
	receive(t, began)
	s.pool.Stop(s.worker, a.Attempt)
	expect(t, s.finish(a), job.CauseRecalled, false, 0, "stopped")
	receive(t, ended)
}

func TestLiveLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	wait, open := barrier(t)
	a := script("echo one; " + wait + "; echo two")
	s.begin(a)
	s.pool.Start(s.worker, a) // changes nothing
	read := func(offset int64, wait bool) string {
		data, ended, err := s.pool.ReadLog(t.Context(), a.Attempt, job.Stdout, offset, wait)
		return fmt.Sprintf("%q %v %v", data, ended, err)
	}
	if got := read(4, false); got != `"" false <nil>` {
		t.Error(got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, _, err := s.pool.ReadLog(ctx, a.Attempt, job.Stderr, 0, true); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	open()
	if got := read(4, true); !strings.HasPrefix(got, `"two\n"`) {
		t.Error(got)
	}
	if got := read(8, true); got != `"" true <nil>` {
		t.Error(got)
	}
	expectSuccess(t, s.finish(a), "one\ntwo\n")
	if _, _, err := s.pool.ReadLog(t.Context(), a.Attempt, job.Stdout, 0, true); !errors.Is(err, pool.ErrNoAttempt) {
		t.Error(err)
	}
}

func TestLogIsCapped(t *testing.T) {
	l := newLog(t.TempDir())
	defer l.discard()
	l.limit = 20 << 10
	for range 30 {
		l.write(make([]byte, 1000))
	}
	check(t, l.end())
	data, ended, err := l.read(t.Context(), l.limit, true)
	if err != nil || !ended || !strings.HasPrefix(string(data), "\nforage: a log was cut at 20K") ||
		strings.Count(string(data), "\n") != 2 {
		t.Errorf("%q, %v, %v", data, ended, err)
	}
}

func TestStop(t *testing.T) {
	e2e.NotShort(t, "waits out the grace of a task that ignores SIGTERM")
	t.Parallel()
	s := newSite(t)
	stubborn := script(`trap "" TERM; echo ready; sleep 600`)
	tidy := script(`sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; echo ready; while :; do sleep 1 & wait; done' & wait`)
	unsent := command("true")
	s.begin(stubborn)
	s.begin(tidy)
	for _, a := range []pool.Assignment{stubborn, tidy, unsent} {
		s.pool.Stop(s.worker, a.Attempt)
	}
	expect(t, s.run(unsent), job.CauseRecalled, false, 0, "stopped")
	o := s.finish(tidy)
	expect(t, o, job.CauseRecalled, true, 143, "stopped")
	if string(o.Stdout.Text) != "ready\ntidied\n" {
		t.Errorf("printed %q", o.Stdout.Text)
	}
	expect(t, s.finish(stubborn), job.CauseRecalled, true, 137, "stopped")

	released := script("echo $$; sleep 600")
	shell := processes(t, s.begin(released))
	s.pool.Release(s.worker, released.Attempt)
	eventually(t, "a released task ends", func() bool { return living(shell) == 0 })
}

func TestLimits(t *testing.T) {
	e2e.Need(t, "setsid")
	t.Parallel()
	s := newSite(t)
	a := script(`trap "exit 0" TERM; sleep 600 & wait`)
	a.Task.Time = 300 * time.Millisecond
	expect(t, s.run(a), job.CauseJob, true, 143, "time limit of 300ms")

	const hog = `x=$(head -c 20000000 /dev/zero | tr '\0' x); `
	a = script(`(setsid env -i sh -c "$0" &); sleep 600`)
	a.Task.Command, a.Task.Memory = append(a.Task.Command, hog+"sleep 600; true"), 10<<20
	expect(t, s.run(a), job.CauseJob, true, 137, "memory limit of 10M")

	a = script(hog + `for i in $(seq 16); do (sleep 0.7; true) & done; wait`)
	a.Task.Memory = 150 << 20
	expectSuccess(t, s.run(a), "")

	for _, then := range []string{"true", "sleep 600"} {
		a = script("head -c 3000000 /dev/urandom >$TMPDIR/f; " + then)
		a.Task.Disk = 1 << 20
		expect(t, s.run(a), job.CauseJob, true, 137, "disk limit of 1M")
	}
}

func TestStraysLiveAsLongAsTheirTask(t *testing.T) {
	e2e.Need(t, "bash")
	e2e.Need(t, "setsid")
	t.Parallel()
	s := newSite(t)
	wait, open := barrier(t)
	a := script(strays + wait)
	remaining := processes(t, s.begin(a))
	expect(t, s.run(script(strays)), job.CauseJob, true, 0, "")
	if n := living(remaining); n != 4 {
		t.Errorf("the end of another task left %d of 4", n)
	}
	for _, p := range remaining {
		if !s.pool.InTask(p.PID) {
			t.Errorf("process %d is not known to be a task's", p.PID)
		}
	}
	if s.pool.InTask(os.Getpid()) || s.pool.InTask(os.Getppid()) || !s.pool.InTask(0) {
		t.Error("InTask is wrong about others")
	}
	open()
	s.finish(a)
	if living(remaining) > 0 {
		t.Errorf("%d outlived their task", living(remaining))
	}
}

func TestForeignTaskIsConfined(t *testing.T) {
	inAndOutOfJails(t, func(t *testing.T, s *site, foreign func(pool.Assignment) pool.Assignment) {
		key := filepath.Join(s.opts.Hidden[0], "key")
		check(t, os.WriteFile(key, []byte("secret"), 0o644))
		s.begin(foreign(script("echo secret >f; echo; sleep 600")))
		theirs := s.footprint().Scratch + "/1/f"
		if !exists(theirs) {
			theirs = s.footprint().Scratch + "/1/work/f"
		}
		expectSuccess(t, s.run(foreign(script(fmt.Sprintf(`cat %s %s; ls /tmp; [ $(id -u) = 0 ] && echo root
			echo mine >f && mv f $HOME/ && cat $TMPDIR/f >/dev/stdout`, key, theirs)))), "mine\n")
		if !exists(theirs) {
			t.Error("the other task's file is not where it was looked for")
		}
	})
}

func TestAccounts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := command("true")
	a.Account = "no-such-account"
	expect(t, s.run(a), job.CauseSite, false, 0, "no account")

	a = script("id -un; id -G; stat -c %U . in in/f")
	a.Account, a.Task.Inputs = "nobody", []job.Input{s.file("in/f", "", 0o600)}
	if os.Getuid() != 0 {
		if must(user.Current()).Username != a.Account {
			expect(t, s.run(a), job.CauseSite, false, 0, "only root")
		}
		return
	}
	expectSuccess(t, s.run(a), "nobody\n"+string(must(exec.Command("id", "-G", "nobody").Output()))+strings.Repeat("nobody\n", 3))
	a = command("true")
	a.Confined = true
	expect(t, s.run(a), job.CauseSite, false, 0, "never runs as root")
}

// inSlots runs n tasks, eight at a time.
func (s *site) inSlots(n int, task pool.Assignment) {
	var next atomic.Int64
	var slots sync.WaitGroup
	for range 8 {
		slots.Go(func() {
			for a := task; ; {
				a.Attempt.Task = int(next.Add(1))
				if a.Attempt.Task > n {
					return
				}
				expectSuccess(s.t, s.run(a), "")
			}
		})
	}
	slots.Wait()
}

func TestManyTasksShareOneFetchAndLeakNothing(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	var fetches atomic.Int64
	fetch := s.opts.Fetch
	s.opts.Fetch = func(ctx context.Context, home, owner, cid string) error {
		fetches.Add(1)
		return fetch(ctx, home, owner, cid)
	}
	s.open()
	a := foreign(t, command("./program"))
	a.Task.Inputs = []job.Input{s.input("program", must(exec.LookPath("true")))}
	pipesAndSockets := func() int {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.footprint().PID)) // only root sees any
		return len(slices.DeleteFunc(links, func(link string) bool {
			target, _ := os.Readlink(link)
			return !strings.HasPrefix(target, "pipe:") && !strings.HasPrefix(target, "socket:")
		}))
	}
	before := pipesAndSockets()
	s.inSlots(200, a)
	if fetches.Load() != 1 {
		t.Errorf("fetched %d times", fetches.Load())
	}
	eventually(t, "the worker has closed what the tasks needed", func() bool { return pipesAndSockets() <= before })
}

func BenchmarkNoOpTasks(b *testing.B) {
	for _, kind := range []string{"home", "jail", "landlock"} {
		b.Run(kind, func(b *testing.B) {
			s, a := newSite(b), command("true")
			if kind != "home" {
				a = foreign(b, a)
				a.Policy.NoNamespaces = kind == "landlock"
			}
			b.ResetTimer()
			s.inSlots(b.N, a)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

// The shell exits on SIGTERM just as the worker looks for the task's processes. The worker must not miss its child.
func TestAChildKeepsItsGraceWhenTheShellExitsAtOnce(t *testing.T) {
	e2e.NotShort(t, "stops hundreds of tasks")
	t.Parallel()
	s := newSite(t)
	for range 40 {
		var tasks [8]pool.Assignment
		for i := range tasks {
			tasks[i] = script(`sh -c 'sleep 600 & trap "sleep 0.02; echo tidied; exit" TERM; echo ready; wait' & wait`)
			s.begin(tasks[i])
		}
		for _, a := range tasks {
			s.pool.Stop(s.worker, a.Attempt)
		}
		for _, a := range tasks {
			if o := s.finish(a); string(o.Stdout.Text) != "ready\ntidied\n" {
				t.Fatalf("printed %q and %q in %v", o.Stdout.Text, o.Stderr.Text, o.Ran)
			}
		}
	}
}
