package keepers

import (
	"cmp"
	"time"

	"forage/api"
	"forage/internal/peer/engine"
	"forage/internal/peer/store"
	"forage/job"
)

// mostChargedAttempts bounds the results of one task that a keeper can charge for.
const mostChargedAttempts = 100

// chargeFor returns what this site books for a result. The figures are the keeper's word, and raise its share here, so they are
// held to what the job asked for at submit and to the time that has passed since.
func chargeFor(sent *store.SentJob, spec *job.Spec, a *api.Attempt, now time.Time) engine.RanElsewhere {
	shape := job.Shape{Owner: sent.Owner, Needs: a.Asked}
	if a.StartedAt == nil || a.EndedAt == nil || a.Number < 1 || a.Number > mostChargedAttempts || shape.Validate() != nil {
		return engine.RanElsewhere{}
	}
	shape.Nodes = min(shape.Nodes, cmp.Or(spec.Nodes, 1))
	if !spec.WholeNode {
		shape.Cores, shape.GPUs = min(shape.Cores, cmp.Or(spec.Cores, 1)), min(shape.GPUs, spec.GPUs)
	}
	took := min(a.EndedAt.Sub(*a.StartedAt), shape.Time, now.Sub(sent.SubmittedAt))
	return engine.RanElsewhere{Keeper: sent.Keeper, Shape: shape, Took: max(took, 0)}
}
