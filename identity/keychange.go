package identity

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

const (
	keyChangeDomain signed.Domain = "forage key change 1\x00"
	// maxKeyChanges keeps a certificate small enough for a chain.
	maxKeyChanges = 12
)

// keyChange is one key's word that another takes its place. The signed body is not sent, since the certificate has all of it.
type keyChange struct {
	To        string `cbor:"1,keyasint"`
	Signature []byte `cbor:"2,keyasint"`
}

type keyChangeBody struct {
	Federation string `cbor:"1,keyasint"`
	Site       string `cbor:"2,keyasint"`
	To         string `cbor:"3,keyasint"`
}

func (k keyChange) isBy(key, federation, site peer.ID) bool {
	body := wire.Marshal(keyChangeBody{string(federation), string(site), k.To})
	return signed.Statement{Body: body, Signature: k.Signature}.IsBy(key, keyChangeDomain)
}

// checkKeyChanges returns an error unless each of a site's keys has named the next, from its first down to the certified one.
// An inviter alone can therefore never give a site's ID to another key.
func (c *certificate) checkKeyChanges() error {
	if c.First == "" && len(c.Changes) == 0 {
		return nil
	} else if len(c.Changes) == 0 || len(c.Changes) > maxKeyChanges {
		return fmt.Errorf("it has %d changes of key, and may have 1 to %d", len(c.Changes), maxKeyChanges)
	}
	keys := []peer.ID{peer.ID(c.First)}
	for _, change := range c.Changes {
		last, next := keys[len(keys)-1], peer.ID(change.To)
		if !isSiteID(last) || slices.Contains(keys, next) || !change.isBy(last, peer.ID(c.Federation), peer.ID(c.First)) {
			return errors.New("the site's earlier key did not name the next one")
		}
		keys = append(keys, next)
	}
	if keys[len(keys)-1] != peer.ID(c.Site) {
		return errors.New("its changes of key lead to another key")
	}
	return nil
}

// Replaces reports whether a key is one that the lineage's site had before its present one.
func (l Lineage) Replaces(key peer.ID) bool {
	last := l[len(l)-1]
	isKey := func(change keyChange) bool { return peer.ID(change.To) == key }
	return key != last.ID && (key == last.First || slices.ContainsFunc(last.changes, isKey))
}

// KeyRequest asks for a certificate for a site's next key. Both keys have signed it.
type KeyRequest []byte

type keyRequest struct {
	Change keyChange `cbor:"1,keyasint"`
	// Consent is the next key's signature. Without it a site could claim another member's key as its own.
	Consent []byte `cbor:"2,keyasint"`
}

// RequestKey names the site's next key.
func (c *Credentials) RequestKey(next crypto.PrivKey) (KeyRequest, error) {
	id, err := peer.IDFromPrivateKey(next)
	if err != nil {
		return nil, fmt.Errorf("the key is unusable: %w", err)
	}
	body := keyChangeBody{string(c.Federation), string(c.Site()), string(id)}
	change, err := signed.New(c.Key, keyChangeDomain, body)
	consent, consentErr := signed.New(next, keyChangeDomain, body)
	return wire.Marshal(keyRequest{keyChange{body.To, change.Signature}, consent.Signature}), errors.Join(err, consentErr)
}

// Reissue certifies a site's next key, and revokes its present one. The certificates in keep, which that key has issued,
// stay valid.
func (c *Credentials) Reissue(site Lineage, request KeyRequest, keep []Lineage, known *Revocations) (Chain, Revocation, error) {
	old, inviter := site[len(site)-1], site.Inviter().Site()
	asked, err := wire.Unmarshal[keyRequest](request)
	consent := keyChange{asked.Change.To, asked.Consent}
	switch {
	case err != nil || !consent.isBy(peer.ID(consent.To), c.Federation, old.Site()):
		return nil, nil, errors.New("the new key has not signed the request")
	case len(old.changes) >= maxKeyChanges:
		return nil, nil, fmt.Errorf("a site can replace its key %d times; have it revoked, and join again", maxKeyChanges)
	}
	chain, err := c.issue(certificate{
		Site: consent.To, Name: old.Name, Admin: old.Admin, Joined: old.joined,
		First: string(old.Site()), Changes: append(slices.Clone(old.changes), asked.Change),
		Adopted: old.adopted || len(site) > 1 && inviter != c.Site() && !known.charter.HasLed(inviter),
	})
	if err != nil {
		return nil, nil, err
	}
	if successor, _ := chain.open(); old.ID == c.ID { // issue has verified it
		keep = append(slices.Clone(keep), successor)
	}
	revocation, err := c.revoke(site, keep, known, chain)
	return chain, revocation, err
}

// Successors lists the chains of the keys that have taken the place of revoked ones. The caller must still verify them.
func (s *Revocations) Successors() (chains []Chain) {
	for _, r := range s.valid {
		if r.Successor != nil {
			chains = append(chains, r.Successor)
		}
	}
	if s.charter.founderChain != nil {
		chains = append(chains, s.charter.founderChain)
	}
	return chains
}
