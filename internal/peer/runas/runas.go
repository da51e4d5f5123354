// Package runas decides as which local account a task runs, and whether it is confined.
//
// The answers depend on three accounts: the one that runs the peer, the one that a worker runs as, and the guest
// account that the admin keeps for other sites. The package only decides. It looks nothing up, and has no state.
package runas

import "errors"

// Accounts are the local accounts that a site can use.
type Accounts struct {
	// Peer is the account that runs the peer, and Root says whether that is root.
	Peer string
	Root bool
	// Shared says that batch jobs are submitted as their owners, and other sites' as Guest.
	Shared bool
	// Guest runs other sites' tasks where accounts can be switched.
	Guest string
}

// Runner is the account of a worker.
type Runner struct {
	User string
	// Root says that the worker can act as other accounts.
	Root bool
}

// Placement is how a task is run.
type Placement struct {
	// Account is empty if the task runs as the worker's own account.
	Account  string
	Confined bool
	// Apart says that the worker's own account serves only other sites' tasks.
	Apart bool
}

// WithGuest returns the accounts for a task to which a rule has given one. With "" they stay as they are.
func (a Accounts) WithGuest(account string) Accounts {
	if account != "" {
		a.Guest = account
	}
	return a
}

// Submitter returns the account as which a worker for an owner is submitted to a batch system.
func (a Accounts) Submitter(owner string, atHome bool) string {
	switch {
	case !a.Shared:
		return a.Peer
	case atHome:
		return owner
	}
	return a.Guest
}

// GuestApart reports whether other sites' batch jobs have an account other than the peer's.
func (a Accounts) GuestApart() bool { return a.Shared && a.Guest != a.Peer }

// Place maps a task's owner to an account on a worker. The flag atHome says that the task was submitted at this site
// by a user, and not by a task that ran elsewhere.
//
// Only two kinds of task are not confined. One runs at its home, as its own owner. The other spans several nodes
// under the guest account: it must reach the batch system, and whatever that starts would escape any confinement.
func (a Accounts) Place(on Runner, owner string, atHome bool, nodes int) Placement {
	apart := !atHome && a.GuestApart() && on.User == a.Guest
	switch {
	case atHome && owner == on.User:
		return Placement{}
	case atHome && on.Root:
		return Placement{Account: owner}
	case on.Root:
		return Placement{Account: a.Guest, Confined: true}
	}
	return Placement{Confined: !apart || nodes == 1, Apart: apart}
}

// CheckGuest says why the peer could not run other sites' tasks as an account, if it could not.
func (a Accounts) CheckGuest(account string) error {
	switch {
	case account == a.Peer:
		return errors.New(account + " runs the peer")
	case !a.Root && !a.Shared:
		return errors.New("the peer can use other accounts only as root, or with batch.shared")
	}
	return nil
}
