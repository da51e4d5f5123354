// Package workload describes experiments: which sites there are, and which jobs come to them when.
//
// A Scenario is what a person writes, as a TOML file or in Go. Its jobs are either drawn at random, or read from a
// log in the Standard Workload Format. Scenario.Build makes all the random choices from a seed and returns a
// Workload, which testnet/sim runs. Start reading at Scenario.
package workload

import "time"

// Workload is an experiment in which all random choices have been made, so that every policy meets the same jobs.
// Scenario.Build makes one. A Workload that a program fills in itself has no delay on its links.
type Workload struct {
	Sites []Site
	// Jobs are in order of submission.
	Jobs []Job
	// Files are what jobs read. Each site takes in Bandwidth bytes a second, and caches Cache bytes.
	Files            []File
	Bandwidth, Cache int64
	// Notes say what was left out of a log, and why.
	Notes []string

	linkDelay time.Duration
	links     map[[2]int]time.Duration
}

// Site is one pool of cores.
type Site struct {
	Name  string
	Cores int
	// BatchDelay, if above 0, makes the site a batch system that takes so long to start anything.
	BatchDelay time.Duration
	// Outages are in order, and do not overlap.
	Outages []Outage
}

// File is a data set, which one site keeps for good.
type File struct {
	Size int64 // bytes
	Site int   // an index of Sites
}

// Outage is a time when a site is switched off. What runs there is lost.
type Outage struct{ From, Until time.Duration }

// Job is one task.
type Job struct {
	// Submit, like every time of an experiment, counts from its start.
	Submit time.Duration
	// Run is how long it takes, and Limit, never less, is what it asks for.
	Run, Limit time.Duration
	Home       int // an index of Sites
	Owner      int // tells a home's users apart
	Cores      int
	// File is the file that the job reads, as an index of Files counted from 1. It is 0 for a job that reads none.
	File int
	// Local marks the job of a user outside the federation. It takes up cores, but is not measured.
	Local bool
}

// Delay is how long a message takes from one site to another.
func (w *Workload) Delay(from, to int) time.Duration {
	if delay, ok := w.links[[2]int{min(from, to), max(from, to)}]; ok {
		return delay
	}
	return w.linkDelay
}

// Cores counts the cores of all sites.
func (w *Workload) Cores() int {
	cores := 0
	for _, site := range w.Sites {
		cores += site.Cores
	}
	return cores
}

// Span is the time of the last submission.
func (w *Workload) Span() time.Duration { return w.Jobs[len(w.Jobs)-1].Submit }

// Load is the work that comes, as a share of what the cores could do while it comes.
func (w *Workload) Load() float64 {
	if w.Span() == 0 {
		return 0
	}
	return totalWork(w.Jobs) / (float64(w.Cores()) * w.Span().Seconds())
}

// work returns the job's core-seconds.
func (j *Job) work() float64 { return j.Run.Seconds() * float64(j.Cores) }

func totalWork(jobs []Job) (work float64) {
	for i := range jobs {
		work += jobs[i].work()
	}
	return work
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
