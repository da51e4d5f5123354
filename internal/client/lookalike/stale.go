package lookalike

import (
	"io/fs"
	"path/filepath"
	"strings"
	"time"
)

// changedSince names a file in a folder that was written after a time, or returns "". It skips hidden files, like an editor's,
// and gives up in a large folder, since a step should start quickly.
func changedSince(folder string, since time.Time) (changed string) {
	left := 20_000
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error { // a part that cannot be read is left out
		isHidden := path != folder && strings.HasPrefix(filepath.Base(path), ".")
		left--
		switch {
		case left < 0:
			return fs.SkipAll
		case entry != nil && entry.IsDir() && (isHidden || err != nil):
			return fs.SkipDir
		case entry == nil || isHidden || !entry.Type().IsRegular():
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Size() > 0 && info.ModTime().After(since) {
			changed = path
			return fs.SkipAll
		}
		return nil
	})
	return changed
}
