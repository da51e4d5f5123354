package scheduling

import (
	"fmt"
	"slices"

	"forage/job"
)

// MayUseHomeSystem reports whether a job is to be given its home's system, if the home offers that.
func MayUseHomeSystem(spec *job.Spec) bool {
	needs := len(spec.SystemNeeds.Modules)+len(spec.SystemNeeds.Programs) > 0
	fitting := !spec.InPlace && spec.Nodes == 1 && spec.Image == "" && spec.KeptFor == ""
	return fitting && (spec.System == job.HomeSystem || spec.System == "" && needs)
}

// RequireHomeSystem limits a job to its home, and to the nodes that meet the condition for running the home's system.
func RequireHomeSystem(spec *job.Spec, home, condition string) {
	required := fmt.Sprintf("site == %q || %s", home, condition)
	if spec.Require != "" {
		required = fmt.Sprintf("(%s) && (%s)", spec.Require, required)
	}
	spec.Require = required
}

// usesHomeSystem decides whether a task runs in the system that its home has offered. It does if the nodes can run that, and
// the job insists on it or needs something that they do not advertise.
func (c *core) usesHomeSystem(task *job.Task, kind *Kind) bool {
	if task.Offer == nil || task.System == job.LenderSystem {
		return false
	}
	lacks := func(attribute string, names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(kind.Attributes[attribute].List, name) })
	}
	able, _ := c.matcher.evaluate(task.Offer.Condition, c.Name, kind) // a condition that cannot be evaluated is not met
	return able &&
		(task.System == job.HomeSystem || lacks("modules", task.SystemNeeds.Modules) || lacks("software", task.SystemNeeds.Programs))
}
