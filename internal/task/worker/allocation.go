package worker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// allocationPrefixes begin the variables from which srun and mpirun learn of a batch job's nodes.
var allocationPrefixes = []string{
	"SLURM_", "SLURMD_", "SGE_", "PE_HOSTFILE=", "PE=", "NSLOTS=", "NHOSTS=", "JOB_ID=", "ARC=", "PBS_",
}

// usesAllocation reports whether the task is told of its worker's batch job. A confined task is not told. Neither is
// a task of one node that has a dialect, since it gets imitated variables instead.
func (a *attempt) usesAllocation() bool {
	return !a.Confined && a.worker.inBatchJob() && (a.Task.Dialect == "" || a.Task.Nodes > 1)
}

// allocation returns the variables that let a task use its worker's batch job, as if that job had been submitted
// for the task's ranks.
func (a *attempt) allocation() []string {
	if !a.usesAllocation() {
		return nil
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !slices.ContainsFunc(allocationPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) }) ||
			strings.HasPrefix(entry, "SLURM_NTASKS_PER_NODE=") || strings.HasPrefix(entry, "SLURM_EXPORT_ENV=")
	})
	if path := os.Getenv("PATH"); path != "" {
		env = append(env, "PATH="+standardPath+":"+path) // the batch system's commands may lie anywhere
	}
	// Job scripts commonly begin by changing to one of these.
	for _, name := range [...]string{"SLURM_SUBMIT_DIR", "SGE_O_WORKDIR", "PBS_O_WORKDIR"} {
		if os.Getenv(name) != "" {
			env = append(env, name+"="+a.dir())
		}
	}
	if a.Task.Nodes > 1 || a.Task.NTasks > 0 {
		env = append(env, "OMP_NUM_THREADS="+strconv.Itoa(a.view().Threads()))
	}
	if a.Task.Nodes == 1 {
		env = append(env, a.shareOfAllocation()...)
	}
	if os.Getenv("SLURM_JOB_ID") == "" {
		return env
	}
	return append(env, a.view().SlurmRanks()...)
}

// shareOfAllocation cuts the batch job's sizes down to the task's, since other tasks may run beside it.
func (a *attempt) shareOfAllocation() (env []string) {
	cores, gpus := int64(a.Task.Cores), int64(a.Task.GPUs)
	for name, value := range map[string]int64{
		"SLURM_CPUS_ON_NODE": cores, "SLURM_JOB_CPUS_PER_NODE": cores, "NSLOTS": cores, "PBS_NP": cores, "PBS_NUM_PPN": cores,
		"SLURM_MEM_PER_NODE": (a.Task.Memory + 1<<20 - 1) >> 20, "SLURM_GPUS_ON_NODE": gpus,
	} {
		if os.Getenv(name) != "" {
			env = append(env, fmt.Sprint(name, "=", value))
		}
	}
	slices.Sort(env)
	return env
}

// endTimeVariable is set by a job script that knows when its batch job ends, in seconds since 1970.
const endTimeVariable = "FORAGE_END_TIME"

// trueLimit returns a pilot's time limit and margin. The batch system may have given it less time than was asked for.
func trueLimit(limit, margin time.Duration, endTime string, now time.Time) (time.Duration, time.Duration) {
	end, err := strconv.ParseInt(strings.TrimSpace(endTime), 10, 40)
	if left := time.Unix(end, 0).Sub(now); err == nil && left > 0 && left < limit {
		return left, min(margin, left/2)
	}
	return limit, margin
}

// hosts names the task's nodes, this one first.
func (a *attempt) hosts() (hosts []string, err error) {
	var list []byte
	switch file := os.Getenv("PE_HOSTFILE") + os.Getenv("PBS_NODEFILE"); {
	case a.Task.Nodes == 1:
		host, err := os.Hostname()
		return []string{host}, err
	case os.Getenv("SLURM_JOB_NODELIST") != "":
		ctx, cancel := context.WithTimeout(a.runCtx, 10*time.Second)
		defer cancel()
		a.worker.family.Aside(func() { list, err = exec.CommandContext(ctx, "scontrol", "show", "hostnames").Output() })
	case file != "":
		list, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, fmt.Errorf("list the batch job's nodes: %w", err)
	}
	for line := range strings.Lines(string(list)) {
		if fields := strings.Fields(line); len(fields) > 0 && !slices.Contains(hosts, fields[0]) {
			hosts = append(hosts, fields[0])
		}
	}
	if len(hosts) < a.Task.Nodes {
		return nil, fmt.Errorf("the batch system names %d nodes for a task of %d; "+
			"it must set SLURM_JOB_NODELIST, PE_HOSTFILE or PBS_NODEFILE", len(hosts), a.Task.Nodes)
	}
	return hosts[:a.Task.Nodes], nil
}

// nodeName is the name by which the batch system knows this node, which need not be the host's own. A failure to
// find one gives "", and the node then cannot be set aside.
func nodeName() string {
	machineAd, _ := os.ReadFile(os.Getenv("_CONDOR_MACHINE_AD"))
	if name := adValue(machineAd, "Machine"); name != "" {
		return name
	}
	host, _ := os.Hostname()
	if os.Getenv("SGE_ROOT") != "" {
		host = cmp.Or(os.Getenv("HOSTNAME"), host)
	}
	return cmp.Or(os.Getenv("SLURMD_NODENAME"), host)
}

// adValue returns one attribute of a file that HTCondor gives its jobs, or "".
func adValue(ad []byte, name string) string {
	for line := range strings.Lines(string(ad)) {
		if value, found := strings.CutPrefix(line, name+" = "); found {
			return strings.Trim(value, "\"\n")
		}
	}
	return ""
}
