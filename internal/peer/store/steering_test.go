package store

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"forage/job"
	"forage/scheduling"
)

// steered is one array at a real scheduler with a real store, beside a model of what its owner should see.
type steered struct {
	*testing.T
	random *rand.Rand
	store  *Store
	site   *scheduling.Site
	now    scheduling.Time
	array  job.Array

	// running has the attempts on the worker, including those that it has been told to stop.
	running []job.AttemptID
	states  map[int]job.State
	// memory is the job's, and ownMemory that of the tasks that have their own.
	memory    int64
	ownMemory map[int]int64
	isHeld    bool
}

const steeredID, steeredAtOnce = job.ID("0123456789"), 3

var steeredNode = job.Resources{Cores: 4, Memory: 1 << 40}

func (s *steered) start() {
	config := scheduling.Config{Site: "a", Name: "a", LostAfter: time.Hour, MaxAttempts: 3}
	config.Kinds = []scheduling.Kind{{Name: "node", Nodes: 1, Node: steeredNode}}
	s.site = scheduling.New(config, &scheduling.View{}, s.random)
	saved, err := s.store.Load(s.Context())
	must(s.T, err)
	s.site.Restore(s.now, saved)
	s.site.WorkerUp(s.now, scheduling.Worker{ID: "w", Kind: "node", Size: steeredNode}, s.running)
}

// flush carries out the scheduler's decisions, and holds them and the store to the model.
func (s *steered) flush() {
	out := s.site.Flush(s.now)
	must(s.T, s.store.Commit(&out.Changes, time.Now()))
	for _, loan := range out.Start {
		task, want := loan.Attempt.Task, s.memory
		if s.ownMemory[task] > 0 {
			want = s.ownMemory[task]
		}
		if s.states[task] != job.Waiting || s.isHeld || loan.Task.Memory != want {
			s.Fatalf("task %d starts with %d, while it is %s, should have %d, and held is %v",
				task, loan.Task.Memory, s.states[task], want, s.isHeld)
		}
		s.running, s.states[task] = append(s.running, loan.Attempt), job.Running
	}
	counts := map[job.State]int{}
	for _, state := range s.states {
		counts[state]++
	}
	j := read(s.T, s.store, steeredID)
	isOver := counts[job.Waiting]+counts[job.Running] == 0
	if j.Running != counts[job.Running] || j.Succeeded != counts[job.Succeeded] || j.Failed != counts[job.Failed] ||
		j.State.Ended() != isOver || j.State != job.Cancelled && j.Cancelled != counts[job.Cancelled] {
		s.Fatalf("the job is %+v, and its tasks are %v", j.Tally, counts)
	}
	if mayStart := counts[job.Waiting] > 0 && !s.isHeld && len(s.running) < steeredAtOnce; mayStart || j.Running > steeredAtOnce {
		s.Fatalf("%d tasks run while %d wait: %v", j.Running, counts[job.Waiting], s.site.Explain(s.now, steeredID))
	}
	s.isHeld = s.isHeld && !isOver
	listed, err := s.store.Tasks(s.Context(), j, TaskFilter{Order: ByIndex, After: TaskPlace{Key: -1}, Limit: 100})
	must(s.T, err)
	for _, task := range listed {
		if task.State != s.states[task.Task] {
			s.Fatalf("task %d is listed as %s, and is %s", task.Task, task.State, s.states[task.Task])
		}
	}
}

// choose returns some tasks, or nil for all.
func (s *steered) choose() (chosen job.Positions, has func(task int) bool) {
	if s.random.IntN(5) > 0 {
		from := s.random.IntN(s.array.Count())
		chosen = job.Between(from, min(from+1+s.random.IntN(4), s.array.Count()))
	}
	return chosen, func(task int) bool {
		position, _ := s.array.Position(task)
		return chosen == nil || chosen.Has(position)
	}
}

func (s *steered) finishOne() {
	i := s.random.IntN(len(s.running))
	id := s.running[i]
	s.running = slices.Delete(s.running, i, i+1)
	outcome, state := job.Outcome{Cause: job.CauseJob, Started: true}, job.Succeeded
	switch s.random.IntN(4) {
	case 0:
		outcome.Cause, state = job.CauseEvicted, job.Waiting
	case 1, 2:
		outcome.ExitCode, state = 1, job.Failed
	}
	if s.states[id.Task] == job.Running {
		s.states[id.Task] = state
	}
	s.site.Finished(s.now, "w", id, outcome)
}

func (s *steered) cancel() {
	chosen, has := s.choose()
	_, err := s.site.CancelTasks(s.now, steeredID, scheduling.Cancellation{Tasks: chosen, Salvage: true})
	must(s.T, err)
	for task, state := range s.states {
		if has(task) && !state.Ended() {
			s.states[task] = job.Cancelled
		}
	}
}

func (s *steered) retry(memory int64) {
	chosen, has := s.choose()
	j := read(s.T, s.store, steeredID)
	repair := scheduling.Repair{Job: steeredID, IsOpen: !j.State.Ended(), Tasks: chosen, Resize: job.Resize{Memory: memory}}
	rerun, err := s.store.Rerun(s.Context(), repair, s.array)
	must(s.T, err)
	if s.site.Unsettled(rerun) != "" || j.State == job.Succeeded {
		return
	}
	s.site.Retry(s.now, rerun)
	for i := range rerun.Attempts {
		if memory > 0 && !repair.ResizesJob() {
			s.ownMemory[rerun.Attempts[i].ID.Task] = memory
		}
	}
	if memory > 0 && repair.ResizesJob() {
		s.memory, s.ownMemory = memory, map[int]int64{}
	}
	for task, state := range s.states {
		if has(task) && (state == job.Failed || state == job.Cancelled) {
			s.states[task] = job.Waiting
		}
	}
}

func (s *steered) update(memory int64) {
	if s.site.Amend(s.now, steeredID, &job.Amendment{Resize: job.Resize{Memory: memory}}, 0) != nil {
		return
	}
	s.memory = memory
	for task, state := range s.states {
		if !state.Ended() {
			delete(s.ownMemory, task)
		}
	}
}

func (s *steered) step() {
	s.now += time.Minute
	memory := int64(1+s.random.IntN(4)) << 30
	switch n := s.random.IntN(12); {
	case n == 0:
		s.cancel()
	case n == 1:
		s.retry(0)
	case n == 2:
		s.retry(memory)
	case n == 3:
		s.update(memory)
	case n == 4 && !s.isHeld:
		s.isHeld = s.site.Hold(s.now, steeredID)
	case n == 5:
		s.site.Release(s.now, steeredID)
		s.isHeld = false
	case n == 6:
		s.start()
	case len(s.running) > 0:
		s.finishOne()
	}
	s.flush()
}

func TestAnArrayObeysItsOwnerThroughAnyOrdersAndRestarts(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			records, err := Create(filepath.Join(t.TempDir(), "store.db"))
			must(t, err)
			defer records.Close()
			_, err = records.writer.Exec(`PRAGMA synchronous = OFF`)
			must(t, err)
			s := &steered{T: t, random: rand.New(rand.NewPCG(seed, 1)), store: records, memory: 1 << 30}
			s.array, s.states, s.ownMemory = job.Array{{First: 1, Last: 6, Step: 1}, {First: 10, Last: 40, Step: 3}},
				map[int]job.State{}, map[int]int64{}
			for position := range s.array.Count() {
				s.states[s.array.Index(position)] = job.Waiting
			}
			s.start()
			spec := job.Spec{Command: []string{"work"}, Array: s.array, AtOnce: steeredAtOnce}
			spec.Cores, spec.Nodes, spec.Memory, spec.Time = 1, 1, s.memory, time.Hour
			s.site.Submit(s.now, &scheduling.Job{ID: steeredID, Seq: 1, Shape: s.site.ShapeOf("ada", &spec), Spec: spec})
			s.flush()
			for range 150 {
				s.step()
			}
		})
	}
}
