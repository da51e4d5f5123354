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

// Invited records an invitation that this site has issued.
func (s *Store) Invited(nonce string) error {
	_, err := s.writer.Exec(`INSERT INTO invitations (nonce) VALUES (?)`, []byte(nonce))
	return s.Explain(err)
}

// Redeem binds an invitation to a site. It reports false if another site has used it, or it is void.
func (s *Store) Redeem(nonce, id string) (bool, error) {
	result, err := s.writer.Exec(`UPDATE invitations SET site = :site WHERE nonce = :nonce AND coalesce(site, :site) = :site`,
		sql.Named("site", id), sql.Named("nonce", []byte(nonce)))
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed == 1, err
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
