package worker

import (
	"fmt"
	"strconv"
	"strings"

	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
)

// Many runtimes size their threads and heaps by the whole machine, and would pass the task's limits. These variables tell
// them the task's own size, on nodes where nothing else can.

// sizing returns variables that the job's own may replace.
func (a *attempt) sizing() []string {
	cores := strconv.Itoa(a.Task.Cores)
	env := []string{"OMP_NUM_THREADS=" + cores}
	if a.Task.Nodes > 1 {
		return env
	}
	env = append(env, "GOMAXPROCS="+cores, "PYTHON_CPU_COUNT="+cores, "LOKY_MAX_CPU_COUNT="+cores, "MC_CORES="+cores)
	if a.Task.Memory > 0 {
		env = append(env, fmt.Sprint("GOMEMLIMIT=", a.Task.Memory/10*9))
	}
	if a.Confined {
		// Open MPI would bind its ranks to the machine's first cores, and refuse more ranks than it counts whole cores.
		env = append(env, "OMPI_MCA_hwloc_base_binding_policy=none", "OMPI_MCA_rmaps_base_oversubscribe=1",
			"PRTE_MCA_hwloc_default_binding_policy=none", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")
	}
	return env
}

// additions returns the variables that extend those in env, since the job may have options of its own in them.
func (a *attempt) additions(env []string) (extended []string) {
	extend := func(before, name, after string) {
		extended = append(extended, name+"="+strings.TrimSpace(before+" "+proc.Variable(env, name)+" "+after))
	}
	// Java says that it has read the variable, which upsets some scripts. So it is left to find its cgroup where it can.
	if findsCgroup := a.cgroup != nil && !a.walls.Contained; a.Task.Nodes == 1 && (!findsCgroup || a.javaFolders() != "") {
		extend(a.javaSize(), "JAVA_TOOL_OPTIONS", a.javaFolders())
	}
	if a.walls.Network == sandbox.GuardedNetwork {
		extend("", "RES_OPTIONS", "use-vc") // the task cannot send datagrams, so it must ask for names over TCP
	}
	return extended
}

// javaSize gives Java's heap three quarters of the task's memory, and not the usual quarter: nothing else needs the rest.
// The first option keeps a Java that lacks one of the others from refusing to start.
func (a *attempt) javaSize() string {
	options := fmt.Sprint("-XX:+IgnoreUnrecognizedVMOptions -XX:ActiveProcessorCount=", a.Task.Cores)
	if a.Task.Memory > 0 {
		options += fmt.Sprintf(" -XX:MaxRAM=%d -XX:MaxRAMPercentage=75.0", a.Task.Memory)
	}
	return options
}

// javaFolders is for a task that can write neither in /tmp nor in its account's home. Java heeds neither TMPDIR nor HOME.
func (a *attempt) javaFolders() string {
	if !a.Confined || a.walls.Jail || a.walls.Contained {
		return ""
	}
	return fmt.Sprintf(`-Djava.io.tmpdir="%s" -Duser.home="%[1]s"`, a.seen.tmp)
}
