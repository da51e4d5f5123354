// Package signed holds statements that a site has signed with its key, in a form that other sites can relay and check.
// New makes a Statement, and IsBy checks one. Each kind of statement has its own Domain.
package signed

import (
	"fmt"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/wire"
)

// Domain is signed ahead of a body, so that one kind of statement cannot be mistaken for another.
type Domain string

// Statement keeps a body as the bytes that were signed, so fields from a later version still verify.
type Statement struct {
	Body      []byte `cbor:"1,keyasint"`
	Signature []byte `cbor:"2,keyasint"`
}

// New encodes a body and signs it.
func New[T any](key crypto.PrivKey, domain Domain, body T) (Statement, error) {
	encoded := wire.Marshal(body)
	signature, err := key.Sign(append([]byte(domain), encoded...))
	if err != nil {
		return Statement{}, fmt.Errorf("cannot sign with the site's key: %w", err)
	}
	return Statement{Body: encoded, Signature: signature}, nil
}

// IsBy reports whether a site signed the statement. The site's ID holds its public key.
func (s Statement) IsBy(site peer.ID, domain Domain) bool {
	key, err := site.ExtractPublicKey()
	if err != nil {
		return false
	}
	ok, err := key.Verify(append([]byte(domain), s.Body...), s.Signature)
	return ok && err == nil
}
