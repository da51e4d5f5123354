package web

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/big"
	"os"
	"slices"
	"time"

	"forage/internal/wholefile"
)

// This file lets a session outlast a restart. Its token does not: while the peer is down, anyone may listen at its port, and
// an open page would hand them that token. So the browser keeps a private key, and gets a new token by signing a challenge
// that nobody could know before the peer had started.

// sessionFile holds the sessions of the dashboard at one address. Nothing in it lets its reader sign in.
type sessionFile struct {
	path string
	log  *slog.Logger

	// Address and Public are as they were configured, and Port is the one that was then taken.
	Address  string  `json:"listen"`
	Public   string  `json:"url"`
	Port     int     `json:"port"`
	Sessions []terms `json:"sessions"`
}

// loadSessions returns the file with those of its sessions that have not expired. It has none if the address has changed,
// since their browsers would then be talking to whoever has the old one.
func loadSessions(options *Options) *sessionFile {
	var stored sessionFile
	text, err := os.ReadFile(options.File)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		options.Log.Warn("the dashboard's sessions cannot be read, so its users must sign in again", "error", err)
	}
	file := &sessionFile{path: options.File, log: options.Log, Address: options.Address, Public: options.Public}
	if err == nil && stored.Address == file.Address && stored.Public == file.Public {
		file.Port = stored.Port
		file.Sessions = slices.DeleteFunc(stored.Sessions, func(t terms) bool { return !time.Now().Before(t.Expires) })
	}
	return file
}

// Awaited reports whether some browser could resume a session at a dashboard. If none could, it removes the file of sessions.
func Awaited(options *Options) bool {
	file := loadSessions(options)
	if len(file.Sessions) == 0 {
		_ = file.save(nil) // It has logged the failure.
	}
	return len(file.Sessions) > 0
}

// save replaces the stored sessions. If it cannot, it removes them all, so that none that has ended comes back.
func (f *sessionFile) save(sessions []terms) error {
	f.Sessions = sessions
	if len(sessions) > 0 {
		err := f.write()
		if err == nil {
			return nil
		}
		f.log.Warn("the dashboard's sessions cannot be stored, so they will end with the peer", "error", err)
	}
	if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.log.Warn("the dashboard's old sessions cannot be removed", "error", err)
		return err
	}
	return nil
}

func (f *sessionFile) write() error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return wholefile.Write(f.path, text, 0o600)
}

func parseKey(key []byte) (*ecdsa.PublicKey, error) {
	return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), key)
}

// signs reports whether a signature, in the form that browsers make, is that of a text by a key.
func signs(key, signature []byte, text string) bool {
	const half = 32
	public, err := parseKey(key)
	if err != nil || len(signature) != 2*half {
		return false
	}
	digest := sha256.Sum256([]byte(text))
	return ecdsa.Verify(public, digest[:], new(big.Int).SetBytes(signature[:half]), new(big.Int).SetBytes(signature[half:]))
}

var errNotSignedIn = errors.New("the sign-in has expired or was ended")

// resume returns the session of the browser that has signed the challenge. All its tabs get the same token.
func (s *sessions) resume(key, signature []byte) (grant, error) {
	if s.readmit == nil || !signs(key, signature, s.challenge) {
		return grant{}, errNotSignedIn
	}
	s.mu.Lock()
	g := s.first(func(g *grant) bool { return bytes.Equal(g.Key, key) })
	s.mu.Unlock()
	if g == nil {
		return grant{}, errNotSignedIn
	}
	asUser, err := s.readmit(g.Account) // This may wait for a name service, so it does not hold the lock.
	if err != nil {
		return grant{}, fmt.Errorf("the sign-in of %s no longer holds: %w", g.User, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g.api == nil {
		g.token, g.api = newSecret(), asUser
	}
	return *g, nil
}
