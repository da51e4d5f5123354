// Package chaos runs jobs on real peers while it kills, pauses and separates them, and then checks what happened
// against Forage's promises. Tasks write to a ledger that no peer knows of, so the verdict does not rest on what the
// peers say of themselves.
//
// A run has two phases. First dealOut starts a goroutine for each job, which acts as the job's user, and lets the
// injector strike sites meanwhile. Then, once all faults have healed, audit replays the ledger and the users'
// records into a check.History, which gives the verdict. Start reading at Run.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"forage/internal/clock"
	"forage/internal/lab/netns"
	"forage/job"
	"forage/testnet"
)

const (
	coresPerSite = 4
	// lostAfter is short so that some faults outlast it.
	lostAfter = 6 * time.Second
	// patience bounds every wait for the federation. Only a broken promise reaches it.
	patience = 2 * time.Minute
	// MaxSites is what one subnet of the test network holds.
	MaxSites = 250
)

// Options describe a run. The seed fixes the jobs and the faults, but not how they interleave.
type Options struct {
	// Program is the forage binary.
	Program string
	// Dir is an empty folder. It is removed at the end, unless the run fails.
	Dir                 string
	Sites, Jobs, Faults int
	Seed                uint64
	// Kinds are the faults to draw from; none means all that this machine allows.
	Kinds []Fault
	// Partitions is how many times the federation is cut in two until the connections between the halves have died. The
	// halves then stay apart for the time Apart.
	Partitions int
	Apart      time.Duration
	// OnEnd, if set, is called as each of the Jobs ends. Calls may overlap.
	OnEnd func()
}

// run is the state of one run.
type run struct {
	Options
	net     *testnet.Net
	network *netns.Network // nil if the sites are on loopback
	ledger  *ledger
	report  *Report
	// showsMounts says that jobs can have mounts on this machine.
	showsMounts bool
	// abort ends the run because of an error that makes a verdict impossible.
	abort context.CancelCauseFunc

	open chan struct{} // holds a token for each job that has not been seen to end, which limits their number

	mu      sync.Mutex // guards the fields below
	records []*jobRecord
	// reservedAt is when each reservation's owner was told that it is made.
	reservedAt map[job.ID]time.Time
	scratch    []string // the scratch folders of the workers that were killed
}

// Run carries out a run. A broken promise is no error: the report lists it.
func Run(ctx context.Context, options Options) (report *Report, err error) {
	r := &run{Options: options, report: newReport(&options), open: make(chan struct{}, 12*coresPerSite*options.Sites)}
	r.reservedAt = map[job.ID]time.Time{}
	if err := r.chooseNetwork(ctx); err != nil {
		return nil, err
	}
	defer r.network.Close()
	if r.ledger, err = openLedger(); err != nil {
		return nil, err
	}
	defer r.ledger.remove()
	if r.net, err = testnet.Up(ctx, r.Program, r.Dir, r.plans()); err != nil {
		return nil, err
	}
	began := time.Now()
	err = r.exercise(ctx)
	r.report.Seconds = time.Since(began).Seconds()

	cleanUp := context.WithoutCancel(ctx)
	if ctx.Err() != nil || err == nil && len(r.report.Broken) == 0 {
		return r.report, errors.Join(ctx.Err(), testnet.Down(cleanUp, r.Dir))
	}
	r.report.Evidence = r.Dir
	if err != nil {
		r.report.Broken = append(r.report.Broken, err.Error())
	}
	return r.report, errors.Join(r.ledger.copyTo(filepath.Join(r.Dir, "ledger")), testnet.Stop(cleanUp, r.Dir))
}

// chooseNetwork puts the sites in network namespaces if links are to be cut. If this machine cannot do that, the run
// goes on without cuts, unless the user asked for them by name.
func (r *run) chooseNetwork(ctx context.Context) (err error) {
	named := slices.Contains(r.Kinds, Cut)
	if len(r.Kinds) == 0 {
		r.Kinds = Faults
	}
	if !slices.Contains(r.Kinds, Cut) && r.Partitions == 0 {
		return nil
	}
	switch r.network, err = netns.New(ctx, r.Sites); {
	case err == nil:
	case named || ctx.Err() != nil:
		return errors.Join(fmt.Errorf("cannot cut links: %w", err), ctx.Err())
	default:
		r.report.NoCuts, r.Partitions = err.Error(), 0
		r.Kinds = slices.DeleteFunc(slices.Clone(r.Kinds), func(f Fault) bool { return f == Cut })
	}
	return nil
}

func (r *run) plans() []testnet.Plan {
	plans, names := make([]testnet.Plan, r.Sites), make([]string, r.Sites)
	for i := range plans {
		names[i] = "site" + strconv.Itoa(i+1)
		plans[i] = testnet.Plan{
			Name: names[i], Cores: coresPerSite, LostAfter: lostAfter, Writable: []string{r.ledger.path()},
			MaxReservation: reservedFor, KeepJobsFor: names,
		}
		if r.network != nil {
			plans[i].Prefix, plans[i].Host = r.network.Prefix(i), netns.Address(i)
		}
	}
	return plans
}

// exercise runs the jobs and the faults, and then the audit.
func (r *run) exercise(ctx context.Context) error {
	ctx, r.abort = context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer r.abort(nil)
	background.Go(func() {
		if err := r.ledger.watch(ctx); err != nil {
			r.abort(err)
		}
	})
	if err := os.Mkdir(r.filesDir(), 0o755); err != nil {
		return err
	}
	r.showsMounts = r.allShowMounts(ctx)

	users, dismiss := context.WithCancel(ctx)
	var jobs sync.WaitGroup
	r.dealOut(users, &jobs)
	timer := time.AfterFunc(patience, dismiss)
	jobs.Wait()
	timer.Stop()
	dismiss()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return r.audit(ctx)
}

// dealOut starts jobs and faults in turn, so that neither runs out before the other. It returns once every fault has
// healed.
func (r *run) dealOut(ctx context.Context, jobs *sync.WaitGroup) {
	orders, faults := rand.New(rand.NewPCG(r.Seed, 1)), newInjector(r, rand.New(rand.NewPCG(r.Seed, 2)))
	defer faults.healing.Wait()
	steps, submitted, split := r.Faults+r.Partitions, 0, 0
	submitUpTo := func(upTo int) bool {
		for ; submitted < upTo; submitted++ {
			select {
			case r.open <- struct{}{}:
			case <-ctx.Done():
				return false
			case <-time.After(patience):
				return false // The audit will name the jobs that are stuck.
			}
			o := r.drawOrder(orders, submitted)
			jobs.Go(func() {
				r.follow(ctx, o)
				<-r.open
				if r.OnEnd != nil {
					r.OnEnd()
				}
			})
		}
		return true
	}
	for step := 1; step <= steps; step++ {
		var strike func(context.Context)
		if split < r.Partitions && step*(r.Partitions+1) >= steps*(split+1) {
			faults.healing.Wait()
			split, strike = split+1, r.partition
		} else {
			strike = faults.next(ctx)
		}
		if !submitUpTo(r.Jobs * step / steps) {
			return
		}
		strike(ctx)
	}
	submitUpTo(r.Jobs)
}

// await reports whether a condition came true within a limit.
func await(ctx context.Context, limit time.Duration, condition func() bool) bool {
	backoff := clock.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for deadline := time.Now().Add(limit); !condition(); {
		if time.Now().After(deadline) || !backoff.Sleep(ctx) {
			return false
		}
	}
	return true
}
