package worker

import (
	"bufio"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"forage/internal/net/unixsock"
	"forage/internal/peer/pool"
	"forage/internal/task/proc"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

func TestATaskThatCannotBeSentEndsAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	huge := strings.Repeat("x", wire.MaxFrame)
	ownFault, sitesFault, next := command("true"), command("true"), command("echo", "next")
	ownFault.Task.Dialect, sitesFault.Software.Prologue = job.Dialect(huge), huge
	for _, a := range []pool.Assignment{ownFault, sitesFault, next} {
		s.pool.Start(s.worker, a)
	}
	expectSuccess(t, s.finish(next), "next\n")
	expect(t, s.finish(ownFault), job.CauseJob, false, exitCannotRun, "cannot be sent to its worker: message is too large")
	expect(t, s.finish(sitesFault), job.CauseSite, false, 0, "cannot be sent to its worker: message is too large")
	if len(s.up) > 0 {
		t.Error("the link was lost")
	}
}

func TestAnOutcomeThatCannotBeSentIsReplaced(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "socket")
	listener := must(unixsock.Listen(socket))
	defer listener.Close()
	w := &worker{
		setup: workerwire.Setup{Socket: socket}, family: &proc.Family{}, attempts: map[job.AttemptID]*attempt{},
		working: t.Context(), alive: t.Context(),
	}
	large, small := command("true"), command("true")
	for assignment, warning := range map[*pool.Assignment]string{&large: strings.Repeat("x", wire.MaxFrame), &small: ""} {
		a := w.addAttempt(assignment)
		a.phase, a.outcome = job.PhaseEnded, job.Outcome{Cause: job.CauseJob, Started: true, Warnings: []string{warning}}
	}
	for range 2 { // the second link must be told the same
		ended := make(chan error, 1)
		go func() {
			_, err := w.converse()
			ended <- err
		}()
		conn := must(listener.Accept())
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		r := bufio.NewReader(conn)
		must(wire.Read[workerwire.Hello](r, wire.MaxFrame))
		check(t, wire.Write(conn, workerwire.Reply{}))
		outcomes := map[job.AttemptID]job.Outcome{}
		for range 2 {
			report := must(wire.Read[workerwire.Report](r, wire.MaxFrame))
			outcomes[report.Attempt] = *report.Outcome
		}
		expectSuccess(t, outcomes[small.Attempt], "")
		expect(t, outcomes[large.Attempt], job.CauseSite, true, 0, "cannot send the task's outcome to its peer: message is too large")
		check(t, conn.Close())
		_ = receive(t, ended)
	}
}
