package worker

import (
	"sync"
	"time"

	"forage/internal/task/proc"
	"forage/job"
)

// exactPeriod is the longest time between two exact measures of a task's memory.
const exactPeriod = 5 * time.Second

// gauge keeps the most that a task has been seen to use. Its polls run on several goroutines.
type gauge struct {
	mu   sync.Mutex
	most job.Measures
	// roughAtExact is the rough measure of memory at the last exact one, which was taken at exactAt.
	roughAtExact int64
	exactAt      time.Time
}

func (g *gauge) note(seen job.Measures) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.most = job.Measures{
		PeakMemory: max(g.most.PeakMemory, seen.PeakMemory), PeakDisk: max(g.most.PeakDisk, seen.PeakDisk),
		CPU: max(g.most.CPU, seen.CPU),
	}
}

// noteProcesses takes all that one listing of a task's processes shows. Their processor time is needed in case they are
// killed, since no parent then passes it on.
func (g *gauge) noteProcesses(processes []proc.Process) {
	var seen job.Measures
	for _, p := range processes {
		seen.PeakMemory, seen.CPU = max(seen.PeakMemory, p.Resident), seen.CPU+p.CPU
	}
	g.note(seen)
}

// wantsExact reports whether the slow, exact measure of memory could show a new peak. If so, the caller must take it.
func (g *gauge) wantsExact(rough int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if rough <= g.most.PeakMemory || rough <= g.roughAtExact/20*21 && time.Since(g.exactAt) < exactPeriod {
		return false
	}
	g.roughAtExact, g.exactAt = rough, time.Now()
	return true
}

// conclude adds the kernel's own count to what the polls have seen. That count catches a peak between two polls, and is all
// that there is for a task that has ended before the first.
func (g *gauge) conclude(use proc.Use) job.Measures {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.most.CPU = max(g.most.CPU, use.CPU)
	if use.Largest > use.Inherited || g.most.PeakMemory == 0 {
		g.most.PeakMemory = max(g.most.PeakMemory, use.Largest)
	}
	return g.most
}
