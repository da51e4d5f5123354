package chaos

import "fmt"

// Report says what a run did, and which promises it found broken.
type Report struct {
	Seed    uint64  `json:"seed"`
	Sites   int     `json:"sites"`
	Seconds float64 `json:"seconds"`

	// Jobs can be more than were asked for. It also counts the jobs that probe a partition or keep a site busy for a
	// fault, and those that a peer stored just before it died.
	Jobs      int `json:"jobs"`
	Succeeded int `json:"succeeded"`
	Cancelled int `json:"cancelled"`
	// Exited jobs failed by their own exit code, as they were meant to.
	Exited int `json:"exited"`
	// Abandoned jobs were failed for a site's fault: they were no-rerun, or ran out of attempts.
	Abandoned int `json:"abandoned"`
	// Lost jobs were accepted, and are unknown to their home or never ended.
	Lost int `json:"lost"`

	// These three counts come from the ledger.
	Starts    int `json:"starts"`
	Forwarded int `json:"forwarded"`
	Reruns    int `json:"reruns"`
	// GivenUp counts attempts whose lender was silent for lost_after.
	GivenUp int `json:"given_up"`
	// Fetched counts jobs whose output was compared with their input.
	Fetched int `json:"fetched"`
	// Mounted counts jobs whose changes to a mount were checked.
	Mounted int `json:"mounted"`
	Gangs   int `json:"gangs"`
	// Reservations counts those whose cores were checked, and Kept the jobs whose home was another site than their user's.
	Reservations int `json:"reservations"`
	Kept         int `json:"kept"`

	Faults map[Fault]int `json:"faults"`
	// Victims counts faults by site.
	Victims map[string]int `json:"victims"`
	// Busy counts the faults that struck a site while it ran tasks.
	Busy       int         `json:"busy"`
	Partitions []Partition `json:"partitions"`
	// NoCuts says why no link could be cut.
	NoCuts string `json:"no_cuts,omitempty"`

	Broken []string `json:"broken"`
	// Evidence is the folder with the ledger, logs and stores of a run that failed.
	Evidence string `json:"evidence,omitempty"`
}

// Partition is one split of the federation into halves.
type Partition struct {
	Seconds float64 `json:"seconds"`
	// RejoinSeconds is from the healing until every site saw all the others online, and had then
	// run a job at each site of the other half.
	RejoinSeconds float64 `json:"rejoin_seconds"`
}

func newReport(o *Options) *Report {
	return &Report{
		Seed: o.Seed, Sites: o.Sites, Faults: map[Fault]int{},
		Victims: map[string]int{}, Partitions: []Partition{}, Broken: []string{},
	}
}

// FaultCount counts the faults of all kinds, without partitions.
func (r *Report) FaultCount() (n int) {
	for _, count := range r.Faults {
		n += count
	}
	return n
}

// tooLittle says why a run did too little to prove anything. It is empty for a run that did enough.
func (r *Report) tooLittle() string {
	const advice = "; give more --jobs for each of the --faults"
	switch faults := r.FaultCount(); {
	case faults+len(r.Partitions) == 0:
		return "the run exercised too little: it had no fault; give --faults"
	case r.Succeeded*2 < r.Jobs:
		return fmt.Sprintf("the run exercised too little: only %d of %d jobs succeeded%s", r.Succeeded, r.Jobs, advice)
	case r.Forwarded*10 <= r.Starts:
		return fmt.Sprintf("the run exercised too little: only %d of %d starts were away from home%s", r.Forwarded, r.Starts, advice)
	case r.Busy*4 < faults:
		return fmt.Sprintf("the run exercised too little: only %d of %d faults struck a busy site%s", r.Busy, faults, advice)
	}
	return ""
}
