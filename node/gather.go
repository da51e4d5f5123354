package node

import (
	"errors"
	"fmt"
	"path"
	"strconv"

	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// gather turns the outputs of the jobs that one has awaited into its inputs.
func (n *node) gather(j *scheduling.Job) {
	var inputs []job.Input
	var problem string
	for _, input := range j.Spec.Inputs {
		if !input.Pending() {
			inputs = append(inputs, input)
			continue
		}
		found, err := n.outputsAs(input, j.Spec.Array)
		switch {
		case n.ctx.Err() != nil:
			return // the next start asks again
		case errors.Is(err, store.ErrNoJob):
			problem = fmt.Sprintf("job %s has been removed, with its outputs", input.From)
		case err != nil:
			problem = fmt.Sprintf("the outputs of job %s: %v", input.From, err)
		}
		if inputs = append(inputs, found...); len(found) == 0 {
			inputs = append(inputs, input)
		}
	}
	n.loop.post(func(s *scheduling.Site, now scheduling.Time) { s.Gathered(now, j.ID, inputs, problem) })
}

func (n *node) outputsAs(input job.Input, array job.Array) ([]job.Input, error) {
	from, err := n.store.Job(n.ctx, input.From)
	if err != nil {
		return nil, err
	}
	spec, err := n.store.Spec(n.ctx, &from)
	if err != nil {
		return nil, err
	}
	all, err := n.store.Outputs(n.ctx, &from)
	if err != nil {
		return nil, err
	}
	if len(spec.Array) > 0 && input.Layout == job.SameTask {
		return sameTask(input, array, all)
	}
	var inputs []job.Input
	var names, cids []string
	for _, outputs := range all {
		name := ""
		if len(spec.Array) > 0 && input.Layout == job.ByIndex {
			name = strconv.Itoa(outputs.Task)
		}
		switch {
		case outputs.CID == "":
		// Joining would copy what is large, and hide where its replicas are.
		case len(all) == 1 || outputs.Left || outputs.Size >= job.LargeBytes:
			inputs = append(inputs, job.Input{Path: path.Join(input.Path, name), From: input.From, CID: outputs.CID, Size: outputs.Size, Away: outputs.Left})
		default:
			names, cids = append(names, name), append(cids, outputs.CID)
		}
	}
	if len(cids) == 0 {
		return inputs, nil
	}
	joined, err := n.cache.Join(names, cids)
	return append(inputs, job.Input{Path: input.Path, From: input.From, CID: joined.CID, Size: joined.Size}), err
}

func sameTask(input job.Input, array job.Array, all []store.Outputs) ([]job.Input, error) {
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
