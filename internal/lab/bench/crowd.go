package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"forage/internal/clock"
	"forage/internal/site/sitedir"
	"forage/internal/task/proc"
	"forage/internal/task/worker"
)

// crowd measures one real worker that has a great many sleeping guests.
func (r *run) crowd(ctx context.Context) error {
	wanted := r.scaled(2000)
	tasks := min(wanted, worker.MaxTasks())
	if tasks < wanted {
		r.Skipped = append(r.Skipped, fmt.Sprintf("the worker gets %d tasks and not %d, since it may open only %d files; %s",
			tasks, wanted, proc.OpenFileLimit(), proc.RaiseOpenFiles))
	}
	return r.with(ctx, sites(0, 1, tasks), func(f federation) error {
		if err := f.command(ctx, "submit", "--array", fmt.Sprint("1-", tasks), "--", "sleep", "3600")(); err != nil {
			return err
		}
		pid, err := f.awaitSleepers(ctx, tasks)
		if err != nil {
			return err
		}
		return r.measureWorker(ctx, pid, tasks, tasks == wanted)
	})
}

// awaitSleepers returns the PID of the lender's worker, once so many tasks sleep below that.
func (f federation) awaitSleepers(ctx context.Context, tasks int) (pid int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Minute, errors.New("the tasks have not all started"))
	defer cancel()
	for {
		began := time.Now()
		states, _ := filepath.Glob(filepath.Join(sitedir.Dir(f.Sites[1].Dir).Workers(), "w-*"))
		for _, state := range states {
			if footprint, found, _ := proc.LoadFootprint(state); found && len(below(footprint.PID, "sleep")) == tasks {
				return footprint.PID, nil
			}
		}
		// Counting must not take the processors that the starts need.
		if !clock.Sleep(ctx, 100*time.Millisecond+10*time.Since(began)) {
			return 0, context.Cause(ctx)
		}
	}
}

// below returns the processes below one that have a name.
func below(pid int, name string) []proc.Process {
	return slices.DeleteFunc(proc.Descendants(pid), func(p proc.Process) bool { return p.Arguments()[0] != name })
}

func (r *run) measureWorker(ctx context.Context, pid, tasks int, hasAim bool) error {
	watch := 20 * time.Second / time.Duration(r.Shrink)
	before, beforeErr := processorTime(pid)
	clock.Sleep(ctx, watch)
	after, afterErr := processorTime(pid)
	memory, memoryErr := mebibytes(pid, "VmHWM")
	title := fmt.Sprintf("a worker with %d sleeping guests: ", tasks)
	peak := Figure{Name: "crowd_memory", Measure: title + "its peak memory", Value: memory, Unit: "MiB"}
	if hasAim {
		peak.AtMost = 150
	}
	r.add(peak)
	if open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)); err == nil {
		r.add(Figure{
			Name: "crowd_descriptors", Measure: title + "its descriptors", Value: float64(len(open)) / float64(tasks), Unit: "a task",
		})
	} else {
		r.Skipped = append(r.Skipped, "the worker's descriptors are not counted, since only root may list them")
	}
	r.add(Figure{
		Name: "crowd_load", Measure: title + "its share of a core", Value: 100 * float64(after-before) / float64(watch), Unit: "%",
	})
	var ofWardens int64
	for _, warden := range below(pid, "forage-warden") {
		ofWardens += warden.Memory().Private
	}
	if ofWardens > 0 {
		r.add(Figure{
			Name: "crowd_wardens", Measure: title + "the memory of their jails' wardens", Value: float64(ofWardens >> 20), Unit: "MiB",
		})
	}
	return cmp.Or(ctx.Err(), beforeErr, afterErr, memoryErr)
}
