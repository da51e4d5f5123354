// Package wholefile replaces a small file in one step. A reader sees the old content or the new and never a part, even after a
// crash.
package wholefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write returns once the content is on the disk under its name. The file gets exactly the given mode.
func Write(path string, content []byte, mode fs.FileMode) error {
	// A file that was made in another folder would have that folder's group and labels.
	beside := renameio.WithTempDir(filepath.Dir(path))
	file, err := renameio.NewPendingFile(path, beside, renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(content); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
