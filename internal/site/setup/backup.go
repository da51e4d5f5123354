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
	"forage/internal/peer/store"
	"forage/internal/site/sitedir"
)

// A backup is a tar file of these entries, then files/CID for each file, then the end mark.
const (
	backupStore  = "store.db"
	backupConfig = "config.toml"
	backupFiles  = "files/"
	backupEnd    = "forage-backup-1"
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
	snapshot, partial := filepath.Join(scratch, backupStore), filepath.Join(scratch, "partial")
	cids, err := copyStore(ctx, dir, snapshot)
	if err != nil {
		return 0, err
	}
	entries := [][2]string{
		{identity.KeyFile, filepath.Join(site, identity.KeyFile)},
		{identity.ChainFile, filepath.Join(site, identity.ChainFile)},
		{backupConfig, dir.Config()},
		{backupStore, snapshot},
	}
	// A file that is not in the cache is at another site, has been evicted, or is a data set.
	cids = slices.DeleteFunc(cids, func(cid string) bool {
		_, err := os.Stat(filepath.Join(dir.Files(), cid))
		return errors.Is(err, fs.ErrNotExist)
	})
	for _, cid := range cids {
		entries = append(entries, [2]string{backupFiles + cid, filepath.Join(dir.Files(), cid)})
	}
	if err := writeNew(partial, func(w io.Writer) error { return writeArchive(ctx, w, entries) }); err != nil {
		return 0, fmt.Errorf("cannot write the backup: %w", err)
	}
	return len(cids), os.Rename(partial, path)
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
		_, err = io.Copy(archive, file)
	}
	return err
}
