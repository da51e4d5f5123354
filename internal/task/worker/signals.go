package worker

import (
	"cmp"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"forage/internal/task/proc"
	"forage/internal/task/questions"
	"forage/job"
)

// setTimeSignal arranges the signal that warns of the time limit, if the task has one. It returns a function that calls it off.
func (a *attempt) setTimeSignal(tree processTree, allowed time.Duration) (stop func() bool) {
	warning := a.Task.TimeSignal
	if warning == nil {
		return func() bool { return false }
	}
	// A signal that is due from the start would kill the command before it could set a handler.
	const toStart = 30 * time.Second
	due := allowed - warning.Before
	if due <= 0 {
		due = min(toStart, allowed/2)
	}
	signal, _ := questions.ParseSignal(warning.Signal) // the task has been validated
	return time.AfterFunc(due, func() { a.signalSome(tree, signal, warning.To) }).Stop
}

// signalSome signals the chosen ones of a task's processes.
func (a *attempt) signalSome(tree processTree, signal syscall.Signal, to job.Recipients) {
	switch to {
	case job.CommandOnly:
		if processes := a.processes(tree); len(processes) > 0 {
			slices.MinFunc(processes, func(p, q proc.Process) int {
				return cmp.Or(cmp.Compare(p.Start, q.Start), cmp.Compare(p.PID, q.PID))
			}).Signal(signal)
		}
	case job.StepsOnly:
		for _, p := range stepsAmong(a.processes(tree)) {
			p.Signal(signal)
		}
	default:
		a.signal(tree, signal)
	}
}

// stepsAmong returns all that Forage's srun has started, and each srun of Slurm's own, which passes a signal on.
func stepsAmong(processes []proc.Process) (steps []proc.Process) {
	byPID, isStandIn, isReal := map[int]proc.Process{}, map[int]bool{}, map[int]bool{}
	for _, p := range processes {
		args := append(p.Arguments(), "", "")
		program := filepath.Base(args[0])
		byPID[p.PID], isStandIn[p.PID], isReal[p.PID] = p, program == "forage" && args[1] == "srun", program == "srun"
	}
	for _, p := range processes {
		isStep := isReal[p.PID] && !isReal[p.Parent]
		for above, depth := p.Parent, 0; above != 0 && !isStep && depth < len(processes); depth++ {
			isStep, above = isStandIn[above], byPID[above].Parent
		}
		if isStep {
			steps = append(steps, p)
		}
	}
	return steps
}
