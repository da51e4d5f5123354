package notify

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"forage/internal/clock"
	"forage/internal/peer/describe"
	"forage/internal/peer/settings"
	"forage/internal/peer/store"
	"forage/job"
	"forage/scheduling"
)

const (
	// retryPeriod is the time between two tries of a message that could not be sent.
	retryPeriod = time.Minute
	giveUpAfter = 24 * time.Hour
)

// Notifier sends one message for each end of a job that has asked for it, and the admin's bulletins.
// The store knows which messages are due,
// so a restart, or a mail relay that is down, only delays them.
type Notifier struct {
	home     string
	settings *settings.Live
	store    *store.Store
	names    describe.Names
	log      *slog.Logger

	due clock.Wakeup
	// hookHasRun has the jobs for which only the mail is still to go. It and the times belong to Run.
	hookHasRun       map[job.ID]bool
	failedAt         map[job.ID]time.Time
	bulletinFailedAt time.Time
}

// NewNotifier returns the notifier of the site that is called home. It sends nothing until Run.
func NewNotifier(home string, live *settings.Live, records *store.Store, names describe.Names, log *slog.Logger) *Notifier {
	return &Notifier{
		home: home, settings: live, store: records, names: names, log: log,
		due: clock.NewWakeup(), hookHasRun: map[job.ID]bool{}, failedAt: map[job.ID]time.Time{},
	}
}

// Stepped implements engine.Observer.
func (n *Notifier) Stepped(out *scheduling.Output) {
	if out.Notify {
		n.due.Wake()
	}
}

// Wake says that a bulletin may be due.
func (n *Notifier) Wake() { n.due.Wake() }

// Run sends the messages as they become due, until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var retry <-chan time.Time
	for {
		if !n.sendAll(ctx) && retry == nil {
			retry = time.After(retryPeriod)
		}
		select {
		case <-ctx.Done():
			return
		case <-n.due:
		case <-retry:
			retry = nil
		}
	}
}

// sendAll reports false if some message has to be tried again later.
func (n *Notifier) sendAll(ctx context.Context) bool {
	allDone := n.sendBulletins(ctx)
	for after := int64(0); ; {
		jobs, err := n.store.Unannounced(ctx, after)
		if len(jobs) == 0 {
			return allDone && err == nil
		}
		for i := range jobs {
			allDone = n.try(ctx, &jobs[i]) && allDone
		}
		after = jobs[len(jobs)-1].Seq
	}
}

// sendBulletins mails the admin and the owners of reservations. It reports false if that has to be tried again later.
func (n *Notifier) sendBulletins(ctx context.Context) bool {
	if time.Since(n.bulletinFailedAt) < retryPeriod {
		return false
	}
	bulletins, err := n.store.Bulletins(ctx)
	for _, b := range bulletins {
		settings := &n.settings.Current().Notify
		to, failure := settings.Admin, "cannot mail the admin"
		if b.Owner != "" {
			to, failure = settings.AddressOf(b.Owner), "cannot mail the owner of a reservation"
		}
		if to != "" && settings.Relay != "" {
			subject, id := "Forage site "+n.home+": "+b.Subject, fmt.Sprintf("bulletin.%d.%d", b.Seq, b.MadeAt.UnixMilli())
			err = post(ctx, settings, &letter{to, subject, id, b.Body + "\n"})
		}
		retry := deservesRetry(err, b.MadeAt)
		if err != nil && ctx.Err() == nil {
			n.log.Warn(failure, "error", err, "retry", retry)
		}
		if retry {
			break
		}
		err = n.store.DropBulletin(b.Seq)
	}
	if err != nil {
		n.bulletinFailedAt = time.Now()
	}
	return err == nil
}

// deservesRetry reports whether a message has failed and should be tried again. Due is when it was first to be sent.
func deservesRetry(err error, due time.Time) bool {
	return err != nil && !Refused(err) && time.Since(due) <= giveUpAfter
}

// try sends a job's message, unless that has lately failed. It reports whether the job needs no further try.
func (n *Notifier) try(ctx context.Context, j *store.Job) bool {
	if time.Since(n.failedAt[j.Job]) < retryPeriod {
		return false
	}
	if err := n.send(ctx, j); err != nil {
		retry := deservesRetry(err, j.EndedAt)
		if ctx.Err() == nil {
			n.log.Warn("cannot tell of a job's end", "job", j.Job, "error", err, "retry", retry)
		}
		if retry {
			n.failedAt[j.Job] = time.Now()
			return false
		}
	}
	delete(n.hookHasRun, j.Job)
	delete(n.failedAt, j.Job)
	return n.store.Announced(j) == nil
}

func (n *Notifier) send(ctx context.Context, j *store.Job) error {
	spec, err := n.store.Brief(ctx, j)
	if err != nil || (spec.Notify.OnFailure && j.State == job.Succeeded) {
		return err
	}
	config := n.settings.Current()
	notice := &Notice{Job: describe.Job(j, n.names, config.Jobs.KeepFor.Duration), Home: n.home, Email: spec.Notify.Email}
	sendsMail := config.Notify.Relay != ""
	if len(config.Notify.Hook) > 0 && !n.hookHasRun[j.Job] {
		if err := Hook(ctx, config.Notify.Hook, notice); err != nil && !sendsMail {
			return err
		} else if err != nil {
			// The hook is not tried again, because that would hold up the mail.
			n.log.Warn("cannot tell of a job's end", "job", j.Job, "error", err)
		}
		n.hookHasRun[j.Job] = true
	}
	if !sendsMail {
		return nil
	}
	return Mail(ctx, &config.Notify, notice)
}
