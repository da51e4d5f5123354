package dialect

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"forage/internal/escape"
	"forage/internal/slurmnames"
)

func (v *View) speakSlurm(env *variables, hosts []string) {
	t := v.Task
	env.text(t.Name, "SLURM_JOB_NAME")
	env.text(v.Dir, "SLURM_SUBMIT_DIR")
	env.text(v.Tmp, "SLURM_TMPDIR")
	if v.Attempt.Number > 1 { // scripts take the variable itself as the sign of a restart
		env.number(v.Attempt.Number-1, "SLURM_RESTART_COUNT")
	}
	if len(t.Array) > 0 {
		env.number(v.jobNumber(), "SLURM_ARRAY_JOB_ID")
		env.number(v.Attempt.Task, "SLURM_ARRAY_TASK_ID")
		env.number(t.Array.Count(), "SLURM_ARRAY_TASK_COUNT")
		env.number(t.Array.Index(0), "SLURM_ARRAY_TASK_MIN")
		env.number(t.Array.Index(t.Array.Count()-1), "SLURM_ARRAY_TASK_MAX")
		env.number(t.Array[0].Step, "SLURM_ARRAY_TASK_STEP")
	}
	if v.within("SLURM_JOB_ID") {
		return
	}
	*env = append(*env, v.SlurmRanks()...)
	env.number(v.taskNumber(), "SLURM_JOB_ID")
	env.text(strings.Join(hosts, ","), "SLURM_JOB_NODELIST")
	env.number(t.Nodes, "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	env.number(t.Cores, "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE")
	env.number(v.ranksOn(0), "SLURM_NTASKS_PER_NODE")
	env.number(int(t.Memory>>20), "SLURM_MEM_PER_NODE")
	env.number(int(t.Memory>>20)/t.Cores, "SLURM_MEM_PER_CPU")
	env.number(0, "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID")
	env.text(hosts[0], "SLURMD_NODENAME", "SLURM_SUBMIT_HOST")
	env.text(v.Site, "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION")
	env.text(v.User, "SLURM_JOB_USER")
	if t.GPUs > 0 {
		env.number(t.GPUs, "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE")
		env.number(t.GPUs*t.Nodes, "SLURM_GPUS")
		env.text(strings.ReplaceAll(strings.Trim(fmt.Sprint(v.GPUs), "[]"), " ", ","), "SLURM_JOB_GPUS")
	}
	now := time.Now()
	env.number(int(now.Unix()), "SLURM_JOB_START_TIME")
	env.number(int(now.Add(t.Time).Unix()), "SLURM_JOB_END_TIME")
	for _, name := range slurmnames.Commands() {
		if name != "srun" {
			env.text("() { "+escape.Shell(v.Forage)+" slurm "+name+` "$@"; }`, "BASH_FUNC_"+name+"%%")
		}
	}
	if t.Nodes == 1 { // with these older names mpirun would use srun for other nodes
		env.number(v.taskNumber(), "SLURM_JOBID")
		env.text(hosts[0], "SLURM_NODELIST")
		env.text("() { "+escape.Shell(v.Srun)+` "$@"; }`, "BASH_FUNC_srun%%")
	}
}

// SlurmRanks are the variables that say how the ranks lie on the nodes.
func (v *View) SlurmRanks() []string {
	var env variables
	perNode := make([]string, v.Task.Nodes)
	for i := range perNode {
		perNode[i] = strconv.Itoa(v.ranksOn(i))
	}
	env.number(v.Ranks(), "SLURM_NTASKS", "SLURM_NPROCS")
	env.text(strings.Join(perNode, ","), "SLURM_TASKS_PER_NODE")
	env.number(v.Threads(), "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK")
	return env
}
