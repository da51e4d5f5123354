package dialect

import (
	"fmt"
	"strings"
)

func (v *View) speakGridEngine(env *variables, hosts []string) error {
	t := v.Task
	env.text(t.Name, "JOB_NAME", "REQUEST")
	env.text(v.Dir, "SGE_O_WORKDIR", "SGE_CWD_PATH")
	env.text(v.Tmp, "TMP")
	env.number(min(v.Attempt.Number-1, 1), "RESTARTED")
	env.text("undefined", "SGE_TASK_ID", "SGE_TASK_FIRST", "SGE_TASK_LAST", "SGE_TASK_STEPSIZE")
	if len(t.Array) > 0 {
		env.number(v.Attempt.Task, "SGE_TASK_ID")
		env.number(t.Array.Index(0), "SGE_TASK_FIRST")
		env.number(t.Array.Index(t.Array.Count()-1), "SGE_TASK_LAST")
		env.number(t.Array[0].Step, "SGE_TASK_STEPSIZE")
	}
	if v.within("PE_HOSTFILE") {
		return nil
	}
	env.number(v.jobNumber(), "JOB_ID")
	env.number(t.TotalCores(), "NSLOTS")
	env.number(t.Nodes, "NHOSTS")
	env.text(v.Site, "QUEUE")
	var lines strings.Builder
	for _, host := range hosts {
		fmt.Fprintf(&lines, "%s %d %s@%[1]s UNDEFINED\n", host, t.Cores, v.Site)
	}
	return v.listHosts(env, "PE_HOSTFILE", lines.String())
}
