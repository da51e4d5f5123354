package draft

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"forage/job"
)

// Overrides is what the flags of a submit have set, kept for jobs that a step is to submit later.
type Overrides struct {
	Spec        job.Spec `json:"spec"`
	Image       string   `json:"image,omitempty"`
	HoldForSite bool     `json:"hold_for_site,omitempty"`
}

// TakeOverrides returns the settings of a step whose reader has set none, so that they must be from flags. The step keeps
// those that say where it may run, and its limits on time and memory. It needs no more than one core.
func TakeOverrides(j *Job) (Overrides, error) {
	if j.Folder != j.SentFolder || len(j.Sends) > 1 || len(j.Inputs)+len(j.Outputs)+len(j.Programs)+len(j.Targets) > 0 {
		return Overrides{}, errors.New("--to, --input, --output, --data, --from and --program cannot be added to this DAG")
	}
	if j.Together {
		return Overrides{}, errors.New("--together cannot be added to this DAG")
	}
	isSecret := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(j.Secrets, name)
	}
	o := Overrides{Image: j.Container.Text, HoldForSite: j.HoldForSite}
	o.Spec = job.Spec{
		Env:   slices.DeleteFunc(slices.Clone(j.Env), isSecret),
		Needs: j.Needs, NTasks: j.NTasks, GPUChoice: j.GPUChoice, MaxMemory: j.MaxMemory, WholeNode: j.WholeNode,
		Require: j.Require, Rank: j.Rank, Sites: j.Sites, Route: j.Route, Priority: j.Priority, InPlace: j.InPlace,
		NoRerun: j.NoRerun, AtOnce: j.AtOnce, Checkpoint: j.Checkpoint, OutputBytes: j.OutputBytes, AllowData: j.AllowData,
		Reservation: j.Reservation,
		Launch:      job.Launch{Secrets: j.Secrets, Reach: j.Reach},
	}
	j.Needs = job.Needs{Resources: job.Resources{Memory: j.Memory}, Time: j.Time}
	j.NTasks, j.GPUChoice, j.WholeNode, j.Require, j.Rank = 0, job.GPUChoice{}, false, "", ""
	// Outputs that stayed at a lender would be missing from the folder, where later nodes look for them.
	j.Container, j.Checkpoint, j.OutputBytes, j.LeaveOver = Mention{}, nil, 0, 0
	return o, nil
}

// Apply changes a job as the flags would have.
func (o *Overrides) Apply(j *Job) {
	s := &o.Spec
	j.Needs = job.Resize{Cores: s.Cores, Memory: s.Memory, Disk: s.Disk, Time: s.Time}.Over(j.Needs)
	j.Nodes, j.GPUs, j.NTasks = cmp.Or(s.Nodes, j.Nodes), cmp.Or(s.GPUs, j.GPUs), cmp.Or(s.NTasks, j.NTasks)
	j.GPUChoice, j.MaxMemory = cmp.Or(s.GPUChoice, j.GPUChoice), cmp.Or(s.MaxMemory, j.MaxMemory)
	j.Require, j.Rank, j.Route = cmp.Or(s.Require, j.Require), cmp.Or(s.Rank, j.Rank), cmp.Or(s.Route, j.Route)
	j.Priority, j.AtOnce, j.OutputBytes = cmp.Or(s.Priority, j.Priority), cmp.Or(s.AtOnce, j.AtOnce), s.OutputBytes
	j.InPlace, j.NoRerun, j.WholeNode = j.InPlace || s.InPlace, j.NoRerun || s.NoRerun, j.WholeNode || s.WholeNode
	j.Sites, j.AllowData, j.Reach, j.HoldForSite = s.Sites, s.AllowData, s.Reach, o.HoldForSite
	j.Env, j.Secrets = slices.Concat(j.Env, s.Env), slices.Concat(j.Secrets, s.Secrets)
	j.Checkpoint, j.Reservation = cmp.Or(s.Checkpoint, j.Checkpoint), s.Reservation
	if o.Image != "" {
		j.Container = Mention{Text: o.Image}
	}
}
