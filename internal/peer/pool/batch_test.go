package pool

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"forage/internal/files"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
	"forage/lrms"
)

const (
	interval  = 10 * time.Second
	lostAfter = 30 * time.Minute
)

// cluster is a batch system with faults. Its tests run on a fake clock.
type cluster struct {
	*testing.T
	pool   *Pool
	events transcript

	mu     sync.Mutex
	jobs   map[string]lrms.Worker
	setups map[string]workerwire.Setup
	calls  map[string]int
	faults map[string]error // by method
	// queuesAnyway makes a submit that fails leave its job.
	queuesAnyway bool
}

func (c *cluster) called(method string) error {
	c.calls[method]++
	return c.faults[method]
}

func (c *cluster) Capacity(context.Context) ([]lrms.Kind, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return nil, c.called("capacity")
}

func (c *cluster) Submit(_ context.Context, r lrms.Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.called("submit")
	if err == nil || c.queuesAnyway {
		c.jobs[r.Tag] = lrms.Worker{Tag: r.Tag, State: lrms.Queued}
		c.setups[r.Tag] = must(wire.Read[workerwire.Setup](bufio.NewReader(bytes.NewReader(r.Input)), wire.MaxFrame))
	}
	return err
}

func (c *cluster) List(context.Context) ([]lrms.Worker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.called("list"); err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(c.jobs)), nil
}

func (c *cluster) Cancel(_ context.Context, tag string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.called("cancel")
	if err == nil {
		delete(c.jobs, tag)
	}
	return err
}

// onCluster runs a test with a pool that has no socket, since waiting on one would stop the fake clock.
func onCluster(t *testing.T, known []string, jobs []lrms.Worker, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{
			T: t, events: make(transcript, 1000), jobs: map[string]lrms.Worker{}, setups: map[string]workerwire.Setup{},
			calls: map[string]int{}, faults: map[string]error{},
		}
		for _, w := range jobs {
			c.jobs[w.Tag] = w
		}
		opts := Options{Dir: t.TempDir(), Secret: []byte("secret"), Events: c.events, LostAfter: lostAfter, Batch: Batch{
			Driver: c, Interval: interval, SubmitGap: time.Second, Known: known, Capacity: func([]lrms.Kind) {},
			Sighted: func(*lrms.Worker) {},
		}}
		opts.Cache = must(files.OpenCache(t.TempDir()))
		if err := opts.complete(); err != nil {
			t.Fatal(err)
		}
		c.pool = newPool(opts)
		defer c.pool.routines.Wait()
		defer c.pool.cancel()
		test(c)
	})
}

// after lets fake time pass, and then changes or checks the cluster.
func (c *cluster) after(d time.Duration, superviseNow func()) {
	<-time.After(d)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	superviseNow()
}

func (c *cluster) fail(method string, err error) { c.after(0, func() { c.faults[method] = err }) }

// expect compares the events of the next while, and then the jobs that are left.
func (c *cluster) expect(d time.Duration, remaining int, want ...string) {
	c.Helper()
	c.after(d, func() {
		c.Helper()
		var got []string
		for len(c.events) > 0 {
			got = append(got, <-c.events)
		}
		if !slices.Equal(got, want) || len(c.jobs) != remaining {
			c.Fatalf("got %q and %d jobs, want %q and %d", got, len(c.jobs), want, remaining)
		}
	})
}

func (c *cluster) expectCalls(method string, least, most int) {
	c.Helper()
	c.after(0, func() {
		c.Helper()
		if n := c.calls[method]; n < least || n > most {
			c.Fatalf("%d calls of %s, want %d to %d", n, method, least, most)
		}
	})
}

// connect plays a worker that dials from a node.
func (c *cluster) connect(hello workerwire.Hello) (*caller, error) {
	near, far := net.Pipe()
	c.pool.routines.Go(func() { c.pool.serve(far, true) })
	c.Cleanup(func() { _ = near.Close() })
	return greet(c.pool, near, hello)
}

func (c *cluster) start(id string) *caller {
	c.pool.Launch(Pilot{ID: id})
	var token []byte
	c.after(0, func() { c.jobs[id], token = lrms.Worker{Tag: id, State: lrms.Running}, c.setups[id].Token })
	worker := must(c.connect(workerwire.Hello{Worker: id, Token: token}))
	c.expect(0, 1, id+" up []")
	return worker
}

func TestFailedSubmitThatQueuedIsAdopted(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		c.after(0, func() { c.faults["submit"], c.queuesAnyway = errors.New("timed out"), true })
		c.pool.Launch(Pilot{ID: "a"})
		c.expect(time.Hour, 1)
		c.expectCalls("submit", 1, 1)
		must(c.connect(workerwire.Hello{Worker: "a"}))
		c.expect(0, 1, "a up []")
	})
}

func TestFailedSubmitHoldsBackItsAccountAndALateJobIsRemoved(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		c.fail("submit", errors.New("no such account"))
		for _, id := range []string{"a", "b", "c"} {
			c.pool.Launch(Pilot{ID: id, Account: "ann"})
		}
		c.fail("submit", nil)
		c.pool.Launch(Pilot{ID: "d", Account: "bob"})
		c.after(interval, func() {})
		for range 3 {
			c.events.expect(c.T, " gone (site): no such account")
		}
		c.expectCalls("submit", 2, 2)

		c.after(0, func() { c.jobs["a"] = lrms.Worker{Tag: "a", State: lrms.Running} })
		if _, err := c.connect(workerwire.Hello{Worker: "a"}); err == nil {
			c.Error("a worker that was given up got in")
		}
		c.expect(2*interval, 1)
	})
}

func TestRestartAdoptsOrCancels(t *testing.T) {
	jobs := []lrms.Worker{{Tag: "submitted", State: lrms.Queued}, {Tag: "unrecorded", State: lrms.Queued}}
	onCluster(t, []string{"submitted", "unsent"}, jobs, func(c *cluster) {
		c.expect(time.Hour, 1, "unsent gone (evicted): the batch system no longer has the worker")
		c.expectCalls("submit", 0, 0)
		must(c.connect(workerwire.Hello{Worker: "submitted"}))
		c.expect(0, 1, "submitted up []")
	})
}

func TestSubmitsAndQueriesAreBounded(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		for i := range 500 {
			c.pool.Launch(Pilot{ID: fmt.Sprint("p", i)})
		}
		c.expectCalls("submit", 10, 11)
		c.after(10*interval, func() {})
		c.expectCalls("submit", 110, 111)
		c.expectCalls("list", 10, 11)
		c.expectCalls("capacity", 10, 11)
	})
}

func TestFailedQueryIsNotAnAbsentWorker(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		_ = c.start("a").Close()
		c.fail("list", errors.New("timed out"))
		c.expect(lostAfter-time.Minute, 1, "a down")
		c.expect(2*time.Minute, 0, "a gone (site): the worker has been out of reach for 30m")
	})
}

func TestEveryEndBeforeConnectingIsAFailure(t *testing.T) {
	for want, entry := range map[string]lrms.Worker{
		"(site): held (batch job 7): no space": {
			State: lrms.Ended, Cause: lrms.Failed, Reason: "held", ID: "7", Output: "no space",
		},
		"(site): the worker exited":                         {State: lrms.Ended, Cause: lrms.Exited, Reason: "the worker exited"},
		"(site): removed":                                   {State: lrms.Ended, Cause: lrms.Evicted, Reason: "removed"},
		"(site): the batch system no longer has the worker": {}, // purged between two queries
		"(site): the worker started but never connected":    {State: lrms.Running},
	} {
		onCluster(t, nil, nil, func(c *cluster) {
			c.pool.Launch(Pilot{ID: "a"})
			c.after(0, func() {
				entry.Tag = "a"
				c.jobs["a"] = entry
				if entry.State == 0 {
					delete(c.jobs, "a")
				}
			})
			c.after(pilotStartPatience+3*interval, func() {
				if len(c.events) != 1 || !strings.HasPrefix(<-c.events, "a gone "+want) || len(c.jobs) > 0 {
					c.Errorf("never so: %s", want)
				}
			})
		})
	}
}

func TestEvictionAfterConnectingIsNoFailure(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		_ = c.start("b").Close()
		c.after(0, func() {
			c.jobs["b"] = lrms.Worker{Tag: "b", State: lrms.Ended, Cause: lrms.Evicted, Reason: "preempted"}
		})
		c.expect(3*interval, 0, "b down", "b gone (evicted): preempted")
	})
}

func TestCancelIsRepeatedUntilItIsTaken(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		c.pool.Launch(Pilot{ID: "a"})
		c.fail("cancel", errors.New("no controller"))
		c.pool.Retire("a")
		c.expect(6*interval, 1)
		c.expectCalls("cancel", 6, 7)
		c.fail("cancel", nil)
		c.expect(interval, 0, "a gone (evicted): the worker was no longer needed")
	})
}

func TestRetiredWorkerLeavesByItself(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		worker := c.start("a")
		c.pool.Retire("a")
		if order := worker.order(); !order.Retire {
			c.Errorf("%+v", order)
		}
		_ = wire.Write(worker, workerwire.Report{Leaving: true})
		if order := worker.order(); !order.HangUp {
			c.Errorf("%+v", order)
		}
		_ = worker.Close()
		c.expect(0, 1, "a down", "a down", "a gone (evicted): the worker has left")
		c.expectCalls("cancel", 0, 0)
		c.expect(2*interval, 0) // its batch job lingered
	})
}

func TestPilotStartsOnce(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		_ = c.start("a").Close()
		if _, err := c.connect(workerwire.Hello{Worker: "a"}); err == nil {
			c.Error("a second copy got in")
		}
		must(c.connect(workerwire.Hello{Worker: "a", Self: workerwire.Self{Again: true}}))
		c.expect(0, 1, "a down", "a up []")
	})
}

func TestSilentMachineIsDroppedAndMayReturn(t *testing.T) {
	onCluster(t, nil, nil, func(c *cluster) {
		hello := workerwire.Hello{Worker: "lab@1", Token: must(AdmitMachine(c.pool.opts.Dir, "lab")), Attempts: []job.AttemptID{one}}
		hello.Self.Machine = &workerwire.Machine{Size: job.Resources{Cores: 1}}
		_ = must(c.connect(hello)).Close()
		c.expect(lostAfter-time.Minute, 0, "lab@1 up [j.0#1]", "lab@1 down")
		c.expect(2*time.Minute, 0, "lab@1 gone (site): "+silentMachine)
		_, err := c.connect(hello)
		if refusal, _ := errors.AsType[*workerwire.Refusal](err); refusal == nil || refusal.Cause != job.CauseRecalled {
			c.Error(err)
		}
		hello.Worker = "other@1"
		if _, err := c.connect(hello); err == nil {
			c.Error("one machine's token passed for another")
		}
	})
}

func TestRemoteWorkerTrustsOnlyTheSitesKey(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	other, _, _ := ed25519.GenerateKey(nil)
	listener := must(workerwire.Listen("127.0.0.1:0", private))
	p, _ := open(t, Options{Driver: &silentDriver{}, Remote: listener})
	impostor := workerwire.Endpoint{Address: listener.Addr().String(), Key: other}
	if _, err := impostor.Dial(t.Context()); !errors.Is(err, workerwire.ErrWrongPeer) {
		t.Error(err)
	}
	conn := must((&workerwire.Endpoint{Address: listener.Addr().String(), Key: public}).Dial(t.Context()))
	defer conn.Close()
	wrongToken := workerwire.Hello{Worker: "a", Token: p.token("b")}
	if _, err := greet(p, conn, wrongToken); !strings.Contains(fmt.Sprint(err), "not from this site") {
		t.Error(err)
	}
}
