package sim

import (
	"errors"
	"fmt"
	"slices"

	"forage/testnet/workload"
)

// validate checks a workload that a program has filled in itself. One that is built from a scenario is always valid.
func validate(w *workload.Workload, policy Policy, options Options) error {
	switch {
	case options.Gossip <= 0:
		return errors.New("the gossip period must be above 0")
	case policy.start == nil:
		return errors.New("a policy must come from Forage, Broker or FindPolicy")
	case !slices.ContainsFunc(w.Jobs, func(j workload.Job) bool { return !j.Local }):
		return errors.New("the workload has no job to measure")
	case len(w.Files) > 0 && w.Bandwidth <= 0:
		return errors.New("a workload with files needs a Bandwidth above 0")
	}
	for i, file := range w.Files {
		if file.Site < 0 || file.Site >= len(w.Sites) {
			return fmt.Errorf("file %d has a Site that is no index of Sites", i+1)
		}
	}
	largest := 0
	for _, site := range w.Sites {
		largest = max(largest, site.Cores)
	}
	for i, j := range w.Jobs {
		switch {
		case j.Home < 0 || j.Home >= len(w.Sites):
			return fmt.Errorf("job %d has a Home that is no index of Sites", i+1)
		case j.File < 0 || j.File > len(w.Files):
			return fmt.Errorf("job %d has a File that is not among Files", i+1)
		case j.Cores < 1 || j.Cores > largest:
			return fmt.Errorf("job %d needs %d cores; give it from 1 to the %d of the largest site", i+1, j.Cores, largest)
		case j.Run < 0 || j.Limit < j.Run:
			return fmt.Errorf("job %d must have a Run from 0 to its Limit", i+1)
		case i > 0 && j.Submit < w.Jobs[i-1].Submit:
			return fmt.Errorf("job %d comes before job %d; put the jobs in order of Submit", i+1, i)
		}
	}
	return nil
}
