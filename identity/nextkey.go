package identity

import (
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/crypto"
)

// nextSuffix marks the files of a key that has yet to take the present one's place.
const nextSuffix = ".next"

// NextKey returns the key that is to replace the one in dir. It is on the disk before anyone hears of it, and stays the same
// until Replace, so that a change of key which was cut short can be finished.
func NextKey(dir string) (crypto.PrivKey, error) {
	path := filepath.Join(dir, KeyFile+nextSuffix)
	if key, err := loadKey(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key, err := GenerateKey()
	if err != nil {
		return nil, err
	}
	return key, saveKey(path, key)
}

// Replace puts the credentials of dir's NextKey in the place of those that are there. The old key is gone afterwards.
func (c *Credentials) Replace(dir string) error {
	key, chain := filepath.Join(dir, KeyFile), filepath.Join(dir, ChainFile)
	if err := os.Remove(chain + nextSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := create(chain+nextSuffix, pem.EncodeToMemory(&pem.Block{Type: chainBlock, Bytes: c.Chain})); err != nil {
		return err
	}
	if err := os.Rename(key+nextSuffix, key); err != nil {
		return err
	}
	return os.Rename(chain+nextSuffix, chain)
}

// finishReplace completes a Replace that was cut short between its two renames. It returns nil if there was none.
func finishReplace(dir string, key crypto.PrivKey) *Credentials {
	path := filepath.Join(dir, ChainFile)
	chain, err := readBlock(path+nextSuffix, chainBlock)
	if err != nil {
		return nil
	}
	credentials, err := NewCredentials(key, chain)
	if err != nil || os.Rename(path+nextSuffix, path) != nil {
		return nil
	}
	return credentials
}
