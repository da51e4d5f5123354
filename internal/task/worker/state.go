package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/files"
	"forage/internal/task/proc"
	"forage/job"
)

var (
	errBeingWritten = errors.New("it was being written; write it under another name, and rename it into place")
	errNotStored    = errors.New("the site could not store a checkpoint")
)

// copyState copies what was found at the checkpoint's path to where the task cannot change it, so that
// a slow transfer is not undone by the next save. The copy counts only if the state was whole throughout.
func (s *saver) copyState(ctx context.Context, found stamps,
	unfinished func() (proc.Written, error),
) (tree *files.Tree, discard func(), err error) {
	to := filepath.Join(s.private, "state")
	discard = func() {
		_ = s.account.Do(func() error { return proc.RemoveAll(to) }) // the attempt's end tries again
	}
	if err := s.checkSize(found); err != nil {
		return nil, discard, err
	}
	s.awaitFileClock(found)
	written, err := unfinished()
	if err != nil {
		return nil, discard, err
	}
	for _, entry := range found {
		if written.Has(entry.file) {
			return nil, discard, errBeingWritten
		}
	}
	err = s.inRoot(func(root *os.Root) error {
		top := path.Clean(s.Task.Checkpoint.Path)
		for _, at := range slices.Sorted(maps.Keys(found)) { // a folder comes before what it holds
			if err := copyEntry(ctx, root, at, found[at], to+strings.TrimPrefix(at, top), at == top); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && !found.survive(s.look()) {
		return nil, discard, errBeingWritten
	}
	if err == nil {
		err = s.account.Do(func() (err error) {
			tree, err = files.Scan(ctx, to)
			return err
		})
	}
	return tree, discard, err
}

// survive reports whether a copy that began with these stamps is consistent. A state of one file always is, since
// copyFile has checked it through its descriptor. The task may have replaced that file since, which does no harm.
func (s stamps) survive(now stamps) bool {
	for _, only := range s {
		if len(s) == 1 && only.mode.IsRegular() {
			return true
		}
	}
	return maps.Equal(s, now)
}

// checkSize counts the holes in files too, since the copy fills them.
func (s *saver) checkSize(found stamps) error {
	var size int64
	for _, entry := range found {
		size = files.AddSize(size, entry.size)
	}
	if err := files.CheckSize(size); err != nil {
		return err
	}
	if limit := s.diskLimit(); limit > 0 && size > limit {
		return fmt.Errorf("its %s are over the task's disk limit; ask for more with --disk", job.FormatBytes(size))
	}
	if len(found) >= maxStamps {
		return fmt.Errorf("it has %w; pack them into an archive", files.ErrTooMany)
	}
	if err := cmp.Or(s.worker.checkResult(size), files.CheckRoom(s.private, size)); err != nil {
		return fmt.Errorf("%w: %w", errNotStored, err)
	}
	return nil
}

func copyEntry(ctx context.Context, root *os.Root, at string, found stamp, to string, top bool) error {
	switch found.mode.Type() {
	case fs.ModeDir:
		return os.Mkdir(to, found.mode.Perm()|0o700)
	case fs.ModeSymlink:
		// Links that only lead downward cannot leave the copy, even by way of each other.
		target, err := root.Readlink(at)
		if err == nil && (top || path.IsAbs(target) || slices.Contains(strings.Split(target, "/"), "..")) {
			return fmt.Errorf("%.200q is a link, and a checkpoint can hold only relative ones with no .. in them", at)
		} else if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case 0:
		return copyFile(ctx, root, at, found, to)
	default:
		return fmt.Errorf("%.200q: %w", at, errNoFile)
	}
}

func copyFile(ctx context.Context, root *os.Root, at string, found stamp, to string) error {
	from, info, err := openRegular(root, at)
	if err != nil {
		return err
	}
	defer from.Close()
	if stampOf(info) != found {
		return errBeingWritten
	}
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, found.mode.Perm()|0o600)
	if err != nil {
		return err
	}
	const step = 64 << 20
	for remaining := found.size; remaining > 0 && err == nil; remaining -= step {
		if _, err = io.CopyN(copied, from, min(remaining, step)); err == nil {
			err = ctx.Err()
		}
	}
	err = errors.Join(err, copied.Close())
	// Renaming another file over this one changes only its ctime.
	if now, statErr := from.Stat(); statErr != nil || now.Size() != found.size || !now.ModTime().Equal(info.ModTime()) {
		return errBeingWritten
	}
	return err
}
