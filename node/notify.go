package node

import (
	"time"

	"forage/internal/peer/notify"
	"forage/internal/peer/server"
	"forage/internal/peer/store"
	"forage/job"
)

// notifier sends one message for each end of a job that asked for it. What is due is in the store,
// so a restart or a relay that is down only delays it.
type notifier struct {
	node *node
	due  chan struct{}
	// hooked are the jobs whose mail is still to go.
	hooked   map[job.ID]bool
	failedAt map[job.ID]time.Time
}

func (f *notifier) wake() {
	select {
	case f.due <- struct{}{}:
	default:
	}
}

const notifyAgain = time.Minute

func (f *notifier) run() {
	var retry <-chan time.Time
	for {
		if !f.announceAll() && retry == nil {
			retry = time.After(notifyAgain)
		}
		select {
		case <-f.node.ctx.Done():
			return
		case <-f.due:
		case <-retry:
			retry = nil
		}
	}
}

// announceAll reports whether nothing is left to try again.
func (f *notifier) announceAll() (done bool) {
	const giveUpAfter = 24 * time.Hour
	n := f.node
	done = true
	for after := int64(0); ; {
		jobs, err := n.store.Unannounced(n.ctx, after)
		if len(jobs) == 0 {
			return done && err == nil
		}
		for i := range jobs {
			j := &jobs[i]
			if after = j.Seq; time.Since(f.failedAt[j.Job]) < notifyAgain {
				done = false
				continue
			}
			if err = f.announce(j); err != nil && n.ctx.Err() == nil {
				n.log.Warn("cannot tell of a job's end", "job", j.Job, "error", err)
			}
			if f.failedAt[j.Job] = time.Now(); err == nil || notify.Refused(err) || time.Since(j.EndedAt) > giveUpAfter {
				delete(f.hooked, j.Job)
				delete(f.failedAt, j.Job)
				err = n.store.Announced(j)
			}
			done = done && err == nil
		}
	}
}

func (f *notifier) announce(j *store.Job) error {
	n := f.node
	spec, err := n.store.Spec(n.ctx, j)
	if err != nil || (spec.Notify.OnFailure && j.State == job.Succeeded) {
		return err
	}
	settings := n.settings()
	notice := &notify.Notice{Job: server.Describe(j, n.network.siteName, settings), Home: n.credentials.Name, Email: spec.Notify.Email}
	if len(settings.Notify.Hook) > 0 && !f.hooked[j.Job] {
		err = notify.Hook(n.ctx, settings.Notify.Hook, notice)
		if err != nil && settings.Notify.Relay == "" {
			return err
		} else if err != nil { // to try it again would hold up the mail
			n.log.Warn("cannot tell of a job's end", "job", j.Job, "error", err)
		}
		f.hooked[j.Job] = true
	}
	if settings.Notify.Relay == "" {
		return nil
	}
	return notify.Mail(n.ctx, &settings.Notify, notice)
}
