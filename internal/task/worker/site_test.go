package worker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"forage/internal/files"
	"forage/internal/peer/pool"
	"forage/internal/site/config"
	"forage/internal/site/sitepolicy"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/internal/tests/e2e"
	"forage/job"
	"forage/lrms/local"
)

const patience = 2 * time.Minute

// TestMain lets the test binary stand in for a worker, and for a peer that is to be killed.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "worker":
		if err := Main(context.Background(), os.Stdin); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case len(os.Args) == 4 && os.Args[1] == "peer":
		doomedPeer(os.Args[2], os.Args[3])
	default:
		_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
		m.Run()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatalf("no %T came", *new(T))
		panic("unreachable")
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); <-time.After(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never so: " + what)
		}
	}
}

type upEvent struct {
	worker   string
	attempts []job.AttemptID
}

type goneEvent struct{ worker, reason string }

// events plays the peer's loop.
type events struct {
	up    chan upEvent
	gone  chan goneEvent
	saved chan job.Checkpoint
	node  atomic.Pointer[workerwire.Node]
	// maxTasks is what the latest worker can hold.
	maxTasks atomic.Int64

	mu       sync.Mutex
	phases   map[job.AttemptID]job.Phase
	outcomes map[job.AttemptID]chan job.Outcome
}

func newEvents() *events {
	return &events{
		up: make(chan upEvent, 16), gone: make(chan goneEvent, 16), saved: make(chan job.Checkpoint, 1024),
		phases: map[job.AttemptID]job.Phase{}, outcomes: map[job.AttemptID]chan job.Outcome{},
	}
}

func (e *events) WorkerUp(worker string, self *workerwire.Self, attempts []job.AttemptID) {
	e.node.Store(self.Node)
	e.maxTasks.Store(int64(self.MaxTasks))
	e.up <- upEvent{worker, attempts}
}
func (e *events) WorkerDown(string)                     {}
func (e *events) NodeExamined(string, *workerwire.Node) {}
func (e *events) WorkerGone(worker string, _ job.Cause, reason string) {
	e.gone <- goneEvent{worker, reason}
}
func (e *events) Finished(_ string, id job.AttemptID, o job.Outcome) { e.outcome(id) <- o }

func (*events) Ready(string, job.AttemptID) {}

func (e *events) Checkpointed(_ string, _ job.AttemptID, c job.Checkpoint) { e.saved <- c }

func (e *events) Progress(_ string, id job.AttemptID, phase job.Phase) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.phases[id] = phase
}

func (e *events) phase(id job.AttemptID) job.Phase {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.phases[id]
}

func (e *events) outcome(id job.AttemptID) chan job.Outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.outcomes[id] == nil {
		e.outcomes[id] = make(chan job.Outcome, 4)
	}
	return e.outcomes[id]
}

// site is a pool with a real worker.
type site struct {
	*events
	t      testing.TB
	opts   pool.Options
	pool   *pool.Pool
	worker string
	home   sync.Map // what Fetch can bring, by CID
}

func poolOptions(siteDir string) pool.Options {
	dir := filepath.Join(siteDir, "workers")
	return pool.Options{
		Dir: dir, Site: "alpha", Secret: []byte("secret"), Driver: local.New(dir),
		Command: []string{must(os.Executable()), "worker"}, KeepLocal: true,
		Hidden: []string{siteDir}, Cache: must(files.OpenCache(filepath.Join(siteDir, "cache"))),
	}
}

// unopenedSite lies too deep for a plain socket address.
func unopenedSite(t testing.TB) *site {
	s := &site{t: t, opts: poolOptions(filepath.Join(t.TempDir(), strings.Repeat("site", 25)))}
	s.opts.Fetch = func(_ context.Context, _, _, cid string) error {
		stream, ok := s.home.Load(cid)
		if !ok {
			return files.ErrMissing
		}
		return s.opts.Cache.Put(cid, bytes.NewReader(stream.([]byte)))
	}
	t.Cleanup(func() {
		if s.pool != nil {
			check(t, s.pool.Close())
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		check(t, pool.StopAll(ctx, s.opts.Dir))
	})
	return s
}

func newSite(t testing.TB) *site {
	s := unopenedSite(t)
	s.open()
	return s
}

// open returns what the worker holds.
func (s *site) open() []job.AttemptID {
	s.t.Helper()
	s.events = newEvents()
	s.opts.Events = s.events
	s.opts.Log = slog.New(slog.NewTextHandler(s.t.Output(), nil))
	s.pool = must(pool.New(s.opts))
	up := receive(s.t, s.up)
	s.worker, s.opts.Known = up.worker, []string{up.worker}
	return up.attempts
}

func (s *site) footprint() proc.Footprint {
	footprint, found, err := proc.LoadFootprint(filepath.Join(s.opts.Dir, s.worker))
	if !found {
		s.t.Fatal("the worker has no footprint: ", err)
	}
	return footprint
}

func command(args ...string) pool.Assignment {
	return pool.Assignment{
		Attempt: job.AttemptID{Job: job.NewID(), Number: 1}, Home: "home", Owner: "ada@home",
		Task: job.Task{Command: args, Needs: job.Needs{Resources: job.Resources{Cores: 1, Memory: 1 << 30}, Nodes: 1, Time: time.Hour}},
	}
}

func script(text string) pool.Assignment { return command("sh", "-c", text) }

var kernel = sync.OnceValue(func() (node workerwire.Node) {
	sandbox.Examine(&node)
	return node
})

var hasUserNamespaces = sync.OnceValue(func() bool {
	trial := exec.Command("/bin/sh", "-c", ":")
	trial.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	return trial.Run() == nil
})

// foreign makes an assignment that of another site.
func foreign(t testing.TB, a pool.Assignment) pool.Assignment {
	if kernel().Landlock == 0 && !hasUserNamespaces() {
		e2e.Lacking(t, "this kernel has neither Landlock nor user namespaces")
	}
	settings := config.Default()
	settings.Confinement.Tighten()
	a.Policy = sitepolicy.Confinement(settings)
	a.Confined = true
	if os.Getuid() == 0 {
		a.Account = "nobody"
	}
	return a
}

// inAndOutOfJails runs a test twice, each time with a new site and with a way to make its assignments another site's.
func inAndOutOfJails(t *testing.T, test func(t *testing.T, s *site, foreign func(pool.Assignment) pool.Assignment)) {
	t.Parallel()
	for name, inJail := range map[string]bool{"jail": true, "landlock": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			if inJail {
				s.needJails()
			} else if kernel().Landlock == 0 {
				e2e.Lacking(t, "this kernel has no Landlock")
			}
			test(t, s, func(a pool.Assignment) pool.Assignment {
				a = foreign(t, a)
				a.Policy.NoNamespaces = !inJail
				return a
			})
		})
	}
}

func (s *site) needJails() {
	if why := s.node.Load().NoJails; why != "" {
		e2e.Lacking(s.t, "this machine has no namespaces: "+why)
	}
}

// input puts a file or folder at the home.
func (s *site) input(as, path string) job.Input {
	tree := must(files.Scan(s.t.Context(), path))
	var stream bytes.Buffer
	must(tree.WriteTo(&stream))
	s.home.Store(tree.CID(), stream.Bytes())
	return job.Input{Path: as, CID: tree.CID()}
}

func (s *site) file(as, text string, mode os.FileMode) job.Input {
	path := filepath.Join(s.t.TempDir(), "file")
	check(s.t, os.WriteFile(path, []byte(text), mode))
	return s.input(as, path)
}

func (s *site) finish(a pool.Assignment) job.Outcome {
	s.t.Helper()
	defer s.pool.Release(s.worker, a.Attempt)
	return receive(s.t, s.outcome(a.Attempt))
}

func (s *site) run(a pool.Assignment) job.Outcome {
	s.t.Helper()
	s.pool.Start(s.worker, a)
	return s.finish(a)
}

// begin starts a task and returns its first line.
func (s *site) begin(a pool.Assignment) string {
	s.t.Helper()
	s.pool.Start(s.worker, a)
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	data, _, err := s.pool.ReadLog(ctx, a.Attempt, job.Stdout, 0, true)
	check(s.t, err)
	line, _, _ := strings.Cut(string(data), "\n")
	return line
}

func (s *site) text(log job.Log) string {
	if log.CID == "" {
		return string(log.Text)
	}
	f := must(s.opts.Cache.Open(log.CID))
	defer f.Close()
	return string(must(io.ReadAll(files.Cat(f, log.CID))))
}

func (s *site) output(o job.Outcome, name string) string {
	f, root := must(s.opts.Cache.Open(o.Outputs)), must(os.OpenRoot(s.t.TempDir()))
	defer f.Close()
	defer root.Close()
	check(s.t, files.Unpack(f, o.Outputs, root, "."))
	return string(must(root.ReadFile(name)))
}

// barrier returns a command that waits, and the function that lets it go on.
func barrier(t *testing.T) (wait string, open func()) {
	path := filepath.Join(t.TempDir(), "gate")
	check(t, syscall.Mkfifo(path, 0o600))
	return "cat " + path, func() { check(t, os.WriteFile(path, nil, 0)) }
}

func processes(t *testing.T, pids string) []proc.Process {
	t.Helper()
	var list []proc.Process
	for pid := range strings.FieldsSeq(pids) {
		p, err := proc.Read(must(strconv.Atoi(pid)))
		check(t, err)
		list = append(list, p)
	}
	return list
}

func living(list []proc.Process) (n int) {
	for _, p := range list {
		if now, err := proc.Read(p.PID); err == nil && now.Start == p.Start && !now.Ended {
			n++
		}
	}
	return n
}

func expect(t testing.TB, o job.Outcome, cause job.Cause, started bool, code int, reason string) {
	t.Helper()
	if o.Cause != cause || o.Started != started || o.ExitCode != code || !strings.Contains(o.Reason, reason) {
		t.Errorf("got %s, started %v, exit %d, %q, stderr %q; want %s, %v, %d, %q",
			o.Cause, o.Started, o.ExitCode, o.Reason, o.Stderr.Text, cause, started, code, reason)
	}
}

func expectSuccess(t testing.TB, o job.Outcome, stdout string) {
	t.Helper()
	expect(t, o, job.CauseJob, true, 0, "")
	if string(o.Stdout.Text) != stdout {
		t.Errorf("printed %q, want %q; stderr %q", o.Stdout.Text, stdout, o.Stderr.Text)
	}
}

func (*events) Traced(string, job.AttemptID, *workerwire.Trace) {}
func (*events) OutlookChanged(string, workerwire.Outlook)       {}
