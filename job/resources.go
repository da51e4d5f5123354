package job

import "time"

// Resources is an amount of one node. Memory and Disk are bytes.
type Resources struct {
	Cores  int   `cbor:"1,keyasint,omitempty" json:"cores"`
	Memory int64 `cbor:"2,keyasint,omitempty" json:"memory_bytes"`
	Disk   int64 `cbor:"3,keyasint,omitempty" json:"disk_bytes"`
	GPUs   int   `cbor:"4,keyasint,omitempty" json:"gpus"`
}

// Plus returns r + o.
func (r Resources) Plus(o Resources) Resources {
	return Resources{r.Cores + o.Cores, r.Memory + o.Memory, r.Disk + o.Disk, r.GPUs + o.GPUs}
}

// Minus returns r - o.
func (r Resources) Minus(o Resources) Resources { return r.Plus(o.Times(-1)) }

// Times returns n times r.
func (r Resources) Times(n int) Resources {
	return Resources{r.Cores * n, r.Memory * int64(n), r.Disk * int64(n), r.GPUs * n}
}

// Covers reports whether need fits in r.
func (r Resources) Covers(need Resources) bool {
	return r.Cores >= need.Cores && r.Memory >= need.Memory && r.Disk >= need.Disk && r.GPUs >= need.GPUs
}

// Slots returns how many times need fits in r. The need must have at least one core.
func (r Resources) Slots(need Resources) int {
	if !r.Covers(need) {
		return 0
	}
	n := r.Cores / need.Cores
	if need.Memory > 0 {
		n = min(n, int(r.Memory/need.Memory))
	}
	if need.Disk > 0 {
		n = min(n, int(r.Disk/need.Disk))
	}
	if need.GPUs > 0 {
		n = min(n, r.GPUs/need.GPUs)
	}
	return n
}

// Needs is what one task asks for: Resources on each of Nodes nodes, for at most Time.
type Needs struct {
	Resources `cbor:"1,keyasint"`
	Nodes     int           `cbor:"2,keyasint" json:"nodes"`
	Time      time.Duration `cbor:"3,keyasint" json:"time_ns"`
}

// TotalCores counts the cores on all nodes.
func (n Needs) TotalCores() int { return n.Cores * n.Nodes }

// Within reports whether a slot made for limit can run a task that needs n.
func (n Needs) Within(limit Needs) bool {
	return limit.Covers(n.Resources) && n.Nodes <= limit.Nodes && n.Time <= limit.Time
}
