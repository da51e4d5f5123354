package service

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"forage/api"
	"forage/identity"
	"forage/internal/peer/describe"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// ListTasks returns a page of a job's tasks, filtered and sorted.
func (js *Jobs) ListTasks(ctx context.Context, c Caller, name string, wanted api.TaskFilter) (api.TaskPage, error) {
	j, spec, err := js.findWithTasks(ctx, c, name)
	if err != nil {
		return api.TaskPage{}, err
	}
	filter, err := js.taskFilter(wanted)
	if err != nil {
		return api.TaskPage{}, err
	}
	tasks, err := js.store.Tasks(ctx, j, filter)
	tasks = append(tasks, freshTasks(j, spec.Array, &filter)...)
	slices.SortFunc(tasks, func(a, b store.Task) int { return comparePlaces(a.TaskPlace, b.TaskPlace) })
	page := api.TaskPage{Tasks: []api.Task{}}
	if last := filter.Limit - 2; len(tasks) > last+1 {
		tasks, page.Next = tasks[:last+1], fmt.Sprintf("%d:%d", tasks[last].Key, tasks[last].Task)
	}
	for i := range tasks {
		task := api.Task{Index: tasks[i].Task, State: tasks[i].State}
		if tasks[i].ID.Number > 0 {
			task.Attempt = new(describe.Attempt(&tasks[i].Attempt, spec.Needs, js.federation))
		}
		page.Tasks = append(page.Tasks, task)
	}
	return page, err
}

// taskFilter asks for one task more than the page has, which shows whether another page follows.
func (js *Jobs) taskFilter(wanted api.TaskFilter) (filter store.TaskFilter, err error) {
	filter = store.TaskFilter{
		Failure: wanted.Failure, Order: cmp.Or(store.TaskOrder(wanted.Sort), store.ByIndex), Descending: wanted.Descending,
		After: store.TaskPlace{Key: -math.MaxInt64}, Limit: min(cmp.Or(wanted.Limit, defaultPage), maxPage) + 1,
	}
	if !filter.Order.Valid() {
		return filter,
			Refuse(api.CodeBadRequest, "tasks cannot be sorted by %.40q; use task, time, cpu, memory, disk, exit_code or attempts",
				wanted.Sort)
	}
	if wanted.State != "" {
		if filter.State, err = job.ParseState(string(wanted.State)); err != nil {
			return filter, Refuse(api.CodeBadRequest, "%.200v", err)
		}
	}
	if wanted.After != "" {
		if _, err := fmt.Sscanf(wanted.After, "%d:%d", &filter.After.Key, &filter.After.Task); err != nil {
			return filter, Refuse(api.CodeBadRequest, "after must be the next of an earlier page, and not %.40q", wanted.After)
		}
	}
	if wanted.Site != "" {
		members := js.federation.Members()
		isNamed := func(m identity.Member) bool {
			return js.federation.Name(scheduling.SiteID(m.Site().String())) == wanted.Site
		}
		filter.Lender = scheduling.SiteID(wanted.Site)
		if i := slices.IndexFunc(members, isNamed); i >= 0 {
			filter.Lender = scheduling.SiteID(members[i].Site().String())
		} else if wanted.Site == js.federation.Name(js.id) {
			filter.Lender = js.id
		}
	}
	return filter, nil
}

func comparePlaces(a, b store.TaskPlace) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Task, b.Task))
}

// freshTasks lists the first tasks that a filter chooses among those that have had no attempt, and so have no record.
func freshTasks(j *store.Job, array job.Array, filter *store.TaskFilter) (tasks []store.Task) {
	if filter.Lender != "" || filter.Failure != 0 {
		return nil
	}
	fresh := j.FreshTasks(j.Tasks)
	unstarted := job.Waiting
	if j.State.Ended() {
		unstarted = j.State
	}
	add := func(positions job.Positions, state job.State) {
		if filter.State == "" || filter.State == state {
			for _, place := range firstPlaces(positions, array, filter) {
				tasks = append(tasks, store.Task{TaskPlace: place, State: state})
			}
		}
	}
	add(fresh.Waiting, unstarted)
	add(fresh.Cancelled, job.Cancelled)
	return tasks
}

// firstPlaces returns a page of the places that tasks without any measure have in a filter's order.
func firstPlaces(positions job.Positions, array job.Array, filter *store.TaskFilter) (places []store.TaskPlace) {
	backwards := filter.Order == store.ByIndex && filter.Descending
	spans := slices.Clone(positions)
	if backwards {
		slices.Reverse(spans)
	}
	for _, span := range spans {
		nth := func(n int) store.TaskPlace {
			if backwards {
				index := array.Index(span.To - 1 - n)
				return store.TaskPlace{Key: -int64(index), Task: index}
			}
			place := store.TaskPlace{Task: array.Index(span.From + n)}
			if filter.Order == store.ByIndex {
				place.Key = int64(place.Task)
			}
			return place
		}
		n := sort.Search(span.To-span.From, func(n int) bool { return comparePlaces(nth(n), filter.After) > 0 })
		for ; n < span.To-span.From && len(places) < filter.Limit; n++ {
			places = append(places, nth(n))
		}
	}
	return places
}
