package htcondor

import (
	"testing"

	"forage/lrms"
	"forage/lrms/internal/batch"
	"forage/lrms/internal/batchtest"
)

func TestEveryStateIsMapped(t *testing.T) {
	parse := func(key string) ([]batch.Entry, error) { return parseQueue(`[{"JobStatus":` + key + `}]`) }
	batchtest.States(t, parse, map[string]batchtest.Meaning{
		`1`:                                    {State: lrms.Queued},
		`9`:                                    {State: lrms.Queued, Reason: "unknown state 9"},
		`"/Expr(x)/"`:                          {State: lrms.Queued, Reason: "unknown"},
		`6`:                                    {State: lrms.Running},
		`7`:                                    {State: lrms.Running, Reason: "suspended"},
		`4,"ExitCode":0`:                       {State: lrms.Ended, Cause: lrms.Exited},
		`1,"NumJobStarts":1`:                   {State: lrms.Ended, Cause: lrms.Evicted, Reason: "preempted"},
		`3,"RemoveReason":"by policy"`:         {State: lrms.Ended, Cause: lrms.Evicted, Reason: "by policy"},
		`5,"HoldReasonCode":47`:                {State: lrms.Ended, Cause: lrms.Evicted, Reason: "time limit"},
		`4,"ExitBySignal":true,"ExitSignal":9`: {State: lrms.Ended, Cause: lrms.Failed, Reason: "signal 9"},
		`5,"HoldReasonCode":34,"HoldReason":"over its memory"`: {State: lrms.Ended, Cause: lrms.Failed, Reason: "over its memory"},
	})
}

const slots = `[
{"Name":"a","State":"Unclaimed","PartitionableSlot":true,"Cpus":3,"TotalSlotCpus":8.0,
	"Memory":100,"TotalSlotMemory":900,"GPUs":1,"TotalSlotGPUs":2,"GPUs_DeviceName":"T4"},
{"Name":"b","State":"Drained","Draining":true,"PartitionableSlot":true,"Cpus":7,"TotalSlotCpus":8,
	"Memory":900,"TotalSlotMemory":900},
{"Name":"c","State":"Claimed","Cpus":1,"Memory":100},
{"Name":"d","State":"Owner","Cpus":1,"Memory":100}]`

func TestNodes(t *testing.T) {
	batchtest.Nodes(t, parseNodes, slots,
		"@a usable=true cores=3/8 memory=100/900 gpus=1/2T4 time=0s",
		"@b usable=false cores=0/8 memory=0/900 gpus=0/0 time=0s",
		"@c usable=true cores=0/1 memory=0/100 gpus=0/0 time=0s",
		"@d usable=false cores=0/1 memory=0/100 gpus=0/0 time=0s")
}

func FuzzNodes(f *testing.F) { batchtest.FuzzNodes(f, parseNodes, slots) }

func FuzzQueue(f *testing.F) {
	batchtest.FuzzQueue(f, parseQueue, `[{"ForageWorker":"w","ClusterId":1,"ProcId":0,"JobStatus":4,"ExitCode":3}]`)
}
