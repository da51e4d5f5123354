package workload

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"forage/identity"
	"forage/internal/site/tomlfile"
	"forage/job"
	"forage/scheduling"
)

// Scenario is an experiment as a person writes it. docs/experiments.md explains each key.
type Scenario struct {
	// Gossip is the period to give sim.Run, and Weight a CEL expression to give sim.FindPolicy. Build uses neither.
	Gossip job.Duration `toml:"gossip"`
	Weight string       `toml:"weight"`

	LinkDelay job.Duration `toml:"link_delay"`
	Workload  Source       `toml:"workload"`
	Data      DataPlan     `toml:"data"`
	Sites     []SitePlan   `toml:"site"`
	Links     []Link       `toml:"link"`

	log *swfLog // the trace, once read
}

// Source says where jobs come from: a log, or else bags of tasks drawn at random. Zero means the default.
type Source struct {
	Trace string `toml:"trace"`
	// Split is how a log becomes sites: "partition" or "time".
	Split   string       `toml:"split"`
	Sites   int          `toml:"sites"`
	Jobs    int          `toml:"jobs"`
	Load    float64      `toml:"load"`
	RunTime job.Duration `toml:"mean_run_time"`
	BagSize float64      `toml:"mean_bag_size"`
}

// SitePlan describes a site of a scenario.
type SitePlan struct {
	Name  string `toml:"name"`
	Cores int    `toml:"cores"`
	// Demand is the site's part of the bags, relative to the others'.
	Demand     *float64     `toml:"demand"`
	BatchDelay job.Duration `toml:"batch_delay"`
	// LocalLoad is the share of its cores that users outside the federation ask for.
	LocalLoad float64      `toml:"local_load"`
	Uptime    job.Duration `toml:"mean_uptime"`
	Downtime  job.Duration `toml:"mean_downtime"`
}

// Link gives two sites a delay of their own.
type Link struct {
	Between []string     `toml:"between"`
	Delay   job.Duration `toml:"delay"`
}

// Hotspot is the built-in scenario: 50 sites of 4 to 64 cores, where three quarters of the jobs
// come to a fifth of the sites. It holds every default.
func Hotspot() *Scenario {
	return &Scenario{Gossip: job.Duration{Duration: 10 * time.Second}, LinkDelay: job.Duration{Duration: 25 * time.Millisecond}}
}

// Read reads a scenario file. A trace that it names is found beside it.
func Read(path string) (*Scenario, error) {
	s := Hotspot()
	if err := tomlfile.Read(path, s); err != nil {
		return nil, err
	}
	if trace := &s.Workload.Trace; *trace != "" && !filepath.IsAbs(*trace) {
		*trace = filepath.Join(filepath.Dir(path), *trace)
	}
	return s, nil
}

const (
	maxSites = 100_000
	maxJobs  = 20_000_000
	maxCores = 1 << 20
)

// Validate checks the values and how they go together.
func (s *Scenario) Validate() error {
	w := &s.Workload
	fromLog := w.Trace != ""
	rules := tomlfile.Rules{}
	rules.Need(s.Gossip.Duration >= time.Second, "gossip", "must be 1s or more")
	rules.Need(w.Sites >= 0 && w.Sites <= maxSites, "workload.sites", "must be between 1 and %d", maxSites)
	rules.Need(w.Jobs >= 0 && w.Jobs <= maxJobs, "workload.jobs", "must be between 1 and %d", maxJobs)
	rules.Need(w.Load == 0 || (w.Load >= 0.001 && w.Load <= 10), "workload.load",
		"must be between 0.001 and 10, like 0.9 for 90%%")
	rules.Need(w.BagSize == 0 || (w.BagSize >= 1 && w.BagSize <= maxJobs), "workload.mean_bag_size", "must be 1 or more")
	rules.Need(w.RunTime.Duration <= 7*24*time.Hour, "workload.mean_run_time", "must be at most 7d")
	rules.Need(slices.Contains([]string{"", byPartition, byTime}, w.Split), "workload.split",
		"must be %q or %q", byPartition, byTime)
	rules.Need(fromLog || w.Split == "", "workload.split", "applies only to a trace")
	rules.Need(!fromLog || (w.RunTime.Duration == 0 && w.BagSize == 0), "workload.trace",
		"has its own jobs; remove mean_run_time and mean_bag_size")
	rules.Need(len(s.Sites) == 0 || w.Sites == 0, "workload.sites", "cannot be set where [[site]] tables list the sites")
	if s.Weight != "" {
		_, err := scheduling.WeightExpression(s.Weight)
		rules.Need(err == nil, "weight", "is wrong: %v", err)
	}
	s.Data.validate(&rules, fromLog)
	names := s.validateSites(&rules)
	for i, link := range s.Links {
		rules.Need(len(link.Between) == 2 && link.Between[0] != link.Between[1] && names[link.Between[0]] && names[link.Between[1]],
			fmt.Sprintf("link.%d.between", i+1), "must name two different [[site]] tables")
	}
	return rules.Err()
}

func (s *Scenario) validateSites(rules *tomlfile.Rules) (names map[string]bool) {
	names = map[string]bool{}
	cores, demand := 0, 0.0
	for i, site := range s.Sites {
		key := func(name string) string { return fmt.Sprintf("site.%d.%s", i+1, name) }
		err := identity.CheckName(site.Name)
		rules.Need(err == nil, key("name"), "is wrong: %v", err)
		rules.Need(!names[site.Name], key("name"), "is already another site's")
		rules.Need(site.Cores >= 0 && site.Cores <= maxCores, key("cores"), "must be between 0 and %d", maxCores)
		rules.Need(site.demand() >= 0 && site.demand() <= 1e9, key("demand"), "must be 0 or more")
		rules.Need(site.Demand == nil || s.Workload.Trace == "", key("demand"),
			"does not apply to a trace, whose jobs have their own homes")
		rules.Need(site.LocalLoad >= 0 && site.LocalLoad <= 1, key("local_load"), "must be between 0 and 1")
		up, down := site.Uptime.Duration, site.Downtime.Duration
		rules.Need((up == 0 && down == 0) || (up >= time.Minute && down > 0), key("mean_uptime"),
			"must be 1m or more, and go with mean_downtime")
		names[site.Name], cores, demand = true, cores+site.Cores, demand+site.demand()
	}
	rules.Need(len(s.Sites) == 0 || cores > 0, "site.1.cores", "or another site's must be above 0")
	rules.Need(len(s.Sites) == 0 || demand > 0, "site.1.demand", "or another site's must be above 0")
	return names
}

func (p *SitePlan) demand() float64 {
	if p.Demand == nil {
		return 1
	}
	return *p.Demand
}

// String names the source of the jobs.
func (s *Scenario) String() string {
	switch {
	case s.Workload.Trace != "":
		return filepath.Base(s.Workload.Trace)
	case s.Data.Files > 0:
		return fmt.Sprintf("bags that read one of %d files of %v", s.Data.Files, s.Data.FileSize)
	case len(s.Sites) > 0:
		return "bags of " + job.FormatDuration(s.Workload.runTime()) + " tasks"
	default:
		return "hotspot"
	}
}
