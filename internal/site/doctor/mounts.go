package doctor

import (
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
)

// checkMounts says what the nodes that have been examined can show a guest of its home's files.
func checkMounts(policy *workerwire.Policy, nodes []sandbox.Examined) finding {
	if len(nodes) == 0 {
		return fine("no worker has examined a node yet")
	}
	return checkEach(nodes, func(node *sandbox.Examined) finding {
		found := checkMountsOn(node, policy)
		found.detail = describeNode(node) + found.detail
		return found
	})
}

func checkMountsOn(node *sandbox.Examined, policy *workerwire.Policy) finding {
	switch walls, _ := node.Walls(policy); {
	case node.Node == nil || !node.Node.KnowsMounts:
		return warned("it takes no guest with mounts", "upgrade forage there")
	case !walls.Jail: // the check of confinement has the advice
		return fine("it takes no guest with mounts or an environment, since it has no namespaces")
	case node.Node.NoFUSE != "":
		return warned("it copies small mounts, and takes no guest with a large one or with its home's system ("+node.Node.NoFUSE+")",
			"load the module fuse, and let the worker's account open /dev/fuse, which usually has mode 0666")
	case node.Node.NoLayers != "":
		return fine("mounts are read on demand, and environments are read-only (%s)", node.Node.NoLayers)
	}
	return fine("mounts are read on demand")
}
