package scheduling

import (
	"cmp"
	"fmt"

	"forage/job"
)

// FitToNode gives a job that asks for a whole node, or for all of a node's memory, the amounts of one kind of node. It returns
// a warning that names them, or "" if the job asks for neither or fits no kind.
//
// Nodes differ between sites, and a task has one size wherever it runs. The home's own kinds come first, since the job was
// written for those. Among several, the one with the most cores in all gives the job the most places to run.
func (s *Site) FitToNode(spec *job.Spec) (warning string) {
	if !spec.WholeNode && !spec.AllMemory {
		return ""
	}
	m, shape := s.home.members, spec.Shape("")
	var best nodeChoice
	m.find(func(site *Summary) bool {
		for i := range site.Kinds {
			next := nodeChoice{site, &site.Kinds[i], site.Site == m.Site}
			if m.permits(spec.Sites, site) && m.matcher.fit(&shape, site, next.kind) == fits && next.beats(best) {
				best = next
			}
		}
		return false
	})
	if best.kind == nil {
		return ""
	}
	node := best.kind.Node
	if spec.AllMemory {
		spec.Memory, spec.MaxMemory = node.Memory, 0
	}
	if spec.WholeNode {
		spec.Cores = node.Cores
	}
	if spec.WholeNode && spec.GPUs > 0 {
		spec.GPUs = node.GPUs
	}
	return fmt.Sprintf("nodes differ between sites, so the job is sized by the node %s of %s: wherever it runs, it gets %d of "+
		"the cores and %s of memory", best.kind.Name, best.site.Name, spec.Cores, job.FormatBytes(spec.Memory))
}

type nodeChoice struct {
	site  *Summary
	kind  *Kind
	isOwn bool
}

func (c nodeChoice) beats(other nodeChoice) bool {
	switch {
	case other.kind == nil:
		return true
	case c.isOwn != other.isOwn:
		return c.isOwn
	}
	return cmp.Or(cmp.Compare(c.kind.Nodes*c.kind.Node.Cores, other.kind.Nodes*other.kind.Node.Cores),
		cmp.Compare(other.kind.Node.Memory, c.kind.Node.Memory), cmp.Compare(other.site.Name, c.site.Name)) > 0
}
