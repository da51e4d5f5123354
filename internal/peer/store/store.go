// Package store keeps a site's durable state in SQLite. A commit has reached the disk when it returns.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

// Each file is one numbered step. A released step is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Store is safe for concurrent use. Readers never wait for the writer.
type Store struct {
	path           string
	writer, reader database
	lastSeq        atomic.Int64
}

// database prepares each statement once.
type database struct {
	*sql.DB
	prepared sync.Map
}

// Create makes a new store.
func Create(path string) (*Store, error) { return open(path, "rwc", true) }

// Open opens a store and brings it up to date. A missing one is an error, never a fresh start.
func Open(path string) (*Store, error) { return open(path, "rw", true) }

// Share opens a store that a peer may have open too, and so leaves its format alone.
func Share(path string) (*Store, error) { return open(path, "rw", false) }

func open(path, mode string, upgrade bool) (*Store, error) {
	if info, err := os.Stat(path); mode == "rw" && (errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() == 0)) {
		return nil, fmt.Errorf("the store %s is missing or empty, and it holds this site's jobs; move the site's directory aside, and run `forage restore` with a backup", path)
	}
	base := (&url.URL{Scheme: "file", Path: path, OmitHost: true}).String() + "?_pragma=busy_timeout(10000)&mode="
	s := &Store{path: path}
	var err error
	if s.writer.DB, err = sql.Open("sqlite", base+mode+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"); err != nil {
		return nil, err
	}
	s.writer.SetMaxOpenConns(1)
	if s.reader.DB, err = sql.Open("sqlite", base+"rw&_pragma=query_only(1)"); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	const readers = 4
	s.reader.SetMaxOpenConns(readers)
	s.reader.SetMaxIdleConns(readers)
	if err = s.migrate(migrations, upgrade); err == nil {
		var last int64
		err = s.writer.QueryRow(`SELECT coalesce(max(seq), 0) FROM jobs`).Scan(&last)
		s.lastSeq.Store(last)
	}
	if err != nil {
		_ = s.Close()
		return nil, s.Explain(err)
	}
	return s, nil
}

func (s *Store) migrate(steps fs.FS, upgrade bool) error {
	names, err := fs.Glob(steps, "migrations/*.sql")
	if err != nil {
		return err
	}
	var version int
	if err := s.writer.QueryRow(`PRAGMA user_version`).Scan(&version); err != nil {
		return err
	}
	if version > len(names) {
		return fmt.Errorf("a newer Forage wrote it (format %d, and this one reads up to %d); upgrade this program", version, len(names))
	}
	if version < len(names) && !upgrade {
		return errors.New("an older Forage wrote it; restart `forage serve` with this one first")
	}
	for ; version < len(names); version++ {
		script, err := fs.ReadFile(steps, names[version])
		if err != nil {
			return err
		}
		if err := s.transact(func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf("%s;\nPRAGMA user_version = %d", script, version+1))
			return err
		}); err != nil {
			return fmt.Errorf("migration %d: %w", version+1, err)
		}
	}
	return nil
}

// Close closes the store.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

func (s *Store) transact(do func(*sql.Tx) error) error {
	tx, err := s.writer.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

func (d *database) statement(text string) (*sql.Stmt, error) {
	if known, ok := d.prepared.Load(text); ok {
		return known.(*sql.Stmt), nil
	}
	statement, err := d.Prepare(text)
	if err == nil {
		d.prepared.Store(text, statement)
	}
	return statement, err
}

// rows starts a query. The caller closes the result.
func (d *database) rows(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	statement, err := d.statement(text)
	if err != nil {
		return nil, err
	}
	// A query is never cancelled: interrupting one costs its connection, and all of them are short.
	return statement.QueryContext(context.WithoutCancel(ctx), args...)
}

// query reads all the rows of a query, on one of the shared read connections.
func query[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), text string, args ...any) ([]T, error) {
	rows, err := s.reader.rows(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		row, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// holds evaluates a query that gives one truth value.
func (s *Store) holds(ctx context.Context, text string, args ...any) (bool, error) {
	rows, err := query(ctx, s, scanOne[bool], text, args...)
	return err == nil && rows[0], err
}

// change runs statements that share their arguments, as one transaction.
func (s *Store) change(statements string, args ...any) error {
	return s.Explain(s.transact(func(tx *sql.Tx) error {
		_, err := tx.Exec(statements, args...)
		return err
	}))
}
