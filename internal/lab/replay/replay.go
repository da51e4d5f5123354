// Package replay runs a workload of the simulator on real peers, so that the two can be compared. Each job sleeps
// for its run time, and all times are divided by Options.Speed.
//
// Each site gets three goroutines: one submits its jobs on time, one records how they ended, and one causes its
// outages.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/site/config"
	"forage/internal/site/setup"
	"forage/job"
	"forage/testnet"
	"forage/testnet/sim"
	"forage/testnet/workload"
)

// maxSites keeps a typing mistake from starting thousands of processes.
const maxSites = 100

// Options describe a run.
type Options struct {
	Workload *workload.Workload
	// Speed is how many of the workload's seconds pass in a real one.
	Speed float64
	// Weight is each site's jobs.weight.
	Weight string
	// OnEnd, if set, is called as each job is seen to have ended. Calls may overlap.
	OnEnd func()
}

type run struct {
	Options
	net     *testnet.Net
	start   time.Time
	records []sim.Record
}

// Run starts the sites in an empty folder, and removes it at the end. The result's times are the workload's.
func Run(ctx context.Context, program, dir string, options Options) (result *sim.Result, err error) {
	r := &run{Options: options, records: make([]sim.Record, len(options.Workload.Jobs))}
	plans, err := r.plans()
	if err != nil {
		return nil, err
	}
	if r.net, err = testnet.Up(ctx, program, dir, plans); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, testnet.Down(context.WithoutCancel(ctx), dir)) }()
	r.start = time.Now()
	all, ctx := errgroup.WithContext(ctx)
	for site := range r.Workload.Sites {
		submitted := make(chan submission, len(r.Workload.Jobs))
		all.Go(func() error { return r.submitAll(ctx, site, submitted) })
		all.Go(func() error { return r.recordAll(ctx, site, submitted) })
		all.Go(func() error { return r.causeOutages(ctx, site) })
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return sim.Measure(r.Workload, r.records), nil
}

func (r *run) plans() (plans []testnet.Plan, err error) {
	if n := len(r.Workload.Sites); n > maxSites {
		return nil, fmt.Errorf("the scenario has %d sites, and at most %d run as real peers; "+
			"give --sites, or simulate it", n, maxSites)
	}
	if len(r.Workload.Files) > 0 {
		return nil, errors.New("the scenario has [data], which only the simulator models; remove it to run real peers")
	}
	lostAfter := max(r.real(config.Default().Jobs.LostAfter.Duration), 3*time.Second)
	for _, site := range r.Workload.Sites {
		if site.BatchDelay > 0 {
			return nil, fmt.Errorf("site %s has a batch_delay, which only the simulator models; "+
				"remove it to run real peers", site.Name)
		}
		plans = append(plans, testnet.Plan{Name: site.Name, Cores: site.Cores, Weight: r.Weight, LostAfter: lostAfter})
	}
	return plans, nil
}

// real converts a length of the workload's time to real time.
func (r *run) real(d time.Duration) time.Duration { return time.Duration(float64(d) / r.Speed) }

// until waits for a time of the workload.
func (r *run) until(ctx context.Context, at time.Duration) error {
	clock.Sleep(ctx, time.Until(r.start.Add(r.real(at))))
	return ctx.Err()
}

type submission struct {
	index int
	id    job.ID
}

func (r *run) submitAll(ctx context.Context, site int, submitted chan<- submission) error {
	defer close(submitted)
	for i, j := range r.Workload.Jobs {
		if j.Home != site {
			continue
		}
		if err := r.until(ctx, j.Submit); err != nil {
			return err
		}
		const margin = 10 * time.Second // so that a busy machine does not push a sleep past its limit
		spec := job.Spec{Command: []string{"sleep", strconv.FormatFloat(r.real(j.Run).Seconds(), 'f', 4, 64)}}
		spec.Cores, spec.Time = j.Cores, r.real(j.Limit)+margin
		if j.Local {
			spec.Sites = []string{r.Workload.Sites[site].Name}
		}
		receipt, err := whenUp(ctx, func() (api.Receipt, error) {
			return r.net.Sites[site].Client.Submit(ctx, &api.Submission{Spec: spec, HoldForSite: true})
		})
		if err != nil {
			return err
		}
		if !j.Local {
			submitted <- submission{i, receipt.ID}
		}
	}
	return nil
}

// whenUp repeats a call for as long as its peer is down.
func whenUp[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for {
		result, err := call()
		if !errors.Is(err, api.ErrUnreachable) || !clock.Sleep(ctx, 20*time.Millisecond) {
			return result, err
		}
	}
}

func (r *run) recordAll(ctx context.Context, site int, submitted <-chan submission) error {
	client := r.net.Sites[site].Client
	for s := range submitted {
		if _, err := client.Wait(ctx, s.id); err != nil {
			return err
		}
		details, err := whenUp(ctx, func() (api.Details, error) { return client.Details(ctx, s.id, 0) })
		if err != nil {
			return err
		}
		if details.State != job.Succeeded {
			return fmt.Errorf("job %d of the workload %s at %s: %s", s.index+1, details.State, details.Site, details.Reason)
		}
		record := &r.records[s.index]
		record.Site = slices.IndexFunc(r.Workload.Sites, func(site workload.Site) bool { return site.Name == details.Site })
		record.End = time.Duration(float64(details.EndedAt.Sub(r.start)) * r.Speed)
		record.Start = record.End - r.Workload.Jobs[s.index].Run
		for _, attempt := range details.Attempts {
			if attempt.Cause != job.CauseRecalled {
				record.Starts++
			}
		}
		if r.OnEnd != nil {
			r.OnEnd()
		}
	}
	return nil
}

func (r *run) causeOutages(ctx context.Context, index int) error {
	site := r.net.Sites[index]
	for _, outage := range r.Workload.Sites[index].Outages {
		if err := r.until(ctx, outage.From); err != nil {
			return err
		}
		if err := errors.Join(setup.Stop(ctx, site.Dir), r.until(ctx, outage.Until)); err != nil {
			return err
		}
		if err := r.net.Serve(ctx, site); err != nil {
			return err
		}
	}
	return nil
}
