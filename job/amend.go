package job

import (
	"cmp"
	"slices"
	"time"
)

// Resize gives tasks other needs. A field that is 0 leaves that need as it is.
type Resize struct {
	Cores  int           `cbor:"1,keyasint,omitempty" json:"cores,omitempty"`
	Memory int64         `cbor:"2,keyasint,omitempty" json:"memory_bytes,omitempty"`
	Disk   int64         `cbor:"3,keyasint,omitempty" json:"disk_bytes,omitempty"`
	Time   time.Duration `cbor:"4,keyasint,omitempty" json:"time_ns,omitempty"`
}

// Over returns the needs with the resize's fields in place of their own.
func (r Resize) Over(n Needs) Needs {
	n.Cores, n.Memory = cmp.Or(r.Cores, n.Cores), cmp.Or(r.Memory, n.Memory)
	n.Disk, n.Time = cmp.Or(r.Disk, n.Disk), cmp.Or(r.Time, n.Time)
	return n
}

// Amendment changes a job that has been submitted. It reaches the tasks that have yet to start. A field that is nil
// leaves that part of the job as it is.
type Amendment struct {
	Resize
	Name      *string   `json:"name,omitempty"`
	GPUs      *int      `json:"gpus,omitempty"`
	GPUType   *string   `json:"gpu_type,omitempty"`
	GPUMemory *int64    `json:"gpu_memory_bytes,omitempty"`
	MaxMemory *int64    `json:"max_memory_bytes,omitempty"`
	Priority  *int      `json:"priority,omitempty"`
	AtOnce    *int      `json:"at_once,omitempty"`
	Retries   *int      `json:"retries,omitempty"`
	Rank      *string   `json:"rank,omitempty"`
	Sites     *[]string `json:"sites,omitempty"`
	Route     *Route    `json:"route,omitempty"`
	BeginAt   *int64    `json:"begin_at_ms,omitempty"`
}

// Apply changes a spec.
func (a *Amendment) Apply(s *Spec) {
	s.Needs = a.Over(s.Needs)
	replace(&s.Name, a.Name)
	replace(&s.GPUs, a.GPUs)
	replace(&s.GPUType, a.GPUType)
	replace(&s.GPUMemory, a.GPUMemory)
	replace(&s.MaxMemory, a.MaxMemory)
	replace(&s.Priority, a.Priority)
	replace(&s.AtOnce, a.AtOnce)
	replace(&s.Retries, a.Retries)
	replace(&s.Rank, a.Rank)
	replace(&s.Sites, a.Sites)
	replace(&s.Route, a.Route)
	replace(&s.BeginAt, a.BeginAt)
}

func replace[T any](field, with *T) {
	if with != nil {
		*field = *with
	}
}

// Refresh replaces the files that a job took from its submitter with those files as they are now.
type Refresh struct {
	// Inputs take the place of all those that are Refreshable.
	Inputs []Input `json:"inputs"`
	// Linked takes the place of the Origin's.
	Linked []string `json:"linked,omitempty"`
	// CopiedAt is when the files were read, in Unix milliseconds.
	CopiedAt int64 `json:"copied_at_ms"`
}

// Refreshable reports whether an input came from files that its submitter can read again.
func (i Input) Refreshable() bool { return i.Part || i.Source != "" }

// Apply changes a spec, but nothing that it shares with a copy.
func (r *Refresh) Apply(s *Spec) {
	others := slices.DeleteFunc(slices.Clone(s.Inputs), Input.Refreshable)
	s.Inputs, s.RefreshedAt = slices.Concat(r.Inputs, others), r.CopiedAt
	if s.Origin != nil {
		origin := *s.Origin
		origin.Linked, s.Origin = r.Linked, &origin
	}
}
