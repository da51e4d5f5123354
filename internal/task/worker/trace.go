package worker

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
)

const (
	// tracePeriod spaces the reports of a task that keeps starting processes.
	tracePeriod = 10 * time.Second
	// A script is looked for among the first scriptWords of a command, and is hashed if it has at most maxScriptBytes.
	scriptWords, maxScriptBytes = 8, 16 << 20
)

// tracer collects what the site's audit log needs to know of an attempt. Its polls run on several goroutines.
type tracer struct {
	mu     sync.Mutex
	seen   map[int]bool
	unsent workerwire.Trace
	sentAt time.Time
}

// hashScript notes the first word of the command that names one of the task's files. It is called before the task can
// change that file.
func (a *attempt) hashScript() error {
	if !a.Audited || len(a.Task.Inputs) == 0 {
		return nil
	}
	// A task whose directory is gone fails later, for a better reason than this would give.
	_ = a.inRoot(func(root *os.Root) error {
		for _, word := range a.Task.Command[:min(len(a.Task.Command), scriptWords)] {
			name, isAbsolute := strings.CutPrefix(word, a.seen.work+"/")
			if !isAbsolute {
				name = filepath.Join(a.Task.WorkDir, word)
			}
			if sum := hashOf(root, name); sum != "" {
				a.tracer.unsent.Script, a.tracer.unsent.SHA256 = name, sum
				break
			}
		}
		return nil
	})
	return nil
}

// hashOf returns "" unless the name is that of a regular file which is small enough.
func hashOf(root *os.Root, name string) string {
	file, info, err := openRegular(root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	if info.Size() > maxScriptBytes {
		return ""
	} else if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// traceProcesses notes the processes that are new, and tells the peer of the first at once.
func (a *attempt) traceProcesses(processes []proc.Process) {
	if !a.Audited {
		return
	}
	t := &a.tracer
	t.mu.Lock()
	if t.seen == nil {
		t.seen = map[int]bool{}
	}
	for _, p := range processes {
		if !t.seen[p.PID] && len(t.seen) < workerwire.MaxTracedProcesses {
			t.seen[p.PID], t.unsent.PIDs = true, append(t.unsent.PIDs, p.PID)
		}
	}
	isDue := len(t.unsent.PIDs) > 0 && (len(t.unsent.PIDs) == len(t.seen) || time.Since(t.sentAt) >= tracePeriod)
	t.mu.Unlock()
	if isDue {
		a.worker.mu.Lock()
		defer a.worker.mu.Unlock()
		a.sendTrace()
	}
}

// sendTrace keeps the trace for later while the peer is away. The caller must hold the worker's mu.
func (a *attempt) sendTrace() {
	t := &a.tracer
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.worker.link != nil && cmp.Or(len(t.unsent.PIDs), len(t.unsent.SHA256)) > 0 {
		a.worker.link.send(workerwire.Report{Attempt: a.Attempt, Trace: new(t.unsent)})
		t.unsent, t.sentAt = workerwire.Trace{}, time.Now()
	}
}

// batchJobID is the batch system's name for the job that this process is in, or "".
func batchJobID() string {
	jobAd, _ := os.ReadFile(os.Getenv("_CONDOR_JOB_AD"))
	if cluster := adValue(jobAd, "ClusterId"); cluster != "" {
		return cluster + "." + adValue(jobAd, "ProcId")
	}
	return cmp.Or(os.Getenv("SLURM_JOB_ID"), os.Getenv("PBS_JOBID"), os.Getenv("LSB_JOBID"), os.Getenv("JOB_ID"))
}
