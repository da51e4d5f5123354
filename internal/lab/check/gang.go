package check

import (
	"maps"
	"slices"
	"time"

	"forage/job"
)

// Together records that an accepted job is a gang, none of whose tasks may run for longer than a bound without the others.
func (h *History) Together(id job.ID, bound time.Duration) { h.jobs[id].aloneFor = bound }

// judgeGang checks each round of a gang, which is its attempts of one number. A task that has exited with 0 has done its part,
// and the others may go on without it.
func (h *History) judgeGang(j *jobHistory) {
	if j.aloneFor == 0 {
		return
	}
	rounds := map[int][]*run{}
	for _, task := range slices.Sorted(maps.Keys(j.runs)) {
		for _, r := range j.runs[task] {
			rounds[r.attempt.Number] = append(rounds[r.attempt.Number], r)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(rounds)) {
		for _, r := range rounds[number] {
			if alone := h.timeAlone(r, rounds[number], j.tasks); alone > j.aloneFor {
				h.violate("%v ran for %v without the rest of its gang, and the bound is %v", r.attempt, alone, j.aloneFor)
			}
		}
	}
	var first job.AttemptID
	for _, result := range j.results {
		if first.Number != 0 && result.Number != first.Number {
			h.violate("%v and %v are results of one gang, and did not run together", first, result)
			return
		}
		first = result
	}
}

func (h *History) timeAlone(r *run, round []*run, tasks int) (longest time.Duration) {
	end := r.endedAt
	if r.running {
		end = h.now
	}
	if len(round) < tasks {
		return end - r.startedAt
	}
	for _, other := range round {
		longest = max(longest, min(other.startedAt, end)-r.startedAt)
		if !other.running && other.exitCode != 0 {
			longest = max(longest, end-max(other.endedAt, r.startedAt))
		}
	}
	return longest
}
