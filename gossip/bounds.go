package gossip

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"

	"forage/internal/expr"
	"forage/job"
	"forage/scheduling"
)

// These bounds are far above any real site, and low enough that sums of cores over a federation cannot overflow.
const (
	maxKinds      = 64
	maxNodes      = 1 << 20
	maxPerNode    = 1 << 16 // cores, and GPUs
	maxBacklog    = 1 << 50
	maxAttributes = 256
	maxNameBytes  = 256
	maxTextBytes  = 4 << 10
	maxListItems  = 64 << 10
)

func checkProfile(kinds []scheduling.Kind, capabilities job.Capabilities, size int) error {
	if err := capabilities.Validate(); err != nil {
		return fmt.Errorf("its capabilities are malformed: %w", err)
	}
	if size > maxProfileBytes {
		return fmt.Errorf("its kinds of node take %d bytes, and the limit is %d; set fewer or shorter attributes",
			size, maxProfileBytes)
	}
	if len(kinds) > maxKinds {
		return fmt.Errorf("it has %d kinds of node, and the limit is %d; lend fewer partitions or queues", len(kinds), maxKinds)
	}
	for i := range kinds {
		if err := checkKind(&kinds[i]); err != nil {
			return fmt.Errorf("its kind of node %.64q %w", kinds[i].Name, err)
		}
	}
	return nil
}

func checkKind(kind *scheduling.Kind) error {
	switch {
	case !isPlain(kind.Name, maxNameBytes):
		return fmt.Errorf("has a name with control characters or over %d bytes", maxNameBytes)
	case kind.Nodes < 0 || kind.Nodes > maxNodes:
		return fmt.Errorf("has %d nodes, and may have 0 to %d", kind.Nodes, maxNodes)
	case !isWithin(kind.Node, maxPerNode):
		return fmt.Errorf("has a negative size, or over %d cores or GPUs on a node", maxPerNode)
	case kind.MaxTime < 0:
		return errors.New("has a negative time limit")
	case len(kind.Attributes) > maxAttributes:
		return fmt.Errorf("has %d attributes, and the limit is %d", len(kind.Attributes), maxAttributes)
	}
	if err := kind.Capabilities.Validate(); err != nil {
		return fmt.Errorf("has malformed capabilities: %w", err)
	}
	for name, value := range kind.Attributes {
		if !isPlain(name, maxNameBytes) || !isSane(value) {
			return fmt.Errorf("has an attribute, %.64q, that is too long, holds control characters or is not a finite number", name)
		}
	}
	return nil
}

func isSane(value expr.Value) bool {
	for _, item := range value.List {
		if !isPlain(item, maxTextBytes) {
			return false
		}
	}
	return len(value.List) <= maxListItems && isPlain(value.Text, maxTextBytes) &&
		!math.IsNaN(value.Number) && !math.IsInf(value.Number, 0)
}

// isPlain refuses control characters because other sites' users see the text on their terminals.
func isPlain(text string, limit int) bool {
	return len(text) <= limit && !strings.ContainsFunc(text, unicode.IsControl)
}

func isWithin(r job.Resources, count int64) bool {
	return r.Covers(job.Resources{}) && int64(r.Cores) <= count && int64(r.GPUs) <= count
}

func checkLoad(load scheduling.Load, kinds int) error {
	if len(load.Free) != kinds {
		return fmt.Errorf("it gives free capacity for %d kinds of node, and has %d", len(load.Free), kinds)
	}
	if load.Backlog < 0 || int64(load.Backlog) > maxBacklog {
		return fmt.Errorf("its backlog of %d cores is impossible", load.Backlog)
	}
	for _, free := range load.Free {
		if !isWithin(free, maxNodes*maxPerNode) {
			return fmt.Errorf("its free capacity of %+v is impossible", free)
		}
	}
	return nil
}
