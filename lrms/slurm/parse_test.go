package slurm

import (
	"strings"
	"testing"
	"time"

	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
	"forage/lrms/internal/batchtest"
)

func TestOnlyStatusZeroIsSuccessAndNoUnknownStateIsFinal(t *testing.T) {
	parse := func(key string) ([]batch.Entry, error) {
		state, reason := key[:strings.LastIndex(key, "|")], key[strings.LastIndex(key, "|"):]
		return parseQueue("w|7|ann|"+state+"|1|0:00|cpu=1"+reason+"|(null)", "w")
	}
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
		"FAILED|127:0|NonZeroExitCode":            {State: lrms.Ended, Cause: lrms.Failed, Reason: "cannot run the worker's program"},
		"FAILED|0:9|RaisedSignal":                 {State: lrms.Ended, Cause: lrms.Failed, Reason: "signal 9"},
		"PENDING|0:0|QOSMaxJobsPerUserLimit":      {State: lrms.Queued, Reason: "QOSMaxJobs"},
		"TIMEOUT|0|TimeLimit":                     {State: lrms.Ended, Cause: lrms.Evicted, Reason: "time limit"},
		"PREEMPTED|0|None":                        {State: lrms.Ended, Cause: lrms.Evicted, Reason: "preempted"},
	})
}

const sinfo = `g1|gpu|up|mixed|4/28/0/32|2000|500|0|gpu:a100:4(S:0-1),mps:400|gpu:a100:3(IDX:0,2-3),mps:0|2-00:00:00|1-4|ib|9|NO
c1|main*|up|idle~|0/8/0/8|1000|0|0|(null)|gpu:0|30:00|1-infinite|(null)|N/A|NO
c2|main*|up|idle*|0/8/0/8|1000|0|0|gpu:2|gpu:(null):0(IDX:N/A)|infinite|1|(null)|N/A|NO
c3|closed|down|idle|0/8/0/8|1000|0|0|gpu:t4:1,gpu:l4:1|(null)|1:00:00|2-1K|(null)|N/A|EXCLUSIVE
`

func TestNodes(t *testing.T) {
	batchtest.Nodes(t, parseNodes, sinfo,
		"gpu@g1 usable=true cores=28/32 memory=1500/2000 gpus=1/4a100 time=2d",
		"main@c1 usable=true cores=8/8 memory=1000/1000 gpus=0/0 time=30m",
		"main@c2 usable=false cores=8/8 memory=1000/1000 gpus=2/2 time=0s",
		"closed@c3 usable=false cores=8/8 memory=1000/1000 gpus=2/2 time=1h")
}

func TestWhatNeverPassesIsARefusal(t *testing.T) {
	for reason, want := range map[string]lrms.Refusal{
		"Priority": 0, "QOSGrpCpuLimit": 0, "ReqNodeNotAvail, Reserved for maintenance": 0,
		"MaxMemPerLimit": lrms.RefusedRequest, "QOSMinGRES": lrms.RefusedRequest, "AssocMaxCpuPerNode": lrms.RefusedRequest,
		"InvalidAccount": lrms.RefusedRoute,
		"Job's QOS not permitted to use this partition (gpu allows high not normal)":     lrms.RefusedRoute,
		"uid_1000_not_in_group_permitted_to_use_this_partition_(gpu)._groups_allowed:_x": lrms.RefusedRoute,
	} {
		if w, _ := interpret("PENDING", 0, reason); w.Refusal != want {
			t.Errorf("%s gave %+v", reason, w)
		}
	}
}

func TestAnAllocationIsReadOnceAJobHasRun(t *testing.T) {
	entries, err := parseQueue("w|7|ann|COMPLETED|0:0|34|1-00:00:05|cpu=34,gres/gpu=2,gres/gpu:a100=2|None|\n"+
		"w|8|ann|PENDING|0:0|1|0:00|cpu=1|Priority|", "w")
	if e := entries[0]; err != nil || e.Cores != 34 || e.GPUs != 2 || e.Ran != 24*time.Hour+5*time.Second || entries[1].Cores != 0 {
		t.Errorf("%+v, %v", entries, err)
	}
}

func TestRulesGiveWhatSinfoLeavesOut(t *testing.T) {
	nodes, _ := parseNodes(sinfo)
	r := rules{
		config: parseConfig("SelectTypeParameters = CR_CORE_MEMORY,CR_ONE_TASK_PER_CORE\nMaxMemPerCPU = 100\n"),
		partitions: parseRecords("PartitionName=gpu QoS=day MaxMemPerNode=1500 Hidden=YES PreemptMode=REQUEUE\n"+
			"PartitionName=main QoS=N/A SelectTypeParameters=CR_SOCKET MaxMemPerNode=UNLIMITED", "PartitionName"),
		nodes: parseRecords("NodeName=g1 Arch=aarch64 CoresPerSocket=8 CPUEfctv=30 Sockets=2 MemSpecLimit=200 Reason=Arch=x86_64\n"+
			"NodeName=c1 Sockets=2", "NodeName"),
		qosTimes: parseQOSTimes("normal|\nday|1-00:00:00\n"),
	}
	for i := range nodes {
		r.apply(&nodes[i])
	}
	g1, c1, c3 := nodes[0], nodes[1], nodes[3]
	if g1.Terms != (job.Terms{MaxTime: 24 * time.Hour, MinNodes: 1, MaxNodes: 4, MaxMemory: 1500 << 20, CoreStep: 2}) ||
		g1.Arch != "arm64" || g1.Total.Cores != 30 || g1.Total.Memory != 1800<<20 || !g1.Hidden || !g1.Preemptible {
		t.Errorf("%+v", g1)
	}
	if c1.CoreStep != 4 || c1.MemoryPerCore != 100<<20 || !c1.Default ||
		!c3.WholeNodes || c3.MaxNodes != 1024 || len(c3.GPUTypes) != 2 {
		t.Errorf("%+v\n%+v", c1, c3)
	}
}

const reservations = `ReservationName=later StartTime=1600 Nodes=c[1-2]
ReservationName=sooner StartTime=1300 Nodes=c2
ReservationName=begun StartTime=900 Nodes=c3
ReservationName=ours StartTime=1100 Nodes=c1
`

func TestAGapEndsAtTheNextReservationOfOthers(t *testing.T) {
	gaps := parseGaps(reservations, "ours", time.Unix(1000, 0))
	if len(gaps) != 2 || gaps["c1"] != 10*time.Minute || gaps["c2"] != 5*time.Minute {
		t.Error(gaps)
	}
}

func FuzzRules(f *testing.F) {
	f.Add(reservations + "NodeName=g1 PartitionName=gpu Sockets=0 MemSpecLimit=9999999\nday|1-0")
	f.Fuzz(func(t *testing.T, text string) {
		r := rules{
			parseConfig(text), parseRecords(text, "PartitionName"), parseRecords(text, "NodeName"), parseQOSTimes(text), time.Time{},
		}
		nodes, _ := parseNodes(sinfo)
		r.apply(&nodes[0])
		if n := nodes[0]; !n.Total.Covers(job.Resources{}) || n.MaxTime < 0 || n.CoreStep < 0 ||
			parseGaps(text, "", time.Now())["c1"] < 0 {
			t.Errorf("%+v", n)
		}
	})
}

func FuzzNodes(f *testing.F) { batchtest.FuzzNodes(f, parseNodes, sinfo) }

func FuzzQueue(f *testing.F) {
	batchtest.FuzzQueue(f, func(text string) ([]batch.Entry, error) { return parseQueue(text, "w") },
		"CLUSTER: a\nw|7|ann|FAILED|768|2|1:05|cpu=2|None|forage: x\n")
}

func FuzzReply(f *testing.F) {
	f.Add("Submitted batch job 7 on cluster west\n")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := parseReply(text); err == nil && (id[0] < '0' || id[0] > '9') {
			t.Errorf("the ID is %q", id)
		}
	})
}
