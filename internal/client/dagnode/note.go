package dagnode

import (
	"encoding/json"
	"fmt"

	"forage/internal/client/jobfile/condor"
	"forage/job"
)

// stage is how far one try of a node has come.
type stage string

const (
	beforeJobs stage = "pre"
	atJobs     stage = "submit"
	afterJobs  stage = "results"
	// atPost is like afterJobs, but the POST script has run and was deferred.
	atPost stage = "post"
	// withoutJobs is like atPost, for a try that has submitted nothing.
	withoutJobs stage = "post-alone"
)

// note is what a node remembers while it pauses.
type note struct {
	Next stage `json:"next"`
	// Job is the last that the node has submitted, perhaps in an earlier try.
	Job job.ID `json:"job,omitempty"`
	// Unsure is a job that the home may or may not have accepted before it went away.
	Unsure  job.ID `json:"unsure,omitempty"`
	Cluster int    `json:"cluster"`
	// PreReturn is the return value of the PRE script, and Return that of a try with no jobs.
	PreReturn int `json:"pre_return"`
	Return    int `json:"return,omitempty"`
}

func (n note) String() string {
	text, _ := json.Marshal(n) // it has only texts and numbers
	return string(text)
}

// parseNote reads the note of the latest pause. Unless the node is resumed from that, it returns the note of a new try.
func parseNote(text string, isResumed bool) (n note, err error) {
	if text != "" {
		if err := json.Unmarshal([]byte(text), &n); err != nil {
			return n, fmt.Errorf("the note of the node's last pause is damaged: %w", err)
		}
	}
	if !isResumed {
		n = note{Next: beforeJobs, Job: n.Job, Cluster: condor.NewCluster(), PreReturn: noPreScript}
	}
	return n, nil
}
