// Package runas says which local account runs a task, and whether it is confined.
package runas

// Accounts decides which local account runs a task.
type Accounts struct {
	// Peer is the account of the peer.
	Peer string
	// Shared says that batch jobs are submitted as their owners, and other sites' as Guest.
	Shared bool
	// Guest runs other sites' tasks where accounts can be switched.
	Guest string
}

// Runner is the account of a worker.
type Runner struct {
	User string
	// Root says that it can act as others.
	Root bool
}

// Placement is how a task is run.
type Placement struct {
	// Account is empty for the worker's own.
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

// Place maps a task's owner to an account on a worker. A task is left unconfined only if it runs as
// its own owner, at its home, or if it spans nodes under an account that is kept for other sites:
// it must then reach the batch system, and what that starts would escape any confinement.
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
