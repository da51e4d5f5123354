package lrms_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"forage/internal/lab/batchrig/rigtest"
	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// fakeSite is the Slurm driver on commands that a test writes. The name of its worker w is forage-t-w.
type fakeSite struct{ *site }

func newFakeSite(t *testing.T, edits ...func(*lrms.Settings)) fakeSite {
	dir := t.TempDir()
	s := &site{t: t, dir: t.TempDir(), shared: dir, cluster: &cluster{system: systems["slurm"], Cluster: &rigtest.Cluster{}}}
	s.settings = lrms.Settings{
		Tag: "t", Env: []string{"PATH=" + dir + ":/usr/bin:/bin"},
		Kinds: []lrms.KindSettings{{Name: "main", Nodes: 2, Cores: 4, Memory: job.Size{Bytes: 1 << 30}}},
	}
	for _, edit := range edits {
		edit(&s.settings)
	}
	f := fakeSite{s}
	// No real command is ever reached.
	for _, program := range strings.Fields("sbatch squeue scancel sinfo scontrol sacct") {
		f.command(program, "echo unexpected >&2; exit 1")
	}
	s.restart()
	return f
}

// command sets what a program does. It also logs its arguments.
func (f fakeSite) command(program, shell string) {
	writeProgram(f.t, filepath.Join(f.shared, program),
		"#!/bin/sh\ncd "+batch.Quote(f.shared)+"\necho \"$*\" >>"+program+".calls\n"+shell+"\n")
}

func (f fakeSite) prints(program, text string) {
	f.command(program, "printf %s "+batch.Quote(strings.ReplaceAll(text, "SELF", batch.Self())))
}

func (f fakeSite) calls(program string) []string {
	text, _ := os.ReadFile(filepath.Join(f.shared, program+".calls"))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (f fakeSite) only() lrms.Worker {
	f.t.Helper()
	workers := f.list()
	if len(workers) != 1 {
		f.t.Fatalf("got %+v, want one worker", workers)
	}
	return workers[0]
}

func slurmWithWorker(t *testing.T) fakeSite {
	f := newFakeSite(t)
	f.prints("sbatch", "7\n")
	f.submit(f.request("w", "true"))
	return f
}

const runningInSlurm = "forage-t-w|7|SELF|RUNNING|0|1|0:00|cpu=1|None|(null)\n"

func TestSubmitThatFailsYetQueuesIsFoundByItsTagAndNeverRepeated(t *testing.T) {
	f := newFakeSite(t)
	f.command("sbatch", "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1")
	wantError(t, f.Submit(t.Context(), f.request("w", "true")), "Socket timed out")
	wantError(t, f.Submit(t.Context(), f.request("w", "true")), "already submitted")
	f.prints("squeue", runningInSlurm)
	if w := f.only(); w.Tag != "w" || w.ID != "7" || w.State != lrms.Running || len(f.calls("sbatch")) != 1 {
		t.Errorf("%+v after %q", w, f.calls("sbatch"))
	}
}

func TestFailedSubmitThatQueuesAfterItsCancelIsCancelledThen(t *testing.T) {
	f := newFakeSite(t)
	wantError(t, f.Submit(t.Context(), f.request("w", "true")), "sbatch")
	f.prints("squeue", "")
	f.prints("scancel", "")
	check(t, f.Cancel(t.Context(), "w"))
	f.restart()
	f.list()
	f.prints("squeue", runningInSlurm)
	if workers, calls := f.list(), f.calls("scancel"); len(workers) != 0 || len(calls) != 1 || calls[0] != "7" {
		t.Errorf("%+v after scancel %q", workers, calls)
	}
}

func TestCrashDuringASubmitLeavesTheWorkerToBeAdopted(t *testing.T) {
	f := newFakeSite(t)
	f.command("sbatch", "cp -r "+f.dir+"/records at-crash; echo 7")
	f.submit(f.request("w", "true"))
	check(t, os.RemoveAll(f.dir+"/records"))
	check(t, os.Rename(f.shared+"/at-crash", f.dir+"/records"))
	f.restart()
	wantError(t, f.Submit(t.Context(), f.request("w", "true")), "already submitted")
	f.prints("squeue", runningInSlurm)
	if w := f.only(); w.ID != "7" {
		t.Errorf("%+v", w)
	}
}

func TestFailedQueryIsNotAnAbsentJob(t *testing.T) {
	f := slurmWithWorker(t)
	for shell, want := range map[string]string{
		"echo 'Unable to contact slurm controller' >&2; exit 1": "Unable to contact",
		"echo Down for maintenance":                             "not in the form",
	} {
		f.command("squeue", shell)
		_, err := f.List(t.Context())
		wantError(t, err, want)
	}
	f.prints("squeue", runningInSlurm)
	f.await("w", lrms.Running)

	f.settings.Timeout.Duration = 100 * time.Millisecond
	f.restart()
	f.command("squeue", "sleep 600")
	_, err := f.List(t.Context())
	wantError(t, err, "no answer in 100ms")
}

func TestJobPurgedBetweenPollsHasEndedWithoutAccounting(t *testing.T) {
	f := slurmWithWorker(t)
	f.prints("squeue", "")
	f.awaitEnd("w", lrms.Evicted, "no longer lists")
	check(t, f.Cancel(t.Context(), "w"))
	f.awaitNoTrace()
	if calls := f.calls("sacct"); len(calls) > 0 {
		t.Errorf("sacct %q", calls)
	}
}

func TestEndThatWasSeenOutlastsThePurge(t *testing.T) {
	f := slurmWithWorker(t)
	for _, queue := range []string{"forage-t-w|7|SELF|FAILED|768|1|0:00|cpu=1|NonZeroExitCode|forage: a|b\n", ""} {
		f.prints("squeue", queue)
		if w := f.awaitEnd("w", lrms.Failed, "status 3"); w.Output != "a|b" {
			t.Errorf("%+v", w)
		}
	}
}

func TestCancelIsStoredAndRepeatedUntilAccepted(t *testing.T) {
	f := slurmWithWorker(t)
	f.prints("squeue", runningInSlurm)
	wantError(t, f.Cancel(t.Context(), "w"), "scancel")
	f.restart()
	f.list()
	f.prints("scancel", "")
	f.list()
	f.list()
	if calls := f.calls("scancel"); strings.Join(calls, " ") != "7 7 7" {
		t.Errorf("scancel %q", calls)
	}
	f.prints("squeue", "")
	f.awaitNoTrace()
}

func TestOldIDIsNotCancelledOnceItIsAnotherJobs(t *testing.T) {
	f := slurmWithWorker(t)
	f.restart()
	f.prints("squeue", "thesis|7|SELF|RUNNING|0|1|0:00|cpu=1|None|(null)\n")
	check(t, f.Cancel(t.Context(), "w"))
	f.awaitNoTrace()
}

func TestOtherUsersJobsCannotPassForAWorker(t *testing.T) {
	f := slurmWithWorker(t)
	f.prints("squeue", "forage-t-w|6|mallory|FAILED|256|1|0:00|cpu=1|None|\n"+
		"forage-t-x|8|mallory|RUNNING|0|1|0:00|cpu=1|None|\nodd\nname||9\n"+runningInSlurm)
	if w := f.only(); w.State != lrms.Running {
		t.Errorf("%+v", w)
	}
}

func TestSeveralSlurmClusters(t *testing.T) {
	f := newFakeSite(t, withOptions([]string{"-M", "east,west"}))
	f.prints("sbatch", "sbatch: charged to your default project\n7;west\n")
	f.submit(f.request("w", "true"))
	f.prints("squeue", "CLUSTER: east\nthesis|7|SELF|FAILED|256|1|0:00|cpu=1|None|\n\nCLUSTER: west\n"+runningInSlurm)
	f.prints("scancel", "")
	w := f.only()
	check(t, f.Cancel(t.Context(), "w"))
	if w.ID != "7;west" || !strings.HasSuffix(f.calls("squeue")[0], "--clusters=east,west") ||
		f.calls("scancel")[0] != "--clusters=west 7" {
		t.Errorf("%+v after squeue %q and scancel %q", w, f.calls("squeue"), f.calls("scancel"))
	}
}

func TestAvoidedNodesAreAddedToThoseThatTheAdminExcludes(t *testing.T) {
	for _, options := range [][]string{{"--exclude=gpu[1-4]"}, {"-x", "gpu[1-4]"}} {
		f := newFakeSite(t, withOptions(options))
		f.prints("sbatch", "7\n")
		request := f.request("w", "true")
		request.Avoid = []string{"n1", "n2"}
		f.submit(request)
		if call := f.calls("sbatch")[0]; !strings.HasSuffix(call, " --exclude=gpu[1-4],n[1-2]") {
			t.Errorf("sbatch %s", call)
		}
		request.Tag, request.Avoid = "other", []string{`n1") || ("`}
		wantError(t, f.Submit(t.Context(), request), "names of nodes")
	}
}

func TestCancelNeedsNoDatabaseWhenSbatchNamesTheLocalCluster(t *testing.T) {
	f := newFakeSite(t)
	f.prints("sbatch", "7;here\n")
	f.command("scancel", `[ "$*" = 7 ] || { echo "There is a problem talking to the database" >&2; exit 1; }`)
	f.submit(f.request("w", "true"))
	check(t, f.Cancel(t.Context(), "w"))
}

func TestSlurmThatWasNeverToldItsMemoryIsAskedForNone(t *testing.T) {
	f := newFakeSite(t)
	f.prints("sinfo", "n1|main*|up|idle|0/4/0/4|1|0|0|(null)|(null)|infinite|1-infinite|(null)|7000|NO\n")
	var err error
	f.settings, err = f.detect(t.Context(), f.settings)
	check(t, err)
	f.restart()
	f.prints("sinfo", "n1|main*|up|mixed|1/3/0/4|1|0|0|(null)|(null)|infinite|1-infinite|(null)|3000|NO\n")
	f.prints("sbatch", "7\n")
	f.submit(f.request("w", "true"))
	if k := f.awaitIdle(1, 3); k.Node.Memory != 7000<<20 || k.Free.Memory != 3000<<20 ||
		strings.Contains(f.calls("sbatch")[0], "--mem") {
		t.Errorf("%+v after sbatch %q", k, f.calls("sbatch"))
	}
}

func TestNoTextReachesADirectiveAndNoTokenAnArgument(t *testing.T) {
	f := newFakeSite(t, withOptions([]string{"--wckey=my project"}))
	f.command("sbatch", `printf '%s\n' "$@" >args; cat >script; echo 7`)
	request := f.request("w", "true", "\n#SBATCH --mem=1\n#$ -h\n#PBS -h")
	request.Input = []byte("secret")
	f.submit(request)
	args := f.read("args")
	if !strings.Contains(args, "\n--wckey=my project\n") || !strings.Contains(args, "\n--mem=128M\n") ||
		strings.Contains(args, "secret") {
		t.Errorf("sbatch got %q", args)
	}
	if script := f.read("script"); strings.Contains(script, "\n#") {
		t.Errorf("the script has a directive:\n%s", script)
	}
	f.settings.Account = "my project"
	_, err := f.open(f.settings, f.dir)
	wantError(t, err, "account may hold only")
}

// newScriptSite has the script driver with a spool, on commands that take every job and list none.
func newScriptSite(t *testing.T) fakeSite {
	f := newFakeSite(t)
	f.prints("submit", "7\n")
	f.prints("quiet", "")
	quiet := []string{f.shared + "/quiet"}
	f.settings.Script = lrms.Script{Submit: []string{f.shared + "/submit"}, List: quiet, Cancel: quiet, Capacity: quiet}
	f.system, f.settings.Spool = systems["script"], rigtest.OpenDir(t)
	f.restart()
	return f
}

func TestWorkerThatNeverBeganNamesTheSpool(t *testing.T) {
	f := newScriptSite(t)
	f.submit(f.request("w", "true"))
	f.awaitEnd("w", lrms.Evicted, "its node lacks "+f.settings.Spool)
}

func TestRuleThatOnlyASubmitFindsFaultyIsGiven(t *testing.T) {
	f := newScriptSite(t)
	f.settings.Spool, f.Account = "", "ann"
	f.restart()
	f.command("sudo", `[ $2 = -l ] || { echo "sudo: you may not set variables" >&2; exit 1; }`)
	wantError(t, f.Submit(t.Context(), f.request("w", "true")), "ALL=(ann) NOPASSWD:SETENV:")
}
