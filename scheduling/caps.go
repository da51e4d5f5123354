package scheduling

import (
	"math"

	"forage/job"
)

// Cap bounds what all tasks whose grants name the same group may have at once. It counts GPUs if GPUs is set, and else cores.
type Cap struct {
	Group string
	Cores int
	GPUs  int
}

// allGuests is the group that Policy.MaxCores bounds. Refusals show its name to users.
var allGuests = capKey{group: "all other sites"}

// capKey tells a group's cap on cores from its cap on GPUs.
type capKey struct {
	group      string
	countsGPUs bool
}

// capGroup is a Cap in force. Its amounts are all in cores, or all in GPUs.
type capGroup struct {
	capKey
	most int
	used int // or on offer
}

func (c Cap) asGroup() capGroup {
	if c.GPUs > 0 {
		return capGroup{capKey: capKey{c.Group, true}, most: c.GPUs}
	}
	return capGroup{capKey: capKey{c.Group, false}, most: c.Cores}
}

// need is what one task of a shape counts under the cap.
func (g *capGroup) need(shape *job.Shape) int {
	if g.countsGPUs {
		return shape.GPUs * shape.Nodes
	}
	return shape.TotalCores()
}

func (g *capGroup) spare() int { return g.most - g.used }

// refusalOf refuses a shape of which even one task is over the cap.
func (g *capGroup) refusalOf(shape *job.Shape) refusal {
	switch need := g.need(shape); {
	case need <= g.most:
		return refusal{}
	case g.countsGPUs:
		return refusalf(CodeGPUCap, "the job needs %d GPUs and it lends at most %d to %s", need, g.most, g.group)
	default:
		return refusalf(CodeCoreCap, "the job needs %d cores and it lends at most %d to %s", need, g.most, g.group)
	}
}

// slotsUnderCaps is how many more slots a demand may have under its caps and budgets. What is planned counts as used too.
func (d *demand) slotsUnderCaps(planned map[*capGroup]int) int {
	slots := math.MaxInt
	for _, g := range d.groups {
		slots = min(slots, (g.spare()-planned[g])/g.need(&d.shape))
	}
	return max(min(slots, d.slotsInBudgets()), 0)
}
