package sandbox

import (
	"errors"

	"forage/internal/task/workerwire"
	"forage/job"
)

// Examined is what the peer knows of a kind of node, from the latest worker there.
type Examined struct {
	Kind string
	// Node is nil if the worker is too old to tell.
	Node *workerwire.Node
	// Situation is that of a guest without an image.
	Situation
}

// Host names the node that was examined.
func (e *Examined) Host() string {
	if e.Node == nil {
		return "a node with an older worker"
	}
	return e.Node.Host
}

// Walls returns those of a guest there, or why there can be no guest. They are empty for an older worker, which
// decides by itself.
func (e *Examined) Walls(policy *workerwire.Policy) (Walls, error) {
	switch {
	case e.Node != nil:
		return Choose(e.Node, policy, e.Situation)
	case policy.Reach != nil:
		return Walls{}, errors.New(`its worker is too old to enforce confinement.reach; upgrade forage there, or set reach = ["all"]`)
	}
	return Walls{}, nil
}

// CheckImages says why a guest with an image cannot run there, if that is known.
func (e *Examined) CheckImages(policy *workerwire.Policy) error {
	if e.Node == nil {
		return nil
	} else if e.Node.ImageFault != "" {
		return errors.New(e.Node.ImageFault)
	}
	situation := e.Situation
	situation.Contained = true
	_, err := Choose(e.Node, policy, situation)
	return err
}

// Capabilities returns what a guest can have there of what it takes along.
func (e *Examined) Capabilities(policy *workerwire.Policy) job.Capabilities {
	if e.Node == nil || !e.Node.KnowsMounts {
		return ""
	}
	has := []string{string(job.KeepsTimes), string(e.Node.Capabilities)}
	if e.Node.KnowsStreams {
		has = append(has, string(job.CarriesStreams))
	}
	if walls, _ := e.Walls(policy); walls.Jail {
		has = append(has, string(job.ShowsMounts))
		if walls.Network != DeniedNetwork && e.Node.NoOwnNetwork == "" && job.RunsGangs.MissingFrom(e.Node.Capabilities) == "" {
			has = append(has, string(job.LinksGangs))
		}
		if e.Node.NoFUSE == "" {
			has = append(has, string(job.ReadsOnDemand))
		}
	}
	return job.NewCapabilities(has...)
}
