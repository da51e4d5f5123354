package sim

import (
	"fmt"
	"strings"

	"forage/scheduling"
)

// NoData names Forage's rule without its knowledge of files. It differs from Forage only if the jobs read files.
const NoData = "no-data"

// Policy is a rule for placing jobs. Forage and Broker make new ones.
type Policy struct {
	Name string
	// UsesGossip is false if the gossip period makes no difference to it.
	UsesGossip bool
	start      func(*experiment) (placer, error)
}

// Forage is the product's rule. A weight, if not nil, replaces scheduling.DefaultWeight.
func Forage(name string, weight func(*scheduling.Candidate) float64) Policy {
	return Policy{name, true, func(e *experiment) (placer, error) { return newLab(e, weight, false), nil }}
}

// Broker is a rule for a job that cannot start at home. It sends the job to the site that choose returns, for good.
func Broker(name string, choose func(*Choice) int) Policy {
	return Policy{name, true, func(e *experiment) (placer, error) { return newBroker(e, choose), nil }}
}

// Policies lists the built-in ones.
func Policies() []Policy {
	blind := func(p Policy) Policy { p.UsesGossip = false; return p }
	return []Policy{
		Forage("forage", nil),
		{"ideal", false, func(e *experiment) (placer, error) { return newIdeal(e), nil }},
		Broker("greedy", chooseGreedy),
		Broker("weighted", chooseWeighted),
		blind(Broker("two-choices", chooseOfTwo)),
		blind(Broker("random", chooseRandom)),
		{"local", false, newLocal},
		{NoData, true, func(e *experiment) (placer, error) { return newLab(e, nil, true), nil }},
	}
}

// FindPolicy returns a built-in policy. A CEL expression, if not empty, is the weight of "forage".
func FindPolicy(name, weight string) (Policy, error) {
	if name == "forage" && weight != "" {
		weigh, err := scheduling.WeightExpression(weight)
		return Forage(name, weigh), err
	}
	var names []string
	for _, policy := range Policies() {
		if policy.Name == name {
			return policy, nil
		}
		names = append(names, policy.Name)
	}
	return Policy{}, fmt.Errorf("there is no policy %q; the policies are %s", name, strings.Join(names, ", "))
}
