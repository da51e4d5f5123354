// Package dialect gives a task the variables that the batch system of its script would have set, so that a script
// written for Slurm, PBS, Grid Engine or HTCondor runs unchanged at any site.
//
// The worker describes an attempt in a View and calls its Variables, which is the place to start reading. If the
// task runs inside a real batch job of the same system, the variables that identify that job are left as they are.
package dialect

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"forage/internal/escape"
	"forage/job"
)

// View is what a batch system would know of an attempt: its task, its folders and its nodes.
type View struct {
	Task       *job.Task
	Attempt    job.AttemptID
	Site, User string
	// Dir is the task's directory, and StartDir where its command starts.
	Dir, StartDir, Tmp string
	// Forage and Srun are the paths of those commands.
	Forage, Srun string
	// InBatchJob says that the task uses the real batch job of this process.
	InBatchJob bool
	// GPUs are the places of the task's among those of its node.
	GPUs []int
	// Hosts names the task's nodes, this one first.
	Hosts func() ([]string, error)
	// WriteInTmp writes a file in Tmp, with the task's rights.
	WriteInTmp func(name string, text []byte) error
}

// JobID returns the job's ID without any NUL, which no variable can hold.
func (v *View) JobID() string { return strings.ReplaceAll(string(v.Attempt.Job), "\x00", "") }

// Ranks returns the number of MPI ranks. A script for Slurm has one on each node unless it says otherwise.
func (v *View) Ranks() int {
	if v.Task.Dialect == job.Slurm && v.Task.NTasks == 0 {
		return v.Task.Nodes
	}
	return v.Task.Ranks()
}

func (v *View) ranksOn(node int) int { return (v.Ranks() + v.Task.Nodes - 1 - node) / v.Task.Nodes }

// Threads is the number of cores for each rank.
func (v *View) Threads() int { return v.Task.Cores / v.ranksOn(0) }

// jobNumber stands for the job's ID in a dialect, since scripts do arithmetic on the ID. A home of the first release
// gives no number.
func (v *View) jobNumber() int {
	return int(cmp.Or(max(v.Task.Number, 0), v.Attempt.Job.StandInNumber()))
}

// taskNumber differs between the tasks of an array, as Slurm's job IDs do.
func (v *View) taskNumber() int {
	position, _ := v.Task.Array.Position(v.Attempt.Task)
	return v.jobNumber() + position
}

// NameLogs fills in the placeholders for the job's ID in the names of the logs. The ID was not known at submit.
func NameLogs(t *job.Task, attempt job.AttemptID) {
	v := View{Task: t, Attempt: attempt}
	malformed := func(r job.Range) bool { return r.Step < 1 || r.Last < r.First } // the task has not been validated yet
	if !strings.Contains(t.Stdout+t.Stderr, "{") || slices.ContainsFunc(t.Array, malformed) {
		return
	}
	fill := strings.NewReplacer("{job}", v.JobID(), "{job-number}", strconv.Itoa(v.jobNumber()),
		"{task-number}", strconv.Itoa(v.taskNumber()))
	t.Stdout, t.Stderr = fill.Replace(t.Stdout), fill.Replace(t.Stderr)
}

// variables is an environment that is being written.
type variables []string

func (e *variables) text(value string, names ...string) {
	for _, name := range names {
		*e = append(*e, name+"="+strings.ReplaceAll(value, "\x00", ""))
	}
}

func (e *variables) number(value int, names ...string) { e.text(strconv.Itoa(value), names...) }

// Variables are those that the task's batch system would have set. Those by which MPI
// libraries recognise a launcher that is not here, like PBS_ENVIRONMENT and SGE_ROOT, are left out.
func (v *View) Variables() ([]string, error) {
	if v.Task.Dialect == "" {
		return nil, nil
	}
	hosts, err := v.Hosts()
	if err != nil {
		return nil, err
	}
	var env variables
	env.text(hosts[0], "HOSTNAME")
	env.text(v.User, "LOGNAME")
	env.number(v.Threads(), "OMP_NUM_THREADS")
	if v.Task.NTasks == 0 && v.Task.Nodes == 1 {
		env.number(v.Task.Cores, "OMP_NUM_THREADS")
	}
	// A login shell resets PATH, but keeps its functions.
	env.text("() { "+escape.Shell(v.Forage)+` "$@"; }`, "BASH_FUNC_forage%%")
	switch v.Task.Dialect {
	case job.Slurm:
		v.speakSlurm(&env, hosts)
	case job.PBS:
		err = v.speakPBS(&env, hosts)
	case job.GridEngine:
		err = v.speakGridEngine(&env, hosts)
	case job.HTCondor:
		env.text(v.Dir, "_CONDOR_SCRATCH_DIR")
		env.text(v.StartDir, "_CONDOR_JOB_IWD")
		env.text("slot1", "_CONDOR_SLOT")
		env.text("HTCondor", "BATCH_SYSTEM")
		env.text(v.Tmp, "TMP", "TEMP")
		env.number(v.Task.Cores, "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS", "JULIA_NUM_THREADS", "GOMAXPROCS")
	}
	return env, err
}

// within reports whether the task uses a real batch job that sets a variable. That batch system's commands need the
// variable unchanged.
func (v *View) within(variable string) bool {
	return v.InBatchJob && os.Getenv(variable) != ""
}

func (v *View) listHosts(env *variables, name, lines string) error {
	const file = ".hosts"
	env.text(filepath.Join(v.Tmp, file), name)
	return v.WriteInTmp(file, []byte(lines))
}
