package sim

import (
	"slices"
	"time"

	"forage/testnet/workload"
)

// wideCores is the fewest cores with which a job counts as wide.
const wideCores = 16

// Result is what a run measured, with times in seconds. Turnaround is from submission to end, and wait
// is turnaround less run time.
type Result struct {
	Policy        string  `json:"policy"`
	Seed          uint64  `json:"seed"`
	GossipSeconds float64 `json:"gossip_s"`
	Jobs          int     `json:"jobs"`
	Sites         int     `json:"sites"`
	Cores         int     `json:"cores"`
	Load          float64 `json:"load"`

	MeanTurnaround float64 `json:"mean_turnaround_s"`
	MeanWait       float64 `json:"mean_wait_s"`
	P99Wait        float64 `json:"p99_wait_s"`
	MaxWait        float64 `json:"max_wait_s"`
	// WideJobs have 16 cores or more.
	WideJobs           int     `json:"wide_jobs"`
	WideMeanTurnaround float64 `json:"wide_mean_turnaround_s"`
	// Forwarded is the share of jobs that ran away from home.
	Forwarded  float64 `json:"forwarded_share"`
	Reruns     int     `json:"reruns"`
	BytesMoved int64   `json:"bytes_moved"`

	// MessagesPerJob counts tickets, answers, offers, binds, declines, withdrawals and probes.
	// OtherMessagesPerJob counts renewals, reports, results and acknowledgements.
	MessagesPerJob      float64  `json:"messages_per_job"`
	OtherMessagesPerJob float64  `json:"other_messages_per_job"`
	Notes               []string `json:"notes"`

	Workload *workload.Workload `json:"-"`
	// Records are in the order of the workload's jobs. Those of local jobs are empty.
	Records []Record `json:"-"`
	// Queues holds each site's waiting jobs at every SampleEvery, for up to 200 sites.
	Queues      [][]int       `json:"-"`
	SampleEvery time.Duration `json:"-"`
}

// Record says where and when a job ran to its end.
type Record struct {
	Site       int // an index of the workload's Sites
	Start, End time.Duration
	// Starts counts the runs that were lost too.
	Starts int
}

// Waits lists the measured jobs' waits in seconds, shortest first.
func (r *Result) Waits() []float64 {
	waits := make([]float64, 0, len(r.Records))
	for i, j := range r.Workload.Jobs {
		if !j.Local {
			waits = append(waits, max(r.Records[i].End-j.Submit-j.Run, 0).Seconds())
		}
	}
	slices.Sort(waits)
	return waits
}

// Measure works out the figures that follow from a record of each job, in the workload's order. Run
// calls it; it is also for runs that were made elsewhere, as on real peers.
func Measure(w *workload.Workload, records []Record) *Result {
	r := &Result{
		Sites: len(w.Sites), Cores: w.Cores(), Load: w.Load(),
		Notes: append([]string{}, w.Notes...), Workload: w, Records: records,
	}
	for i, j := range w.Jobs {
		if j.Local {
			continue
		}
		record := &r.Records[i]
		turnaround := (record.End - j.Submit).Seconds()
		r.MeanTurnaround += turnaround
		r.Reruns += max(record.Starts-1, 0)
		if record.Site != j.Home {
			r.Forwarded++
		}
		if j.Cores >= wideCores {
			r.WideJobs++
			r.WideMeanTurnaround += turnaround
		}
	}
	waits := r.Waits()
	if len(waits) == 0 {
		return r
	}
	for _, wait := range waits {
		r.MeanWait += wait
	}
	r.Jobs, r.P99Wait, r.MaxWait = len(waits), waits[(len(waits)*99+99)/100-1], waits[len(waits)-1]
	jobs := float64(r.Jobs)
	r.MeanTurnaround, r.MeanWait, r.Forwarded = r.MeanTurnaround/jobs, r.MeanWait/jobs, r.Forwarded/jobs
	r.WideMeanTurnaround /= float64(max(r.WideJobs, 1))
	return r
}
