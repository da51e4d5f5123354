package setup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"forage/identity"
	"forage/internal/peer/pool"
	"forage/internal/peer/store"
	"forage/internal/site/sitedir"
)

// A backup is a tar file of these entries, then machines/PATH for each token of a machine and files/CID for each file, then
// the end mark.
const (
	backupStore      = "store.db"
	backupConfig     = "config.toml"
	backupAudit      = "audit.log"
	backupWorkersKey = "workers.key"
	backupMachines   = "machines/"
	backupFiles      = "files/"
	backupEnd        = "forage-backup-1"
)

// Backup writes a consistent copy of a site to a new file, whether or not its peer runs. It returns
// how many files the copy holds.
func Backup(ctx context.Context, site, path string) (count int, err error) {
	dir := sitedir.Dir(site)
	if _, _, err := Load(dir); err != nil {
		return 0, err
	}
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists, and a backup never replaces a file; name another", path)
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".forage-backup-")
	if err != nil {
		return 0, fmt.Errorf("cannot write %s: %w; name a file in a folder that you can write to", path, errors.Unwrap(err))
	}
	defer os.RemoveAll(scratch)
	partial := filepath.Join(scratch, "partial")
	if err := writeNew(partial, func(w io.Writer) (err error) {
		count, err = writeBackup(ctx, dir, scratch, w)
		return err
	}); err != nil {
		return 0, fmt.Errorf("cannot write the backup: %w", err)
	}
	return count, os.Rename(partial, path)
}

// StreamBackup is like Backup, and writes to a stream. It needs room for a copy of the store in the site's own directory.
func StreamBackup(ctx context.Context, site string, w io.Writer) (count int, err error) {
	dir := sitedir.Dir(site)
	if _, _, err := Load(dir); err != nil {
		return 0, err
	}
	scratch, err := os.MkdirTemp(dir.Private(), "backup-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	return writeBackup(ctx, dir, scratch, w)
}

func writeBackup(ctx context.Context, dir sitedir.Dir, scratch string, w io.Writer) (count int, err error) {
	snapshot := filepath.Join(scratch, backupStore)
	cids, err := copyStore(ctx, dir, snapshot)
	if err != nil {
		return 0, err
	}
	entries := [][2]string{
		{identity.KeyFile, filepath.Join(string(dir), identity.KeyFile)},
		{identity.ChainFile, filepath.Join(string(dir), identity.ChainFile)},
		{backupConfig, dir.Config()},
		{backupStore, snapshot},
	}
	addIfThere := func(name, path string) (added bool) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return false
		}
		entries = append(entries, [2]string{name, path})
		return true
	}
	addIfThere(backupAudit, dir.Audit())
	addIfThere(backupWorkersKey, dir.WorkersKey())
	machines := pool.MachinesDir(dir.Workers())
	if err := fs.WalkDir(os.DirFS(machines), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			addIfThere(backupMachines+name, filepath.Join(machines, name))
		}
		return err
	}); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	// A file that is not in the cache is at another site, has been evicted, or is a data set.
	for _, cid := range cids {
		if addIfThere(backupFiles+cid, filepath.Join(dir.Files(), cid)) {
			count++
		}
	}
	return count, writeArchive(ctx, w, entries)
}

// copyStore copies the site's store to a new file, and lists the CIDs that the copy names.
func copyStore(ctx context.Context, dir sitedir.Dir, to string) (cids []string, err error) {
	live, err := store.Share(dir.Store())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(live.CopyTo(ctx, to), live.Close()); err != nil {
		return nil, err
	}
	copied, err := store.Share(to)
	if err != nil {
		return nil, err
	}
	cids, err = copied.Files(ctx)
	slices.Sort(cids)
	return slices.Compact(cids), errors.Join(err, copied.Close())
}

// writeNew makes a file that only its owner can read, and syncs it to the disk. It never replaces one.
func writeNew(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Sync(), file.Close())
}

// writeArchive writes a tar file. Each entry is a name in the archive, and the path of the file to put there.
func writeArchive(ctx context.Context, w io.Writer, entries [][2]string) error {
	archive := tar.NewWriter(w)
	for _, entry := range entries {
		err := addToArchive(archive, entry[0], entry[1])
		if errors.Is(err, fs.ErrNotExist) && filepath.Dir(entry[0]) != "." {
			continue // it has been evicted since the store was copied
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return errors.Join(archive.WriteHeader(&tar.Header{Name: backupEnd, Mode: 0o600}), archive.Close())
}

func addToArchive(archive *tar.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()})
	}
	if err == nil {
		_, err = io.CopyN(archive, file, info.Size()) // the audit log may grow meanwhile
	}
	return err
}
