package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// times are how long several runs took, in ascending order.
type times []time.Duration

// repeat times n calls of a function.
func repeat(n int, do func() error) (times, error) {
	took := make(times, n)
	for i := range took {
		began := time.Now()
		if err := do(); err != nil {
			return nil, err
		}
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return took, nil
}

// percentile returns the p-th percentile in milliseconds.
func (t times) percentile(p int) float64 { return t[(len(t)*p+99)/100-1].Seconds() * 1000 }

func (t times) median() float64 { return t.percentile(50) }

// perSecond is the rate at which the median run did so many things.
func (t times) perSecond(things int) float64 { return float64(things) * 1000 / t.median() }

func execute(command *exec.Cmd) error {
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command, err, said)
	}
	return nil
}

// mebibytes reads a field of /proc/PID/status, such as VmRSS.
func mebibytes(pid int, field string) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024, err
}

// processorTime is what a process's threads have used, by the scheduler's exact count.
func processorTime(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		text, _ := os.ReadFile(thread) // The thread may have ended.
		first, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.ParseInt(first, 10, 64)
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		return 0, fmt.Errorf("the kernel gives no processor time for process %d", pid)
	}
	return total, nil
}
