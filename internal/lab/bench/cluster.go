package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/site/config"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/internal/task/workerwire"
	"forage/job"
)

// cluster is a site whose workers are stand-ins, since a machine has no room for that many processes.
type cluster struct {
	federation
	workers []*standIn
	tally   standInTally
}

// cluster measures a peer that is both the home and the lender of a great many running jobs.
func (r *run) cluster(ctx context.Context) error {
	const coresEach = 100
	workers := r.scaled(200)
	return r.with(ctx, sites(0, 0, 0), func(f federation) error {
		c := &cluster{federation: f}
		if err := c.addWorkers(ctx, workers, coresEach); err != nil {
			return err
		}
		var linked sync.WaitGroup
		defer linked.Wait()
		linking, hangUp := context.WithCancel(ctx)
		defer hangUp()
		for _, w := range c.workers {
			linked.Go(func() { w.stayLinked(linking) })
		}
		return r.measureCluster(ctx, c, workers*coresEach)
	})
}

func (c *cluster) addWorkers(ctx context.Context, count, cores int) error {
	if err := c.restartHome(ctx, c.listenForWorkers); err != nil {
		return err
	}
	text, _, err := setup.FleetToken(c.home().Dir, "nodes", setup.Enrolment{Uses: count})
	if err != nil {
		return err
	}
	token, err := workerwire.ParseMachineToken(text)
	for i := range count {
		c.workers = append(c.workers, newStandIn(token, fmt.Sprint("node", i), cores, &c.tally))
	}
	return err
}

func (c *cluster) listenForWorkers() error {
	path := sitedir.Dir(c.home().Dir).Config()
	settings, err := config.Load(path)
	if err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	settings.Workers.Listen = free.Addr().String()
	text, err := settings.Render()
	return errors.Join(err, free.Close(), os.WriteFile(path, text, 0o644))
}

func (r *run) measureCluster(ctx context.Context, c *cluster, jobs int) error {
	title := fmt.Sprintf("%d running jobs on %d stand-in workers: ", jobs, len(c.workers))
	if err := awaitCount(ctx, "workers have connected", &c.tally.links, len(c.workers)); err != nil {
		return err
	}
	var ids []job.ID
	filling, err := repeat(1, func() (err error) {
		ids, err = c.submit(ctx, jobs, "sleep", "3600")
		if err != nil {
			return err
		}
		return awaitCount(ctx, "tasks have started", &c.tally.starts, jobs)
	})
	if err != nil {
		return err
	}
	r.add(Figure{Name: "cluster_fill", Measure: title + "submitting and starting them", Value: filling[0].Seconds(), Unit: "s"})
	if err := r.timeCommands(ctx, c.federation, "cluster_", title, []timedCommand{
		{"submit", "`submit`", []string{"submit", "--", "true"}},
		{"show", "`show`", []string{"show", string(ids[jobs/2])}},
		{"jobs", "a page of `jobs`", []string{"jobs", "--state", "running", "--before", string(ids[jobs/2])}},
	}); err != nil {
		return err
	}
	before, beforeErr := mebibytes(c.home().PID, "VmHWM")
	restart, err := repeat(1, func() error { return c.restart(ctx) })
	if err != nil {
		return err
	} else if c.tally.starts.Load() != int64(jobs) || c.tally.stops.Load() > 0 {
		return errors.New("the restart has stopped tasks, or started some again")
	}
	draining, err := repeat(1, func() error {
		for _, w := range c.workers {
			w.endTasks()
		}
		return c.awaitSuccess(ctx)
	})
	if err != nil {
		return err
	}
	after, afterErr := mebibytes(c.home().PID, "VmHWM")
	r.add(Figure{Name: "cluster_restart", Measure: title + "restart", Value: restart[0].Seconds(), Unit: "s", AtMost: 10})
	r.add(Figure{Name: "cluster_drain", Measure: title + "storing their results", Value: draining[0].Seconds(), Unit: "s"})
	r.add(Figure{
		Name: "cluster_memory", Measure: title + "the peer's peak memory", Value: max(before, after), Unit: "MiB", AtMost: 500,
	})
	return cmp.Or(beforeErr, afterErr)
}

// restart returns once every worker is back, and the scheduler has worked through what they said on arriving.
func (c *cluster) restart(ctx context.Context) error {
	links := int(c.tally.links.Load()) + len(c.workers)
	if err := c.restartHome(ctx, nil); err != nil {
		return err
	}
	if err := awaitCount(ctx, "links have been made", &c.tally.links, links); err != nil {
		return err
	}
	_, err := c.home().Client.Submit(ctx, &api.Submission{Spec: job.Spec{Command: []string{"true"}}})
	return err
}

func awaitCount(ctx context.Context, what string, count *atomic.Int64, wanted int) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for count.Load() < int64(wanted) {
		if !clock.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("only %d of %d %s: %w", count.Load(), wanted, what, ctx.Err())
		}
	}
	return nil
}
