package store

import (
	"context"
	"database/sql"
	"time"

	"forage/job"
	"forage/scheduling"
)

// Pin is a file that a user keeps at this site.
type Pin struct {
	job.File
	Owner, Name string
	MadeAt      time.Time
}

// Grant is a share. It lets others read a pinned file: a site or AllSites, and one of its users or all.
type Grant struct {
	CID  string
	Site scheduling.SiteID
	User string
}

// AllSites stands for every member.
const AllSites scheduling.SiteID = "*"

const pinColumns = `cid, size, owner, name, made_at`

func scanPin(rows *sql.Rows) (p Pin, err error) {
	err = rows.Scan(&p.CID, &p.Size, &p.Owner, &p.Name, (*instant)(&p.MadeAt))
	return p, err
}

// AddPin keeps a file. What had the name before stays pinned, with no name if it has no other.
func (s *Store) AddPin(p Pin) error {
	return s.change(`UPDATE OR REPLACE pins SET name = '' WHERE owner = ?3 AND name = ?4 AND name != '';
		INSERT OR IGNORE INTO pins VALUES (?1, ?3, ?4, ?2, ?5);
		DELETE FROM pins WHERE owner = ?3 AND name = ''
			AND EXISTS (SELECT 1 FROM pins AS named WHERE named.cid = pins.cid AND named.owner = ?3 AND named.name != '')`,
		p.CID, p.Size, p.Owner, p.Name, p.MadeAt.UnixMilli())
}

// RemovePins removes one name of a file, or all of an owner's pins of it. Its shares go with the last.
func (s *Store) RemovePins(owner, cid, name string) error {
	return s.change(`DELETE FROM pins WHERE cid = ?2 AND owner = ?1 AND ?3 IN (name, '');
		DELETE FROM shares WHERE cid = ?2 AND owner = ?1 AND NOT EXISTS (SELECT 1 FROM pins WHERE cid = ?2 AND owner = ?1)`, owner, cid, name)
}

// Pins lists an owner's, or with no owner everyone's.
func (s *Store) Pins(ctx context.Context, owner string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT `+pinColumns+` FROM pins WHERE ? IN (owner, '') ORDER BY owner, name = '', name, made_at`, owner)
}

// FindPins lists an owner's pins that have a name or a CID.
func (s *Store) FindPins(ctx context.Context, owner, nameOrCID string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT `+pinColumns+` FROM pins WHERE owner = ?1 AND name = ?2 AND name != ''
		UNION ALL SELECT `+pinColumns+` FROM pins WHERE cid = ?2 AND owner = ?1`, owner, nameOrCID)
}

// SharedPins lists other users' pins that they have shared with a user of this site.
func (s *Store) SharedPins(ctx context.Context, self scheduling.SiteID, user string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT DISTINCT `+pinColumns+` FROM shares CROSS JOIN pins USING (cid, owner)
		WHERE owner != ?2 AND site IN (?1, '*') AND user IN (?2, '') ORDER BY owner, name`, self, user)
}

// AddShare does nothing unless the owner has pinned the file.
func (s *Store) AddShare(owner string, share Grant) error {
	return s.change(`INSERT OR IGNORE INTO shares SELECT cid, owner, ?, ? FROM pins WHERE cid = ? AND owner = ?`, share.Site, share.User, share.CID, owner)
}

// RemoveShare withdraws a share.
func (s *Store) RemoveShare(owner string, share Grant) error {
	return s.change(`DELETE FROM shares WHERE site = ? AND user = ? AND cid = ? AND owner = ?`, share.Site, share.User, share.CID, owner)
}

// Shares lists those that an owner has given of a file.
func (s *Store) Shares(ctx context.Context, owner, cid string) ([]Grant, error) {
	return query(ctx, s, func(rows *sql.Rows) (share Grant, err error) {
		err = rows.Scan(&share.CID, &share.Site, &share.User)
		return share, err
	}, `SELECT cid, site, user FROM shares WHERE cid = ? AND owner = ?`, cid, owner)
}
