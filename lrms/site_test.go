package lrms_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"forage/internal/clock"
	"forage/internal/lab/batchrig/rigtest"
	"forage/job"
	"forage/lrms"
	"forage/lrms/gridengine"
	"forage/lrms/htcondor"
	"forage/lrms/internal/batch"
	"forage/lrms/script"
	"forage/lrms/slurm"
)

const clusterCores = 12

// system is a driver, the real batch system to try it on, and what that system's admin types.
type system struct {
	start  func(testing.TB, rigtest.Options) *rigtest.Cluster
	detect func(context.Context, lrms.Settings) (lrms.Settings, error)
	open   func(lrms.Settings, string) (lrms.Batch, error)
	// These are lines of shell, which get a job's ID as $1. inspect prints all that anyone can see of it.
	drain, evict, expire, inspect string
	// hold and never are options that submit a job held, and one that does not start.
	hold, never []string
	// status is the program that lists jobs.
	status string
}

func slurmSystem(
	detect func(context.Context, lrms.Settings) (lrms.Settings, error), open func(lrms.Settings, string) (lrms.Batch, error),
) system {
	return system{
		start: rigtest.Slurm, detect: detect, open: open, status: "squeue",
		drain: "scontrol update NodeName=n1 State=DRAIN Reason=test", evict: "scancel $1",
		expire: "scontrol update JobId=$1 EndTime=now+2", inspect: "scontrol -d show job $1",
		hold: []string{"--hold"}, never: []string{"--begin=now+1hour"},
	}
}

func newerSlurm() system {
	s := slurmSystem(slurm.Detect, slurm.New)
	s.start = func(t testing.TB, o rigtest.Options) *rigtest.Cluster {
		o.Newer = true
		return rigtest.Slurm(t, o)
	}
	return s
}

var systems = map[string]system{
	"slurm":       slurmSystem(slurm.Detect, slurm.New),
	"slurm 24.11": newerSlurm(),
	"script":      slurmSystem(script.Detect, script.New),
	"htcondor": {
		start: rigtest.HTCondor, detect: htcondor.Detect, open: htcondor.New, status: "condor_q",
		drain: "condor_drain $(condor_status -af Name -constraint PartitionableSlot)",
		evict: "condor_vacate_job $1", inspect: "condor_q -long $1",
		hold: []string{"hold = true"}, never: []string{"requirements = TARGET.Cpus < 0"},
	},
	"gridengine": {
		start: rigtest.GridEngine, detect: gridengine.Detect, open: gridengine.New, status: "qstat",
		drain: "qmod -d main", evict: "qdel $1", inspect: "qstat -j $1; cat $SGE_ROOT/qmaster/job_scripts/$1",
		hold: []string{"-h"}, never: []string{"-a", "203701010000"},
	},
}

// cluster is a running system with its detected settings.
type cluster struct {
	system
	*rigtest.Cluster
	name     string
	settings lrms.Settings
}

func startCluster(t *testing.T, name string, o rigtest.Options) *cluster {
	c := &cluster{system: systems[name], name: name}
	c.Cluster = c.start(t, o)
	c.settings.Env = c.Env
	if name == "script" {
		dir := filepath.Join(c.Dir, "commands")
		check(t, os.CopyFS(dir, os.DirFS("testdata/slurm")))
		c.settings.Script = lrms.Script{
			Submit: []string{dir + "/submit"}, List: []string{dir + "/list"},
			Cancel: []string{dir + "/cancel"}, Capacity: []string{dir + "/capacity"},
		}
	}
	var err error
	c.settings, err = c.detect(t.Context(), c.through(t, c.settings, rigtest.OpenDir(t)))
	check(t, err)
	c.settings.Env = c.Env
	return c
}

// through makes a driver in this process reach the cluster, by commands in dir that go ahead of the
// real ones. They also log each status query.
func (c *cluster) through(t *testing.T, settings lrms.Settings, dir string) lrms.Settings {
	programs := []string{c.status}
	if c.Prefix != nil {
		programs = append(programs, "qconf", "sudo")
	}
	path := strings.TrimPrefix(c.Env[0], "PATH=")
	for _, program := range programs {
		text := fmt.Sprintf("#!/bin/sh\necho >>%s/%s.calls\nPATH=%s exec %s %[2]s \"$@\"\n",
			dir, program, batch.Quote(path), strings.Join(c.Prefix, " "))
		writeProgram(t, filepath.Join(dir, program), text)
	}
	settings.Env = append(slices.Clone(c.Env), "PATH="+dir+":"+path)
	return settings
}

// writeProgram keeps other tests from forking meanwhile: a child that holds the file open makes it busy.
func writeProgram(t *testing.T, path, text string) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(path, []byte(text), 0o755))
}

// site is one driver on a cluster, with a tag of its own.
type site struct {
	lrms.Batch
	*cluster
	t        *testing.T
	settings lrms.Settings
	dir      string
	// shared is a folder that workers can write to.
	shared string
}

func (c *cluster) newSite(t *testing.T, edits ...func(*lrms.Settings)) *site {
	s := &site{cluster: c, t: t, dir: rigtest.OpenDir(t), shared: rigtest.OpenDir(t)}
	check(t, os.Chmod(s.shared, 0o777))
	s.settings = c.through(t, c.settings, s.dir)
	s.settings.Tag, s.settings.Spool, s.settings.Kinds = rand.Text()[:8], s.dir+"/spool", slices.Clone(c.settings.Kinds)
	for _, edit := range edits {
		edit(&s.settings)
	}
	s.restart()
	t.Cleanup(func() {
		workers, _ := s.List(context.Background())
		for _, w := range workers {
			check(t, s.Cancel(context.Background(), w.Tag))
		}
	})
	return s
}

func withOptions(options []string) func(*lrms.Settings) {
	return func(s *lrms.Settings) { s.Options = options }
}

func (s *site) restart() {
	var err error
	s.Batch, err = s.open(s.settings, s.dir+"/records")
	check(s.t, err)
}

// request is for a worker that runs some shell, with the shared folder as $1.
func (s *site) request(tag, shell string, args ...string) lrms.Request {
	return lrms.Request{
		Tag: tag, Command: append([]string{"/bin/sh", "-c", shell, "sh", s.shared}, args...),
		Kind: s.Kinds()[0].Name, Account: s.Account,
		Needs: job.Needs{Resources: job.Resources{Cores: 1, Memory: 128 << 20}, Nodes: 1, Time: 10 * time.Minute},
	}
}

// lasting is a worker that tells its process ID and stays.
const lasting = `echo $$ >$1/pid.new; mv $1/pid.new $1/pid; exec sleep 600`

func (s *site) submit(request lrms.Request) {
	s.t.Helper()
	check(s.t, s.Submit(s.t.Context(), request))
}

func (s *site) list() []lrms.Worker {
	s.t.Helper()
	workers, err := s.List(s.t.Context())
	check(s.t, err)
	return workers
}

// await returns a worker once it is in a state, or has ended.
func (s *site) await(tag string, state lrms.State) (found lrms.Worker) {
	s.t.Helper()
	eventually(s.t, func() error {
		workers := s.list()
		i := slices.IndexFunc(workers, func(w lrms.Worker) bool { return w.Tag == tag })
		if i < 0 {
			s.t.Fatalf("%s is not among %+v", tag, workers)
		}
		found = workers[i]
		if found.State < state {
			return fmt.Errorf("the worker is %+v", found)
		}
		return nil
	})
	if found.State != state {
		s.t.Fatalf("the worker is %+v", found)
	}
	return found
}

func (s *site) awaitEnd(tag string, cause lrms.Cause, reason string) lrms.Worker {
	s.t.Helper()
	w := s.await(tag, lrms.Ended)
	if w.Cause != cause || !strings.Contains(w.Reason, reason) {
		s.t.Errorf("the worker ended as %+v, want cause %d and a reason with %q", w, cause, reason)
	}
	return w
}

// read waits for a file that a worker writes.
func (s *site) read(name string) string {
	s.t.Helper()
	var data []byte
	eventually(s.t, func() (err error) {
		data, err = os.ReadFile(filepath.Join(s.shared, name))
		return err
	})
	return string(data)
}

// awaitNoTrace waits until the driver has forgotten its workers, which it does once they have left the queue.
func (s *site) awaitNoTrace() {
	s.t.Helper()
	eventually(s.t, func() error {
		if workers := s.list(); len(workers) > 0 {
			s.t.Fatalf("cancelled workers are listed: %+v", workers)
		}
		if left, _ := filepath.Glob(s.dir + "/*/*"); len(left) > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
}

func (s *site) admin(shell, id string) {
	s.t.Helper()
	s.Run(s.t, "sh", "-c", shell, "sh", id)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	backoff, deadline := clock.Backoff{First: 100 * time.Millisecond, Max: 800 * time.Millisecond}, time.Now().Add(2*time.Minute)
	for err := condition(); err != nil; err = condition() {
		if (<-time.After(backoff.Next())).After(deadline) {
			t.Fatal(err)
		}
	}
}

// together runs subtests at once. They mostly wait, and t.Parallel would allow only one for each core.
func together[T any](t *testing.T, cases map[string]T, run func(t *testing.T, name string, c T)) {
	var group sync.WaitGroup
	for name, c := range cases {
		group.Go(func() { t.Run(name, func(t *testing.T) { run(t, name, c) }) })
	}
	group.Wait()
}
