// Package secrets seals the values of a job's secrets, so that the store can keep them with the job.
//
// The key is a file of its own, which no backup holds. So neither the store nor a backup gives a value away, and a site that is
// restored cannot open the secrets of its earlier jobs.
package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"forage/internal/wholefile"
	"forage/internal/wire"
)

const keyBytes = 32

// ErrOtherKey is the error for values that this vault did not seal.
var ErrOtherKey = errors.New("the job's secrets cannot be opened, since no backup holds their key; submit the job again")

// Vault seals and opens values. It is safe for concurrent use.
type Vault struct{ cipher cipher.AEAD }

// Open returns the vault whose key is in a file. It makes that file if there is none.
func Open(path string) (*Vault, error) {
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = makeKey(path)
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; remove it, and have the jobs with secrets submitted again", path)
	}
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	return &Vault{sealer}, err
}

// makeKey returns only once the key is on the disk under its name, since no job may outlast it.
func makeKey(path string) ([]byte, error) {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	return key, wholefile.Write(path, key, 0o600)
}

// Seal returns what a job's Sealed holds, given its values by name.
func (v *Vault) Seal(values map[string]string) []byte {
	if len(values) == 0 {
		return nil
	}
	return v.cipher.Seal(nil, nil, wire.Marshal(values), nil)
}

// Unseal undoes Seal.
func (v *Vault) Unseal(sealed []byte) (map[string]string, error) {
	if len(sealed) == 0 {
		return map[string]string{}, nil
	}
	plain, err := v.cipher.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, ErrOtherKey
	}
	return wire.Unmarshal[map[string]string](plain)
}
