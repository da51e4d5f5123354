// Package delivery writes the outputs of a task into the folder that its job was submitted from, and to the job's
// destinations (upload.go).
//
// The peer never opens a path that another user names, since it may have more rights than that user. For such an
// owner it starts `forage deliver` under their account, and streams the outputs to that process (process.go). For
// a job of the peer's own account it writes the files itself.
//
// Queues is the only type to know. Each queue with something to deliver has one goroutine, which ends when it
// is empty.
package delivery

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"forage/identity"
	"forage/internal/client/userfiles"
	"forage/internal/files"
	"forage/internal/peer/runas"
	"forage/internal/peer/secrets"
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
	Vault    *secrets.Vault
	SiteName func(scheduling.SiteID) string
	// Done hears the result of each delivery, unless the context has ended. It is called from the owner's
	// goroutine.
	Done func(attempt job.AttemptID, written bool, warnings []string)
}

// Queues has queues of deliveries for each owner, so that a folder that hangs delays only its owner.
type Queues struct {
	Options
	ctx context.Context

	mu     sync.Mutex
	queues map[lane][]scheduling.Delivery // a lane has an entry for as long as a goroutine serves it
}

// lane names a queue. An owner's jobs that write to URLs have their own, so that a slow server delays no other job.
type lane struct {
	owner  string
	toURLs bool
}

// New returns queues that are served until ctx ends.
func New(ctx context.Context, options Options) *Queues {
	return &Queues{Options: options, ctx: ctx, queues: map[lane][]scheduling.Delivery{}}
}

// Add queues a delivery. It never blocks, so the scheduler's loop may call it.
func (q *Queues) Add(delivery scheduling.Delivery) {
	in := lane{delivery.Job.Shape.Owner, len(delivery.Job.Spec.Destinations) > 0}
	q.mu.Lock()
	defer q.mu.Unlock()
	queue, served := q.queues[in]
	q.queues[in] = append(queue, delivery)
	if !served {
		go q.serve(in) // nobody waits for it at shutdown, since the next start delivers again
	}
}

// next takes a lane's first delivery. If there is none, it removes the queue, and the caller must stop serving
// it.
func (q *Queues) next(in lane) (delivery scheduling.Delivery, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	queue := q.queues[in]
	if len(queue) == 0 || q.ctx.Err() != nil {
		delete(q.queues, in)
		return delivery, false
	}
	q.queues[in] = queue[1:]
	return queue[0], true
}

func (q *Queues) serve(in lane) {
	writer := &ownersProcess{Queues: q, owner: in.owner}
	defer writer.servers.Close()
	defer writer.end()
	for delivery, found := q.next(in); found; delivery, found = q.next(in) {
		if written, warnings := q.deliver(writer, delivery); q.ctx.Err() == nil {
			q.Done(delivery.Attempt, written, warnings)
		}
	}
}

// deliver writes to the job's folder and mounts, and then to its URLs. A failure of one does not stop the other.
func (q *Queues) deliver(writer *ownersProcess, delivery scheduling.Delivery) (written bool, warnings []string) {
	j := delivery.Job
	receipt, err := q.write(writer, delivery)
	if err != nil {
		receipt.Error = err.Error()
	}
	written, warnings = receipt.Error == "", receipt.Warnings
	kept := fmt.Sprintf("they are kept, and `forage fetch %s` writes them", j.ID)
	if !written {
		warnings = append(warnings, fmt.Sprintf("the results could not be written to %s: %s; %s", places(&j.Spec), receipt.Error, kept))
	}
	if len(j.Spec.Destinations) == 0 || delivery.Outputs == "" {
		return written, warnings
	}
	receipt = q.upload(writer, delivery)
	if receipt.Error != "" {
		warnings = append(warnings, fmt.Sprintf("the results did not reach their URL: %s; %s", receipt.Error, kept))
	}
	// An upload warns only of what it has left out, which must then be kept too.
	return written && receipt.Error == "" && len(receipt.Warnings) == 0, append(warnings, receipt.Warnings...)
}

func places(spec *job.Spec) string {
	if spec.Folder != "" && spec.WritesToMounts() {
		return spec.Folder + " and the job's mounts"
	}
	return cmp.Or(spec.Folder, "the job's mounts")
}

func (q *Queues) write(writer *ownersProcess, delivery scheduling.Delivery) (userfiles.Receipt, error) {
	j := delivery.Job
	record, err := q.Store.Job(q.ctx, j.ID)
	if err != nil {
		return userfiles.Receipt{}, err
	}
	site := identity.Site{ID: string(delivery.Lender), Name: q.SiteName(delivery.Lender)}
	returned := userfiles.Returned{Task: delivery.Attempt.Task, Site: site, Outputs: delivery.Outputs, Changes: delivery.Changes}
	if id := delivery.Attempt; j.Spec.RefreshedAt > 0 {
		attempts, err := q.Store.Attempts(q.ctx, &record, id.Task, id.Task, 1)
		if err != nil {
			return userfiles.Receipt{}, err
		} else if id.Number <= len(attempts) {
			returned.BoundAt = attempts[id.Number-1].At[job.PhaseBound]
		}
	}
	parcel := userfiles.NewDelivery(j.ID, &j.Spec, record.SubmittedAt, returned)
	parcel.Spare(func(m *job.Mount) bool { return m.Copy != "" }) // it may lie on another machine
	if j.Spec.Folder == "" {
		parcel.Outputs = "" // they go only to URLs
	}
	if len(parcel.Files()) == 0 {
		return userfiles.Receipt{}, nil
	}
	var streams []io.Reader
	for _, cid := range parcel.Files() {
		stream, err := q.Cache.Open(cid)
		if err != nil {
			return userfiles.Receipt{}, err
		}
		defer stream.Close()
		streams = append(streams, stream)
	}
	return writer.writeParcel(parcel, io.MultiReader(streams...))
}

func (p *ownersProcess) writeParcel(parcel *userfiles.Delivery, streams io.Reader) (userfiles.Receipt, error) {
	if p.owner == p.Accounts.Peer {
		return parcel.Write(streams), nil
	}
	return p.write(func(to io.Writer) error { return parcel.Send(to, streams) })
}

// Writer writes parcels as one user, outside the queues. It is for one goroutine.
type Writer struct{ process ownersProcess }

// WriterFor returns a Writer, which the caller must close.
func (q *Queues) WriterFor(owner string) *Writer {
	return &Writer{ownersProcess{Queues: q, owner: owner}}
}

// Write takes the streams of a parcel's files, one after the other.
func (w *Writer) Write(parcel *userfiles.Delivery, streams io.Reader) (userfiles.Receipt, error) {
	return w.process.writeParcel(parcel, streams)
}

// Close ends the user's process, if one was started.
func (w *Writer) Close() { w.process.end() }

// ActsAs says why the peer cannot write into a user's folders, if it cannot.
func (q *Queues) ActsAs(ctx context.Context, user string) error {
	if os.Getuid() == 0 || user == q.Accounts.Peer {
		return nil
	}
	command, err := q.Command(ctx, user)
	if err == nil && command.Run() != nil {
		err = fmt.Errorf("this site's sudoers rule lacks `%s deliver`", q.Program)
	}
	return err
}
