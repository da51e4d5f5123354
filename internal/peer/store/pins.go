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

// Grant is a share: it lets others read a pinned file. Site is one site or AllSites. User is one of that site's
// users, or empty for all of them.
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

// AddPin keeps a file for its owner. A file that had the name before loses it, and stays pinned.
func (s *Store) AddPin(p Pin) error {
	return s.change(named{{"cid", p.CID}, {"owner", p.Owner}, {"name", p.Name}, {"size", p.Size}, {"made_at", p.MadeAt.UnixMilli()}},
		`UPDATE OR REPLACE pins SET name = '' WHERE owner = :owner AND name = :name AND name != ''`,
		`INSERT OR IGNORE INTO pins (cid, owner, name, size, made_at) VALUES (:cid, :owner, :name, :size, :made_at)`,
		// A file that has a pin with a name needs no nameless one.
		`DELETE FROM pins WHERE owner = :owner AND name = ''
			AND EXISTS (SELECT 1 FROM pins AS other WHERE other.cid = pins.cid AND other.owner = :owner AND other.name != '')`)
}

// RemovePins removes one name of a file or, with no name, all of an owner's pins of it. The owner's shares of the file
// end with the last pin.
func (s *Store) RemovePins(owner, cid, name string) error {
	return s.change(named{{"cid", cid}, {"owner", owner}, {"name", name}},
		`DELETE FROM pins WHERE cid = :cid AND owner = :owner AND :name IN (name, '')`,
		`DELETE FROM shares WHERE cid = :cid AND owner = :owner
			AND NOT EXISTS (SELECT 1 FROM pins WHERE cid = :cid AND owner = :owner)`)
}

// Pins lists an owner's pins. With no owner it lists everyone's.
func (s *Store) Pins(ctx context.Context, owner string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT `+pinColumns+` FROM pins
		WHERE ? IN (owner, '') ORDER BY owner, name = '', name, made_at`, owner)
}

// FindPins lists an owner's pins that have the given name, or the given CID.
func (s *Store) FindPins(ctx context.Context, owner, nameOrCID string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT `+pinColumns+` FROM pins WHERE owner = :owner AND name = :text AND name != ''
		UNION ALL SELECT `+pinColumns+` FROM pins WHERE cid = :text AND owner = :owner`,
		named{{"owner", owner}, {"text", nameOrCID}})
}

// SharedPins lists the pins that other users have shared with a user of this site, which is self.
func (s *Store) SharedPins(ctx context.Context, self scheduling.SiteID, user string) ([]Pin, error) {
	return query(ctx, s, scanPin, `SELECT DISTINCT `+pinColumns+` FROM shares CROSS JOIN pins USING (cid, owner)
		WHERE owner != :user AND site IN (:self, '*') AND user IN (:user, '') ORDER BY owner, name`,
		named{{"self", self}, {"user", user}})
}

// AddShare records a share. It does nothing unless the owner has pinned the file.
func (s *Store) AddShare(owner string, share Grant) error {
	return s.change(share.arguments(owner), `INSERT OR IGNORE INTO shares (cid, owner, site, user)
		SELECT cid, owner, :site, :user FROM pins WHERE cid = :cid AND owner = :owner`)
}

// RemoveShare withdraws a share.
func (s *Store) RemoveShare(owner string, share Grant) error {
	return s.change(share.arguments(owner),
		`DELETE FROM shares WHERE cid = :cid AND owner = :owner AND site = :site AND user = :user`)
}

func (g Grant) arguments(owner string) named {
	return named{{"cid", g.CID}, {"owner", owner}, {"site", g.Site}, {"user", g.User}}
}

// Shares lists the shares that an owner has given of a file.
func (s *Store) Shares(ctx context.Context, owner, cid string) ([]Grant, error) {
	return query(ctx, s, func(rows *sql.Rows) (share Grant, err error) {
		err = rows.Scan(&share.CID, &share.Site, &share.User)
		return share, err
	}, `SELECT cid, site, user FROM shares WHERE cid = ? AND owner = ?`, cid, owner)
}
