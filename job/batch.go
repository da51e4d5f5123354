package job

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Route is one way to ask a batch system for nodes. A field that is empty is left to the site, or to the batch system.
type Route struct {
	// Partition is a partition or queue. In a job it may be several, with commas between them.
	Partition string `cbor:"1,keyasint,omitempty" json:"partition,omitempty"`
	// Account is what the batch system charges. It is not a local account.
	Account string `cbor:"2,keyasint,omitempty" json:"account,omitempty"`
	QOS     string `cbor:"3,keyasint,omitempty" json:"qos,omitempty"`
}

// Allows reports whether a job that has asked for r may use a partition.
func (r Route) Allows(partition string) bool {
	return r.Partition == "" || slices.Contains(strings.Split(r.Partition, ","), partition)
}

// String describes the route for people.
func (r Route) String() string {
	var parts []string
	for _, part := range [...][2]string{{"partition", r.Partition}, {"account", r.Account}, {"QOS", r.QOS}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

const (
	maxWordBytes = 256
	wordLetters  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	wordSigns    = ".+:@/-"
)

// isWord reports whether a batch system would take a text for a name, and never for an option or a directive.
func isWord(text string) bool {
	return text != "" && strings.Contains(wordLetters, text[:1]) && strings.Trim(text, wordLetters+wordSigns) == ""
}

// Validate checks that each field holds only names.
func (r Route) Validate() error {
	for _, field := range [...][2]string{{"partition", r.Partition}, {"account", r.Account}, {"QOS", r.QOS}} {
		names := []string{field[1]}
		if field[0] == "partition" {
			names = strings.Split(field[1], ",")
		}
		isBad := len(field[1]) > maxWordBytes || slices.ContainsFunc(names, func(name string) bool { return !isWord(name) })
		if field[1] != "" && isBad {
			return fmt.Errorf("%.40q cannot name a batch system's %s; use up to %d letters, digits and _%s",
				field[1], field[0], maxWordBytes, wordSigns)
		}
	}
	return nil
}

// Terms are a batch system's rules for the jobs on one route. A field that is 0 sets no limit.
type Terms struct {
	MaxTime            time.Duration
	MinNodes, MaxNodes int
	// MaxCores and MaxMemory bound what a job can have of one node.
	MaxCores  int
	MaxMemory int64
	// CoreStep is the number of cores that are allocated together, such as the threads of one physical core.
	CoreStep int
	// MemoryPerCore is the most memory that comes with a core. A job that asks for more is allocated further cores.
	MemoryPerCore int64
	// WholeNodes says that a job is allocated all of each node, whatever it asks for. CoreStep is then a node's cores.
	WholeNodes bool
}

// Vacancy is what a batch system has idle on one node.
type Vacancy struct {
	Resources
	// Empty says that the node has no job at all.
	Empty bool
	// For, if set, is the time until the node is reserved for something else.
	For time.Duration
	// Kinds, if above 1, counts the kinds that have this node in common, one for each type of its GPUs.
	Kinds int
}
