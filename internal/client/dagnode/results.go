package dagnode

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"forage/api"
	"forage/job"
)

// results is how a node's jobs have ended.
type results struct {
	// value is $RETURN.
	value   int
	summary string
	jobs    int
	removed int
	// values has the return value of each job, in order. It is filled only for a script that asks.
	values []int
	// wouldBeHeld says that a job has failed in a way for which HTCondor puts it on hold.
	wouldBeHeld bool
}

func (r *Runner) readResults(ctx context.Context) (*results, error) {
	whole, err := r.Client.Brief(ctx, r.note.Job, 0)
	if err != nil {
		return nil, err
	}
	found := &results{summary: fmt.Sprintf("job %s has ended as %s; `forage show %[1]s` has more", whole.ID, whole.State)}
	if whole.Reason != "" {
		found.summary = fmt.Sprintf("job %s has ended as %s: %s", whole.ID, whole.State, whole.Reason)
	}
	if r.Node.IsGraph { // DAGMan is itself one job, which exits with 1 if any of its nodes has failed
		found.jobs, found.value = 1, map[job.State]int{job.Failed: 1, job.Cancelled: removed}[whole.State]
		found.values = []int{found.value}
		return found, nil
	}
	parts := []api.Job{whole.Job}
	if whole.IsWorkflow {
		parts = parts[:0]
		for _, step := range whole.Steps {
			parts = append(parts, step.Job)
		}
	}
	for i := range parts {
		if err := r.addResults(ctx, found, &parts[i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// addResults adds those of one job or array.
func (r *Runner) addResults(ctx context.Context, found *results, j *api.Job) error {
	found.jobs, found.removed = found.jobs+j.Tasks.Total, found.removed+j.Tasks.Total-j.Tasks.Succeeded-j.Tasks.Failed
	if found.value == 0 && j.State != job.Succeeded {
		found.value = returnValue(j.ExitCode, j.Reason)
	}
	if j.Tasks.Failed > 0 && r.Node.Hold != nil {
		failures, err := r.Client.Failures(ctx, j.ID)
		if err != nil {
			return err
		}
		found.wouldBeHeld = found.wouldBeHeld || slices.ContainsFunc(failures.Groups, wouldBeHeld)
	}
	for filter := (api.TaskFilter{Limit: 1000}); r.wantsEachValue(); {
		page, err := r.Client.Tasks(ctx, j.ID, filter)
		if err != nil {
			return err
		}
		for _, task := range page.Tasks {
			value := removed
			if task.Attempt != nil && task.State != job.Cancelled {
				value = returnValue(task.Attempt.ExitCode, task.Attempt.Reason)
			}
			found.values = append(found.values, value)
		}
		filter.After = page.Next
		if page.Next == "" {
			break
		}
	}
	return nil
}

func (r *Runner) wantsEachValue() bool {
	asks := func(word string) bool { return strings.HasPrefix(strings.ToUpper(word), "$EXIT_CODE") }
	post, hold := r.Node.Post, r.Node.Hold
	return post != nil && slices.ContainsFunc(post.Words, asks) || hold != nil && slices.ContainsFunc(hold.Words, asks)
}

// wouldBeHeld reports whether tasks have passed a limit, or could not be started. Only then does an exit code come with a
// reason, other than a signal.
func wouldBeHeld(f api.Failure) bool {
	return f.Passed != "" || f.ExitCode != nil && (*f.ExitCode == 126 || *f.ExitCode == 127) && f.Reason != ""
}

// returnValue is DAGMan's for one job. A code above 128 is a signal only if the worker has given a reason.
func returnValue(exitCode *int, reason string) int {
	switch {
	case exitCode == nil:
		return removed
	case *exitCode > exitSignal && reason != "":
		return exitSignal - *exitCode
	}
	return *exitCode
}

// exitCodes returns the values of $EXIT_CODES, $EXIT_CODE_COUNTS and $EXIT_CODE_LIST.
func (found *results) exitCodes() (codes, counts, list string) {
	times := map[int]int{}
	var each, different, counted []string
	for _, value := range found.values {
		text := ""
		if value != removed {
			value = max(value, -1) // a job that a signal has ended has no exit code
			text, times[value] = strconv.Itoa(value), times[value]+1
		}
		each = append(each, text)
	}
	for _, value := range slices.Sorted(maps.Keys(times)) {
		different, counted = append(different, strconv.Itoa(value)), append(counted, fmt.Sprintf("%d:%d", value, times[value]))
	}
	return strings.Join(different, ","), strings.Join(counted, ","), strings.Join(each, ",")
}
