package pool

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/bits"

	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

// maxFleetKinds leaves room in the site's summary for the machines that have tokens of their own.
const maxFleetKinds = 24

// KindOf returns the kind of a worker that was started by hand, and the size that the machines of that kind have. A fleet's
// machines are alike if they agree in all that a task could notice. Memory and disk are rounded down for that, since no two
// machines have quite the same.
func KindOf(worker string, self *workerwire.Self) (kind string, size job.Resources) {
	machine, _ := workerwire.MachineOf(worker)
	fleet, _ := workerwire.SplitMachine(machine)
	size = self.Machine.Size
	if fleet == "" {
		return machine, size
	}
	keepBits := func(bytes int64, kept int) int64 {
		dropped := max(bits.Len64(uint64(bytes))-kept, 0)
		return bytes >> dropped << dropped
	}
	size.Memory, size.Disk = keepBits(size.Memory, 4), keepBits(size.Disk, 1)
	var node workerwire.Node
	if self.Node != nil {
		node = *self.Node
	}
	lacks := [...]bool{
		!node.Filter, !node.Guard, !node.Connects, node.NoJails != "", node.NoOwnNetwork != "", node.NoTunnel != "",
		node.ScratchFault != "",
		node.NoFUSE != "", node.NoLayers != "",
	}
	likeness := wire.Marshal(workerwire.Machine{Size: size, Attributes: self.Machine.Attributes})
	sum := sha256.Sum256(fmt.Append(likeness, lacks, node.Landlock, node.Capabilities, self.Root))
	return workerwire.InFleet(fleet, hex.EncodeToString(sum[:3])), size
}

// checkKinds refuses a fleet's machine that would give the site one kind too many. The caller must hold mu.
func (p *Pool) checkKinds(kind string) (refusal string) {
	kinds := map[string]bool{}
	for _, w := range p.workers {
		if fleet, _ := workerwire.SplitMachine(w.kind); fleet != "" {
			kinds[w.kind] = true
		}
	}
	if fleet, _ := workerwire.SplitMachine(kind); fleet != "" && !kinds[kind] && len(kinds) >= maxFleetKinds {
		return fmt.Sprintf("the site's fleets already have %d kinds of machine, and this one is like none; "+
			"make it alike with --cores and --memory, or update its system", maxFleetKinds)
	}
	return ""
}
