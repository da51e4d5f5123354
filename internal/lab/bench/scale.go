package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"forage/internal/clock"
	"forage/job"
)

// backlog measures commands, a restart and memory while a great many jobs wait. They wait because the only lender
// has one core, which the first job occupies.
func (r *run) backlog(ctx context.Context) error {
	jobs, tasks := r.scaled(100_000), r.scaled(1_000_000)
	return r.with(ctx, sites(0, 1, 1), func(f federation) error {
		ids, err := f.submit(ctx, jobs+1, "sleep", "3600")
		if err != nil {
			return err
		}
		title := fmt.Sprintf("%d waiting jobs and arrays of %d: ", jobs, tasks)
		if err := r.timeCommands(ctx, f, "backlog_", title, []timedCommand{
			{"submit_array", "`submit` of such an array", []string{"submit", "--array", fmt.Sprint("1-", tasks), "--", "true"}},
			{"show_array", "`show` of it", []string{"show", "last"}},
			{"submit", "`submit`", []string{"submit", "--", "true"}},
			{"show", "`show`", []string{"show", string(ids[jobs/2])}},
			{"jobs", "a page of `jobs`", []string{"jobs", "--state", "waiting", "--before", string(ids[jobs/2])}},
		}); err != nil {
			return err
		}
		before, err := mebibytes(f.home().PID, "VmHWM")
		if err != nil {
			return err
		}
		restart, err := repeat(1, func() error { return f.restartWithBacklog(ctx, ids[jobs]) })
		if err != nil {
			return err
		}
		after, err := mebibytes(f.home().PID, "VmHWM")
		r.add(Figure{Name: "backlog_restart", Measure: title + "restart", Value: restart[0].Seconds(), Unit: "s", AtMost: 5})
		r.add(Figure{
			Name: "backlog_memory", Measure: title + "the peer's peak memory",
			Value: max(before, after), Unit: "MiB", AtMost: 300,
		})
		return err
	})
}

// timedCommand is a command that must answer within 100 ms, however much the site has to do.
type timedCommand struct {
	name, measure string
	args          []string
}

func (r *run) timeCommands(ctx context.Context, f federation, prefix, title string, commands []timedCommand) error {
	for _, c := range commands {
		took, err := repeat(5, f.command(ctx, c.args...))
		if err != nil {
			return err
		}
		r.add(Figure{Name: prefix + c.name, Measure: title + c.measure, Value: took.median(), Unit: "ms", AtMost: 100})
	}
	return nil
}

func (f federation) restartWithBacklog(ctx context.Context, waiting job.ID) error {
	if err := f.restartHome(ctx, nil); err != nil {
		return err
	}
	why, err := f.home().Client.Why(ctx, waiting)
	if err == nil && len(why.Sites) == 0 {
		return fmt.Errorf("job %s no longer waits after the restart", waiting)
	}
	return err
}

// idle measures the memory and processor time of peers that have nothing to do.
func (r *run) idle(ctx context.Context) error {
	count, watch := max(r.scaled(16), 2), 30*time.Second/time.Duration(r.Shrink)
	return r.with(ctx, sites(1, count-1, 1), func(f federation) error {
		if err := f.runJobs(ctx, 2*count, "true"); err != nil {
			return err
		}
		clock.Sleep(ctx, watch) // The peers get time to finish cleaning up after the jobs.
		before, beforeErr := f.processorTime()
		clock.Sleep(ctx, watch)
		err := ctx.Err()
		after, afterErr := f.processorTime()
		var resident, own float64
		for _, site := range f.Sites {
			all, allErr := mebibytes(site.PID, "VmRSS")
			anonymous, anonymousErr := mebibytes(site.PID, "RssAnon")
			resident, own, err = max(resident, all), max(own, anonymous), cmp.Or(err, allErr, anonymousErr)
		}
		title := fmt.Sprintf("idle peer among %d: ", count)
		r.add(Figure{Name: "idle_memory", Measure: title + "resident, the largest", Value: resident, Unit: "MiB", AtMost: 50})
		r.add(Figure{Name: "idle_own_memory", Measure: title + "of that, not pages of files", Value: own, Unit: "MiB"})
		r.add(Figure{
			Name: "idle_load", Measure: title + "share of a core, the mean",
			Value: 100 * float64(after-before) / float64(watch) / float64(count), Unit: "%", AtMost: 0.5,
		})
		return cmp.Or(err, beforeErr, afterErr)
	})
}
