package store

import (
	"context"
	"database/sql"
	"time"

	"forage/scheduling"
)

// Acquaintance is what a site has noted of one member.
type Acquaintance struct {
	// Key is the last that the admin was told of.
	Key     string
	HeardAt time.Time
	// Approval is nil unless the admin has approved the member, or has withdrawn that.
	Approval *bool
}

// Bulletin is a mail that has yet to be sent: to its Owner, or else to the admin.
type Bulletin struct {
	Seq                  int64
	MadeAt               time.Time
	Owner, Subject, Body string
}

// Roster returns all acquaintances.
func (s *Store) Roster(ctx context.Context) (map[scheduling.SiteID]Acquaintance, error) {
	roster := map[scheduling.SiteID]Acquaintance{}
	_, err := query(ctx, s, func(rows *sql.Rows) (site scheduling.SiteID, err error) {
		var a Acquaintance
		err = rows.Scan(&site, &a.Key, (*instant)(&a.HeardAt), &a.Approval)
		roster[site] = a
		return site, err
	}, `SELECT site, key, heard_at, approval FROM roster`)
	return roster, s.Explain(err)
}

// UpdateRoster stores some acquaintances, and in the same transaction a bulletin, if one is given.
func (s *Store) UpdateRoster(changed map[scheduling.SiteID]Acquaintance, bulletin *Bulletin) error {
	b := &batch{writer: &s.writer}
	for site, a := range changed {
		b.add(`INSERT OR REPLACE INTO roster (site, key, heard_at, approval) VALUES (:site, :key, :heard_at, :approval)`,
			named{{"site", site}, {"key", a.Key}, {"heard_at", a.HeardAt.UnixMilli()}, {"approval", a.Approval}})
	}
	if bulletin != nil {
		b.add(`INSERT INTO bulletins (made_at, subject, body) VALUES (:now, :subject, :body)`,
			named{{"now", time.Now().UnixMilli()}, {"subject", bulletin.Subject}, {"body", bulletin.Body}})
	}
	if b.err != nil {
		return s.Explain(b.err)
	}
	return s.Explain(s.transact(b.run))
}

// Bulletins lists those that are due, the oldest first.
func (s *Store) Bulletins(ctx context.Context) ([]Bulletin, error) {
	return query(ctx, s, func(rows *sql.Rows) (b Bulletin, err error) {
		err = rows.Scan(&b.Seq, (*instant)(&b.MadeAt), &b.Owner, &b.Subject, &b.Body)
		return b, err
	}, `SELECT seq, made_at, owner, subject, body FROM bulletins ORDER BY seq`)
}

// DropBulletin removes one that has been sent, or given up.
func (s *Store) DropBulletin(seq int64) error {
	_, err := s.writer.Exec(`DELETE FROM bulletins WHERE seq = ?`, seq)
	return s.Explain(err)
}
