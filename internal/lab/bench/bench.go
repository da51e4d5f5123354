// Package bench measures Forage beside its rivals, which are xargs, Dask, Ray, HTCondor's flocking and Slurm, in one run
// on one machine. Every job is stored durably, and every task that has a process is confined, as at any site.
//
// A run is a list of parts, which run one after another. Each part starts a federation of real peers or a batch
// system, measures it, adds Figures to the Report, and removes what it started. Start reading at parts.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"forage/internal/lab/batchrig"
)

// Options are the settings of a run.
type Options struct {
	// Program is the forage binary, and Dir an empty folder for the sites.
	Program, Dir string
	// Only names the parts to run; empty means all.
	Only []string
	// Shrink divides every count and time, to try out the benchmark itself. If it is above 1, figures have no aims.
	Shrink int
	// OnPart, if set, is told of each part as it begins.
	OnPart func(name string)
}

// Report is what a run measured.
type Report struct {
	Machine string   `json:"machine"`
	Figures []Figure `json:"figures"`
	// Skipped says what could not be measured, and why.
	Skipped []string `json:"skipped"`
}

// Figure is one measured value. AtLeast or AtMost, if set, is its aim.
type Figure struct {
	Name    string  `json:"name"`
	Measure string  `json:"measure"`
	Value   float64 `json:"value"`
	Unit    string  `json:"unit"`
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

// Missed reports whether the figure has an aim and falls short of it.
func (f *Figure) Missed() bool { return f.Value < f.AtLeast || (f.AtMost > 0 && f.Value > f.AtMost) }

// run is the settings of one run, and what it has measured so far.
type run struct {
	Options
	Report
}

type part struct {
	name    string
	measure func(*run, context.Context) error
}

// The rivals come first, because the aims of later parts are ratios to their figures.
var parts = []part{
	{"flocking", (*run).flocking},
	{"slurm", (*run).slurm},
	{"latency", (*run).latency},
	{"rate", (*run).rate},
	{"spread", (*run).spread},
	{"backlog", (*run).backlog},
	{"cluster", (*run).cluster},
	{"crowd", (*run).crowd},
	{"growth", (*run).growth},
	{"idle", (*run).idle},
}

// Parts lists the names that Options.Only takes.
func Parts() (names []string) {
	for _, p := range parts {
		names = append(names, p.name)
	}
	return names
}

// Run measures one part after another. The machine should be otherwise idle.
func Run(ctx context.Context, options Options) (*Report, error) {
	r := &run{options, Report{Machine: describeMachine(), Figures: []Figure{}, Skipped: []string{}}}
	r.Shrink = max(r.Shrink, 1)
	for _, p := range parts {
		if len(r.Only) > 0 && !slices.Contains(r.Only, p.name) {
			continue
		}
		if r.OnPart != nil {
			r.OnPart(p.name)
		}
		if err := p.measure(r, ctx); ctx.Err() != nil { // Whatever has failed then did so because it was stopped.
			return nil, context.Cause(ctx)
		} else if errors.Is(err, batchrig.ErrUnavailable) {
			r.Skipped = append(r.Skipped, fmt.Sprintf("%s is %v", p.name, err))
		} else if err != nil {
			return nil, fmt.Errorf("part %s: %w", p.name, err)
		}
	}
	return &r.Report, nil
}

// scaled divides a count by Shrink.
func (r *run) scaled(n int) int { return max(n/r.Shrink, 1) }

func (r *run) add(f Figure) {
	if r.Shrink > 1 {
		f.AtLeast, f.AtMost = 0, 0
	}
	r.Figures = append(r.Figures, f)
}

// value returns that of a figure, or 0 if it was not measured.
func (r *run) value(name string) float64 {
	if i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Name == name }); i >= 0 {
		return r.Figures[i].Value
	}
	return 0
}

// addRatio adds a figure that is the ratio of two others, given by name. It adds nothing unless both were measured.
func (r *run) addRatio(f Figure, over, under string) {
	if r.value(over) > 0 && r.value(under) > 0 {
		f.Value, f.Unit = r.value(over)/r.value(under), "times"
		r.add(f)
	}
}

func describeMachine() string {
	model := runtime.GOARCH
	if text, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		if _, rest, found := strings.Cut(string(text), "model name\t: "); found {
			model, _, _ = strings.Cut(rest, "\n")
		}
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d cores of %s, Linux %s", runtime.NumCPU(), model, strings.TrimSpace(string(kernel)))
}
