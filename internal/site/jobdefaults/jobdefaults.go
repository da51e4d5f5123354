// Package jobdefaults fills in what a job leaves out.
//
// The peer does that with the values in its config. The commands that read job files do it with the built-in
// values, to foresee what a site will do. This package lets both share the rule, with no need of a config.
package jobdefaults

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"forage/job"
)

// Defaults are the values that an admin can change.
type Defaults struct {
	Time          time.Duration
	MemoryPerCore int64
}

// BuiltIn returns the defaults of a site whose admin has changed nothing.
func BuiltIn() Defaults { return Defaults{Time: 12 * time.Hour, MemoryPerCore: 1 << 30} }

// Fill gives a spec the defaults for what it leaves out.
func (d Defaults) Fill(spec *job.Spec) {
	if spec.Nodes == 0 {
		spec.Nodes = 1
	}
	if spec.Cores == 0 {
		spec.Cores = max((spec.NTasks+spec.Nodes-1)/spec.Nodes, 1)
	}
	if spec.Time == 0 {
		spec.Time = d.Time
	}
	if spec.Memory == 0 {
		spec.Memory = d.MemoryPerCore * int64(spec.Cores)
	}
	if c := spec.Checkpoint; c != nil {
		c.Every, c.Grace = cmp.Or(c.Every, 10*time.Minute), cmp.Or(c.Grace, 30*time.Second)
		c.Signal = strings.TrimPrefix(strings.ToUpper(cmp.Or(c.Signal, "TERM")), "SIG")
	}
	if spec.Name == "" && len(spec.Command) > 0 {
		spec.Name = filepath.Base(spec.Command[0])
	}
}
