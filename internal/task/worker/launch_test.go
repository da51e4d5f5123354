package worker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"forage/internal/files"
	"forage/internal/tests/e2e"
	"forage/job"
)

// unpacked puts stored content at a path in a new folder.
func (s *site) unpacked(cid, path string) fs.FS {
	f, root := must(s.opts.Cache.Open(cid)), must(os.OpenRoot(s.t.TempDir()))
	defer f.Close()
	s.t.Cleanup(func() { _ = root.Close() })
	check(s.t, files.Unpack(f, cid, root, path))
	return root.FS()
}

func (s *site) outputNames(o job.Outcome) (names []string) {
	check(s.t, fs.WalkDir(s.unpacked(o.Outputs, "."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestStreamsGoToFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := foreign(t, script("cat; echo err >&2; echo last; basename $PWD"))
	a.Task.Inputs = []job.Input{s.file("in", "first\n", 0o644), s.file("logs/all", "of an earlier run\n", 0o444)}
	a.Task.Launch = job.Launch{Stdin: "in", Stdout: "logs/all", Stderr: "./logs/all", WorkDir: "sub/dir"}
	if o := s.run(a); s.output(o, "logs/all") != "first\nerr\nlast\ndir\n" {
		t.Errorf("the merged log is %q", s.output(o, "logs/all"))
	}

	a = foreign(t, script("echo $SLURM_JOB_ID; echo err >&2; exit 3"))
	a.Task.Launch = job.Launch{Stdout: "[out]-{task-number}", Stderr: "{job}.err", Dialect: job.Slurm}
	o := s.run(a)
	expect(t, o, job.CauseJob, true, 3, "")
	number := string(o.Stdout.Text)
	if s.output(o, "[out]-"+strings.TrimSpace(number)) != number || s.output(o, string(a.Attempt.Job)+".err") != "err\n" {
		t.Errorf("the logs' files are wrong: %q", s.outputNames(o))
	}

	a = command("cat")
	a.Task.Stdin = "absent"
	expect(t, s.run(a), job.CauseJob, false, 126, `cannot read standard input from "absent"`)
}

func TestARemovedLogFileIsHeldToTheDiskLimit(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), foreign(t, script("rm out; head -c 4000000 /dev/zero"))
	a.Task.Stdout, a.Task.Disk = "out", 1<<20
	if o := s.run(a); len(o.Warnings) != 1 || !strings.Contains(o.Warnings[0], "passed the task's disk limit") {
		t.Errorf("got %q and warnings %q", o.Reason, o.Warnings)
	}
}

func TestAWalkIsNotHeldByAPipeOrByDepth(t *testing.T) {
	t.Parallel()
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	check(t, syscall.Mkfifo(filepath.Join(root.Name(), "pipe"), 0o600))
	listed := make(chan error, 1)
	go func() {
		_, _, err := list(root, "pipe")
		listed <- err
	}()
	if err := receive(t, listed); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("listing a pipe: %v", err)
	}
	const depth = 40
	check(t, root.MkdirAll("top"+strings.Repeat("/"+strings.Repeat("x", 250), depth), 0o700))
	if found := len(takeStamps(root, "top")); found < 2 || found > depth/2 {
		t.Errorf("went %d folders deep", found)
	}
}

func TestOnlyChangedFilesComeBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := foreign(t, script("echo new 1<>d/same-size; chmod +x mode; rm gone; mkdir -p n/m; echo >n/m/f; echo >'d/*'; cat d/kept"))
	for _, name := range []string{"d/same-size", "d/kept", "mode", "gone", "top"} {
		a.Task.Inputs = append(a.Task.Inputs, s.file(name, "old\n", 0o644))
	}
	a.Task.ReturnChanged = true
	o := s.run(a)
	expectSuccess(t, o, "old\n")
	got, want := s.outputNames(o), []string{"d/*", "d/same-size", "mode", "n/m/f"}
	if !slices.Equal(got, want) || len(o.Warnings) > 0 {
		t.Errorf("got %q and warnings %q, want %q", got, o.Warnings, want)
	}
}

func TestATaskRunsInPlaceOnlyAsItsOwner(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t), t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "job.sh"), []byte("edited since"), 0o644))
	a := command("./job.sh")
	a.Task.Inputs = []job.Input{s.file("job.sh", "#!/bin/sh\ncd $PBS_O_WORKDIR && pwd && cat job.sh", 0o755)}
	a.Task.Dir, a.Task.Launch = dir, job.Launch{Stdout: "out", Dialect: job.PBS, ReturnChanged: true}
	o := s.run(a)
	expectSuccess(t, o, dir+"\nedited since")
	if log := must(os.ReadFile(filepath.Join(dir, "out"))); string(log) != string(o.Stdout.Text) || o.Outputs != "" {
		t.Errorf("the log's file has %q, and the outputs are %q", log, o.Outputs)
	}
	a.Attempt.Number++
	expect(t, s.run(foreign(t, a)), job.CauseJob, false, 126, "runs as its owner")
	a.Attempt.Number++
	a.Task.Dir += "/absent"
	expect(t, s.run(a), job.CauseJob, false, 126, "is gone")
}

func TestTheProgramIsThatOfThePlatform(t *testing.T) {
	t.Parallel()
	s, a := newSite(t), command("./elsewhere", "here")
	a.Task.Inputs = []job.Input{s.file("native", "#!/bin/sh\necho $1", 0o755)}
	a.Task.WorkDir = "sub"
	a.Task.Programs = []job.Program{
		{OS: "plan9", Arch: runtime.GOARCH, Path: "false"}, {OS: runtime.GOOS, Arch: runtime.GOARCH, Path: "native"},
	}
	expectSuccess(t, s.run(a), "here\n")
}

func TestDialects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct {
		dialect    job.Dialect
		ranks      int
		says, want string
	}{
		{
			job.Slurm, 0, "$SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MAX $((SLURM_JOB_ID - SLURM_ARRAY_JOB_ID))",
			"7 3 9 1",
		},
		{
			job.Slurm, 0, "$SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $SLURM_JOB_NAME $(cd $SLURM_SUBMIT_DIR; ls)",
			"1 4 1024 fit sub",
		},
		{job.Slurm, 2, "$SLURM_NTASKS $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS", "2 2 2"},
		{
			job.PBS, 0, "$PBS_ARRAY_INDEX $PBS_ARRAYID $(wc -l <$PBS_NODEFILE) $NCPUS $(ls $PBS_O_WORKDIR) $PBS_JOBID",
			`7 7 4 4 sub \d{9}\[7\]\.alpha`,
		},
		{job.GridEngine, 0, "$SGE_TASK_ID $SGE_TASK_STEPSIZE $NSLOTS $JOB_NAME $(ls $SGE_O_WORKDIR) $JOB_ID", `7 2 4 fit sub \d{9}`},
		{job.HTCondor, 0, "$(ls $_CONDOR_SCRATCH_DIR) $OMP_NUM_THREADS $SLURM_JOB_ID", "sub 4 "},
	} {
		a := foreign(t, script(`echo "`+c.says+`"`))
		a.Attempt.Task, a.Task.Array, a.Task.Name = 7, job.Array{{First: 5, Last: 10, Step: 2}}, "fit"
		a.Task.Cores, a.Task.NTasks, a.Task.Launch = 4, c.ranks, job.Launch{Dialect: c.dialect, WorkDir: "sub"}
		if o := s.run(a); !regexp.MustCompile("^" + c.want + "\n$").Match(o.Stdout.Text) {
			t.Errorf("%s gives %q %q, want %s", c.says, o.Stdout.Text, o.Stderr.Text, c.want)
		}
	}
}

func TestThePrologueReachesScriptsAndItsFailureIsTheSites(t *testing.T) {
	e2e.Need(t, "bash")
	t.Parallel()
	s := newSite(t)
	after := func(prologue string, args ...string) job.Outcome {
		a := foreign(t, command(args...))
		a.Task.Inputs = []job.Input{
			s.file("posix", "#!/bin/sh -e\nmodule $1; bash -c 'module child'; cat; false; echo past", 0o755),
			s.file("in", "in\n", 0o644),
		}
		a.Task.Launch, a.Software.Prologue = job.Launch{Prologue: true, Stdin: "in"}, prologue
		return s.run(a)
	}
	const works = "set -eu; module() { echo loaded $1; }; echo noise; cat; cd /"
	o := after(works, "./posix", "a b")
	expect(t, o, job.CauseJob, true, 1, "")
	if string(o.Stdout.Text) != "loaded a\nloaded child\nin\n" {
		t.Errorf("printed %q", o.Stdout.Text)
	}
	expectSuccess(t, after(works, "sh", "-c", "module x"), "loaded x\n")
	expect(t, after(works, "absent"), job.CauseJob, true, 127, "")
	expect(t, after(". /no/such/file", "true"), job.CauseSite, true, 1, "prologue failed")
	expect(t, after("exit", "true"), job.CauseSite, true, 0, "prologue failed")
}
