package describe

import (
	"math"
	"time"

	"forage/api"
	"forage/internal/peer/store"
	"forage/job"
)

// Stats describes what a job's tasks have used. It leaves out the job itself.
func Stats(m *store.Measures, spec *job.Spec) api.Stats {
	spread := func(s store.Spread, perUnit float64) api.Spread {
		return api.Spread{Count: s.Count, Least: s.Least / perUnit, Mean: s.Mean / perUnit, Most: s.Most / perUnit}
	}
	return api.Stats{
		Asked: spec.Needs, RunSeconds: spread(m.Ran, 1000), CPUSeconds: spread(m.CPU, 1000), Cores: spread(m.Cores, 1),
		PeakMemory: spread(m.Memory, 1), PeakDisk: spread(m.Disk, 1),
		OverMemory: m.OverMemory, OverTime: m.OverTime, OverDisk: m.OverDisk, Suggested: suggest(m, spec),
	}
}

// suggest gives the most that any task has used, and a margin. A task that was ended for a limit has shown only that it needs
// more, so it counts double. Tasks that failed in other ways may not have got far, so they alone suggest nothing.
func suggest(m *store.Measures, spec *job.Spec) (r job.Resize) {
	const leastBytes, leastDiskBytes = 64 << 20, 256 << 20
	margin := func(usual float64, overLimit int) float64 {
		if overLimit > 0 {
			return 2
		}
		return usual
	}
	if m.Memory.Count > 0 && m.Succeeded+m.OverMemory > 0 {
		r.Memory = roundUpBytes(max(m.Memory.Most*margin(1.2, m.OverMemory), leastBytes))
	}
	if m.Disk.Count > 0 && m.Succeeded+m.OverDisk > 0 && (spec.Disk > 0 || m.Disk.Most > leastDiskBytes) {
		r.Disk = roundUpBytes(max(m.Disk.Most*margin(1.2, m.OverDisk), leastBytes))
	}
	// The other nodes of a task are not measured, and a task with checkpoints may have run in many attempts.
	if m.Cores.Count > 0 && m.Succeeded+m.OverTime > 0 && spec.Nodes == 1 {
		r.Cores = min(max(int(math.Ceil(m.Cores.Most-0.1)), spec.NTasks, 1), spec.Cores)
	}
	if m.Ran.Count > 0 && m.Succeeded+m.OverTime > 0 && spec.Checkpoint == nil {
		r.Time = roundUpTime(time.Duration(m.Ran.Most*margin(1.5, m.OverTime)) * time.Millisecond)
	}
	return r
}

// roundUpBytes gives a size that is short to write: a multiple of 64M, of 512M from 2G on, or of 1G from 8G on.
func roundUpBytes(bytes float64) int64 {
	step := float64(64 << 20)
	if bytes > 8<<30 {
		step = 1 << 30
	} else if bytes > 2<<30 {
		step = 512 << 20
	}
	return int64(math.Ceil(bytes/step) * step)
}

func roundUpTime(d time.Duration) time.Duration {
	step := time.Minute
	if d > 4*time.Hour {
		step = time.Hour
	} else if d > 20*time.Minute {
		step = 10 * time.Minute
	}
	return d.Truncate(step) + step
}
