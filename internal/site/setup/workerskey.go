package setup

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"forage/identity"
	"forage/internal/peer/pool"
	"forage/internal/site/sitedir"
	"forage/internal/wholefile"
)

// Workers know their peer by a key of its own, so that they and their tokens outlast a change of the site's key.

// WorkersKey returns that key. A site that has no file for it uses the site's key, as the first release did.
func WorkersKey(dir sitedir.Dir, credentials *identity.Credentials) (ed25519.PrivateKey, error) {
	key, err := os.ReadFile(dir.WorkersKey())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return credentials.Key.Raw()
	case err == nil && len(key) != ed25519.PrivateKeySize:
		return nil, fmt.Errorf("%s is damaged; restore it from a backup, or remove it and give the site's machines new tokens",
			dir.WorkersKey())
	}
	return key, err
}

// SeparateWorkersKey makes sure that the key has its own file.
func SeparateWorkersKey(dir sitedir.Dir, credentials *identity.Credentials) error {
	key, err := WorkersKey(dir, credentials)
	if err != nil {
		return err
	}
	return wholefile.Write(dir.WorkersKey(), key, 0o600)
}

// NewWorkersKey replaces the key. No worker that runs, and no token that has been issued, will trust the peer afterwards.
// All tokens end with it, since whoever has got the key from a backup has those too.
func NewWorkersKey(dir sitedir.Dir) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err = errors.Join(err, os.RemoveAll(pool.MachinesDir(dir.Workers()))); err != nil {
		return err
	}
	return wholefile.Write(dir.WorkersKey(), key, 0o600)
}
