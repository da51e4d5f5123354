package chaos

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/job"
)

func at(seconds int) *time.Time { return new(time.Unix(int64(seconds), 0)) }

// rerun is a home's record of a job whose second attempt, bound at some second, succeeded at c.
func rerun(cause job.Cause, reason string, second int) []api.Attempt {
	return []api.Attempt{
		{Number: 1, Site: "b", Cause: cause, Reason: reason, BoundAt: *at(0), StartedAt: at(0), EndedAt: at(second)},
		{Number: 2, Site: "c", Cause: job.CauseJob, ExitCode: new(0), Final: true, BoundAt: *at(second)},
	}
}

func TestTheLedgerOverrulesTheHome(t *testing.T) {
	const (
		start1, end1 = "start j 0 1 b w 1 1\n", "end j 0 1 0\n"
		second       = "start j 0 2 c v 2 1\nend j 0 2 0\n"
		silent       = "the lender was silent for 6s"
	)
	for name, c := range map[string]struct {
		ledger   string
		aliveAt  int // of the first start
		noRerun  bool
		attempts []api.Attempt
		want     string
	}{
		"killed, then run again": {ledger: start1 + second, attempts: rerun(job.CauseSite, "", 1)},
		"killed only after the rerun": {
			ledger: start1 + second, aliveAt: 1, attempts: rerun(job.CauseSite, "", 1), want: "neither dead",
		},
		"finished, and run again": {
			ledger: start1 + end1 + second, attempts: rerun(job.CauseSite, "", 1), want: "neither dead",
		},
		"finished on a killed worker": {ledger: start1 + end1 + "killed w\n" + second, attempts: rerun(job.CauseSite, "", 1)},
		"the worker was killed later": {
			ledger: start1 + end1 + second + "killed w\n", attempts: rerun(job.CauseSite, "", 1), want: "neither dead",
		},
		"given up in time": {ledger: start1 + second + end1, attempts: rerun(job.CauseSite, silent, 6)},
		"given up early": {
			ledger: start1 + second + end1, attempts: rerun(job.CauseSite, silent, 2), want: "was given up after",
		},
		"a start that the home denies": {
			ledger: start1 + second, noRerun: true, attempts: rerun(job.CauseRecalled, "", 1), want: "no-rerun",
		},
		"a result without a run": {
			ledger: start1, attempts: rerun(job.CauseSite, "", 1), want: "no run of it gave",
		},
		"more cores than the site has": {
			ledger: "start j 0 1 b w 1 5\n" + second, attempts: rerun(job.CauseSite, "", 1), want: "had only",
		},
		"unknown to its home": {
			ledger: start1 + end1, want: "results for 0 of",
		},
	} {
		var entries []entry
		for line := range strings.Lines(c.ledger) {
			e, err := parseEntry(line)
			if err != nil {
				t.Fatal(err)
			}
			e.aliveAt = max(len(entries), c.aliveAt)
			entries = append(entries, e)
		}
		a := &jobRecord{
			id: "j", tasks: 1, noRerun: c.noRerun,
			seen: []api.Details{{Job: api.Job{State: job.Succeeded}, Attempts: c.attempts}},
		}
		err := replay([]string{"a", "b", "c"}, []*jobRecord{a}, nil, entries, new(Report)).Verdict()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: the verdict is %v, want %q", name, err, c.want)
		}
	}
}

func TestATaskThatLivesOnIsSeen(t *testing.T) {
	l, err := openLedger()
	if err != nil {
		t.Fatal(err)
	}
	defer l.remove()
	task := exec.Command("sleep", "600")
	task.Env = []string{"LEDGER=" + l.path()}
	if err := task.Start(); err != nil {
		t.Fatal(err)
	}
	pid := strconv.Itoa(task.Process.Pid)
	look := func(kind, text string) (aliveAt, leftBehind int) {
		_ = l.write(kind, text)
		entries, err := l.all()
		if err != nil {
			t.Fatal(err)
		}
		return entries[0].aliveAt, len(processesWith(task.Env[0]))
	}
	look(entryStart, "j 0 1 a w "+pid+" 1")
	await(t.Context(), patience, func() bool { return len(processesWith(task.Env[0])) > 0 })
	if aliveAt, processes := look(entryNote, "it lives"); aliveAt != 1 || processes != 1 {
		t.Errorf("while it lives: seen at entry %d, with %d processes", aliveAt, processes)
	}
	_ = task.Process.Kill()
	_ = task.Wait()
	if aliveAt, processes := look(entryNote, "it has died"); aliveAt != 1 || processes != 0 {
		t.Errorf("once it has died: seen at entry %d, with %d processes", aliveAt, processes)
	}
}

func TestARunThatExercisedTooLittleFails(t *testing.T) {
	for want, spoil := range map[string]func(*Report){
		"":               func(*Report) {},
		"no fault":       func(r *Report) { r.Faults = nil },
		"jobs succeeded": func(r *Report) { r.Succeeded = 1 },
		"away from home": func(r *Report) { r.Forwarded = 0 },
		"a busy site":    func(r *Report) { r.Busy = 0 },
	} {
		r := &Report{Jobs: 100, Succeeded: 90, Starts: 100, Forwarded: 50, Faults: map[Fault]int{Kill: 4}, Busy: 4}
		spoil(r)
		if got := r.tooLittle(); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzEntry(f *testing.F) {
	for _, line := range []string{"start j 0 1 b w 1 1\n", "end j 0 1 3\n", "killed w\n", "# a note\n"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if e, err := parseEntry(line); err == nil && (e.kind == "" || !strings.HasPrefix(line, e.kind)) {
			t.Errorf("read %+v", e)
		}
	})
}
