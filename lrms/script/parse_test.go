package script

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"forage/lrms"
	"forage/lrms/internal/batch"
	"forage/lrms/internal/batchtest"
)

// pbs runs a command of the PBS example on fixed output, which was made up for the test,
// not captured from a real server.
func pbs(t *testing.T, command, output string) string {
	dir := t.TempDir()
	for _, program := range []string{"qselect", "qstat", "pbsnodes"} {
		if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\nprintf %s "+batch.Quote(output)), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("../../examples/pbs/" + command)
	cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin", "FORAGE_PREFIX=forage-t-", "FORAGE_USER=ann"}
	text, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPBSExampleLists(t *testing.T) {
	batchtest.States(t, func(key string) ([]batch.Entry, error) {
		return parseQueue(pbs(t, "list", "Job Id: 6.head\n    Job_Name = thesis\n    job_state = R\n\n"+
			"Job Id: 7.head\n    Job_Name = forage-t-w\n    Job_Owner = ann@login\n    job_state = "+key+"\n"))
	}, map[string]batchtest.Meaning{
		"Q\n    comment = Not Running: busy": {State: lrms.Queued, Reason: "Not Running: busy"},
		"?":                                  {State: lrms.Queued, Reason: "unknown"},
		"S":                                  {State: lrms.Running},
		"H":                                  {State: lrms.Ended, Cause: lrms.Failed, Reason: "holds"},
	})
}

func TestPBSExampleCounts(t *testing.T) {
	batchtest.Nodes(t, parseNodes, pbs(t, "capacity", `n1
     state = free
     resources_available.mem = 2097152kb
     resources_available.ncpus = 8
     resources_available.ngpus = 2
     resources_assigned.mem = 1gb
     resources_assigned.ncpus = 3

n2
     state = job-busy,offline
     queue = long
     resources_available.mem = 512mb
     resources_available.ncpus = 4
`), "workq@n1 usable=true cores=5/8 memory=1024/2048 gpus=2/2 time=1d",
		"long@n2 usable=false cores=4/4 memory=512/512 gpus=0/0 time=1d")
}

func FuzzNodes(f *testing.F) {
	batchtest.FuzzNodes(f, parseNodes, "name=n1 state=up cores=8 used_cores=1 memory_mb=100 features=a,b max_seconds=60\n")
}

func FuzzQueue(f *testing.F) { batchtest.FuzzQueue(f, parseQueue, "w 7.head ann evicted time limit\n") }
