// Package delivery writes results into their owners' folders. The peer opens no path that a user names,
// so for another account it starts a process as that user.
package delivery

import (
	"context"
	"fmt"
	"os"
	"sync"

	"forage/internal/client/userfiles"
	"forage/internal/files"
	"forage/internal/peer/runas"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

// Options connect Queues to a peer.
type Options struct {
	// Program is the forage binary.
	Program  string
	Accounts runas.Accounts
	Store    *store.Store
	Cache    *files.Cache
	// Done answers each delivery, unless the context has ended.
	Done func(attempt job.AttemptID, written bool, warnings []string)
}

// Queues has one for each owner, since a folder may hang.
type Queues struct {
	Options
	ctx context.Context

	mu     sync.Mutex
	queues map[string][]scheduling.Delivery // an owner has an entry while they are served
}

// New returns queues that are served until ctx ends.
func New(ctx context.Context, options Options) *Queues {
	return &Queues{Options: options, ctx: ctx, queues: map[string][]scheduling.Delivery{}}
}

// Add never blocks.
func (q *Queues) Add(delivery scheduling.Delivery) {
	owner := delivery.Job.Shape.Owner
	q.mu.Lock()
	defer q.mu.Unlock()
	queue, served := q.queues[owner]
	if q.queues[owner] = append(queue, delivery); !served {
		go q.serve(owner) // not awaited at the end: the next start delivers again
	}
}

func (q *Queues) next(owner string) (delivery scheduling.Delivery, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queue := q.queues[owner]
	if len(queue) == 0 || q.ctx.Err() != nil {
		delete(q.queues, owner)
		return delivery, false
	}
	q.queues[owner] = queue[1:]
	return queue[0], true
}

func (q *Queues) serve(owner string) {
	writer := &ownersProcess{Queues: q, owner: owner}
	defer writer.end()
	for delivery, found := q.next(owner); found; delivery, found = q.next(owner) {
		receipt, err := q.write(writer, delivery)
		if q.ctx.Err() != nil {
			continue
		}
		if err != nil {
			receipt.Error = err.Error()
		}
		if receipt.Error != "" {
			receipt.Warnings = append(receipt.Warnings, fmt.Sprintf("the results could not be written to %s: %s; they are kept, and `forage fetch %s` writes them",
				delivery.Job.Spec.Folder, receipt.Error, delivery.Job.ID))
		}
		q.Done(delivery.Attempt, receipt.Error == "", receipt.Warnings)
	}
}

func (q *Queues) write(writer *ownersProcess, delivery scheduling.Delivery) (userfiles.Receipt, error) {
	j := delivery.Job
	record, err := q.Store.Job(q.ctx, j.ID)
	if err != nil {
		return userfiles.Receipt{}, err
	}
	stream, err := q.Cache.Open(delivery.Outputs)
	if err != nil {
		return userfiles.Receipt{}, err
	}
	defer stream.Close()
	parcel := userfiles.NewDelivery(j.ID, &j.Spec, record.SubmittedAt, delivery.Attempt.Task, delivery.Outputs)
	if writer.owner == q.Accounts.Peer {
		return parcel.Write(stream), nil
	}
	return writer.write(parcel, stream)
}

// Warning tells a user who submits if results will not come back by themselves.
func (q *Queues) Warning(ctx context.Context, user string) string {
	if os.Getuid() == 0 || user == q.Accounts.Peer {
		return ""
	}
	command, err := q.command(ctx, user)
	if err == nil && command.Run() != nil {
		err = fmt.Errorf("this site's sudoers rule lacks `%s deliver`", q.Program)
	}
	if err != nil {
		return fmt.Sprintf("%v, so the job's files come back only when you run `forage fetch`", err)
	}
	return ""
}
