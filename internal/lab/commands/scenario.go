package commands

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"forage/internal/client/console"
	"forage/testnet/workload"
)

// scenarioFlags choose a scenario, and override what its file says.
type scenarioFlags struct {
	scenario, trace, split, weight string
	jobs                           int
	seed                           uint64
}

func (f *scenarioFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.scenario, "scenario", "", "hotspot, or a scenario `file`")
	flags.StringVar(&f.trace, "trace", "", "a log `file` in the Standard Workload Format, plain or gzipped")
	flags.StringVar(&f.split, "split", "",
		"make a log's sites by `partition` or by time (default: by partition if it has over 4)")
	flags.StringVar(&f.weight, "weight", "", "a CEL `expression` for the forage policy's weight of a lender")
	flags.Var(console.CountFlag(&f.jobs, 1), "jobs", "how many jobs (default: 200,000, or all of a log)")
	flags.Uint64Var(&f.seed, "seed", 1, "the seed for all random choices")
}

func (f *scenarioFlags) load() (s *workload.Scenario, err error) {
	switch {
	case (f.scenario == "") == (f.trace == ""):
		return nil, console.Usage("give either --scenario hotspot, --scenario FILE or --trace FILE")
	case f.scenario == "hotspot" || f.trace != "":
		s = workload.Hotspot()
		s.Workload.Trace = f.trace
	default:
		if s, err = workload.Read(f.scenario); os.IsNotExist(err) {
			return nil, fmt.Errorf("there is no scenario file %s; give hotspot, or the path of a TOML file", f.scenario)
		} else if err != nil {
			return nil, err
		}
	}
	override(&s.Workload.Split, f.split)
	override(&s.Workload.Jobs, f.jobs)
	override(&s.Weight, f.weight)
	return s, checkScenario(s)
}

// checkScenario reports an invalid scenario as wrong usage. Its file was checked when it was read, so the fault is
// in the flags.
func checkScenario(s *workload.Scenario) error {
	if err := s.Validate(); err != nil {
		return console.UsageError{Err: err}
	}
	return nil
}

// override replaces a setting with a flag's value, unless that is zero.
func override[T comparable](setting *T, flag T) {
	if flag != *new(T) {
		*setting = flag
	}
}

func parseLoad(text string) (float64, error) {
	load, err := strconv.ParseFloat(text, 64)
	if err != nil || load <= 0 || math.IsNaN(load) {
		return 0, fmt.Errorf("%q is not a load; give a number like 0.9", text)
	}
	return load, nil
}

// singleRun holds the flags of a command that makes one run.
type singleRun struct {
	scenarioFlags
	gossip time.Duration
	load   float64
	sites  int
	csv    string
}

func (f *singleRun) register(flags *pflag.FlagSet) {
	f.scenarioFlags.register(flags)
	flags.Var(console.ParsedFlag(&f.load, parseLoad, "share"), "load",
		"work as a share of capacity (default: 0.9; 0.7 for a grid's log; as recorded for a cluster's log)")
	flags.Var(console.CountFlag(&f.sites, 1), "sites",
		"how many sites (default: 50; all for a grid's log; 8 for a cluster's log)")
	flags.StringVar(&f.csv, "csv", "", "write a line for each job to this `file`")
}

func (f *singleRun) build() (*workload.Scenario, *workload.Workload, error) {
	s, err := f.scenarioFlags.load()
	if err != nil {
		return nil, nil, err
	}
	override(&s.Gossip.Duration, f.gossip)
	override(&s.Workload.Load, f.load)
	override(&s.Workload.Sites, f.sites)
	if err := checkScenario(s); err != nil {
		return nil, nil, err
	}
	w, err := s.Build(f.seed)
	return s, w, err
}
