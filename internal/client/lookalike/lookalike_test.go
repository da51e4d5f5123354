package lookalike

import (
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/expr"
	"forage/job"
)

// A program takes an empty list for the end of all its jobs.
func TestWithoutAPeerEveryCommandFailsAndPrintsNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, line := range []string{
		"squeue -h", "sacct -n", "scancel 1", "sinfo -h", "scontrol show job", "seff 1", "sacctmgr -n list user", "sbatch --wrap true",
	} {
		var out strings.Builder
		s := &Site{Console: &console.Console{Stdout: &out}, Client: api.NewClient(filepath.Join(t.TempDir(), "absent"))}
		words := strings.Fields(line)
		if err := s.Run(t.Context(), words[0], words[1:]); !errors.Is(err, api.ErrUnreachable) || out.Len() > 0 {
			t.Errorf("%s printed %q: %v", line, &out, err)
		}
	}
}

func TestOptionsAreReadAsByGNUTools(t *testing.T) {
	o := newOptions("sacct", io.Discard)
	chosen, table := newSelection(o, selectionLetters{jobs: "j", states: "s"}), newTable(o)
	operands, err := o.parse(strings.Fields("first -nu ada -j 1,2 --job=3 last -j4 --state R --use bob --parsable"))
	got := fmt.Sprint(operands, *chosen.users, *chosen.jobs, *chosen.states, *table.noHeading, *table.isParsable)
	if want := "[first last] [ada bob] [1 2 3 4] [R] true true"; got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if complete("n", []string{"name", "nodelist"}) != "n" {
		t.Error("a start that fits two names must fit neither")
	}
}

func TestEachEndHasItsState(t *testing.T) {
	for want, attempt := range map[string]api.Attempt{
		"FAILED F 3:0":          {Cause: job.CauseJob, ExitCode: new(3)},
		"FAILED F 137:0":        {Cause: job.CauseJob, ExitCode: new(137)},
		"FAILED F 0:9":          {Cause: job.CauseJob, ExitCode: new(137), Reason: "ended by SIGKILL"},
		"TIMEOUT TO 0:0":        {Cause: job.CauseJob, ExitCode: new(143), Passed: job.TimeLimit},
		"OUT_OF_MEMORY F 0:125": {Cause: job.CauseJob, ExitCode: new(137), Passed: job.MemoryLimit},
		"NODE_FAIL NF 1:0":      {Cause: job.CauseSite},
	} {
		r := record{job: &api.LedgerJob{}, LedgerRow: api.LedgerRow{State: job.Failed, Attempt: &attempt}}
		if got := r.state().long + " " + r.queueState().short + " " + r.exitCode(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTimes(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"0:00 00:00:00": 0, "1:05 00:01:05": 65 * time.Second, "10:00 00:10:00": 10 * time.Minute, "1:00:00 01:00:00": time.Hour,
		"23:00:00 23:00:00": 23 * time.Hour, "2-00:01:00 2-00:01:00": 2*day + time.Minute,
	} {
		if got := shortTime(d) + " " + longTime(d); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	now := time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)
	for text, want := range map[string]string{
		"now-2hours": "2030-03-04T03:06:07", "now+30": "2030-03-04T05:06:37", "today": "2030-03-04T00:00:00",
		"18:30": "2030-03-04T18:30:00", "2029-12-31T01:00": "2029-12-31T01:00:00", "02/01": "2030-02-01T00:00:00",
	} {
		if got, err := parseDate(text, now); err != nil || got.UTC().Format(timeLayout) != want {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
	values := []string{"1-00:00:00", "59:59", "9:00", "1:00:00"}
	slices.SortFunc(values, compareValues)
	if !slices.Equal(values, []string{"9:00", "59:59", "1:00:00", "1-00:00:00"}) {
		t.Errorf("sorted, they are %q", values)
	}
}

func TestAScriptIsLedToTheServersThatItNames(t *testing.T) {
	server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	t.Setenv(reachVariable, "auto")
	host, port := localNames()[len(localNames())-1], portOf(server)
	const form = "#SBATCH -t 10:00\ncd /home/%s\npool -a %s,elsewhere --port=%d --log /%s/x\n"
	script := &draft.File{Text: fmt.Sprintf(form, host, host, port, host)}
	plan, err := new(Site).planPorts(script)
	if want := fmt.Sprintf(form, host, "127.0.0.1", port, host); err != nil || script.Text != want ||
		!slices.Equal(plan.reach, []uint16{port}) {
		t.Errorf("got %+v, %v for\n%s", plan, err, script.Text)
	}

	script.Text = fmt.Sprintf("python -m distributed.cli.dask_worker tcp://%s:%d --nworkers 3 --interface ib0 --nanny", host, port)
	if plan, err = new(Site).planPorts(script); err != nil {
		t.Fatal(err)
	}
	defer plan.release()
	first := portOf(plan.own[0])
	want := fmt.Sprintf("python -m distributed.cli.dask_worker tcp://127.0.0.1:%d --host 127.0.0.1 --worker-port %d:%d "+
		"--nworkers 3 --nanny", port, first, first+2)
	if script.Text != want || len(plan.reach) != 1+blockPorts-3 || slices.Contains(plan.reach, first) {
		t.Errorf("got %v for\n%s", plan.reach, script.Text)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{
		"%.18i %9P|%", "JobID:.8|,Name", "jobname%-3,st", "5_[1-3%2],6 7_*", "now-9weeks", "a&(b|c)", "x tcp://[::1]:8786", "-t,+i",
	} {
		f.Add(seed)
	}
	row := record{job: &api.LedgerJob{Spec: job.Spec{Command: []string{"x"}}}, LedgerRow: api.LedgerRow{State: job.Waiting}}
	row.job.Name = "two\nlines"
	f.Fuzz(func(t *testing.T, text string) {
		var out strings.Builder
		for _, parse := range []func(string, []column[record]) (layout[record], error){parseFormat[record], parseNamedFormat[record]} {
			if form, err := parse(text, queueColumns); err == nil {
				out.Reset()
				_ = form.print(&out, []record{row}, false)
				if strings.Count(out.String(), "\n") != 1+strings.Count(text, "\n") {
					t.Errorf("one record takes several lines: %q", &out)
				}
			}
		}
		if fields, err := chooseFields(strings.Split(text, ","), accountingFields); err == nil {
			_ = printTable(io.Discard, newTable(newOptions("", nil)), fields, []record{row})
		}
		if names, err := expandJobs([]string{text}); err == nil && checkJobs(names) != nil {
			t.Errorf("it names %q", names)
		}
		if condition, err := featureCondition(text); err == nil && !strings.ContainsAny(text, "()") && len(text) < 100 {
			if _, err := expr.CompileCondition(condition); err != nil {
				t.Errorf("%s: %v", condition, err)
			}
		}
		_, _ = parseDate(text, time.Now())
		_ = sortRows([]record{row, row}, strings.FieldsFunc(text, func(r rune) bool { return r == ',' }), queueColumns)
		if changed := toLoopback(text, nil); changed != text {
			t.Errorf("without a name of this machine, it becomes %q", changed)
		}
	})
}
