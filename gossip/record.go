package gossip

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/identity"
	"forage/internal/signed"
	"forage/internal/wire"
	"forage/scheduling"
)

const maxRecordBytes = 4 << 10

type hash = [sha256.Size]byte

// record is the part of a summary that travels every period. It is signed by its site, and not by
// gossipsub, so that it can be checked just the same when a neighbour hands it on in a snapshot.
type record struct {
	site    peer.ID
	load    scheduling.Load
	profile hash
	circle  circle
	encoded []byte

	envelope signed.Statement
}

type recordBody struct {
	Site    string          `cbor:"1,keyasint"`
	Load    scheduling.Load `cbor:"2,keyasint"`
	Profile []byte          `cbor:"3,keyasint"`
	// Circle is the site and those to which it sends the record itself.
	Circle circle `cbor:"4,keyasint,omitempty"`
}

// recordDomain includes the federation, so a record means nothing in another that has the same key.
func recordDomain(federation peer.ID) signed.Domain {
	return signed.Domain("forage summary 1\x00" + federation)
}

func signRecord(self *identity.Credentials, load scheduling.Load, profile hash, reached circle) (*record, error) {
	body := recordBody{Site: string(self.ID), Load: load, Profile: profile[:], Circle: reached}
	envelope, err := signed.New(self.Key, recordDomain(self.Federation), body)
	if err != nil {
		return nil, err
	}
	return decodeRecord(wire.Marshal(envelope))
}

// decodeRecord does not check the signature. That check, in verify, costs far more and is wasted on an old record.
func decodeRecord(encoded []byte) (*record, error) {
	if len(encoded) > maxRecordBytes {
		return nil, fmt.Errorf("the summary has %d bytes, and the limit is %d", len(encoded), maxRecordBytes)
	}
	sealed, err := wire.Unmarshal[signed.Statement](encoded)
	if err != nil {
		return nil, err
	}
	body, err := wire.Unmarshal[recordBody](sealed.Body)
	if err != nil {
		return nil, err
	}
	if len(body.Profile) != sha256.Size {
		return nil, errors.New("the summary names no profile")
	}
	return &record{
		site: peer.ID(body.Site), load: body.Load, profile: hash(body.Profile), circle: body.Circle, encoded: encoded, envelope: sealed,
	}, nil
}

// verify checks that the site signed the record. The chain in the site's profile shows whether it is a member.
func (r *record) verify(federation peer.ID) error {
	if !r.envelope.IsBy(r.site, recordDomain(federation)) {
		return errors.New("the summary's site did not sign it")
	}
	return nil
}

// fits checks a record against the profile with its hash.
func (r *record) fits(p *profile) error {
	if p.member.ID != r.site {
		return fmt.Errorf("the summary claims the profile of %s, which has another key", p.member.Name)
	}
	return checkLoad(r.load, len(p.kinds))
}
