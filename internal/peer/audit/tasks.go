package audit

import (
	"fmt"

	"forage/internal/task/workerwire"
	"forage/internal/words"
	"forage/job"
	"forage/scheduling"
)

// Place is where a worker runs its tasks.
type Place struct {
	Node string
	// BatchJob is the batch system's ID of a pilot.
	BatchJob string
}

// Starting records a task that is about to start under a local account. It reports false for a task that needs no record,
// since it runs at its home as its owner, and the machine's own records then name that user.
func (l *Log) Starting(loan *scheduling.Loan, account string, place Place) bool {
	event := Started
	if loan.Home == l.self && account == loan.Shape.Owner {
		return false
	} else if loan.Home == l.self && loan.Shape.KeptFor == "" {
		event = StartedOwn
	}
	line := l.aboutLoan(event, loan)
	line.Node, line.BatchJob, line.Account = place.Node, place.BatchJob, account
	line.Cores, line.Command = loan.Task.TotalCores(), describeCommand(loan.Task.Command)
	l.Record(line)
	return true
}

// Traced records what a worker has seen of a task's script and processes.
func (l *Log) Traced(worker string, attempt job.AttemptID, node string, trace *workerwire.Trace) {
	l.Record(Line{
		Event: Traced, ID: ShortID(attempt), Attempt: attempt.String(), Worker: worker, Node: node,
		PIDs:   trace.PIDs[:min(len(trace.PIDs), workerwire.MaxTracedProcesses)],
		Script: fmt.Sprintf("%.1000s", trace.Script), SHA256: fmt.Sprintf("%.64s", trace.SHA256),
	})
}

// Entering records a further command that a guest's owner is about to run inside it.
func (l *Log) Entering(home scheduling.SiteID, attempt job.AttemptID, command []string) {
	l.Record(Line{
		Event: Entered, ID: ShortID(attempt), Home: string(home), Attempt: attempt.String(),
		Command: describeCommand(command),
	})
}

func (l *Log) ended(loan *scheduling.Loan) Line {
	line := l.aboutLoan(Ended, loan)
	line.Cause, line.ExitCode, line.Reason = string(loan.Outcome.Cause), &loan.Outcome.ExitCode, &loan.Outcome.Reason
	return line
}

func (l *Log) aboutLoan(event Event, loan *scheduling.Loan) Line {
	return Line{
		Event: event, ID: ShortID(loan.Attempt), User: words.UserAt(loan.Shape.Owner, l.names.Name(loan.Home)),
		Home:    string(loan.Home),
		Attempt: loan.Attempt.String(), Worker: string(loan.Worker),
	}
}

func describeCommand(command []string) string {
	return fmt.Sprintf("%.1000s", fmt.Sprintf("%q", command))
}
