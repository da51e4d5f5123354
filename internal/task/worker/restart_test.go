package worker

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"forage/internal/peer/pool"
	"forage/internal/task/proc"
	"forage/internal/tests/e2e"
	"forage/job"
)

func doomedTask(text string) pool.Assignment {
	a := script(text)
	a.Attempt.Job, a.Task.Outputs = "doomed", []string{"out"}
	return a
}

// doomedPeer starts a task, prints its first line, and waits to be killed.
func doomedPeer(siteDir, text string) {
	opts, e, a := poolOptions(siteDir), newEvents(), doomedTask(text)
	opts.Events = e
	p := must(pool.New(opts))
	p.Start((<-e.up).worker, a)
	line, _, _ := p.ReadLog(context.Background(), a.Attempt, job.Stdout, 0, true)
	fmt.Print(string(line))
	time.Sleep(patience)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestTaskOutlivesAKilledPeer(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	wait, open := barrier(t)
	text := "echo $$; " + wait + "; seq 10000; echo result >out"
	peer := exec.Command(must(os.Executable()), "peer", s.opts.Hidden[0], text)
	stdout := must(peer.StdoutPipe())
	check(t, peer.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	check(t, peer.Process.Kill())
	_ = peer.Wait()

	shell, a := processes(t, line), doomedTask(text)
	open()
	eventually(t, "the task ends without its peer", func() bool { return living(shell) == 0 })
	for range 2 { // the outcome comes again until it is released
		began := time.Now()
		if attempts := s.open(); !slices.Equal(attempts, []job.AttemptID{a.Attempt}) {
			t.Fatalf("the worker holds %v", attempts)
		}
		t.Log("reconnected in", time.Since(began))
		s.pool.Start(s.worker, a)
		o := receive(t, s.outcome(a.Attempt))
		if !o.Succeeded() || s.output(o, "out") != "result\n" || !strings.HasPrefix(s.text(o.Stdout), line+"1\n2\n") {
			t.Errorf("%+v", o)
		}
		check(t, s.pool.Close())
	}

	s.open()
	footprint := s.footprint()
	s.finish(a)
	check(t, s.pool.Close())
	if exists(footprint.Scratch) {
		t.Error("a worker that holds nothing has outlived its pool")
	}
}

func TestStagingResumes(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	fetch, fetching := s.opts.Fetch, make(chan bool, 1)
	s.opts.Fetch = func(ctx context.Context, _, _, _ string) error {
		fetching <- true
		<-ctx.Done()
		return ctx.Err()
	}
	s.open()
	a := command("cat", "in")
	a.Task.Inputs = []job.Input{s.file("in", "text", 0o644)}
	s.pool.Start(s.worker, a)
	receive(t, fetching)
	check(t, s.pool.Close())
	s.opts.Fetch = fetch
	s.open()
	expectSuccess(t, s.finish(a), "text")
}

func TestKilledWorkerIsCleanedUpAndReplaced(t *testing.T) {
	e2e.Need(t, "bash")
	e2e.Need(t, "setsid")
	t.Parallel()
	for _, peerAway := range []bool{false, true} {
		s := newSite(t)
		remaining := processes(t, s.begin(script(strays+"sleep 600")))
		first, footprint := s.worker, s.footprint()
		if peerAway {
			check(t, s.pool.Close())
		}
		check(t, syscall.Kill(footprint.PID, syscall.SIGKILL))
		if peerAway {
			eventually(t, "the worker is dead", func() bool { return !exists(fmt.Sprint("/proc/", footprint.PID)) })
			s.open()
		}
		if gone := receive(t, s.gone); gone.worker != first || !strings.Contains(gone.reason, "killed") {
			t.Errorf("%+v", gone)
		}
		if living(remaining) > 0 || exists(footprint.Scratch) {
			t.Errorf("%d processes are left, or the directories", living(remaining))
		}
		if !peerAway {
			s.worker = receive(t, s.up).worker
		}
		expectSuccess(t, s.run(command("true")), "")
	}
}

// killAlone kills the worker while no peer is there to clean up after it.
func (s *site) killAlone() {
	footprint := s.footprint()
	check(s.t, s.pool.Close())
	s.pool = nil
	check(s.t, syscall.Kill(footprint.PID, syscall.SIGKILL))
}

// below returns the worker's processes, which must be at least so many.
func (s *site) below(least int) (found []proc.Process) {
	eventually(s.t, "the task has started its processes", func() bool {
		found = proc.Descendants(s.footprint().PID)
		return len(found) >= least
	})
	return found
}

func TestTasksEndWithAKilledWorker(t *testing.T) {
	e2e.Need(t, "setsid")
	const hiding = `setsid env -i sh -c 'setsid sleep 600 & echo; exec sleep 600' & sleep 600; :`
	test := func(t *testing.T, s *site, foreign func(pool.Assignment) pool.Assignment) {
		s.begin(foreign(script(hiding)))
		started := s.below(5) // with the warden or the janitor
		s.killAlone()
		eventually(t, "the task's processes end", func() bool { return living(started) == 0 })
	}
	t.Run("unconfined", func(t *testing.T) { test(t, newSite(t), func(a pool.Assignment) pool.Assignment { return a }) })
	inAndOutOfJails(t, test)
}

func TestAKilledJanitorIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	task := processes(t, s.begin(script("echo $$; exec sleep 600")))
	scratch := s.footprint().Scratch
	janitor := slices.DeleteFunc(s.below(2), func(p proc.Process) bool { return p.PID == task[0].PID })
	janitor[0].Signal(syscall.SIGKILL)
	eventually(t, "the janitor is dead", func() bool { return living(janitor) == 0 })
	s.below(2)
	if living(task) == 0 {
		t.Error("the task has ended with the janitor")
	}
	s.killAlone()
	eventually(t, "the task and its folders are gone", func() bool { return living(task) == 0 && !exists(scratch) })
}

func TestTerminatedWorkerReportsItsTasksEvicted(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), script("echo ready; sleep 600")
	s.begin(a)
	check(t, syscall.Kill(s.footprint().PID, syscall.SIGTERM))
	expect(t, s.finish(a), job.CauseEvicted, true, 143, "told to exit")
	receive(t, s.gone)
}

func TestWorkerEndsWithItsSite(t *testing.T) {
	e2e.Need(t, "bash")
	e2e.Need(t, "setsid")
	t.Parallel()
	for name, end := range map[string]func(*site) error{
		"removed": func(s *site) error { return proc.RemoveAll(s.opts.Hidden[0]) },
		"stopped": func(s *site) error { return pool.StopAll(t.Context(), s.opts.Dir) },
	} {
		s := newSite(t)
		pids, footprint := s.begin(script(strays+"sleep 600")), s.footprint()
		remaining := processes(t, fmt.Sprint(pids, " ", footprint.PID))
		check(t, s.pool.Close())
		check(t, end(s))
		eventually(t, "nothing is left of a site that was "+name, func() bool {
			return living(remaining) == 0 && !exists(footprint.Scratch)
		})
	}
}

func TestWorkerWithoutSetupSaysWhatToDo(t *testing.T) {
	output, err := exec.Command(must(os.Executable()), "worker").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "forage serve") {
		t.Errorf("%s: %v", output, err)
	}
}

func TestAWorkerFromBeforeAnUpgradeIsReplacedWhenIdle(t *testing.T) {
	s, program := unopenedSite(t), filepath.Join(t.TempDir(), "forage")
	install := func() {
		check(t, os.WriteFile(program+".new", must(os.ReadFile(must(os.Executable()))), 0o755))
		check(t, os.Rename(program+".new", program))
	}
	install()
	s.opts.Command[0] = program
	s.open()
	wait, open := barrier(t)
	a, old := script("echo ready; "+wait), s.worker
	s.begin(a)
	install()
	check(t, s.pool.Close())
	s.open()
	open()
	expectSuccess(t, s.finish(a), "ready\n")
	gone, next := receive(t, s.gone), receive(t, s.up)
	if gone.worker != old || !strings.Contains(gone.reason, "upgrade") || next.worker == old {
		t.Errorf("%+v, then %+v", gone, next)
	}
}
