package worker

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"forage/internal/peer/pool"
	"forage/job"
)

// demanding returns a task with many inputs, a standard input, two long logs with copies in files, and outputs.
func (s *site) demanding(text string) pool.Assignment {
	a := script("seq 10000; seq 10000 >&2; echo result >out; " + text)
	for i := range 10 {
		a.Task.Inputs = append(a.Task.Inputs, s.file(fmt.Sprint("in/", i), fmt.Sprint(a.Attempt.Job, i), 0o644))
	}
	a.Task.Stdin, a.Task.Stdout, a.Task.Stderr, a.Task.Outputs = "in/0", "stdout", "stderr", []string{"out"}
	return a
}

func TestAWorkerHoldsOnlyTheTasksThatItsDescriptorsAllow(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	s.opts.Command = append([]string{"/bin/sh", "-c", `ulimit -n 220; exec "$@"`, "sh"}, s.opts.Command...)
	s.open()
	most := int(s.maxTasks.Load())
	if most != 4 {
		t.Fatalf("the worker says that it can hold %d tasks", most)
	}
	var tasks []pool.Assignment
	for i := range 30 {
		a := foreign(t, s.demanding("cat"))
		a.Owner = fmt.Sprint("user", i) // so that each leaves a jail that is of no use to the next
		tasks = append(tasks, a)
	}
	for _, a := range tasks {
		s.pool.Start(s.worker, a)
	}
	// Each is released as it ends, since a worker keeps the logs until then.
	outcomes := make(chan job.Outcome)
	for _, a := range tasks {
		go func() { outcomes <- s.finish(a) }()
	}
	for range tasks {
		if o := receive(t, outcomes); !o.Succeeded() || len(o.Warnings) > 0 || s.output(o, "out") != "result\n" {
			t.Errorf("%s: %s %q", o.Cause, o.Reason, o.Warnings)
		}
	}
}

func TestATaskThatWaitsForDescriptorsCanBeStopped(t *testing.T) {
	t.Parallel()
	s := unopenedSite(t)
	s.opts.Command = append([]string{"/bin/sh", "-c", `ulimit -n 100; exec "$@"`, "sh"}, s.opts.Command...)
	s.open()
	first, second := script("echo; exec sleep 600"), command("true")
	s.begin(first)
	s.pool.Start(s.worker, second)
	s.pool.Stop(s.worker, second.Attempt)
	expect(t, s.finish(second), job.CauseRecalled, false, 0, "stopped")
	s.pool.Stop(s.worker, first.Attempt)
	s.finish(first)
	expectSuccess(t, s.run(command("true")), "")
}

func TestARunningTaskLeavesRoomForItsMountsAndLinkedFolders(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can list a worker's descriptors")
	}
	inAndOutOfJails(t, func(t *testing.T, s *site, foreign func(pool.Assignment) pool.Assignment) {
		const tasks, forMounts, forLinkedFolders = 8, 2, 12
		open := func() int { return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.footprint().PID)))) }
		var before int
		for i := range tasks + 1 { // the first makes the worker open what all of them share
			a := foreign(s.demanding("echo last >&2; exec sleep 600"))
			s.begin(a)
			eventually(t, "the task has written its logs", func() bool {
				data, _, _ := s.pool.ReadLog(t.Context(), a.Attempt, job.Stderr, 0, false)
				return strings.HasSuffix(string(data), "last\n")
			})
			if i == 0 {
				before = open()
			}
		}
		eventually(t, "the tasks take no more than their share", func() bool {
			return (open()-before)/tasks <= descriptorsPerTask-forMounts-forLinkedFolders
		})
	})
}
