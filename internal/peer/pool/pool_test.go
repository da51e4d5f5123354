package pool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"forage/internal/files"
	"forage/internal/net/unixsock"
	"forage/internal/task/questions"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
	"forage/lrms"
	"forage/lrms/local"
)

// These tests play the worker's part by hand. Package worker tests the pool with real ones.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type transcript chan string

func (c transcript) WorkerUp(w string, _ *workerwire.Self, ids []job.AttemptID) {
	c <- fmt.Sprint(w, " up ", ids)
}
func (c transcript) NodeExamined(w string, _ *workerwire.Node) { c <- w + " examined" }
func (c transcript) WorkerDown(w string)                       { c <- w + " down" }
func (transcript) Ready(string, job.AttemptID)                 {}

func (transcript) Checkpointed(string, job.AttemptID, job.Checkpoint) {}

func (c transcript) WorkerGone(w string, cause job.Cause, reason string) {
	c <- fmt.Sprintf("%s gone (%s): %s", w, cause, reason)
}

func (c transcript) Progress(w string, id job.AttemptID, phase job.Phase) {
	c <- fmt.Sprint(w, " ", id, " ", phase)
}

func (c transcript) Finished(w string, id job.AttemptID, o job.Outcome) {
	c <- fmt.Sprint(w, " ", id, " finished: ", o.Cause)
}

func (c transcript) expect(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-c:
		if !strings.HasSuffix(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	case <-time.After(20 * time.Second):
		t.Fatalf("never got %q", want)
	}
}

// silentDriver fails every query until it answers that it has no workers.
type silentDriver struct {
	lrms.Driver
	answers atomic.Bool
}

func (*silentDriver) Cancel(context.Context, string) error { return nil }
func (d *silentDriver) List(context.Context) ([]lrms.Worker, error) {
	if d.answers.Load() {
		return nil, nil
	}
	return nil, errors.New("timed out")
}

func open(t *testing.T, opts Options) (*Pool, transcript) {
	events := make(transcript, 100)
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	opts.Secret, opts.Events, opts.Cache = []byte("secret"), events, must(files.OpenCache(t.TempDir()))
	p := must(New(opts))
	t.Cleanup(func() { _ = p.Close() })
	return p, events
}

type caller struct {
	net.Conn
	r *bufio.Reader
}

func call(t *testing.T, p *Pool, hello workerwire.Hello) (*caller, error) {
	conn := must(unixsock.Dial(t.Context(), p.opts.socket()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return greet(p, conn, hello)
}

func greet(p *Pool, conn net.Conn, hello workerwire.Hello) (*caller, error) {
	hello.Version = workerwire.Version
	if hello.Token == nil {
		hello.Token = p.token(hello.Worker)
	}
	_ = wire.Write(conn, hello)
	c := &caller{conn, bufio.NewReader(conn)}
	reply, err := wire.Read[workerwire.Reply](c.r, wire.MaxFrame)
	if reply.Refusal != nil {
		err = reply.Refusal
	}
	return c, err
}

func (c *caller) order() workerwire.Order {
	return must(wire.Read[workerwire.Order](c.r, wire.MaxFrame))
}

var one = job.AttemptID{Job: "j", Number: 1}

func TestWorkerSpeaksOnlyForItself(t *testing.T) {
	p, events := open(t, Options{Driver: &silentDriver{}})
	if _, err := call(t, p, workerwire.Hello{Worker: "a", Token: p.token("b")}); err == nil {
		t.Error("another worker's token passed")
	}
	a := must(call(t, p, workerwire.Hello{Worker: "a"}))
	events.expect(t, "a up []")
	p.Start("a", Assignment{Attempt: one})

	b := must(call(t, p, workerwire.Hello{Worker: "b", Attempts: []job.AttemptID{one}}))
	events.expect(t, "b up []")
	stored := must(files.ScanBytes(t.Context(), strings.NewReader(""), 0))
	for _, worker := range []string{"a", "b"} { // for one it is no input, for the other not its attempt
		if _, err := call(t, p, workerwire.Hello{Worker: worker, Get: &workerwire.Get{Attempt: one, CID: stored.CID()}}); err == nil {
			t.Errorf("worker %s got a file", worker)
		}
	}
	_ = wire.Write(b, workerwire.Report{Attempt: one, Outcome: &job.Outcome{Cause: job.CauseJob}})
	_ = b.Close()
	events.expect(t, "b down")

	_ = wire.Write(a, workerwire.Report{Attempt: one, Outcome: &job.Outcome{Cause: job.CauseJob, Outputs: stored.CID()}})
	events.expect(t, "a j.0#1 finished: site") // it never sent that file
}

func TestOrdersAreRepeatedAndSilenceIsNotDeath(t *testing.T) {
	driver := &silentDriver{}
	p, events := open(t, Options{Driver: driver, Known: []string{"a"}})
	p.Start("a", Assignment{Attempt: one})
	if _, _, err := p.ReadLog(t.Context(), one, job.Stdout, 0, false); !errors.Is(err, ErrWorkerDown) {
		t.Error(err)
	}
	a := must(call(t, p, workerwire.Hello{Worker: "a"}))
	events.expect(t, "a up [j.0#1]")
	if order := a.order(); order.Start == nil {
		t.Errorf("%+v", order)
	}

	p.Stop("a", one)
	a = must(call(t, p, workerwire.Hello{Worker: "a", Attempts: []job.AttemptID{one}}))
	events.expect(t, "a down")
	events.expect(t, "a up [j.0#1]")
	if order := a.order(); order.Stop == nil {
		t.Errorf("%+v", order)
	}

	_ = a.Close()
	events.expect(t, "a down")
	driver.answers.Store(true)
	events.expect(t, "a gone (site): the worker no longer exists")
	if _, err := call(t, p, workerwire.Hello{Worker: "a"}); err == nil {
		t.Error("a worker came back after it was gone")
	}
	if _, _, err := p.ReadLog(t.Context(), one, job.Stdout, 0, true); !errors.Is(err, ErrNoAttempt) {
		t.Error(err)
	}
}

func TestFailingWorkerIsReplacedEverMoreSlowly(t *testing.T) {
	for want, command := range map[string][]string{
		"the worker failed: no luck": {"sh", "-c", "echo no luck; exit 1"},
		"no such file or directory":  {"/no/such/program"},
	} {
		dir, began := t.TempDir(), time.Now()
		_, events := open(t, Options{Dir: dir, Driver: local.New(dir), Command: command, KeepLocal: true})
		for range 3 {
			events.expect(t, want)
		}
		if took := time.Since(began); took < 3*firstBackoff {
			t.Errorf("three tries took only %s", took)
		}
	}
}

func TestScratchMustBeReachable(t *testing.T) {
	private := must(filepath.EvalSymlinks(t.TempDir()))
	if err := os.Chmod(private, 0o700); err != nil {
		t.Fatal(err)
	}
	want := private + "/scratch"
	if os.Getuid() == 0 {
		want = "/var/tmp"
	}
	if got := must(ScratchParent(private, private+"/scratch")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestInputsThatWaitTakeFewDescriptorsAndHoldUpNoResult(t *testing.T) {
	fetching := make(chan bool)
	p, events := open(t, Options{Driver: &silentDriver{}, OpenFiles: 32, Fetch: func(ctx context.Context, _, _, _ string) error {
		close(fetching)
		<-ctx.Done()
		return ctx.Err()
	}})
	must(call(t, p, workerwire.Hello{Worker: "a", Attempts: []job.AttemptID{one}}))
	events.expect(t, "a up [j.0#1]")
	file := must(files.ScanBytes(t.Context(), strings.NewReader("text"), 4))
	get := workerwire.Hello{Worker: "a", Get: &workerwire.Get{Attempt: one, CID: file.CID()}}
	go func() { _, _ = call(t, p, get) }()
	<-fetching
	if _, err := call(t, p, get); !errors.Is(err, io.EOF) {
		t.Errorf("a connection beyond the bound got %v, and not a hang-up", err)
	}

	conn := must(unixsock.Dial(t.Context(), p.opts.socket()))
	defer conn.Close()
	put := &workerwire.Put{Attempt: one, CID: file.CID(), Size: file.Size()}
	_ = wire.Write(conn, workerwire.Hello{Version: workerwire.Version, Worker: "a", Token: p.token("a"), Put: put})
	must(file.WriteTo(conn))
	must(wire.Read[workerwire.Reply](bufio.NewReader(conn), wire.MaxFrame))
	if !p.opts.Cache.Has(file.CID()) {
		t.Error("the result was not stored")
	}
}

// logLines is a log that a test can wait on.
type logLines chan string

func (c logLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "cannot be sent") {
		c <- string(line)
	}
	return len(line), nil
}

func TestAnOrderThatCannotBeSentIsLoggedAndNotRepeated(t *testing.T) {
	logged := make(logLines, 10)
	p, events := open(t, Options{Driver: &silentDriver{}, Known: []string{"a"}, Log: slog.New(slog.NewTextHandler(logged, nil))})
	huge := strings.Repeat("x", wire.MaxFrame)
	p.Start("a", Assignment{Attempt: one, Task: job.Task{Name: huge}})
	var a *caller
	for _, hello := range []workerwire.Hello{{Worker: "a"}, {Worker: "a"}} { // the first link is lost before it answers
		if a != nil {
			_ = a.Close()
			events.expect(t, "a down")
		}
		a = must(call(t, p, hello))
		events.expect(t, "a up [j.0#1]")
		if order := a.order(); order.Stop == nil || *order.Stop != one {
			t.Fatalf("the worker got %+v", order)
		}
	}
	if len(logged) != 1 || !strings.Contains(<-logged, "j.0#1") {
		t.Error("the order was not logged exactly once, with its attempt")
	}
	answer, err := p.Ask(t.Context(), &questions.Question{Attempt: one, List: huge})
	if err != nil || !strings.Contains(answer.Problem, "too large") {
		t.Errorf("a question that is too large gets %+v, %v", answer, err)
	}
	_ = wire.Write(a, workerwire.Report{Attempt: one, Outcome: &job.Outcome{Cause: job.CauseRecalled}})
	events.expect(t, "a j.0#1 finished: job")
}

func (transcript) Traced(string, job.AttemptID, *workerwire.Trace) {}
func (transcript) OutlookChanged(string, workerwire.Outlook)       {}
