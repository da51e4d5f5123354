package jobdefaults

import (
	"testing"
	"time"

	"forage/job"
)

func TestFillSetsOnlyWhatAJobLeavesOut(t *testing.T) {
	defaults := Defaults{Time: time.Hour, MemoryPerCore: 100}
	spec := job.Spec{Command: []string{"/bin/echo"}}
	spec.NTasks, spec.Nodes = 5, 2
	defaults.Fill(&spec)
	if spec.Name != "echo" || spec.Cores != 3 || spec.Memory != 300 || spec.Time != time.Hour {
		t.Errorf("a job that states little: %+v", spec)
	}
	spec.Name, spec.Cores, spec.Memory, spec.Time = "mine", 1, 7, time.Minute
	defaults.Fill(&spec)
	if spec.Name != "mine" || spec.Cores != 1 || spec.Memory != 7 || spec.Time != time.Minute {
		t.Errorf("a job that states all: %+v", spec)
	}
}
