package slurm

import (
	"testing"

	"forage/lrms"
	"forage/lrms/internal/batch"
	"forage/lrms/internal/batchtest"
)

func TestOnlyStatusZeroIsSuccessAndNoUnknownStateIsFinal(t *testing.T) {
	parse := func(key string) ([]batch.Entry, error) { return parseQueue("w|7|ann|"+key+"|(null)", "w") }
	batchtest.States(t, parse, map[string]batchtest.Meaning{
		"PENDING|0|Resources":                     {State: lrms.Queued, Reason: "Resources"},
		"PENDING|0|PartitionNodeLimit":            {State: lrms.Queued},
		"CONFIGURING|0|None":                      {State: lrms.Queued},
		"HIBERNATING|0|None":                      {State: lrms.Queued, Reason: "unknown state HIBERNATING"},
		"SUSPENDED|0|None":                        {State: lrms.Running, Reason: "suspended"},
		"COMPLETING|15|None":                      {State: lrms.Running},
		"COMPLETED|0|None":                        {State: lrms.Ended, Cause: lrms.Exited},
		"COMPLETED|256|None":                      {State: lrms.Ended, Cause: lrms.Failed, Reason: "status 1"},
		"FAILED|9|JobLaunchFailure":               {State: lrms.Ended, Cause: lrms.Failed, Reason: "signal 9"},
		"FAILED|4021|JobLaunchFailure":            {State: lrms.Ended, Cause: lrms.Failed, Reason: "could not run"},
		"OUT_OF_MEMORY|0|None":                    {State: lrms.Ended, Cause: lrms.Failed, Reason: "memory"},
		"PENDING|0|QOSMaxWallDurationPerJobLimit": {State: lrms.Ended, Cause: lrms.Failed, Reason: "QOSMaxWall"},
		"PENDING|0|launch failed requeued held":   {State: lrms.Ended, Cause: lrms.Failed, Reason: "held"},
		"TIMEOUT|0|TimeLimit":                     {State: lrms.Ended, Cause: lrms.Evicted, Reason: "time limit"},
		"PREEMPTED|0|None":                        {State: lrms.Ended, Cause: lrms.Evicted, Reason: "preempted"},
	})
}

const sinfo = `g1|gpu|up|mixed|4/28/0/32|2000|500|0|gpu:a100:4(S:0-1),mps:400|gpu:a100:3(IDX:0,2-3),mps:0|2-00:00:00|1-4|ib|9
c1|main*|up|idle~|0/8/0/8|1000|0|0|(null)|gpu:0|30:00|1-infinite|(null)|N/A
c2|main*|up|idle*|0/8/0/8|1000|0|0|gpu:2|gpu:(null):0(IDX:N/A)|infinite|1|(null)|N/A
c3|closed|down|idle|0/8/0/8|1000|0|0|gpu:t4:1,gpu:l4:1|(null)|1:00:00|1|(null)|N/A
`

func TestNodes(t *testing.T) {
	batchtest.Nodes(t, parseNodes, sinfo,
		"main@c1 usable=true cores=8/8 memory=1000/1000 gpus=0/0 time=30m",
		"main@c2 usable=false cores=8/8 memory=1000/1000 gpus=2/2 time=0s",
		"gpu@g1 usable=true cores=28/32 memory=1500/2000 gpus=1/4a100 time=2d",
		"closed@c3 usable=false cores=8/8 memory=1000/1000 gpus=2/2 time=1h")
}

func FuzzNodes(f *testing.F) { batchtest.FuzzNodes(f, parseNodes, sinfo) }

func FuzzQueue(f *testing.F) {
	batchtest.FuzzQueue(f, func(text string) ([]batch.Entry, error) { return parseQueue(text, "w") },
		"CLUSTER: a\nw|7|ann|FAILED|768|None|forage: x\n")
}

func FuzzReply(f *testing.F) {
	f.Add("Submitted batch job 7 on cluster west\n")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := parseReply(text); err == nil && (id[0] < '0' || id[0] > '9') {
			t.Errorf("the ID is %q", id)
		}
	})
}
