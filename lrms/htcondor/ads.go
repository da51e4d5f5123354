package htcondor

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"time"

	"forage/job"
	"forage/lrms"
	"forage/lrms/internal/batch"
)

// field is an attribute of a ClassAd. It stays zero if the attribute has another type, which happens when it is an
// expression.
type field[T bool | string] struct{ value T }

func (f *field[T]) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, &f.value)
	return nil
}

// number is a field that HTCondor may write as a whole or a real number.
type number struct{ value int64 }

func (n *number) UnmarshalJSON(data []byte) error {
	var value float64
	_ = json.Unmarshal(data, &value)
	n.value = int64(max(0, min(value, 1<<40)))
	return nil
}

// attributes lists what to ask for to fill an Ad.
func attributes[Ad jobAd | slotAd]() string {
	var names []string
	for f := range reflect.TypeFor[Ad]().Fields() {
		names = append(names, f.Tag.Get("json"))
	}
	return strings.Join(names, ",")
}

// parseAds reads a JSON list of ads. Empty output means no ads, since HTCondor then prints nothing.
func parseAds[Ad jobAd | slotAd](program, text string) ([]Ad, error) {
	var ads []Ad
	if strings.TrimSpace(text) != "" && json.Unmarshal([]byte(text), &ads) != nil {
		return nil, batch.Unreadable(program, text)
	}
	return ads, nil
}

type jobAd struct {
	Name        field[string] `json:"ForageWorker"`
	Owner       field[string] `json:"Owner"`
	Cluster     number        `json:"ClusterId"`
	Process     number        `json:"ProcId"`
	Status      number        `json:"JobStatus"`
	Starts      number        `json:"NumJobStarts"`
	Signalled   field[bool]   `json:"ExitBySignal"`
	Signal      number        `json:"ExitSignal"`
	Code        number        `json:"ExitCode"`
	Hold        field[string] `json:"HoldReason"`
	HoldCode    number        `json:"HoldReasonCode"`
	HoldSubcode number        `json:"HoldReasonSubCode"`
	Removal     field[string] `json:"RemoveReason"`
	Rejection   field[string] `json:"LastRejMatchReason"`
	Cores       number        `json:"CpusProvisioned"`
	GPUs        number        `json:"GPUsProvisioned"`
	Seconds     number        `json:"RemoteWallClockTime"` // 0 until it has ended
}

// The values of JobStatus.
const (
	idle = iota + 1
	running
	removed
	completed
	held
	transferring
	suspended
)

// The values of HoldReasonCode that need telling apart.
const (
	holdByPolicy        = 3
	holdSpoolingInput   = 16
	holdOutOfResources  = 34
	holdJobDuration     = 46
	holdExecuteDuration = 47
)

func (s *system) Query(ctx context.Context, prefix, _ string) ([]batch.Entry, error) {
	text, err := s.run.Output(ctx, "condor_q", "-allusers", "-json", "-attributes", attributes[jobAd](),
		"-constraint", fmt.Sprintf("substr(ForageWorker, 0, %d) =?= %q", len(prefix), prefix))
	if err != nil {
		return nil, err
	}
	return parseQueue(text)
}

func parseQueue(text string) ([]batch.Entry, error) {
	ads, err := parseAds[jobAd]("condor_q", text)
	entries := make([]batch.Entry, len(ads))
	for i, ad := range ads {
		entries[i] = batch.Entry{Worker: ad.interpret(), Name: ad.Name.value, Owner: ad.Owner.value, Parked: ad.Status.value != removed}
		entries[i].ID = fmt.Sprintf("%d.%d", ad.Cluster.value, ad.Process.value)
		entries[i].Cores, entries[i].GPUs = int(ad.Cores.value), int(ad.GPUs.value)
		entries[i].Ran = time.Duration(min(ad.Seconds.value, 1<<30)) * time.Second
	}
	return entries, err
}

func (ad *jobAd) interpret() lrms.Worker {
	w := lrms.Worker{State: lrms.Ended, Cause: lrms.Evicted}
	switch ad.Status.value {
	case idle:
		if ad.Starts.value == 0 {
			return lrms.Worker{State: lrms.Queued, Reason: strings.TrimSpace(ad.Rejection.value)}
		}
		w.Reason = "HTCondor preempted the worker, or lost its node"
	case running, transferring:
		return lrms.Worker{State: lrms.Running}
	case suspended:
		return lrms.Worker{State: lrms.Running, Reason: "HTCondor has suspended the worker"}
	case removed:
		w.Reason = "the worker was removed from HTCondor: " + ad.Removal.value
	case completed:
		w.Cause, w.Reason = lrms.Failed, batch.ExitReason(int(ad.Code.value))
		if ad.Signalled.value {
			w.Reason = fmt.Sprint("the worker was killed by signal ", ad.Signal.value)
		} else if ad.Code.value == 0 {
			w.Cause = lrms.Exited
		}
	case held:
		switch code := ad.HoldCode.value; {
		case code == holdSpoolingInput:
			return lrms.Worker{State: lrms.Queued, Starting: true, Reason: ad.Hold.value}
		case code == holdJobDuration, code == holdExecuteDuration, code == holdByPolicy && ad.HoldSubcode.value == timeLimitSubcode:
			w.Reason = "HTCondor ended the worker at its time limit"
		case code == holdOutOfResources:
			w.Cause, w.Reason = lrms.Failed, "HTCondor stopped the worker, whose tasks used too much; "+
				"ask for more with --memory or --disk: "+ad.Hold.value
		default:
			w.Cause, w.Reason = lrms.Failed, "HTCondor holds the worker: "+ad.Hold.value
			if ad.Starts.value == 0 {
				w.Refusal = lrms.RefusedRequest
			}
		}
	default:
		return lrms.Worker{State: lrms.Queued, Reason: fmt.Sprint("HTCondor reports the unknown state ", ad.Status.value)}
	}
	return w
}

type slotAd struct {
	Name          field[string] `json:"Name"`
	Machine       field[string] `json:"Machine"`
	State         field[string] `json:"State"`
	Partitionable field[bool]   `json:"PartitionableSlot"`
	Draining      field[bool]   `json:"Draining"`
	Offline       field[bool]   `json:"Offline"`
	Cores         number        `json:"Cpus"`
	Memory        number        `json:"Memory"`
	Disk          number        `json:"Disk"`
	GPUs          number        `json:"GPUs"`
	TotalCores    number        `json:"TotalSlotCpus"`
	TotalMemory   number        `json:"TotalSlotMemory"`
	TotalDisk     number        `json:"TotalSlotDisk"`
	TotalGPUs     number        `json:"TotalSlotGPUs"`
	GPUModel      field[string] `json:"GPUs_DeviceName"`
	GPUMemory     number        `json:"GPUs_GlobalMemoryMb"`
}

// Nodes gives each slot as a node, since a job cannot span two. A dynamic slot is part of another.
func (s *system) Nodes(ctx context.Context) ([]batch.Node, error) {
	arch := strings.Replace(strings.Replace(runtime.GOARCH, "amd64", "X86_64", 1), "arm64", "aarch64", 1)
	text, err := s.run.Output(ctx, "condor_status", "-json", "-attributes", attributes[slotAd](),
		"-constraint", fmt.Sprintf(`DynamicSlot =!= true && BackfillSlot =!= true && OpSys == "LINUX" && Arch == %q`, arch))
	if err != nil {
		return nil, err
	}
	return parseNodes(text)
}

func parseNodes(text string) ([]batch.Node, error) {
	ads, err := parseAds[slotAd]("condor_status", text)
	nodes := make([]batch.Node, len(ads))
	for i, ad := range ads {
		free := job.Resources{
			Cores: int(ad.Cores.value), Memory: ad.Memory.value << 20, Disk: ad.Disk.value << 10, GPUs: int(ad.GPUs.value),
		}
		n := batch.Node{Name: ad.Name.value, Total: free, GPUModel: ad.GPUModel.value, GPUMemory: ad.GPUMemory.value << 20}
		n.Host, n.WholeNodes = ad.Machine.value, !ad.Partitionable.value // a static slot goes whole to one job
		if ad.Partitionable.value {
			n.Total = job.Resources{
				Cores: int(ad.TotalCores.value), Memory: ad.TotalMemory.value << 20,
				Disk: ad.TotalDisk.value << 10, GPUs: int(ad.TotalGPUs.value),
			}
		}
		// A slot that drains keeps its count of cores, and one in the state Owner refuses jobs.
		switch ad.State.value {
		case "Unclaimed", "Backfill":
			n.Idle = free
			fallthrough
		case "Claimed", "Matched", "Preempting":
			n.Usable = !ad.Draining.value && !ad.Offline.value
		}
		nodes[i] = n
	}
	return nodes, err
}
