package dialect

import (
	"fmt"
	"strings"
	"time"
)

func (v *View) speakPBS(env *variables, hosts []string) error {
	t := v.Task
	env.text(t.Name, "PBS_JOBNAME")
	env.text(v.Dir, "PBS_O_WORKDIR", "PBS_JOBDIR")
	id := fmt.Sprintf("%d.%s", v.jobNumber(), v.Site)
	if len(t.Array) > 0 {
		id = fmt.Sprintf("%d[%d].%s", v.jobNumber(), v.Attempt.Task, v.Site)
		env.text(fmt.Sprintf("%d[].%s", v.jobNumber(), v.Site), "PBS_ARRAY_ID")
		env.number(v.Attempt.Task, "PBS_ARRAY_INDEX", "PBS_ARRAYID")
	}
	env.number(t.Cores, "NCPUS", "PBS_NCPUS", "PBS_NUM_PPN")
	env.number(t.TotalCores(), "PBS_NP")
	env.number(t.Nodes, "PBS_NUM_NODES")
	env.number(int(t.Time/time.Second), "PBS_WALLTIME")
	if v.within("PBS_JOBID") {
		return nil
	}
	env.text(id, "PBS_JOBID")
	env.text(v.Site, "PBS_QUEUE", "PBS_O_QUEUE")
	env.text(hosts[0], "PBS_O_HOST")
	env.text(v.User, "PBS_O_LOGNAME")
	var lines strings.Builder
	for i, host := range hosts {
		lines.WriteString(strings.Repeat(host+"\n", v.ranksOn(i)))
	}
	return v.listHosts(env, "PBS_NODEFILE", lines.String())
}
