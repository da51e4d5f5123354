package identity

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

const (
	certificateDomain signed.Domain = "forage certificate 1\x00"

	maxDepth      = 8
	maxChainBytes = 4 << 10
	maxNameLength = 63
)

var errForeign = errors.New("the site belongs to another federation")

// Member is what a verified chain says about its last site.
type Member struct {
	ID   peer.ID
	Name string
	// Admin members may invite.
	Admin bool
	// First is the key that the site joined with, if ID has since replaced that.
	First peer.ID
}

// Site returns the site's lasting ID, which is its first key. Jobs, balances and rules go by that.
func (m Member) Site() peer.ID { return cmp.Or(m.First, m.ID) }

// Chain is a site's proof of membership, as it is stored and sent: the founder's self-signed
// certificate, then one for each invitee down to the site, each signed by the one before.
type Chain []byte

// certificate is what an issuer signs about a site. Its IDs are strings, because peer.ID's own decoder rejects an
// absent one.
type certificate struct {
	// Federation keeps the certificate from being used in another federation to which its issuer also belongs.
	Federation string `cbor:"1,keyasint"`
	Site       string `cbor:"2,keyasint"`
	Name       string `cbor:"3,keyasint"`
	Admin      bool   `cbor:"4,keyasint,omitempty"`
	// Joined is in Unix seconds, by the inviter's clock. It is only shown.
	Joined int64 `cbor:"5,keyasint,omitempty"`
	// First and Changes lead from the site's first key to this one, if it has replaced that.
	First   string      `cbor:"6,keyasint,omitempty"`
	Changes []keyChange `cbor:"7,keyasint,omitempty"`
	// Adopted says that another site than the issuer invited it, and that this was no founder.
	Adopted bool `cbor:"8,keyasint,omitempty"`
}

// Verify returns the member that c describes. A federation is named by its founder's ID.
// A chain is public, so the caller must also know that it speaks to the holder of that member's key.
func (c Chain) Verify(federation peer.ID) (Member, error) {
	line, err := c.Lineage(federation)
	if err != nil {
		return Member{}, err
	}
	return line.Member(), nil
}

// Lineage is like Verify, but returns every site of the chain, for a caller that must know who invited whom.
func (c Chain) Lineage(federation peer.ID) (Lineage, error) {
	line, err := c.open()
	if err == nil && line[0].ID != federation {
		return nil, fmt.Errorf("%w: %s, and not %s", errForeign, line[0].ID, federation)
	}
	return line, err
}

// open checks every certificate of the chain, but not which federation it belongs to.
func (c Chain) open() (Lineage, error) {
	links, err := c.links()
	if err != nil {
		return nil, err
	}
	line := make(Lineage, 0, len(links))
	for i, link := range links {
		next, err := follow(line, link)
		if err != nil {
			return nil, fmt.Errorf("certificate %d of the chain is invalid: %w", i+1, err)
		}
		line = append(line, next)
	}
	return line, nil
}

func (c Chain) links() ([]signed.Statement, error) {
	if len(c) > maxChainBytes {
		return nil, fmt.Errorf("the chain has %d bytes, and the limit is %d", len(c), maxChainBytes)
	}
	links, err := wire.Unmarshal[[]signed.Statement](c)
	if err != nil {
		return nil, fmt.Errorf("the chain is unreadable: %w", err)
	}
	if len(links) == 0 || len(links) > maxDepth {
		return nil, fmt.Errorf("the chain has %d certificates, and must have 1 to %d", len(links), maxDepth)
	}
	return links, nil
}

// follow checks the next certificate of a chain, given the sites before it, and returns the member that it
// describes.
func follow(ancestors Lineage, link signed.Statement) (certified, error) {
	cert, err := wire.Unmarshal[certificate](link.Body)
	if err != nil {
		return certified{}, err
	}
	member := Member{ID: peer.ID(cert.Site), Name: cert.Name, Admin: cert.Admin, First: peer.ID(cert.First)}
	founder, issuer := member, member
	if len(ancestors) > 0 {
		founder, issuer = ancestors[0].Member, ancestors.Member()
	}
	switch {
	case !isSiteID(member.ID):
		return certified{}, errors.New("it names no Ed25519 key")
	case !link.IsBy(issuer.ID, certificateDomain):
		return certified{}, errors.New("its issuer did not sign it")
	case !issuer.Admin:
		return certified{}, errors.New("its issuer has no right to invite")
	case peer.ID(cert.Federation) != founder.ID:
		return certified{}, errors.New("it was issued for another federation")
	case ancestors.index(member.ID) >= 0:
		return certified{}, errors.New("its key is already in the chain")
	case len(ancestors) == 0 && member.First != "":
		return certified{}, errors.New("a founding key replaces none")
	}
	next := certified{member, sha256.Sum256(link.Body), cert.Joined, cert.Changes, cert.Adopted}
	return next, cmp.Or(CheckName(member.Name), cert.checkKeyChanges())
}

// Lineage is a verified chain: the founder, then each invitee down to one site.
type Lineage []certified

// certified is one site of a lineage, with the hash of its certificate and the rest of what that says.
type certified struct {
	Member
	certificate digest
	joined      int64
	changes     []keyChange
	adopted     bool
}

// Member returns the site itself.
func (l Lineage) Member() Member { return l[len(l)-1].Member }

// Inviter returns the site's inviter. The founder's is the zero Member.
func (l Lineage) Inviter() Member {
	if len(l) < 2 {
		return Member{}
	}
	return l[len(l)-2].Member
}

func (l Lineage) index(site peer.ID) int {
	return slices.IndexFunc(l, func(c certified) bool { return c.ID == site })
}

// Joined returns when the site joined, by its inviter's clock. It is the zero time if the first release invited it.
func (l Lineage) Joined() (at time.Time) {
	if seconds := l[len(l)-1].joined; seconds > 0 && seconds < math.MaxUint32 {
		at = time.Unix(seconds, 0)
	}
	return at
}

// IsAdopted reports whether Inviter has only certified the site's new key, after the site that did invite it had gone.
func (l Lineage) IsAdopted() bool { return l[len(l)-1].adopted }

// CheckName returns an error that explains why name cannot be a site's, or nil.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameLength {
		return fmt.Errorf("a site's name needs 1 to %d characters, and this one has %d; choose another with --name",
			maxNameLength, len(name))
	}
	for i, r := range name {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		case r != '-' && r != '_' && r != '.':
			return fmt.Errorf("the site name %q contains %q; choose one made of letters, digits, '-', '_' and '.' with --name", name, r)
		case i == 0:
			// It would read as a flag, or as a hidden or parent folder.
			return fmt.Errorf("the site name %q must start with a letter or digit; choose another with --name", name)
		}
	}
	return nil
}
