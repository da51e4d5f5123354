package workers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"forage/internal/peer/runas"
	"forage/internal/peer/settings"
	"forage/internal/task/account"
	"forage/lrms"
)

// Accounts finds out which of the machine's accounts the site can act as. It is safe for concurrent use.
type Accounts struct {
	runas.Accounts
	settings *settings.Live
	batch    lrms.Batch

	mu sync.Mutex
	// checked has, for each user, when sudo last let the peer submit batch jobs as that user.
	checked map[string]time.Time
}

// NewAccounts describes the accounts of a peer that runs as this process's user. The batch system may be nil.
func NewAccounts(live *settings.Live, batch lrms.Batch) *Accounts {
	config, root := live.Started, os.Getuid() == 0
	return &Accounts{
		Accounts: runas.Accounts{
			Peer: account.UserName(os.Getuid()), Root: root, Guest: config.Lending.Account,
			Shared: config.UsesBatch() && (config.Batch.Shared || root),
		},
		settings: live, batch: batch, checked: map[string]time.Time{},
	}
}

// IsGuest reports whether an account runs other sites' batch jobs. Such a job can start processes that no worker knows of.
func (a *Accounts) IsGuest(user string) bool {
	return a.Shared && user != a.Peer && (user == a.Guest || slices.Contains(a.settings.Current().GuestAccounts(), user))
}

// SubmitsAs reports whether a user's batch jobs are submitted under that user's own account.
func (a *Accounts) SubmitsAs(user string) bool { return a.Submitter(user, true) == user }

// Warning says why a user's jobs cannot run at this site under the user's own account. It returns "" if they can.
func (a *Accounts) Warning(ctx context.Context, user string) string {
	if a.Shared {
		if err := a.check(ctx, user); err != nil {
			return fmt.Sprintf("the job can run only at other sites until this is mended: %v", err)
		}
		return ""
	}
	if a.Root || user == a.Peer {
		return ""
	}
	warning := fmt.Sprintf("this site's peer runs as %s and cannot act as %s, "+
		"so under its workers the job sees only its inputs, as at other sites", a.Peer, user)
	if a.batch != nil {
		warning += "; its admin can change that with batch.shared and a sudoers rule"
	}
	return warning
}

// check asks the batch system whether the peer can submit as a user. It remembers a success for a while, so that a burst
// of submissions costs the cluster one check. A check that is only slow counts as a success: it has shown no fault,
// and `forage why` tells of any that shows later.
func (a *Accounts) check(ctx context.Context, user string) error {
	const patience, trustedFor = 15 * time.Second, time.Minute
	a.mu.Lock()
	checked := a.checked[user]
	a.mu.Unlock()
	if time.Since(checked) < trustedFor {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := a.batch.CheckAccount(ctx, user); err != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checked[user] = time.Now()
	return nil
}

// WarnOfSudo logs the sudoers rule that a shared site lacks, so that its admin learns of it before a user does.
func (a *Accounts) WarnOfSudo(ctx context.Context, log *slog.Logger) {
	if !a.Shared {
		return
	}
	if err := a.check(ctx, a.Guest); err != nil && ctx.Err() == nil {
		rule, _ := a.batch.SudoRule(a.Peer, "%forage-users, "+a.Guest)
		log.Warn("this shared site cannot run other sites' tasks", "error", err, "sudoers", rule)
	}
}
