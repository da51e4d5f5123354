package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/job"
	"forage/testnet"
)

// federation is real peers, of which the first is the home.
type federation struct {
	*testnet.Net
	program string
}

func sites(homeCores, lenders, cores int) []testnet.Plan {
	plans := []testnet.Plan{{Name: "home", Cores: homeCores}}
	for i := range lenders {
		plans = append(plans, testnet.Plan{Name: fmt.Sprint("lender", i+1), Cores: cores})
	}
	return plans
}

// with runs a function on a new federation, and then removes that.
func (r *run) with(ctx context.Context, plans []testnet.Plan, use func(federation) error) error {
	dir := filepath.Join(r.Dir, fmt.Sprint(len(plans), "-sites")) // two that run at once differ in size
	net, err := testnet.Up(ctx, r.Program, dir, plans)
	if err != nil {
		return err
	}
	return errors.Join(use(federation{net, r.Program}), testnet.Down(context.WithoutCancel(ctx), dir))
}

func (f federation) home() *testnet.Site { return f.Sites[0] }

// command is what a user at the home types.
func (f federation) command(ctx context.Context, args ...string) func() error {
	return func() error {
		return execute(exec.CommandContext(ctx, f.program, append([]string{"--dir", f.home().Dir}, args...)...))
	}
}

// submit sends separate jobs through the API, from several clients at once.
func (f federation) submit(ctx context.Context, jobs int, command ...string) ([]job.ID, error) {
	const clients = 16
	ids := make([]job.ID, jobs)
	var next atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	for range clients {
		all.Go(func() error {
			for i := next.Add(1) - 1; i < int64(jobs); i = next.Add(1) - 1 {
				receipt, err := f.home().Client.Submit(ctx, &api.Submission{Spec: job.Spec{Command: command}})
				if ids[i] = receipt.ID; err != nil {
					return err
				}
			}
			return nil
		})
	}
	return ids, all.Wait()
}

// runJobs returns once so many separate jobs have all succeeded.
func (f federation) runJobs(ctx context.Context, jobs int, command ...string) error {
	client := f.home().Client
	ids, err := f.submit(ctx, jobs, command...)
	if err == nil {
		_, err = client.Wait(ctx, ids[jobs-1])
	}
	// Twice, since a task that a lender hands back waits again.
	for _, state := range []job.State{job.Waiting, job.Running, job.Waiting, job.Running, job.Failed} {
		for err == nil {
			var left []api.Job
			if left, err = client.Jobs(ctx, api.Filter{State: state, Limit: 1}); len(left) == 0 {
				break
			} else if state == job.Failed {
				return fmt.Errorf("job %s has failed: %s", left[0].ID, left[0].Reason)
			}
			_, err = client.Wait(ctx, left[0].ID)
		}
	}
	return err
}

func (f federation) processorTime() (total time.Duration, err error) {
	for _, site := range f.Sites {
		used, err := processorTime(site.PID)
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}
