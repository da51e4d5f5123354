package gossip

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/wire"
)

// table holds each site's newest record. Expired ones stay, so that they are never accepted again.
type table struct {
	mu    sync.Mutex
	sites map[peer.ID]*entry
}

type entry struct {
	tag     uint64
	record  *record
	profile *profile
	// heard is when the record first reached the federation, on this machine's monotonic clock. It
	// is zero for a record from an earlier run, whose age nobody here knows.
	heard time.Time
}

// tagOf shortens a site's ID for digests.
func tagOf(site peer.ID) uint64 {
	sum := sha256.Sum256([]byte(site))
	return binary.BigEndian.Uint64(sum[:])
}

// yieldsTo reports whether r should replace the entry. A restored record yields to itself, since after a quick
// restart it is still its site's newest and must be heard again.
func (e *entry) yieldsTo(r *record) bool {
	return e == nil || r.load.Seq > e.record.load.Seq || e.heard.IsZero() && r.load.Seq == e.record.load.Seq
}

func (e *entry) isLive(now time.Time, lifetime time.Duration) bool {
	return !e.heard.IsZero() && now.Sub(e.heard) < lifetime
}

func (t *table) size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.sites)
}

func (t *table) isNewer(r *record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sites[r.site].yieldsTo(r)
}

// holds reports whether this very record is in the table and younger than age.
func (t *table) holds(r *record, age time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.sites[r.site]
	return e != nil && bytes.Equal(e.record.encoded, r.encoded) && e.isLive(time.Now(), age)
}

func (t *table) profile(site peer.ID) *profile {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.sites[site]; e != nil {
		return e.profile
	}
	return nil
}

// put stores r if it is newer, and returns the profile that it is stored with: the one already
// there, if that is the same. For an old record it returns nil.
func (t *table) put(r *record, p *profile, heard time.Time) (stored *profile, newProfile bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.sites[r.site]
	if !old.yieldsTo(r) {
		return nil, false
	}
	newProfile = old == nil || old.profile.hash != p.hash
	if !newProfile {
		p = old.profile
	}
	t.sites[r.site] = &entry{tag: tagOf(r.site), record: r, profile: p, heard: heard}
	return p, newProfile
}

func (t *table) restore(r *record, p *profile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sites[r.site] == nil {
		t.sites[r.site] = &entry{tag: tagOf(r.site), record: r, profile: p}
	}
}

// latest returns a site's record, if one was heard in this run.
func (t *table) latest(site peer.ID) (aged, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.sites[site]
	if e == nil || e.heard.IsZero() {
		return aged{}, false
	}
	return aged{Record: e.record.encoded, Age: time.Since(e.heard)}, true
}

// digest lists the live records, for a neighbour to leave out of its snapshot.
func (t *table) digest(lifetime time.Duration) []digestEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	digest := make([]digestEntry, 0, len(t.sites))
	for _, e := range t.sites {
		if e.isLive(now, lifetime) && len(digest) < maxSites {
			digest = append(digest, digestEntry{Tag: e.tag, Seq: e.record.load.Seq})
		}
	}
	return digest
}

// snapshot returns the live records that a digest lacks, or as many as fit a frame.
func (t *table) snapshot(digest []digestEntry, lifetime time.Duration) []aged {
	theirs := make(map[uint64]uint64, len(digest))
	for _, h := range digest {
		theirs[h.Tag] = h.Seq
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	var records []aged
	room := wire.MaxFrame
	for _, e := range t.sites {
		if seq, known := theirs[e.tag]; !e.isLive(now, lifetime) || known && seq >= e.record.load.Seq {
			continue
		}
		room -= len(e.record.encoded) + frameOverhead
		if room < 0 || len(records) == maxSites {
			break
		}
		records = append(records, aged{Record: e.record.encoded, Age: now.Sub(e.heard)})
	}
	return records
}
