package scheduling

import "slices"

// accountLeases gives each user of another site their own account from a pool, for as long as they have anything here.
// A lease is never given back. It is taken over when another user needs it and its holder has become inactive.
type accountLeases struct {
	holders map[string]*demand // by account, a demand of the user who had it last
}

// lease sets a demand's account from its grant. It reports false if the pool has none to spare.
func (al *accountLeases) lease(d *demand) bool {
	pool := d.grant.Accounts
	d.account = ""
	if len(pool) == 0 {
		return true
	}
	if len(pool) == 1 {
		d.account = pool[0]
		return true
	}
	// A user gets the account that they had last, or else the first that is free.
	i := slices.IndexFunc(pool, func(account string) bool {
		holder := al.holders[account]
		return holder != nil && holder.owner == d.owner
	})
	if i < 0 {
		i = slices.IndexFunc(pool, al.isFree)
	}
	if i < 0 {
		return false
	}
	d.account, al.holders[pool[i]] = pool[i], d
	return true
}

// isFree reports whether an account's last user, if it had one, has no ticket, task, pilot or pledge here.
func (al *accountLeases) isFree(account string) bool {
	holder := al.holders[account]
	if holder == nil {
		return true
	}
	for _, d := range holder.borrower.demands {
		if d.owner == holder.owner && d.requests+d.slots+d.ahead+d.launched+d.pledged > 0 {
			return false
		}
	}
	return true
}

// restore records the account of a stored loan or pilot, if it has one.
func (al *accountLeases) restore(account string, d *demand) {
	if account != "" {
		al.holders[account] = d
	}
}
