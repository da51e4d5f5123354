package scheduling

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"forage/job"
)

// TaskOutputs are the outputs of one task that has succeeded. The CID is empty if the task had none.
type TaskOutputs struct {
	Task int
	job.File
	// Left says that the outputs have stayed at the lender.
	Left bool
	// Partial says that they may lack some of the task's files.
	Partial bool
}

// ArrangeOutputs decides how the outputs of an awaited job become one input of a later job, for the answer to
// Output.Gather. The array is the later job's, and fromArray says whether the awaited job was an array.
//
// The inputs that it returns first can be used as they are. Those in toJoin are small, and the caller should merge
// them into one folder at the input's path, each at its own Path within that. A task then fetches one file and not
// thousands. An error means that the two jobs do not fit together, which no later try can mend.
func ArrangeOutputs(input job.Input, array job.Array, fromArray bool, all []TaskOutputs) (ready, toJoin []job.Input, err error) {
	if slices.ContainsFunc(all, func(outputs TaskOutputs) bool { return outputs.Partial }) {
		return nil, nil, errors.New("it wrote them straight to its submit folder, and no whole copy was kept; " +
			"submit this job from that folder with --after, or give that one an --output")
	}
	if fromArray && input.Layout == job.SameTask {
		matched, err := matchByIndex(input, array, all)
		return matched, nil, err
	}
	for _, outputs := range all {
		folder := ""
		if fromArray && input.Layout == job.ByIndex {
			folder = strconv.Itoa(outputs.Task)
		}
		switch {
		case outputs.CID == "":
		// Joining would copy what is large, and would hide which sites have it.
		case len(all) == 1 || outputs.Left || outputs.Size >= job.LargeBytes:
			ready = append(ready, job.Input{
				Path: path.Join(input.Path, folder), From: input.From, CID: outputs.CID, Size: outputs.Size, Away: outputs.Left,
			})
		default:
			toJoin = append(toJoin, job.Input{Path: folder, CID: outputs.CID, Size: outputs.Size})
		}
	}
	return ready, toJoin, nil
}

// matchByIndex gives each task of an array the outputs of the awaited task with the same index.
func matchByIndex(input job.Input, array job.Array, all []TaskOutputs) ([]job.Input, error) {
	input.PerTask = make([]string, array.Count())
	found := 0
	for _, outputs := range all {
		if position, has := array.Position(outputs.Task); has {
			input.PerTask[position], input.Size = outputs.CID, max(input.Size, outputs.Size)
			found++
		}
	}
	if found < array.Count() {
		return nil, fmt.Errorf("it lacks some of the indexes %v; give both the same array", array)
	}
	return []job.Input{input}, nil
}
