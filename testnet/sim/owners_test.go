package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"forage/internal/owner"
	"forage/internal/peer/engine"
	"forage/job"
	"forage/scheduling"
	"forage/testnet/workload"
)

const (
	day, week = 24 * time.Hour, 7 * 24 * time.Hour
	// The machines have watched their owners for so long before the first job.
	warmUp    = 3 * week
	idleAfter = 15 * time.Minute
)

// office is a lab whose lenders are workstations. Each runs the product's own History.
type office struct {
	*lab
	forecasts bool
	// desks has the times at which each site's owner is there, counted from the start of the warm-up.
	desks   [][]workload.Outage
	began   map[job.AttemptID]time.Duration
	lostRun time.Duration
}

// officeHours draws one owner's weeks. The owner keeps usual hours, give or take, goes to lunch and to meetings, misses one
// day in twelve, and comes in on one weekend day in twenty.
func officeHours(random *rand.Rand, weeks int) (present []workload.Outage) {
	hours := func(mean, spread float64) time.Duration {
		return time.Duration((mean + spread*random.NormFloat64()) * float64(time.Hour))
	}
	arrives, leaves := hours(8.75, 0.6), hours(17.5, 0.7)
	for d := range 7 * weeks {
		midnight := time.Duration(d) * day
		if isWeekend := d%7 >= 5; isWeekend && random.IntN(20) == 0 {
			from := midnight + hours(13, 2)
			present = append(present, workload.Outage{From: from, Until: from + 2*time.Hour})
		} else if !isWeekend && random.IntN(12) > 0 {
			lunch, meeting := midnight+hours(12.2, 0.25), midnight+hours(14.75, 0.4)
			present = append(present,
				workload.Outage{From: midnight + arrives + hours(0, 0.33), Until: lunch},
				workload.Outage{From: lunch + hours(0.9, 0.15), Until: meeting},
				workload.Outage{From: meeting + time.Duration(random.IntN(2))*time.Hour, Until: midnight + leaves + hours(0, 0.5)})
		}
	}
	return present
}

// watch has a workstation look for its owner every few minutes.
func (o *office) watch(site int) {
	var history owner.History
	seenAt := time.Duration(0)
	sense := func(at time.Duration) (sensed engine.Sensed) {
		if slices.ContainsFunc(o.desks[site], func(p workload.Outage) bool { return p.From <= at && at < p.Until }) {
			seenAt = at
		}
		sensed.OwnerIdle = at - seenAt
		history.Observe(at%week, sensed.OwnerIdle, sensed.OwnerIdle >= idleAfter)
		if o.forecasts && sensed.OwnerIdle >= idleAfter && at >= warmUp {
			sensed.LikelyFreeFor = history.LikelyFreeFor(at%week, sensed.OwnerIdle)
		}
		return sensed
	}
	const step = 5 * time.Minute
	for at := time.Duration(0); at < warmUp; at += step {
		sense(at)
	}
	var tick func()
	tick = func() {
		o.peers[site].post(sense(warmUp + o.now))
		o.after(step, tick)
	}
	tick()
}

func (o *office) started(w *worker, loan *scheduling.Loan) {
	o.began[loan.Attempt] = o.now
	o.lab.started(w, loan)
}

func (o *office) ended(w *worker, loan *scheduling.Loan, outcome *job.Outcome) {
	if began, started := o.began[loan.Attempt]; started && outcome.Cause != job.CauseJob {
		o.lostRun += o.now - began
	}
	o.lab.ended(w, loan, outcome)
}

// officeWork is two weeks of jobs from four homes without cores, for 16 workstations of 4 cores. Jobs are submitted in office
// hours. They run for between 10 minutes and 10 hours, and ask for 1.2 to 3 times as long. One in five states no limit.
func officeWork(random *rand.Rand, load float64) *workload.Workload {
	const homes, workstations, cores, defaultTime = 4, 16, 4, 12 * time.Hour
	w := &workload.Workload{}
	for i := range homes + workstations {
		w.Sites = append(w.Sites, workload.Site{Name: fmt.Sprint("site", i), Cores: cores * min(i/homes, 1)})
	}
	for work := time.Duration(0); float64(work) < load*workstations*cores*float64(2*week); {
		run := time.Duration(float64(10*time.Minute) * math.Pow(60, random.Float64()))
		limit := time.Duration(float64(run) * (1.2 + 1.8*random.Float64())).Round(time.Minute)
		if random.IntN(5) == 0 {
			limit = defaultTime
		}
		submit := time.Duration(random.IntN(2))*week + time.Duration(random.IntN(5))*day +
			9*time.Hour + time.Duration(random.Int64N(int64(9*time.Hour)))
		w.Jobs = append(w.Jobs,
			workload.Job{Submit: submit, Run: run, Limit: limit, Home: random.IntN(homes), Owner: random.IntN(3), Cores: 1})
		work += run
	}
	slices.SortFunc(w.Jobs, func(a, b workload.Job) int { return cmp.Compare(a.Submit, b.Submit) })
	return w
}

// runOffice returns the core-hours that evictions threw away, and the mean turnaround in hours.
func runOffice(t testing.TB, seed uint64, load float64, forecasts bool) (lost, turnaround float64) {
	random := rand.New(rand.NewPCG(seed, 22))
	w, o := officeWork(random, load), &office{forecasts: forecasts, began: map[job.AttemptID]time.Duration{}}
	for range w.Sites {
		o.desks = append(o.desks, officeHours(random, 8))
	}
	result, err := Run(t.Context(), w, Policy{Name: "office", start: func(e *experiment) (placer, error) {
		o.lab = newLab(e, nil, false)
		o.world = o
		for site, p := range o.peers {
			p.config.DefaultTime = 12 * time.Hour
			if e.Sites[site].Cores > 0 {
				p.config.Policy.IdleAfter = idleAfter
			}
			p.handle(func() { p.core.Reconfigure(p.now(), engine.Reconfiguration{Config: p.config, Adopt: func() {}}) })
			if e.Sites[site].Cores > 0 {
				o.watch(site)
			}
		}
		return o, nil
	}}, Options{Gossip: time.Minute, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	return o.lostRun.Hours(), result.MeanTurnaround / 3600
}

// compareOffices returns the means over some seeds, without forecasts and with them.
func compareOffices(tb testing.TB, load float64, firstSeed, seeds uint64) (lost, turnaround [2]float64) {
	for seed := range seeds {
		for i, forecasts := range []bool{false, true} {
			coreHours, hours := runOffice(tb, firstSeed+seed, load, forecasts)
			lost[i], turnaround[i] = lost[i]+coreHours/float64(seeds), turnaround[i]+hours/float64(seeds)
		}
	}
	return lost, turnaround
}

func TestForecastsHalveTheWorkThatOwnersEvict(t *testing.T) {
	const noise = 1.03 // of one seed
	if lost, turnaround := compareOffices(t, 0.1, 0, 1); lost[1] > lost[0]/2 || turnaround[1] > noise*turnaround[0] {
		t.Errorf("without and with forecasts, %.0f core-hours were lost, and the turnaround was %.2f hours", lost, turnaround)
	}
}

// BenchmarkOffices uses other seeds than those on which the forecasts were tuned.
func BenchmarkOffices(b *testing.B) {
	for _, load := range []float64{0.05, 0.1, 0.25, 0.4} {
		b.Run(fmt.Sprint("load ", load), func(b *testing.B) {
			lost, turnaround := compareOffices(b, load, 100, 8)
			for i, name := range []string{"blind", "forecast"} {
				b.ReportMetric(lost[i], "lost-core-h/"+name)
				b.ReportMetric(turnaround[i], "turnaround-h/"+name)
			}
		})
	}
}
