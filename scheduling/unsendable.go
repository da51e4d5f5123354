package scheduling

import "forage/job"

// exitCannotRun is what a shell reports for a command that exists but cannot be started.
const exitCannotRun = 126

// Unsendable says that a message from Output.Send is too large to go, so that repeating it would never help.
//
// Only a Bind or a Result can be that large. The attempts that it concerns end with the given reason, where they would
// otherwise wait for ever. Any other message counts as lost.
func (s *Site) Unsendable(now Time, envelope Envelope, reason string) {
	s.core.now = now
	switch message := envelope.Message; {
	case message.Bind != nil:
		for _, binding := range message.Bind.Bindings {
			// The other tasks of the Bind are not to blame, and wait for another slot.
			outcome := job.Outcome{Cause: job.CauseRecalled, Reason: "it was sent together with a task that is too large"}
			if len(message.Bind.Bindings) == 1 || binding.Task.Validate() != nil {
				outcome = job.Outcome{
					Cause: job.CauseJob, ExitCode: exitCannotRun,
					Reason: "the task cannot be sent to its lender: " + reason,
				}
			}
			s.dispatch(envelope.To, Message{Result: &Result{Attempt: binding.Attempt, Outcome: outcome}})
		}
	case message.Result != nil:
		outcome := job.Outcome{
			Cause: job.CauseSite, Started: message.Result.Outcome.Started, Reason: "the result cannot be sent to its home: " + reason,
		}
		s.core.send(envelope.To, Message{Result: &Result{Attempt: message.Result.Attempt, Outcome: outcome}})
	}
}
