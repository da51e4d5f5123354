package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"forage/job"
)

// OpenCacheAt opens a cache whose files lie in the folder place, and makes dir a link to that folder. If place is empty,
// the files lie in dir itself. Files that were elsewhere are moved, and a move that was cut short is resumed.
func OpenCacheAt(dir, place string) (*Cache, error) {
	former := dir + ".former"
	linked, err := os.Readlink(dir)
	if exists := !errors.Is(err, fs.ErrNotExist); exists && linked != place {
		if err := os.Rename(dir, former); err != nil {
			return nil, fmt.Errorf("move the file cache: %w", err)
		}
	} else if _, err := os.Stat(dir); exists && err != nil {
		return nil, fmt.Errorf("the file cache in %s is gone: %w; "+
			"mount it, or remove the link %s to start an empty one", place, errors.Unwrap(err), dir)
	}
	if place == "" {
		place = dir
	} else if linked != place {
		if err = os.MkdirAll(place, 0o700); err == nil {
			err = os.Symlink(place, dir)
		}
		if err != nil {
			return nil, fmt.Errorf("make the file cache: %w", err)
		}
	}
	c, err := OpenCache(place)
	if err != nil {
		return nil, err
	}
	if err := c.takeOver(former); err != nil {
		return nil, fmt.Errorf("move the file cache to %s: %w", place, err)
	}
	return c, nil
}

// takeOver moves the files of another cache into this one, and removes that.
func (c *Cache) takeOver(dir string) error {
	old, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(dir) // it may be a link to nothing
	}
	if own, _ := os.Stat(c.dir); os.SameFile(old, own) {
		return os.Remove(dir)
	}
	found, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range found {
		if CheckCID(file.Name()) == nil {
			if err := c.moveIn(filepath.Join(dir, file.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(dir)
}

// moveIn moves one file into the cache, or drops it if it is damaged.
func (c *Cache) moveIn(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	cid := filepath.Base(path)
	err = c.Store(Arrival{File: job.File{CID: cid}, Result: true}, f)
	if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	c.Unprotect(cid)
	return os.Remove(path)
}
