// Package store keeps a site's durable state in one SQLite file.
//
// Most writes come through Commit (commit.go), which stores one batch of the scheduler's changes in one
// transaction, and has reached the disk when it returns. Load (load.go) reads back what the scheduler needs after
// a restart. The other methods answer questions about jobs and files, or keep what the scheduler does not own:
// pins and shares (pins.go), copies kept for other sites (titles.go), and the members' addresses (sites.go).
//
// The store reports facts and makes no decisions. Package replicas decides who may read a file and what may be
// evicted, and package scheduling decides everything about jobs.
//
// A Store starts no goroutine, and is safe for concurrent use. Read migrations/001_first.sql first: it explains
// each table.
package store

import (
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

// migrations has one numbered file for each step of the schema. A released step is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

// completions do what a migration cannot, since SQL cannot decode a record. The key is the migration's number.
var completions = map[int]func(*sql.Tx) error{briefsFormat: addEarlierBriefs, failuresFormat: numberEarlierFailures}

// sharedReaders is how many queries can run at once. Further ones wait for a connection.
const sharedReaders = 4

// Store is a site's database. It is safe for concurrent use, and readers never wait for the writer.
type Store struct {
	path string
	// writer has one connection, so writes take turns.
	writer database
	// reader has the connections that all listings and look-ups share.
	reader database
	// loopReader has one connection, for the reads that the scheduler's loop waits on. Long listings can therefore
	// never hold up the scheduler.
	loopReader database
	// scans has a value while a query reads all of a large job, so that such queries leave the other readers free.
	scans chan struct{}
	// lastSeq is the highest number that a job or one of its tasks has been given.
	lastSeq atomic.Int64
}

// Create makes a new store.
func Create(path string) (*Store, error) { return open(path, "rwc", true) }

// Open opens a store and brings it up to date. A missing one is an error, never a fresh start.
func Open(path string) (*Store, error) { return open(path, "rw", true) }

// Share opens a store that a peer may have open too, and so leaves its format alone.
func Share(path string) (*Store, error) { return open(path, "rw", false) }

// open opens the file in one of SQLite's modes: "rw", or "rwc" to create it too.
func open(path, mode string, upgrade bool) (*Store, error) {
	info, err := os.Stat(path)
	if mode == "rw" && (errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() == 0)) {
		return nil, fmt.Errorf("the store %s is missing or empty, and it holds this site's jobs; %s", path, restoreAdvice)
	}
	s := &Store{path: path, scans: make(chan struct{}, 1)}
	const writing = "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"
	const reading = "rw&_pragma=query_only(1)"
	err = errors.Join(
		s.writer.open(path, mode+writing, 1), s.reader.open(path, reading, sharedReaders), s.loopReader.open(path, reading, 1))
	if err == nil {
		err = s.migrate(migrations, upgrade)
	}
	if err == nil {
		var last int64
		err = s.writer.QueryRow(`SELECT last_number FROM starts`).Scan(&last)
		s.lastSeq.Store(last)
	}
	if err != nil {
		_ = s.Close()
		return nil, s.Explain(err)
	}
	return s, nil
}

// open sets up a pool of connections, each of which is made when it is first needed.
func (d *database) open(path, modeAndOptions string, connections int) (err error) {
	file := url.URL{Scheme: "file", Path: path, OmitHost: true}
	d.DB, err = sql.Open("sqlite", file.String()+"?_pragma=busy_timeout(10000)&mode="+modeAndOptions)
	if err != nil {
		return err
	}
	d.SetMaxOpenConns(connections)
	d.SetMaxIdleConns(connections)
	return nil
}

// migrate runs the steps that the store lacks, each in its own transaction. Without upgrade it only checks that there are none.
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
		return fmt.Errorf("a newer Forage wrote it (format %d, and this one reads up to %d); upgrade this program",
			version, len(names))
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
			if complete := completions[version+1]; err == nil && complete != nil {
				err = complete(tx)
			}
			return err
		}); err != nil {
			return fmt.Errorf("migration %d: %w", version+1, err)
		}
	}
	return nil
}

// Close closes the store.
func (s *Store) Close() (err error) {
	for _, d := range []*database{&s.loopReader, &s.reader, &s.writer} {
		if d.DB != nil {
			err = errors.Join(err, d.Close())
		}
	}
	return err
}
