package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"forage/api"
	"forage/internal/streams"
	"forage/internal/wire"
	"forage/job"
)

// maxUserStreams bounds what one user has open, each of which takes two of the peer's descriptors.
const maxUserStreams = 256

// Stream opens a stream to a running task, and calls carry with it. Only the job's owner may have one, and not even the admin,
// since it acts as that user at another site.
func (ts *Tasks) Stream(ctx context.Context, c Caller, name TaskName, wanted *api.Stream, carry func(net.Conn)) error {
	if err := c.Require(HomeTask); err != nil {
		return err
	}
	if j, err := ts.find.job(ctx, c, name.Job); err != nil {
		return err
	} else if j.Owner != c.user {
		return Refuse(api.CodeForbidden, "only %s, who owns job %s, may run commands in it or use its ports", j.Owner, j.Job)
	}
	opening := &streams.Opening{
		Command: wanted.Command, Env: wanted.Env, Terminal: wanted.Terminal, Attach: wanted.Attach, Offset: wanted.Offset,
		Port: wanted.Port,
	}
	if err := opening.Validate(); err != nil {
		return Refuse(api.CodeBadRequest, "%v", err)
	}
	a, err := ts.findRunning(ctx, c, name)
	if err != nil {
		return err
	}
	if c.keptFor != "" && a.Lender == ts.id && !ts.settings.Current().Confinement.Streams {
		return Refuse(api.CodeTaskRefused, "site %s allows no terminals, commands or ports in other sites' tasks", ts.name)
	}
	opening.Attempt = a.ID
	if len(wire.Marshal(opening)) > streams.MaxOpeningBytes {
		return Refuse(api.CodeTooLarge, "the command is over %s; pass a script on its standard input",
			job.FormatBytes(streams.MaxOpeningBytes))
	}
	defer ts.streams.Add(c.user, -1)
	if ts.streams.Add(c.user, 1) > maxUserStreams {
		return Refuse(api.CodeTooManyConnections, "you have %d connections and commands open in tasks, which is the limit",
			maxUserStreams)
	}
	conn, err := ts.running.Open(ctx, a.Lender, opening)
	switch verdict, refused := errors.AsType[*streams.Verdict](err); {
	case err == nil:
		carry(conn)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case refused && verdict.NotRunning:
		return Refuse(api.CodeNotRunning, "the task of job %s has just stopped; `forage show %[1]s` says where it stands", a.ID.Job)
	case refused:
		return Refuse(api.CodeTaskRefused, "at %s: %.500s", ts.federation.Name(a.Lender), verdict.Problem)
	}
	return Refuse(api.CodeSiteUnreachable, "cannot reach the task at site %s: %.300v; try again", ts.federation.Name(a.Lender), err)
}

// MayReach returns the owner of the attempt behind a claim, if that is still open and its job has named the port.
func (cs *Callers) MayReach(ctx context.Context, claim *TaskClaim, port uint16) (owner string, err error) {
	c, err := cs.Task(ctx, claim)
	if err == nil && !slices.Contains(c.task.spec.Reach, port) && !slices.Contains(c.task.spec.PeerPorts(), port) {
		err = Refuse(api.CodeNotForTasks, "the job was not given --reach %d", port)
	}
	return c.user, err
}

// FindPeer returns the attempt to which one of a gang's peer ports leads, or nil for any other port. That is an attempt of the
// claim's own round, so a task that was given up can never talk to its successors.
func (cs *Callers) FindPeer(ctx context.Context, claim *TaskClaim, port uint16) (*streams.Peer, error) {
	c, err := cs.Task(ctx, claim)
	if err != nil {
		return nil, err
	}
	spec := c.task.spec
	position := slices.Index(spec.PeerPorts(), port)
	if position < 0 {
		return nil, nil
	}
	j, err := cs.store.Job(ctx, claim.Attempt.Job)
	if err != nil {
		return nil, err
	}
	task := spec.Array.Index(position)
	attempts, err := cs.store.Attempts(ctx, &j, task, task, maxPage)
	for i := range attempts {
		if a := &attempts[i]; a.ID.Number == claim.Attempt.Number && a.Phase != job.PhaseEnded {
			return &streams.Peer{Lender: string(a.Lender), Opening: streams.Opening{Attempt: a.ID, Port: spec.Port}}, nil
		}
	}
	return nil, cmp.Or[error](err, &streams.Verdict{Problem: fmt.Sprintf("task %d of the gang has ended", task), NotListening: true})
}
