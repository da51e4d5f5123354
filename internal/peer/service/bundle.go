package service

import (
	"context"
	"io"
	"math"

	"forage/api"
	"forage/job"
)

// A bundle takes streams of up to maxBundledBytes each, and ends with the task that takes it past bundleBytes.
const maxBundledBytes, bundleBytes = 128 << 10, 2 << 20

// Bundle gives the small results that the site has of a job's tasks, from one index on.
func (ts *Tasks) Bundle(ctx context.Context, c Caller, name string, from int) (api.Bundle, error) {
	j, err := ts.find.job(ctx, c, name)
	if err != nil {
		return api.Bundle{}, err
	}
	attempts, err := ts.store.Attempts(ctx, j, from, math.MaxInt, maxPage)
	bundle, size := api.Bundle{Streams: map[string][]byte{}, NextTask: from}, 0
	for i := range attempts {
		a := &attempts[i]
		if size >= bundleBytes && a.ID.Task >= bundle.NextTask {
			break
		}
		bundle.NextTask = a.ID.Task + 1
		if (a.Final || a.Salvaged) && a.Outcome != nil {
			size += ts.addResults(&bundle, a.Outcome)
		}
	}
	return bundle, err
}

// addResults returns how many bytes it has added. It leaves out what it cannot read, since a request for that alone says why.
func (ts *Tasks) addResults(bundle *api.Bundle, outcome *job.Outcome) (size int) {
	cids := []string{outcome.Changes}
	if !outcome.Left { // a copy of outputs that were left may be here for another user
		cids = append(cids, outcome.Outputs)
	}
	for _, cid := range cids {
		if bytes := ts.cache.Size(cid); bytes == 0 || bytes > maxBundledBytes || bundle.Streams[cid] != nil {
			continue
		}
		file, err := ts.cache.Open(cid)
		if err != nil {
			continue
		}
		stream := make([]byte, file.Size)
		if _, err := io.ReadFull(file, stream); err == nil {
			bundle.Streams[cid], size = stream, size+len(stream)
		}
		_ = file.Close()
	}
	return size
}

// MarkFetched records that a job's owner has the outputs of some tasks. The admin's copy does not count.
func (ts *Tasks) MarkFetched(ctx context.Context, c Caller, name string, tasks []int) error {
	j, err := ts.find.job(ctx, c, name)
	switch {
	case err != nil:
		return err
	case len(tasks) > maxPage:
		return Refuse(api.CodeTooLarge, "%d tasks are named and the limit is %d; mark them in parts", len(tasks), maxPage)
	case c.user != j.Owner:
		return nil
	}
	return ts.store.Fetched(j, tasks...)
}
