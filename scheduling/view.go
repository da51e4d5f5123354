package scheduling

import "time"

// View holds the last summary of every other member. An expired summary stays, because a job may
// wait for a site that is offline.
type View struct {
	// Period fixes the gossip period, by which summaries expire. Zero means GossipPeriod.
	Period time.Duration

	entries []Entry
	index   map[SiteID]int
	// version rises when a site is added or its kinds or capabilities change.
	version int
	// backlogged counts the sites whose own tasks wait.
	backlogged int
}

// Entry is a summary and the time from which it ages.
type Entry struct {
	*Summary
	At Time
}

// LongAgo is the time to give a summary that comes from the store, and has not been heard since the start.
const LongAgo Time = -1 << 62

// Put is Hear, for a caller that does not use Site.Notice. It also counts it as news if a site was full and now has room.
func (v *View) Put(summary *Summary, at Time) bool {
	old, known := v.Get(summary.Site)
	return v.Hear(summary, at) || (known && old.FreeCores() == 0 && summary.FreeCores() > 0)
}

// Hear records a summary first received at the given time. It reports whether that is news for every waiting task:
// the site is new, is back, lends again, or has changed its nodes or capabilities.
func (v *View) Hear(summary *Summary, at Time) bool {
	v.countBacklog(summary, 1)
	i, known := v.index[summary.Site]
	if !known {
		if v.index == nil {
			v.index = map[SiteID]int{}
		}
		v.index[summary.Site] = len(v.entries)
		v.version++
		v.entries = append(v.entries, Entry{summary, at})
		return true
	}
	old := v.entries[i]
	v.entries[i] = Entry{summary, at}
	v.countBacklog(old.Summary, -1)
	if old.Summary == summary {
		return !v.online(old, at)
	}
	// Kinds are never changed in place, so the same slice means the same kinds.
	sameKinds := len(old.Kinds) == len(summary.Kinds) && (len(old.Kinds) == 0 || &old.Kinds[0] == &summary.Kinds[0])
	sameKinds = sameKinds && old.Capabilities == summary.Capabilities
	if !sameKinds {
		v.version++
	}
	return !v.online(old, at) || !sameKinds || (old.Closed && !summary.Closed)
}

func (v *View) countBacklog(summary *Summary, delta int) {
	if summary.Backlog > 0 {
		v.backlogged += delta
	}
}

func (v *View) remove(site SiteID) {
	if i, known := v.index[site]; known {
		v.countBacklog(v.entries[i].Summary, -1)
		last := len(v.entries) - 1
		v.entries[i] = v.entries[last]
		v.index[v.entries[i].Site], v.entries = i, v.entries[:last]
		delete(v.index, site)
		v.version++
	}
}

// Entries lists all summaries. The caller must not change the list.
func (v *View) Entries() []Entry { return v.entries }

// Get returns a site's entry.
func (v *View) Get(site SiteID) (Entry, bool) {
	i, ok := v.index[site]
	if !ok {
		return Entry{}, false
	}
	return v.entries[i], true
}

// online reports whether an entry has yet to expire, which takes three missed summaries.
func (v *View) online(e Entry, now Time) bool {
	period := v.Period
	if period == 0 {
		period = GossipPeriod(len(v.entries) + 1)
	}
	return now-e.At < period*7/2
}
