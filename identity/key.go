// Package identity says who a site is, and whether it belongs to a federation. It never uses the network.
//
// A site is an Ed25519 key, and its ID is the public half of its first one. A federation is named by the ID of the site that
// founded it. A site proves that it is a member with a Chain of certificates, which leads from the founder through
// each inviter to the site. Anyone who knows the federation's ID can check a chain, so no site keeps a list of
// members.
//
//   - chain.go checks chains. Start there.
//   - credentials.go and key.go keep a site's own key and chain, and issue chains to newcomers.
//   - invitation.go makes the tokens with which a newcomer asks for a chain.
//   - revocation.go and revocations.go end a membership, in a way on which all sites come to agree.
//     authority.go says who may do that.
//   - keychange.go and nextkey.go give a site a new key.
//   - charter.go and proposal.go move the founder's role.
//   - gatekeeper.go applies the admin's rules on which users of other sites may run what here.
//
// The package starts no goroutine. Credentials, chains and sets of revocations never change once made, so
// goroutines share them freely.
package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
)

const keyBlock = "PRIVATE KEY"

// GenerateKey returns a new key for a site. It is always Ed25519, whose public half is part of the
// site's ID, so that checking a signature needs nothing but that ID.
func GenerateKey() (crypto.PrivKey, error) {
	key, _, err := crypto.GenerateEd25519Key(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("cannot generate a key: %w", err)
	}
	return key, nil
}

// isSiteID reports whether id is the canonical ID of an Ed25519 key. A key can be encoded in several ways, and a
// revoked site must not be able to return under another spelling of its key.
func isSiteID(id peer.ID) bool {
	key, err := id.ExtractPublicKey()
	return err == nil && key.Type() == crypto.Ed25519 && id.MatchesPublicKey(key)
}

// saveKey writes key to a new file that only its owner can read. It never replaces a file: if path
// exists, the error matches fs.ErrExist.
func saveKey(path string, key crypto.PrivKey) error {
	raw, err := key.Raw()
	if err != nil || key.Type() != crypto.Ed25519 {
		return errors.New("a site's key must be Ed25519")
	}
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.PrivateKey(raw))
	if err != nil {
		return fmt.Errorf("cannot encode the key: %w", err)
	}
	return create(path, pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: der}))
}

// loadKey reads what saveKey wrote. If there is no such file, the error matches fs.ErrNotExist.
func loadKey(path string) (crypto.PrivKey, error) {
	der, err := readBlock(path, keyBlock)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	key, ok := parsed.(ed25519.PrivateKey)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s holds no Ed25519 key; %s", path, restoreAdvice)
	}
	return crypto.UnmarshalEd25519PrivateKey(key)
}

const restoreAdvice = "restore it from a backup, or join again in a new directory with `forage join`"

// readBlock returns the content of a PEM file, whose block must be of the given kind.
func readBlock(path, kind string) ([]byte, error) {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w; create a site with `forage init` or `forage join`, or choose another with --dir", err)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run this as the user who owns the site's directory", err)
	case err != nil:
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil || block.Type != kind {
		return nil, fmt.Errorf("%s is damaged; %s", path, restoreAdvice)
	}
	return block.Bytes, nil
}

// create writes a new private file durably, and leaves nothing behind if it fails.
func create(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w, and a site's identity is never replaced; choose another directory with --dir", err)
	}
	if err != nil {
		return fmt.Errorf("%w; choose a directory that you can write to with --dir", err)
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot write %s: %w", path, err), os.Remove(path))
	}
	// Some network file systems cannot sync a directory, so a failure here is ignored.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}
