package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/job"
	"forage/testnet"
)

// federation is a testnet of real peers. Its first site is the home, and the others lend.
type federation struct {
	*testnet.Net
	program string
}

// sites plans a home, and some lenders that each have the given cores.
func sites(homeCores, lenders, cores int) []testnet.Plan {
	plans := []testnet.Plan{{Name: "home", Cores: homeCores}}
	for i := range lenders {
		plans = append(plans, testnet.Plan{Name: fmt.Sprint("lender", i+1), Cores: cores})
	}
	return plans
}

// with starts a federation, passes it to a function, and then removes it.
func (r *run) with(ctx context.Context, plans []testnet.Plan, use func(federation) error) error {
	dir := filepath.Join(r.Dir, fmt.Sprint(len(plans), "-sites")) // Two federations that run at once always differ in size.
	net, err := testnet.Up(ctx, r.Program, dir, plans)
	if err != nil {
		return err
	}
	return errors.Join(use(federation{net, r.Program}), testnet.Down(context.WithoutCancel(ctx), dir))
}

func (f federation) home() *testnet.Site { return f.Sites[0] }

// command returns a function that runs a forage command as a user at the home would.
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
				ids[i] = receipt.ID
				if err != nil {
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
	ids, err := f.submit(ctx, jobs, command...)
	if err == nil {
		_, err = f.home().Client.Wait(ctx, ids[jobs-1])
	}
	if err != nil {
		return err
	}
	return f.awaitSuccess(ctx)
}

// awaitSuccess returns once all of the home's jobs have succeeded.
func (f federation) awaitSuccess(ctx context.Context) (err error) {
	client := f.home().Client
	// Waiting and running jobs are looked for twice, because a task that a lender hands back waits again.
	for _, state := range []job.State{job.Waiting, job.Running, job.Waiting, job.Running, job.Failed} {
		for err == nil {
			var found []api.Job
			if found, err = client.Jobs(ctx, api.Filter{State: state, Limit: 1}); len(found) == 0 {
				break
			} else if state == job.Failed {
				return fmt.Errorf("job %s has failed: %s", found[0].ID, found[0].Reason)
			}
			_, err = client.Wait(ctx, found[0].ID)
		}
	}
	return err
}

// restartHome stops the home's peer and starts it again. The function meanwhile may be nil.
func (f federation) restartHome(ctx context.Context, meanwhile func() error) error {
	if err := f.home().Signal(syscall.SIGTERM); err != nil {
		return err
	}
	<-f.home().Exited()
	if meanwhile != nil {
		if err := meanwhile(); err != nil {
			return err
		}
	}
	return f.Serve(ctx, f.home())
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
