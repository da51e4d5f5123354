package identity

import (
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

// The files that hold credentials in a site's directory.
const (
	KeyFile   = "site.key"
	ChainFile = "site.chain"
)

const chainBlock = "FORAGE CHAIN"

var errNotAdmin = errors.New("this site has no right to invite; " +
	"run `forage invite` at the founder, or at a site that was invited with --admin")

// Credentials are a site's key, its chain and what the chain says. They never change once made.
type Credentials struct {
	Member
	Federation peer.ID
	Key        crypto.PrivKey
	Chain      Chain
}

// NewCredentials checks that chain is valid and ends at key.
func NewCredentials(key crypto.PrivKey, chain Chain) (*Credentials, error) {
	line, err := chain.open()
	if err != nil {
		return nil, err
	}
	founder, member := line[0], line.Member()
	if !member.ID.MatchesPrivateKey(key) {
		return nil, fmt.Errorf("the chain is that of %s, which has another key", member.Name)
	}
	return &Credentials{Member: member, Federation: founder.ID, Key: key, Chain: chain}, nil
}

// Found starts a federation whose founding key is key.
func Found(key crypto.PrivKey, name string) (*Credentials, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	id, err := peer.IDFromPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("the key is unusable: %w", err)
	}
	root, err := signed.New(key, certificateDomain, certificate{Federation: string(id), Site: string(id), Name: name, Admin: true})
	if err != nil {
		return nil, err
	}
	return NewCredentials(key, wire.Marshal([]signed.Statement{root}))
}

// Issue returns the chain that makes member part of the federation.
func (c *Credentials) Issue(member Member) (Chain, error) { return c.IssueAt(member, time.Time{}) }

// IssueAt is like Issue, and also certifies when the member joined.
func (c *Credentials) IssueAt(member Member, joined time.Time) (Chain, error) {
	return c.issue(certificate{Site: string(member.ID), Name: member.Name, Admin: member.Admin, Joined: max(joined.Unix(), 0)})
}

func (c *Credentials) issue(cert certificate) (Chain, error) {
	if err := CheckName(cert.Name); err != nil {
		return nil, err
	}
	links, err := c.extensible(cert.Admin)
	if err != nil {
		return nil, err
	}
	cert.Federation = string(c.Federation)
	link, err := signed.New(c.Key, certificateDomain, cert)
	if err != nil {
		return nil, err
	}
	chain := Chain(wire.Marshal(append(links, link)))
	if _, err := chain.Verify(c.Federation); err != nil {
		return nil, err
	}
	return chain, nil
}

// extensible returns the site's certificates, or an error if it may not add one for a newcomer. A chain has a
// greatest length, and a newcomer who is to be an admin needs room for one more after its own.
func (c *Credentials) extensible(admin bool) ([]signed.Statement, error) {
	if !c.Admin {
		return nil, errNotAdmin
	}
	links, err := c.Chain.links()
	if err != nil {
		return nil, err
	}
	if room := maxDepth - len(links); room < 1 || admin && room < 2 {
		return nil, fmt.Errorf("this site is %d invitations away from the founder, too far to pass on the right to invite; "+
			"leave out --admin, or invite at a site nearer the founder", len(links)-1)
	}
	return links, nil
}

// Save writes the credentials into dir, which must exist. It replaces nothing, but accepts that
// the same key is already there, so a Save that was cut short can be repeated.
func (c *Credentials) Save(dir string) error {
	keyPath := filepath.Join(dir, KeyFile)
	saved, err := loadKey(keyPath)
	hadKey := err == nil && saved.Equals(c.Key)
	if !hadKey {
		if err := saveKey(keyPath, c.Key); err != nil {
			return err
		}
	}
	err = create(filepath.Join(dir, ChainFile), pem.EncodeToMemory(&pem.Block{Type: chainBlock, Bytes: c.Chain}))
	if err != nil && !hadKey {
		return errors.Join(err, os.Remove(keyPath))
	}
	return err
}

// Load reads what Save wrote. If dir holds no site, the error matches fs.ErrNotExist.
func Load(dir string) (*Credentials, error) {
	key, err := loadKey(filepath.Join(dir, KeyFile))
	if err != nil {
		return nil, err
	}
	if credentials := finishReplace(dir, key); credentials != nil {
		return credentials, nil
	}
	path := filepath.Join(dir, ChainFile)
	chain, err := readBlock(path, chainBlock)
	if err != nil {
		return nil, err
	}
	credentials, err := NewCredentials(key, chain)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w; %s", path, err, restoreAdvice)
	}
	return credentials, nil
}
