package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
)

const (
	byPartition = "partition"
	byTime      = "time"
)

// fromLog turns the log into sites and their jobs.
func (s *Scenario) fromLog() (w *Workload, err error) {
	source := &s.Workload
	if s.log == nil || s.log.path != source.Trace {
		if s.log, err = readSWFFile(source.Trace); err != nil {
			return nil, err
		}
	}
	w = &Workload{Jobs: slices.Clone(s.log.jobs), Notes: s.log.notes()}
	if source.Jobs > 0 && source.Jobs < len(w.Jobs) {
		w.Jobs = w.Jobs[:source.Jobs]
	}
	work := map[int]float64{}
	for i := range w.Jobs {
		work[w.Jobs[i].Home] += w.Jobs[i].work()
	}
	sites, load := cmp.Or(len(s.Sites), source.Sites), source.Load
	// One cluster often has a partition or two. A log with many comes from a grid, where each is a site.
	if source.Split == byPartition || (source.Split == "" && len(work) > 4) {
		w.splitByPartition(work, sites)
		if len(s.Sites) == 0 {
			w.sizeByWork(cmp.Or(load, 0.7))
			load = 0
		}
	} else {
		w.splitByTime(cmp.Or(sites, 8), s.log.processors)
	}
	if len(s.Sites) > 0 {
		w.Sites = s.plannedSites()
	}
	if err := w.dropTooWide(); err != nil {
		return nil, err
	}
	return w, w.stretchTo(load)
}

// splitByPartition makes a site of each partition, or of only so many of the busiest.
func (w *Workload) splitByPartition(work map[int]float64, sites int) {
	partitions := slices.Sorted(maps.Keys(work))
	if sites > 0 && sites < len(partitions) {
		slices.SortStableFunc(partitions, func(a, b int) int { return cmp.Compare(work[b], work[a]) })
		partitions = partitions[:sites]
	}
	index := map[int]int{}
	for i, partition := range partitions {
		index[partition], w.Sites = i, append(w.Sites, Site{Name: "partition" + strconv.Itoa(max(partition, 0))})
	}
	w.drop(fmt.Sprintf("they are not in the %d busiest partitions", sites), func(j Job) bool {
		_, kept := index[j.Home]
		return !kept
	})
	for i := range w.Jobs {
		w.Jobs[i].Home = index[w.Jobs[i].Home]
	}
}

// sizeByWork gives sites cores in proportion to the square root of their own work, since such logs
// give no capacities. Each can run its own widest job.
func (w *Workload) sizeByWork(load float64) {
	work, roots := make([]float64, len(w.Sites)), 0.0
	for _, j := range w.Jobs {
		work[j.Home] += j.work()
		w.Sites[j.Home].Cores = max(w.Sites[j.Home].Cores, j.Cores)
	}
	for _, siteWork := range work {
		roots += math.Sqrt(siteWork)
	}
	cores := totalWork(w.Jobs) / (load * max(w.Span().Seconds(), 1))
	for i := range w.Sites {
		if roots > 0 {
			w.Sites[i].Cores = max(w.Sites[i].Cores, int(min(math.Round(cores*math.Sqrt(work[i])/roots), maxCores)))
		}
	}
}

// splitByTime cuts one cluster's log into equal spans, which run side by side at sites of its size.
func (w *Workload) splitByTime(sites, cores int) {
	if cores == 0 {
		cores = slices.MaxFunc(w.Jobs, func(a, b Job) int { return cmp.Compare(a.Cores, b.Cores) }).Cores
		w.Notes = append(w.Notes,
			fmt.Sprintf("the log's header has no MaxProcs, so each site gets the %d cores of the widest job", cores))
	}
	for i := range sites {
		w.Sites = append(w.Sites, Site{Name: siteName(i), Cores: cores})
	}
	piece := w.Span()/time.Duration(sites) + 1
	for i := range w.Jobs {
		j := &w.Jobs[i]
		j.Home, j.Submit = int(j.Submit/piece), j.Submit%piece
	}
	sortBySubmit(w.Jobs)
}

func (w *Workload) dropTooWide() error {
	widest := slices.MaxFunc(w.Sites, func(a, b Site) int { return cmp.Compare(a.Cores, b.Cores) }).Cores
	w.drop(fmt.Sprintf("they need more than the %d cores of the largest site", widest),
		func(j Job) bool { return j.Cores > widest })
	if len(w.Jobs) == 0 {
		return errors.New("no job of the log fits on any site; give the sites more cores")
	}
	return nil
}

func (w *Workload) drop(why string, unwanted func(Job) bool) {
	before := len(w.Jobs)
	w.Jobs = slices.DeleteFunc(w.Jobs, unwanted)
	if len(w.Jobs) < before {
		w.Notes = append(w.Notes, fmt.Sprintf("skipped %d of the log's jobs: %s", before-len(w.Jobs), why))
	}
}

// stretchTo moves the submissions closer or further apart to reach a load. With 0 they stay.
func (w *Workload) stretchTo(load float64) error {
	if load == 0 || w.Load() == 0 {
		return nil
	}
	factor := w.Load() / load
	if w.Span().Seconds()*factor > maxSpan.Seconds() {
		return errTooLong
	}
	for i := range w.Jobs {
		w.Jobs[i].Submit = time.Duration(float64(w.Jobs[i].Submit) * factor)
	}
	return nil
}
