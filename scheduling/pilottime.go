package scheduling

import "time"

// FitBatchLimits makes a kind of batch node describe only what tasks can have of it. Call it once, while MaxTime
// is still the batch system's own limit.
//
// A pilot needs time to start and to return its last result, so up to margin is set aside from MaxTime, and never
// more than half. If maxCores is not 0, the kind shrinks to the nodes that so many cores fill.
func (k *Kind) FitBatchLimits(margin time.Duration, maxCores int) {
	k.Margin = min(margin, k.MaxTime/2)
	k.MaxTime -= k.Margin
	if maxCores > 0 {
		k.Node.Cores = min(k.Node.Cores, maxCores)
		k.Nodes = min(k.Nodes, (maxCores+k.Node.Cores-1)/k.Node.Cores)
	}
}

// BatchTime returns the time limit to ask of the batch system for a pilot on a kind of node, and how long before that
// limit the pilot must stop its tasks. The usual margin is the one that was given to FitBatchLimits.
func (p *Pilot) BatchTime(kind *Kind, usualMargin time.Duration) (limit, margin time.Duration) {
	if kind.MaxTime == 0 {
		return p.Time + usualMargin, usualMargin
	}
	return min(p.Time+usualMargin, kind.TimeLimit()), kind.Margin
}
