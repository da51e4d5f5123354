package worker

import (
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"

	"forage/internal/peer/pool"
	"forage/internal/tests/e2e"
	"forage/job"
)

// idle has its child speak, since one that has yet to run its program would swallow a signal.
const idle = "sh -c 'echo ready; exec sleep 600' & wait"

// keeping is another site's task with its state at "state", which is saved only at its end.
func keeping(t *testing.T, text string) pool.Assignment {
	a := foreign(t, script(text))
	a.Task.Checkpoint = &job.Checkpointing{Path: "state", Every: time.Hour, Signal: "USR1", Grace: patience}
	return a
}

func (s *site) state(c job.Checkpoint, name string) string {
	if c.CID == "" {
		return "none"
	}
	return string(must(fs.ReadFile(s.unpacked(c.CID, "state"), name)))
}

func TestEviction(t *testing.T) {
	e2e.Need(t, "perl")
	t.Parallel()
	s := newSite(t)
	const half = "exec 3>state; echo half >&3; "
	for _, c := range []struct {
		name, script string
		grace        time.Duration
		cause        job.Cause
		state        string
	}{
		{
			"saves and exits with 0", "trap 'echo a >state; exit 0' USR1; " + idle,
			patience, job.CauseEvicted, "a\n",
		},
		{
			"saves and exits with 1", "trap 'echo b >state; exit 1' USR1; " + idle,
			patience, job.CauseEvicted, "b\n",
		},
		{
			"exits with 0 and saves nothing new", "echo c >state; trap 'exit 0' USR1; " + idle,
			patience, job.CauseEvicted, "c\n",
		},
		{"dies between two saves", "echo d >state; " + idle, patience, job.CauseEvicted, "d\n"},
		{"dies while it writes", half + idle, patience, job.CauseEvicted, "none"},
		{
			"completes its write", half + "trap 'echo whole >&3; exit 0' USR1; " + idle,
			patience, job.CauseEvicted, "half\nwhole\n",
		},
		{
			"exits with 0 after its writer has died", "trap 'exit 0' USR1; sh -c '" + half + "echo ready; exec sleep 600' & wait",
			patience, job.CauseEvicted, "none",
		},
		{
			"crashes in its last save", "echo old >state; trap '" + half + "kill -KILL $$' USR1; " + idle,
			patience, job.CauseEvicted, "none",
		},
		{
			"crashes after a rename", "echo old >state; trap 'echo f >new; mv new state; kill -KILL $$' USR1; " + idle,
			patience, job.CauseEvicted, "f\n",
		},
		{"is killed while it writes", "trap '' USR1; " + half + idle, time.Millisecond, job.CauseEvicted, "none"},
		{
			"finishes and removes its state", "echo e >state; trap 'rm state; exit 0' USR1; " + idle,
			patience, job.CauseJob, "none",
		},
		{
			"ignores the warning and finishes",
			`exec perl -e '$| = 1; $SIG{USR1} = "IGNORE"; $SIG{CONT} = sub { exit }; print "ready\n"; sleep 1 while 1'`,
			patience, job.CauseJob, "none",
		},
		{"links to a secret", "ln -s /etc/passwd state; " + idle, patience, job.CauseEvicted, "none"},
		{
			"links to a secret in a folder", "mkdir state; ln -s ../../.. state/up; " + idle,
			patience, job.CauseEvicted, "none",
		},
	} {
		a := keeping(t, c.script)
		a.Task.Checkpoint.Grace = c.grace
		s.begin(a)
		s.pool.Evict(s.worker, a.Attempt)
		o := s.finish(a)
		if state := s.state(o.Checkpoint, "state"); o.Cause != c.cause || state != c.state {
			t.Errorf("a task that %s: %s with state %q and warnings %q, want %s and %q",
				c.name, o.Cause, state, o.Warnings, c.cause, c.state)
		}
	}
}

func TestACancelCutsTheGraceShort(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), keeping(t, "trap '' USR1; echo a >state; echo ready; sleep 600")
	a.Task.Checkpoint.Grace = time.Hour
	s.begin(a)
	s.pool.Evict(s.worker, a.Attempt)
	s.pool.Stop(s.worker, a.Attempt)
	if o := s.finish(a); o.Cause != job.CauseRecalled || o.Checkpoint.CID != "" {
		t.Errorf("got %+v", o)
	}
}

func TestAWorkerThatMustExitSavesFirst(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), keeping(t, "trap 'echo last >state; exit' USR1; "+idle)
	s.begin(a)
	check(t, syscall.Kill(s.footprint().PID, syscall.SIGTERM))
	if o := s.finish(a); o.Cause != job.CauseEvicted || s.state(o.Checkpoint, "state") != "last\n" {
		t.Errorf("got %+v", o)
	}
}

// The task writes in place and slowly, so that its state is torn most of the time.
func TestNoCheckpointIsHalfWrittenAndTheNextAttemptResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := keeping(t, `mkdir new; ln -s now new/latest; echo 0 0 >new/now; mv new state; echo ready; n=0
		while n=$((n + 1)); do { echo $n; sleep 0.03; echo $n; } >state/now; sleep 0.03; done`)
	a.Task.Checkpoint.Every = time.Millisecond
	s.begin(a)
	var last job.Checkpoint
	for range 8 {
		c := receive(t, s.saved)
		if lines := strings.Fields(s.state(c, "state/latest")); len(lines) != 2 || lines[0] != lines[1] || c.Ran <= last.Ran {
			t.Fatalf("checkpoint %+v after %+v holds %q", c, last, lines)
		}
		last = c
	}
	s.pool.Stop(s.worker, a.Attempt)
	s.finish(a)

	stream := must(s.opts.Cache.Open(last.CID))
	defer stream.Close()
	s.home.Store(last.CID, must(io.ReadAll(stream)))
	a = keeping(t, "ls state >>state/now; sleep 600")
	last.Ran = time.Hour
	a.Task.Resume, a.Task.Checkpoint.Every = last, time.Millisecond
	a.Task.Inputs = []job.Input{s.file("state/stale", "", 0o644), {Path: "state", CID: last.CID}}
	s.pool.Start(s.worker, a)
	c := receive(t, s.saved)
	for c.Ran < time.Hour { // the first attempt's
		c = receive(t, s.saved)
	}
	if got, want := s.state(c, "state/now"), s.state(last, "state/now")+"latest\nnow\n"; got != want {
		t.Errorf("resumed to %q, want %q", got, want)
	}
	s.pool.Stop(s.worker, a.Attempt)
	s.finish(a)
}

func TestADividedTaskMustMakeProgress(t *testing.T) {
	e2e.NotShort(t, "waits for time limits")
	t.Parallel()
	s := newSite(t)
	old := s.file("state", "old\n", 0o644)
	part := func(text string, divided bool) job.Outcome {
		a := keeping(t, "echo "+text+" >state; exec sleep 600")
		a.Task.Inputs, a.Task.Resume, a.Task.Time, a.Task.Divided = []job.Input{old}, job.Checkpoint{CID: old.CID}, time.Second, divided
		return s.run(a)
	}
	expect(t, part("new", true), job.CauseEvicted, true, 138, "the 1s that the site gives")
	expect(t, part("old", true), job.CauseJob, true, 138, "no new checkpoint")
	expect(t, part("new", false), job.CauseJob, true, 143, "its time limit")
}
