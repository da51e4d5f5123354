package batch

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"forage/job"
	"forage/lrms"
)

// forgetful is a system that lists no job.
type forgetful struct {
	System
	spool Spool
}

func (*forgetful) Traits() Traits                                         { return Traits{Spools: true, ExitRecord: true} }
func (*forgetful) Query(context.Context, string, string) ([]Entry, error) { return nil, nil }
func (*forgetful) Nodes(context.Context) ([]Node, error)                  { return nil, nil }
func (f *forgetful) Submit(_ context.Context, s *Submission) (string, error) {
	f.spool = s.Spool
	return "1", nil
}

// afterLeavingTheQueue runs a test, on a fake clock, of a worker whose spool is on another machine.
func afterLeavingTheQueue(t *testing.T, test func(spool Spool, after func(time.Duration) lrms.Worker)) {
	defer func(saved func(string) bool) { remote = saved }(remote)
	remote = func(string) bool { return true }
	synctest.Test(t, func(t *testing.T) {
		system := &forgetful{}
		kinds := []lrms.KindSettings{{Name: "k", Nodes: 1, Cores: 1, Memory: job.Size{Bytes: 1}}}
		d, err := New(func(lrms.Settings) (System, error) { return system, nil }, lrms.Settings{Tag: "t", Kinds: kinds}, t.TempDir())
		if err == nil {
			needs := job.Needs{Resources: job.Resources{Cores: 1}, Nodes: 1, Time: time.Hour}
			err = d.Submit(t.Context(), lrms.Request{Tag: "w", Kind: "k", Command: []string{"/bin/true"}, Needs: needs})
		}
		if err != nil {
			t.Fatal(err)
		}
		test(system.spool, func(wait time.Duration) lrms.Worker {
			<-time.After(wait)
			workers, err := d.List(t.Context())
			if err != nil || len(workers) != 1 {
				t.Fatal(workers, err)
			}
			return workers[0]
		})
	})
}

func TestExitRecordThatShowsLateIsAwaited(t *testing.T) {
	afterLeavingTheQueue(t, func(spool Spool, after func(time.Duration) lrms.Worker) {
		if first, second := after(time.Second), after(lateFiles/2); first.State == lrms.Ended || second.State == lrms.Ended {
			t.Errorf("%+v, then %+v", first, second)
		}
		if err := spool.Write(exitFile, []byte("3\n"), 0o644); err != nil {
			t.Error(err)
		}
		if w := after(time.Second); w.Cause != lrms.Failed || !strings.Contains(w.Reason, "status 3") {
			t.Errorf("%+v", w)
		}
	})
}

func TestExitRecordIsNotAwaitedForEver(t *testing.T) {
	afterLeavingTheQueue(t, func(_ Spool, after func(time.Duration) lrms.Worker) {
		after(time.Second)
		if w := after(lateFiles); w.Cause != lrms.Evicted {
			t.Errorf("%+v", w)
		}
	})
}

func TestWarningComesAfterTheWorkerHasStoppedAnOverdueTask(t *testing.T) {
	for _, limit := range []time.Duration{time.Minute, 24 * time.Hour} {
		if early := limit - (&Submission{Request: lrms.Request{Limit: limit}}).Warning(); early <= 0 || early > 5*time.Second {
			t.Errorf("the warning comes %s before a limit of %s", early, limit)
		}
	}
}

func TestSpoolFollowsNoLink(t *testing.T) {
	spool := Spool(t.TempDir())
	for name, link := range map[string]func(string, string) error{"soft": os.Symlink, "hard": os.Link} {
		if err := errors.Join(spool.Write(name+".key", []byte("private"), 0o600),
			link(spool.Path(name+".key"), spool.Path(name))); err != nil {
			t.Fatal(err)
		}
		if text, ok := spool.Read(name); ok {
			t.Errorf("read %q through a %s link", text, name)
		}
	}
}

func FuzzScriptCarriesData(f *testing.F) {
	f.Add("a  'b'\n#SBATCH -H\n$(id) \\", []byte("\x00%s\\0\n\xff"))
	f.Fuzz(func(t *testing.T, arg string, input []byte) {
		if strings.Contains(arg, "\x00") {
			return // no argument of a program can have one
		}
		script := Prologue + SetArgs([]string{"sh", "-c", `printf %s "$0"; cat`, arg}) + OpenInput(input) + Supervise
		cmd := exec.Command("sh")
		cmd.Stdin = strings.NewReader(script)
		if got, err := cmd.Output(); err != nil || !bytes.Equal(got, append([]byte(arg), input...)) || strings.Contains(script, "\n#") {
			t.Errorf("got %q, %v from\n%s", got, err, script)
		}
	})
}

// On a busy machine the peer may come to read a command's output well after the command has ended.
func TestOutputThatArrivesLateIsNoFailure(t *testing.T) {
	got, err := NewRunner(&lrms.Settings{}, nil, nil).Output(t.Context(), "sh", "-c", "(sleep 1.2; echo late) & echo early")
	if got != "early\nlate\n" || err != nil {
		t.Errorf("%q, %v", got, err)
	}
}

func TestScriptTakesASignalNearItsLimitForTheLimit(t *testing.T) {
	// The worker waits until the script traps SIGUSR1.
	const worker = `until grep -q '^SigCgt:.*[2367abef]..$' /proc/$PPID/status; do :; done; kill -USR1 $PPID; exec sleep 600`
	for limit, want := range map[time.Duration]string{0: "time limit", time.Hour: "preempted"} {
		s := Submission{Request: lrms.Request{Limit: limit}, Spool: Spool(t.TempDir())}
		s.Command = []string{"sh", "-c", worker}
		if err := os.WriteFile(filepath.Join(string(s.Spool), InputFile), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		_ = exec.Command("sh", "-c", SpoolScript(&s)).Run()
		if w, _ := s.Spool.exit(); w.Cause != lrms.Evicted || !strings.Contains(w.Reason, want) {
			t.Errorf("with a limit of %s the worker ended as %+v", limit, w)
		}
	}
}
