package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"forage/internal/expr"
)

// WeightExpression compiles a CEL expression into a Config.Weight. It sees a candidate's fields as
// free_slots, slots, age (in seconds), failures, fetch and start (in seconds) and default_weight, all that a
// rank sees, and the lender's attributes as attr.NAME. Where it cannot be evaluated, the default weight stands.
func WeightExpression(source string) (func(*Candidate) float64, error) {
	program, err := expr.CompileScore(source)
	if err != nil {
		return nil, err
	}
	known := (&Candidate{Summary: &Summary{}, Kind: &Kind{}, Load: &Load{}, Slots: 1}).variables()
	for _, name := range program.Names() {
		if _, ok := known[name]; !ok {
			return nil, fmt.Errorf("%q has the unknown name %s; use %s, or attr.NAME for an attribute",
				source, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return func(c *Candidate) float64 {
		weight, err := program.Score(c.variables(), c.Kind.Attributes)
		if err != nil {
			return DefaultWeight(c)
		}
		return weight
	}, nil
}

func (c *Candidate) variables() expr.Attributes {
	all := c.Kind.variables(c.Summary.Name)
	maps.Copy(all, c.Load.variables())
	all["free_slots"], all["slots"] = expr.Number(c.FreeSlots), expr.Number(c.Slots)
	all["age"], all["failures"] = expr.Number(c.Age.Seconds()), expr.Number(c.Failures)
	all["start"] = expr.Number(c.Start.Seconds())
	all["fetch"], all["default_weight"] = expr.Number(c.Fetch.Seconds()), expr.Number(DefaultWeight(c))
	return all
}
