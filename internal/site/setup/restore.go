package setup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"forage/identity"
	"forage/internal/files"
	"forage/internal/peer/pool"
	"forage/internal/peer/store"
	"forage/internal/site/sitedir"
	"forage/job"
)

// Restored describes a site that Restore has made.
type Restored struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	// Held counts the no-rerun jobs that wait for `forage release`.
	Held int `json:"held"`
}

// Restore makes a site from a backup, in a directory that holds none. If it fails it leaves nothing.
func Restore(ctx context.Context, site, path string) (restored Restored, err error) {
	backup, err := os.Open(path)
	if err != nil {
		return restored, fmt.Errorf("cannot read the backup: %w", err)
	}
	defer backup.Close()
	return RestoreFrom(ctx, site, backup, path)
}

// RestoreFrom is like Restore, for a backup that is a stream. The name is for errors.
func RestoreFrom(ctx context.Context, site string, backup io.Reader, name string) (restored Restored, err error) {
	dir := sitedir.Dir(site)
	if dir.HoldsSite() {
		return restored, fmt.Errorf("%s already holds a site; stop its peer and move it aside, or give another --dir", dir)
	}
	undo, err := claim(dir)
	if err != nil {
		return restored, err
	}
	defer func() {
		if err != nil {
			undo()
		}
	}()
	settings, err := extract(ctx, backup, dir)
	if err != nil {
		return restored, fmt.Errorf("cannot restore from %s: %w; it must be a whole file that `forage backup` wrote", name, err)
	}
	credentials, err := identity.Load(site)
	if err != nil {
		return restored, err
	}
	book, err := store.Open(dir.Store())
	if err != nil {
		return restored, err
	}
	restored = Restored{Name: credentials.Name, Dir: site}
	restored.Held, err = makeSafeToRun(ctx, book)
	if err = errors.Join(err, book.Close()); err != nil {
		return restored, err
	}
	return restored, writeConfig(dir, settings)
}

// makeSafeToRun checks a store that has come from a backup, and puts on hold the jobs that the scheduler says must not
// run unasked. It returns how many those are.
func makeSafeToRun(ctx context.Context, book *store.Store) (held int, err error) {
	if err := book.Check(ctx); err != nil {
		return 0, err
	}
	saved, err := book.Load(ctx)
	if err != nil {
		return 0, err
	}
	hold := saved.HoldAfterRestore()
	return len(hold), book.MarkRestored(hold, time.Now())
}

// extract unpacks a backup into a site's directory, and refuses an entry that it does not know. It returns the
// config instead of writing it, since the caller must write that last.
func extract(ctx context.Context, backup io.Reader, dir sitedir.Dir) (settings []byte, err error) {
	cache, err := files.OpenCache(dir.Files())
	if err != nil {
		return nil, err
	}
	places := map[string]string{
		identity.KeyFile:   filepath.Join(string(dir), identity.KeyFile),
		identity.ChainFile: filepath.Join(string(dir), identity.ChainFile),
		backupStore:        dir.Store(),
		backupAudit:        dir.Audit(),
		backupWorkersKey:   dir.WorkersKey(),
	}
	for archive := tar.NewReader(backup); err == nil; err = errors.Join(err, ctx.Err()) {
		var header *tar.Header
		header, err = archive.Next()
		if err != nil {
			return nil, errors.New("it ends early, or is no backup")
		}
		cid, isFile := strings.CutPrefix(header.Name, backupFiles)
		if name, isToken := strings.CutPrefix(header.Name, backupMachines); isToken && filepath.IsLocal(name) {
			places[header.Name] = filepath.Join(pool.MachinesDir(dir.Workers()), name)
			_ = os.MkdirAll(filepath.Dir(places[header.Name]), 0o700) // if that fails, so does writing the file
		}
		switch {
		case header.Name == backupEnd && settings != nil:
			return settings, nil
		case header.Name == backupConfig:
			settings, err = io.ReadAll(io.LimitReader(archive, 16<<20))
		case isFile:
			err = cache.Store(files.Arrival{File: job.File{CID: cid}, Result: true}, archive)
		case places[header.Name] != "":
			err = writeNew(places[header.Name], func(w io.Writer) error {
				_, err := io.Copy(w, archive)
				return err
			})
		default:
			err = fmt.Errorf("it holds %.100q, so it is no backup or a newer Forage wrote it", header.Name)
		}
	}
	return nil, err
}
