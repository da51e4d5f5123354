package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"forage/internal/clock"
	"forage/internal/site/sitedir"
	"forage/internal/task/proc"
	"forage/testnet"
)

// Fault is a kind of harm to one site.
type Fault string

// The kinds of fault.
const (
	Kill       Fault = "kill"    // SIGKILL for the peer, which is started again later
	Restart    Fault = "restart" // the same with SIGTERM
	Pause      Fault = "pause"   // SIGSTOP for the peer, and SIGCONT later
	KillWorker Fault = "worker"  // SIGKILL for the worker, which its peer must replace
	Cut        Fault = "cut"     // packets between the site and some others are dropped, one way or both
)

// Faults lists every kind.
var Faults = []Fault{Kill, Restart, Pause, KillWorker, Cut}

// deck deals each of its cards once, in random order, before it deals any again.
type deck[T any] struct{ cards, undealt []T }

func (d *deck[T]) deal(random *rand.Rand) T {
	if len(d.undealt) == 0 {
		d.undealt = slices.Clone(d.cards)
		random.Shuffle(len(d.undealt), func(i, j int) { d.undealt[i], d.undealt[j] = d.undealt[j], d.undealt[i] })
	}
	card := d.undealt[0]
	d.undealt = d.undealt[1:]
	return card
}

// injector strikes each site in turn, and up to half of them at once.
type injector struct {
	run     *run
	random  *rand.Rand
	kinds   deck[Fault]
	victims deck[int]
	struck  []chan struct{} // by site; full while it has a fault
	active  chan struct{}   // one for each fault that has not healed
	healing sync.WaitGroup
}

// plannedFault is one fault that has been drawn.
type plannedFault struct {
	kind     Fault
	site     int
	lasts    time.Duration
	others   []int // for a cut, the sites whose packets are dropped
	bothWays bool
}

func newInjector(r *run, random *rand.Rand) *injector {
	in := &injector{run: r, random: random, kinds: deck[Fault]{cards: r.Kinds}, active: make(chan struct{}, r.Sites/2)}
	for site := range r.Sites {
		in.victims.cards, in.struck = append(in.victims.cards, site), append(in.struck, make(chan struct{}, 1))
	}
	return in
}

func (in *injector) draw() plannedFault {
	random := in.random
	b := plannedFault{kind: in.kinds.deal(random), site: in.victims.deal(random), bothWays: random.IntN(3) > 0}
	b.lasts = time.Duration(100+random.IntN(1400)) * time.Millisecond
	if random.IntN(16) == 0 && b.kind != KillWorker {
		b.lasts += lostAfter * 4 / 3
	}
	others := slices.DeleteFunc(random.Perm(in.run.Sites), func(site int) bool { return site == b.site })
	b.others = others[:1+random.IntN(len(others))]
	return b
}

// next draws a fault, and waits until its site has healed and few enough faults are active. It returns the function
// that strikes.
func (in *injector) next(ctx context.Context) func(context.Context) {
	r, b := in.run, in.draw()
	for _, turn := range []chan struct{}{in.struck[b.site], in.active} {
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return func(context.Context) {}
		}
	}
	return func(ctx context.Context) {
		site := r.net.Sites[b.site]
		if in.makeBusy(ctx, b.site) {
			r.report.Busy++
		}
		r.report.Faults[b.kind]++
		r.report.Victims[site.Name]++
		in.healing.Go(func() {
			what := fmt.Sprint(b.kind, " ", site.Name)
			if err := errors.Join(r.ledger.note(what), r.causeAndHeal(ctx, b), r.ledger.note("healed: "+what)); err != nil {
				r.abort(fmt.Errorf("%s: %w", what, err))
			}
			<-in.active
			<-in.struck[b.site]
		})
	}
}

// makeBusy reports whether a task runs at a site, since a fault on an idle one shows little. If the users' short tasks
// have passed the site by, or were too quick to be seen, it submits a longer one there.
func (in *injector) makeBusy(ctx context.Context, site int) bool {
	r, name := in.run, in.run.net.Sites[site].Name
	busy := func() bool {
		return slices.ContainsFunc(r.ledger.running(), func(e entry) bool { return e.site == name })
	}
	if await(ctx, time.Second, busy) {
		return true
	}
	o := &order{home: site, origin: site, spec: r.spec("busy", 3*time.Second, 0)}
	o.spec.Sites = []string{name}
	in.healing.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, patience) // the audit names a job that has not ended
		defer cancel()
		r.follow(ctx, o)
	})
	return await(ctx, 10*time.Second, busy)
}

// causeAndHeal causes a fault, and heals it when its time is up.
func (r *run) causeAndHeal(ctx context.Context, b plannedFault) error {
	site := r.net.Sites[b.site]
	switch b.kind {
	case Pause:
		err := site.Signal(syscall.SIGSTOP)
		clock.Sleep(ctx, b.lasts)
		return errors.Join(err, site.Signal(syscall.SIGCONT))
	case KillWorker:
		return r.killWorker(ctx, site)
	case Cut:
		heal, err := r.network.Cut(ctx, b.others, []int{b.site}, b.bothWays)
		if err != nil || !clock.Sleep(ctx, b.lasts) {
			return err
		}
		return heal(ctx)
	default:
		signal := map[Fault]syscall.Signal{Kill: syscall.SIGKILL, Restart: syscall.SIGTERM}[b.kind]
		if err := site.Signal(signal); err != nil {
			return err
		}
		select {
		case <-site.Exited():
		case <-time.After(patience):
			return fmt.Errorf("the peer has not stopped after %v", patience)
		}
		if !clock.Sleep(ctx, b.lasts) {
			return nil
		}
		return r.net.Serve(ctx, site)
	}
}

// workers lists the footprints in a site's directory, of living and of dead workers.
func workers(site *testnet.Site) (footprints []proc.Footprint) {
	dir := sitedir.Dir(site.Dir).Workers()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if footprint, found, _ := proc.LoadFootprint(filepath.Join(dir, entry.Name())); found {
			footprints = append(footprints, footprint)
		}
	}
	return footprints
}

func lives(worker proc.Footprint) bool {
	process, err := proc.Read(worker.PID)
	return err == nil && process.Start == worker.Start && !process.Ended
}

func (r *run) killWorker(ctx context.Context, site *testnet.Site) error {
	var living []proc.Footprint
	if !await(ctx, patience, func() bool {
		living = slices.DeleteFunc(workers(site), func(w proc.Footprint) bool { return !lives(w) })
		return len(living) > 0
	}) {
		return fmt.Errorf("the peer has started no worker in %v", patience)
	}
	worker := living[0]
	r.mu.Lock()
	r.scratch = append(r.scratch, worker.Scratch)
	r.mu.Unlock()
	if err := r.ledger.write(entryKilled, filepath.Base(worker.Scratch)); err != nil {
		return err
	}
	proc.Process{PID: worker.PID, Start: worker.Start}.Signal(syscall.SIGKILL)
	await(ctx, patience, func() bool { return !lives(worker) })
	return nil
}
