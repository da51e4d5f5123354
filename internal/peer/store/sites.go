package store

import (
	"context"
	"database/sql"

	"forage/internal/wire"
)

// Sites calls visit for each remembered member.
func (s *Store) Sites(visit func(id string, chain []byte, addrs []string)) error {
	_, err := query(context.Background(), s, func(rows *sql.Rows) (id string, err error) {
		var chain, encoded []byte
		if err := rows.Scan(&id, &chain, &encoded); err != nil {
			return id, err
		}
		addrs, err := wire.Unmarshal[[]string](encoded)
		if err == nil {
			visit(id, chain, addrs)
		}
		return id, err
	}, `SELECT id, chain, addrs FROM sites`)
	return err
}

// Remember adds a member, or replaces what is known of it.
func (s *Store) Remember(id string, chain []byte, addrs []string) error {
	_, err := s.writer.Exec(`INSERT OR REPLACE INTO sites (id, chain, addrs) VALUES (:id, :chain, :addrs)`,
		sql.Named("id", id), sql.Named("chain", chain), sql.Named("addrs", wire.Marshal(addrs)))
	return err
}

// Invited records an invitation that this site has issued, for so many sites.
func (s *Store) Invited(nonce string, uses int) error {
	_, err := s.writer.Exec(`INSERT INTO invitations (nonce, uses) VALUES (?, ?)`, []byte(nonce), uses)
	return s.Explain(err)
}

// WithdrawInvitation lets no further site use an invitation.
func (s *Store) WithdrawInvitation(nonce string) error {
	_, err := s.writer.Exec(`UPDATE invitations SET uses = 0 WHERE nonce = ?`, []byte(nonce))
	return s.Explain(err)
}

// Redeem binds one use of an invitation to a site. It reports false if other sites have used it up, or it is void.
func (s *Store) Redeem(nonce, id string) (bool, error) {
	args := named{{"nonce", []byte(nonce)}, {"site", id}}
	if err := s.change(args,
		`UPDATE invitations SET site = :site WHERE nonce = :nonce AND site IS NULL AND uses > 0`,
		`INSERT OR IGNORE INTO redemptions (nonce, site) SELECT nonce, :site FROM invitations
			WHERE nonce = :nonce AND site != :site AND uses > 1 + (SELECT count(*) FROM redemptions WHERE nonce = :nonce)`,
	); err != nil {
		return false, err
	}
	return s.isTrue(context.Background(), `SELECT EXISTS (SELECT 1 FROM invitations WHERE nonce = :nonce AND site = :site)
		OR EXISTS (SELECT 1 FROM redemptions WHERE nonce = :nonce AND site = :site)`, args)
}

// Charter returns the stored charter, or nil.
func (s *Store) Charter() ([]byte, error) {
	return first(query(context.Background(), s, scanOne[[]byte], `SELECT charter FROM starts`))
}

// SaveCharter replaces the stored charter.
func (s *Store) SaveCharter(charter []byte) error {
	_, err := s.writer.Exec(`UPDATE starts SET charter = ?`, charter)
	return s.Explain(err)
}

// Revocations returns every stored revocation.
func (s *Store) Revocations() ([][]byte, error) {
	return query(context.Background(), s, scanOne[[]byte], `SELECT revocation FROM revocations`)
}

// SaveRevocation adds a revocation, unless it is there.
func (s *Store) SaveRevocation(revocation []byte) error {
	_, err := s.writer.Exec(`INSERT OR IGNORE INTO revocations (revocation) VALUES (?)`, revocation)
	return s.Explain(err)
}

// Profiles returns each member's last profile.
func (s *Store) Profiles(ctx context.Context) ([][]byte, error) {
	return query(ctx, s, scanOne[[]byte], `SELECT profile FROM profiles`)
}

// SaveProfile replaces a member's profile.
func (s *Store) SaveProfile(site string, profile []byte) error {
	_, err := s.writer.Exec(`INSERT OR REPLACE INTO profiles (site, profile) VALUES (?, ?)`, site, profile)
	return err
}
