package config

import (
	"forage/internal/files"
	"forage/scheduling"
)

// Three checks need a rule that another package owns. They ask that package, because a copy of the rule would drift
// from it. This file is the only reason why config imports scheduling and files.

// checkWeight checks the expression in jobs.weight. Only the scheduler knows which variables it may use.
func checkWeight(source string) error {
	if source == "" {
		return nil
	}
	_, err := scheduling.WeightExpression(source)
	return err
}

// isReservedAttribute reports whether the scheduler gives expressions a variable of this name.
func isReservedAttribute(name string) bool { return scheduling.ReservedAttribute(name) }

// checkDataSetName checks that a name can be used wherever a CID can, and cannot be mistaken for one.
func checkDataSetName(name string) error { return files.CheckName(name) }
