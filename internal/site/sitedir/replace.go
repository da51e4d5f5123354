package sitedir

import (
	"errors"
	"os"
	"path/filepath"
)

// ReplaceFile writes a file that only its owner can read. A reader sees the old content or the new, and never a part.
func ReplaceFile(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
