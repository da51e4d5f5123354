package workload

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"time"
)

// maxSpan keeps simulated time far from the end of a Duration.
const maxSpan = 50 * 365 * 24 * time.Hour

var errTooLong = errors.New("the jobs would come over more than 50 years; raise the load, or use fewer jobs")

// Build makes the scenario's random choices from a seed. A trace is read only once, by the first call.
func (s *Scenario) Build(seed uint64) (w *Workload, err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(seed, 1))
	if s.Workload.Trace != "" {
		w, err = s.fromLog()
	} else {
		w, err = s.generate(random)
	}
	if err != nil {
		return nil, err
	}
	w.linkDelay, w.links = s.LinkDelay.Duration, map[[2]int]time.Duration{}
	for _, link := range s.Links {
		a, b := s.siteIndex(link.Between[0]), s.siteIndex(link.Between[1])
		w.links[[2]int{min(a, b), max(a, b)}] = link.Delay.Duration
	}
	s.Data.add(w, random)
	span := w.Span()
	for i, plan := range s.Sites {
		w.Sites[i].BatchDelay, w.Sites[i].Outages = plan.BatchDelay.Duration, plan.outages(span, random)
		w.Jobs = append(w.Jobs, plan.localJobs(i, span, s.Workload.runTime(), random)...)
	}
	sortBySubmit(w.Jobs)
	return w, nil
}

func sortBySubmit(jobs []Job) {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) })
}

func (s *Scenario) siteIndex(name string) int {
	return slices.IndexFunc(s.Sites, func(p SitePlan) bool { return p.Name == name })
}

func (s *Scenario) plannedSites() []Site {
	sites := make([]Site, len(s.Sites))
	for i, plan := range s.Sites {
		sites[i] = Site{Name: plan.Name, Cores: plan.Cores}
	}
	return sites
}

func siteName(index int) string { return "site" + strconv.Itoa(index+1) }

func (w *Source) runTime() time.Duration { return cmp.Or(w.RunTime.Duration, 5*time.Minute) }

func exponential(mean time.Duration, random *rand.Rand) time.Duration {
	return time.Duration(random.ExpFloat64() * float64(mean))
}

// drawnJob returns a one-core job with a random run time. All such jobs ask for the same generous time limit, as
// they would with a site's default.
func drawnJob(submit, mean time.Duration, home int, random *rand.Rand) Job {
	limit := 40 * mean
	return Job{Submit: submit, Run: min(exponential(mean, random), limit), Limit: limit, Home: home, Cores: 1}
}

// generate draws bags of one-core jobs: Poisson arrivals, geometric sizes, exponential run times.
func (s *Scenario) generate(random *rand.Rand) (*Workload, error) {
	source := &s.Workload
	w, demand := s.sitesAndDemand(random)
	for i := 1; i < len(demand); i++ {
		demand[i] += demand[i-1]
	}
	count, bagSize, mean := cmp.Or(source.Jobs, 200_000), cmp.Or(source.BagSize, 20), source.runTime()
	gap := bagSize * mean.Seconds() / (cmp.Or(source.Load, 0.9) * float64(w.Cores()))
	w.Jobs = make([]Job, 0, count)
	for now := 0.0; len(w.Jobs) < count; now += random.ExpFloat64() * gap {
		if now > maxSpan.Seconds() {
			return nil, errTooLong
		}
		point := random.Float64() * demand[len(demand)-1]
		home := sort.Search(len(demand), func(i int) bool { return demand[i] > point })
		for more := true; more && len(w.Jobs) < count; more = random.Float64() >= 1/bagSize {
			w.Jobs = append(w.Jobs, drawnJob(seconds(now), mean, home, random))
		}
	}
	return w, nil
}

// sitesAndDemand returns the sites, and each one's share of the jobs. If the scenario lists no sites, it draws those
// of the hotspot.
func (s *Scenario) sitesAndDemand(random *rand.Rand) (w *Workload, demand []float64) {
	w = &Workload{Sites: s.plannedSites()}
	for _, plan := range s.Sites {
		demand = append(demand, plan.demand())
	}
	if len(s.Sites) > 0 {
		return w, demand
	}
	sites := cmp.Or(s.Workload.Sites, 50)
	hot := max(int(math.Round(float64(sites)/5)), 1)
	for i := range sites {
		share := 0.25 / float64(sites)
		if i < hot {
			share += 0.75 / float64(hot)
		}
		w.Sites, demand = append(w.Sites, Site{Name: siteName(i), Cores: 4 << random.IntN(5)}), append(demand, share)
	}
	return w, demand
}

// outages draws the times when a site is down. None begins after the last submission, so that every job can finish.
func (p *SitePlan) outages(span time.Duration, random *rand.Rand) (outages []Outage) {
	for now := time.Duration(0); p.Uptime.Duration > 0; {
		now += exponential(p.Uptime.Duration, random)
		if now >= span {
			break
		}
		outage := Outage{now, now + 1 + exponential(p.Downtime.Duration, random)}
		outages, now = append(outages, outage), outage.Until
	}
	return outages
}

func (p *SitePlan) localJobs(site int, span, mean time.Duration, random *rand.Rand) (jobs []Job) {
	rate := p.LocalLoad * float64(p.Cores) / mean.Seconds()
	for now := random.ExpFloat64() / rate; now < span.Seconds() && len(jobs) < maxJobs; now += random.ExpFloat64() / rate {
		local := drawnJob(seconds(now), mean, site, random)
		local.Local = true
		jobs = append(jobs, local)
	}
	return jobs
}
