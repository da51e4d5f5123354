package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"forage/internal/lab/slowlink"
	"forage/testnet"
)

func (r *run) latency(ctx context.Context) error {
	return r.with(ctx, sites(0, 3, 2), func(f federation) error {
		took, err := repeat(r.scaled(500), f.command(ctx, "run", "--", "true"))
		if err != nil {
			return err
		}
		measure := fmt.Sprintf("`forage run -- true`, forwarded: %%s of %d", len(took))
		r.add(Figure{Name: "latency", Measure: fmt.Sprintf(measure, "median"), Value: took.median(), Unit: "ms", AtMost: 60})
		r.add(Figure{
			Name: "latency_p99", Measure: fmt.Sprintf(measure, "p99"), Value: took.percentile(99), Unit: "ms", AtMost: 60,
		})
		r.addRatio(Figure{Name: "sooner", Measure: "sooner than flocking, by the medians", AtLeast: 30},
			"flocking_latency", "latency")
		return nil
	})
}

func (r *run) rate(ctx context.Context) error {
	jobs := r.scaled(noOps)
	frameworks, err := r.startFrameworks(ctx)
	if err != nil {
		return err
	}
	rivals := []method{{name: "xargs", measure: "xargs -P8 -n1 true", run: func() error { return xargs(ctx, jobs) }}}
	for _, f := range frameworks {
		rivals = append(rivals, f.noOps(jobs))
	}
	err = r.with(ctx, sites(0, 1, slots), func(near federation) error {
		return r.withDistant(ctx, func(far federation) error {
			distant := far.noOps(ctx, jobs, "distant_", " over 50 ms of round trip")
			return r.rates(jobs, slices.Concat(near.noOps(ctx, jobs, "", ""), rivals, distant))
		})
	})
	r.compareRates("array", "one array", 0.7)
	r.compareRates("jobs", "separate jobs", 0.55)
	if len(frameworks) == 2 {
		faster := "dask_rate"
		if r.value("ray_rate") > r.value(faster) {
			faster = "ray_rate"
		}
		r.addRatio(Figure{Name: "array_over_frameworks", Measure: "one array, over the faster of Dask and Ray", AtLeast: 1.3},
			"array_rate", faster)
	}
	return errors.Join(err, stopFrameworks(frameworks))
}

// compareRates adds the ratios for one way to submit no-ops.
func (r *run) compareRates(name, title string, shareOfXargs float64) {
	rate := name + "_rate"
	r.addRatio(Figure{Name: name + "_over_xargs", Measure: title + ", over xargs", AtLeast: shareOfXargs}, rate, "xargs_rate")
	r.addRatio(Figure{Name: name + "_over_flocking", Measure: title + ", over flocking", AtLeast: 50}, rate, "flocking_rate")
	r.addRatio(Figure{Name: "distant_" + name + "_share", Measure: title + " at 50 ms, over loopback", AtLeast: 0.5},
		"distant_"+rate, rate)
}

// method is one way to run a batch of no-ops.
type method struct {
	name, measure string
	run           func() error
}

func (f federation) noOps(ctx context.Context, jobs int, prefix, link string) []method {
	measure := fmt.Sprintf("%d no-ops forwarded to 8 slots%s, as ", jobs, link)
	return []method{
		{name: prefix + "array", measure: measure + "one array", run: func() error {
			return cmp.Or(f.command(ctx, "submit", "--array", fmt.Sprint("1-", jobs), "--", "true")(),
				f.command(ctx, "wait", "last")())
		}},
		{name: prefix + "jobs", measure: measure + "separate jobs", run: func() error { return f.runJobs(ctx, jobs, "true") }},
	}
}

// rates adds the rate of each method. The methods take turns, because the speed of a shared machine drifts within
// minutes.
func (r *run) rates(jobs int, methods []method) error {
	took := make([]times, len(methods))
	for range 3 {
		for i, w := range methods {
			once, err := repeat(1, w.run)
			if err != nil {
				return err
			}
			took[i] = append(took[i], once...)
		}
	}
	for i, w := range methods {
		slices.Sort(took[i])
		r.add(Figure{Name: w.name + "_rate", Measure: w.measure, Value: took[i].perSecond(jobs), Unit: "jobs/s"})
	}
	return nil
}

// withDistant starts a home and a distant lender. It lets the lender reach the home only through a link that delays.
func (r *run) withDistant(ctx context.Context, use func(federation) error) error {
	const roundTrip = 50 * time.Millisecond
	link, err := slowlink.Listen(roundTrip)
	if err != nil {
		return err
	}
	defer link.Close()
	return r.with(ctx, []testnet.Plan{{Name: "home", Announce: link.Addr().String()}}, func(f federation) error {
		go link.Forward(f.home().Listen)
		if _, err := f.Add(ctx, testnet.Plan{Name: "lender", Cores: slots, NoListen: true}); err != nil {
			return err
		}
		if err := f.AwaitAllKnown(ctx); err != nil {
			return err
		}
		// A ticket and a bind take a round trip each.
		if took, err := repeat(3, f.command(ctx, "run", "--", "true")); err != nil {
			return err
		} else if took[0] < 2*roundTrip {
			return fmt.Errorf("a job took only %v, so the sites have found a way around the link", took[0])
		}
		return use(f)
	})
}

// spread measures how close 100 jobs at four sites come to the shortest possible time.
func (r *run) spread(ctx context.Context) error {
	const jobs, siteSlots, allSlots = 100, 5, 20
	each := 5 * time.Second / time.Duration(r.Shrink)
	return r.with(ctx, sites(siteSlots, allSlots/siteSlots-1, siteSlots), func(f federation) error {
		took, err := repeat(1, func() error { return f.runJobs(ctx, jobs, "sleep", fmt.Sprint(each.Seconds())) })
		if err == nil {
			r.add(Figure{
				Name: "spread", Measure: fmt.Sprintf("100 jobs of %v over 4 sites of 5 slots", each),
				Value: took[0].Seconds(), Unit: "s", AtMost: 1.03 * (each * jobs / allSlots).Seconds(),
			})
		}
		return err
	})
}
