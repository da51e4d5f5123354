package dialect

import (
	"strconv"
	"strings"
	"testing"

	"forage/job"
)

// view is task 20 of the array 10-30:10, with three ranks on two nodes of four cores. Its list of hosts goes to hostFile.
func view(dialect job.Dialect, hostFile *string) *View {
	return &View{
		Task: &job.Task{
			Needs: job.Needs{Resources: job.Resources{Cores: 4}, Nodes: 2}, NTasks: 3,
			Array: job.Array{{First: 10, Last: 30, Step: 10}}, Launch: job.Launch{Dialect: dialect},
		},
		Attempt: job.AttemptID{Job: "job", Task: 20, Number: 1}, Site: "alpha", Dir: "/work", Tmp: "/tmp",
		Hosts: func() ([]string, error) { return []string{"a", "b"}, nil },
		WriteInTmp: func(_ string, text []byte) error {
			*hostFile = string(text)
			return nil
		},
	}
}

// variablesOf keeps the last value of each variable, as the worker does.
func variablesOf(t *testing.T, v *View) map[string]string {
	env, err := v.Variables()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return values
}

func TestEachDialectDescribesTheTask(t *testing.T) {
	for dialect, want := range map[job.Dialect]struct{ variables, hostFile string }{
		"":             {"HOSTNAME= OMP_NUM_THREADS=", ""},
		job.Slurm:      {"SLURM_ARRAY_TASK_ID=20 SLURM_TASKS_PER_NODE=2,1 SLURM_CPUS_PER_TASK=2 SLURM_JOB_NODELIST=a,b", ""},
		job.PBS:        {"PBS_ARRAY_INDEX=20 PBS_NP=8 PBS_NODEFILE=/tmp/.hosts PBS_ENVIRONMENT=", "a\na\nb\n"},
		job.GridEngine: {"SGE_TASK_ID=20 SGE_TASK_LAST=30 NSLOTS=8 SGE_ROOT=", "a 4 alpha@a UNDEFINED\nb 4 alpha@b UNDEFINED\n"},
		job.HTCondor:   {"_CONDOR_SCRATCH_DIR=/work HOSTNAME=a", ""},
	} {
		var hostFile string
		values := variablesOf(t, view(dialect, &hostFile))
		for entry := range strings.FieldsSeq(want.variables) {
			if name, value, _ := strings.Cut(entry, "="); values[name] != value {
				t.Errorf("%s: %s is %q, want %q", dialect, name, values[name], value)
			}
		}
		if hostFile != want.hostFile {
			t.Errorf("%s: the hosts are %q", dialect, hostFile)
		}
	}
}

func TestAScriptForSlurmLearnsItsGPUs(t *testing.T) {
	v := view(job.Slurm, new(string))
	if count, isSet := variablesOf(t, v)["SLURM_GPUS_ON_NODE"]; isSet {
		t.Errorf("a task without GPUs is told of %s", count)
	}
	v.Task.GPUs, v.GPUs = 2, []int{1, 3}
	values := variablesOf(t, v)
	for name, want := range map[string]string{
		"SLURM_GPUS_ON_NODE": "2", "SLURM_GPUS_PER_NODE": "2", "SLURM_GPUS": "4", "SLURM_JOB_GPUS": "1,3",
	} {
		if values[name] != want {
			t.Errorf("%s is %q, want %q", name, values[name], want)
		}
	}
}

func TestOnlyALaterAttemptHasARestartCount(t *testing.T) {
	v := view(job.Slurm, new(string))
	for number, want := range map[int]string{1: "", 3: "2"} {
		v.Attempt.Number = number
		if got := variablesOf(t, v)["SLURM_RESTART_COUNT"]; got != want {
			t.Errorf("attempt %d has the count %q, want %q", number, got, want)
		}
	}
}

func TestARealBatchJobKeepsItsOwnID(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "42")
	v := view(job.Slurm, nil)
	v.InBatchJob = true
	if values := variablesOf(t, v); values["SLURM_JOB_ID"] != "" || values["SLURM_ARRAY_TASK_ID"] != "20" {
		t.Errorf("got %v", values)
	}
}

func TestLogsAreNamedAsTheVariablesSay(t *testing.T) {
	v := view(job.Slurm, nil)
	v.Task.Stdout, v.Task.Stderr = "{job-number}_{task-number}", "{job}"
	NameLogs(v.Task, v.Attempt)
	values := variablesOf(t, v)
	first, _ := strconv.Atoi(values["SLURM_ARRAY_JOB_ID"])
	second := strconv.Itoa(first + 1)
	if v.Task.Stdout != strconv.Itoa(first)+"_"+second || values["SLURM_JOB_ID"] != second || v.Task.Stderr != "job" {
		t.Errorf("the logs are %q and %q, in the job %s", v.Task.Stdout, v.Task.Stderr, values["SLURM_JOB_ID"])
	}
}
