package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"forage/internal/peer/runas"
	"forage/internal/task/account"
	"forage/internal/task/sandbox"
)

// accounts adds to the site's rules what the machine says of them.
type accounts struct {
	runas.Accounts
	root bool // the peer is

	mu      sync.Mutex
	allowed map[string]time.Time // when sudo last let the peer submit as a user
}

func (n *node) openAccounts() {
	a := &n.accounts
	a.root, a.allowed = os.Getuid() == 0, map[string]time.Time{}
	a.Peer, a.Guest = account.UserName(os.Getuid()), n.config.Lending.Account
	a.Shared = n.config.UsesBatch() && (n.config.Batch.Shared || a.root)
}

// closedBecause says why the site cannot run other sites' tasks safely, if it cannot.
func (n *node) closedBecause() string {
	if n.accounts.root || n.accounts.GuestApart() || sandbox.Available() || n.settings().Confinement.LendWithoutLandlock {
		return ""
	}
	const reason = "it can neither confine other sites' tasks with Landlock nor run them under another account"
	n.log.Warn("this site lends nothing: " + reason + "; enable Landlock, run the peer as root, or set confinement.lend_without_landlock")
	return reason
}

// isGuest reports whether an account runs other sites' batch jobs, whose processes no worker may know of.
func (n *node) isGuest(user string) bool {
	return n.accounts.Shared && user != n.accounts.Peer && (user == n.accounts.Guest || slices.Contains(n.settings().GuestAccounts(), user))
}

// accountWarning tells a user who submits if the job cannot run here as them.
func (n *node) accountWarning(ctx context.Context, user string) string {
	a := &n.accounts
	if a.Shared {
		if err := n.checkAccount(ctx, user); err != nil {
			return fmt.Sprintf("the job can run only at other sites until this is mended: %v", err)
		}
		return ""
	}
	if a.root || user == a.Peer {
		return ""
	}
	warning := fmt.Sprintf("this site's peer runs as %s and cannot act as %s, so under its workers the job sees only its inputs, as at other sites", a.Peer, user)
	if n.config.UsesBatch() {
		warning += "; its admin can change that with batch.shared and a sudoers rule"
	}
	return warning
}

// checkAccount remembers a success for a while, so that a burst of submits costs the cluster one check.
// A check that is only slow counts as one: it has shown no fault, and `why` tells of any later.
func (n *node) checkAccount(ctx context.Context, user string) error {
	const patience, lasts = 15 * time.Second, time.Minute
	a := &n.accounts
	a.mu.Lock()
	checked := a.allowed[user]
	a.mu.Unlock()
	if time.Since(checked) < lasts {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := n.workers.driver.CheckAccount(ctx, user); err != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.allowed[user] = time.Now()
	return nil
}

// checkSudo tells the admin of a shared site what is missing, before a user finds out.
func (n *node) checkSudo() {
	if !n.accounts.Shared {
		return
	}
	if err := n.checkAccount(n.ctx, n.accounts.Guest); err != nil && n.ctx.Err() == nil {
		rule, _ := n.workers.driver.SudoRule(n.accounts.Peer, "%forage-users, "+n.accounts.Guest)
		n.log.Warn("this shared site cannot run other sites' tasks", "error", err, "sudoers", rule)
	}
}
