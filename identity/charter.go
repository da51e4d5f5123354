package identity

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

// MaxCharterBytes bounds a charter. A founder alone may fill only half of that, and half of the amendments, so that a thief
// of its key cannot leave the quorum without room.
const MaxCharterBytes = 2 << 20

const (
	amendmentDomain signed.Domain = "forage amendment 1\x00"

	maxAmendments, maxSeats = 64, 16
)

// Charter says which key has the founder's role, and which quorum of inviters may give that role to another. It is a list of
// amendments, each of which names the one before. The empty list gives the role to the key that founded the federation.
//
// The founder may hand its role on, and may fix the first quorum. All else takes that quorum. No clock can order two
// amendments that follow the same one, so a site keeps the one that it has seen first, unless a quorum has signed the other.
// A value never changes once made.
type Charter struct {
	federation peer.ID
	amendments []amendment
	// anchored counts the amendments up to the last that concerns the quorum. Those are never given up.
	anchored int
	// overruled counts the amendments up to the last that a quorum has signed.
	overruled int

	founder      peer.ID
	founderChain Chain // nil for the first founder
	// leaders has the site of each key that has had the role.
	leaders map[peer.ID]peer.ID
	quorum  *quorum
	ousted  []ousting
	// judgedUnder has the founder of the time for each revocation from before the last change of founder.
	judgedUnder map[digest]peer.ID
}

type amendment struct {
	Body  []byte `cbor:"1,keyasint"`
	Votes []vote `cbor:"2,keyasint"`
}

type vote struct {
	Voter     Chain  `cbor:"1,keyasint"`
	Signature []byte `cbor:"2,keyasint"`
}

type amendmentBody struct {
	Federation string `cbor:"1,keyasint"`
	// Previous is the hash of the body of the amendment before, if there is one.
	Previous []byte `cbor:"2,keyasint,omitempty"`
	// Founder and Quorum are set if they change.
	Founder Chain   `cbor:"3,keyasint,omitempty"`
	Quorum  *quorum `cbor:"4,keyasint,omitempty"`
	// Settled are the revocations that are still judged as under the founder before.
	Settled []digest  `cbor:"5,keyasint,omitempty"`
	Ousted  []ousting `cbor:"6,keyasint,omitempty"`
}

type quorum struct {
	// Seats are the inviters' keys at the time. Any later key of the same site may vote in its place.
	Seats  []string `cbor:"1,keyasint"`
	Needed int      `cbor:"2,keyasint"`
}

// ousting ends the membership of a key that has had the founder's role. Keep and Uphold are as in a revocation.
type ousting struct {
	Key    string   `cbor:"1,keyasint"`
	Site   string   `cbor:"2,keyasint"`
	Keep   []digest `cbor:"3,keyasint,omitempty"`
	Uphold []digest `cbor:"4,keyasint,omitempty"`
}

var errTooFewVotes = errors.New("too few of the quorum have signed it")

// OpenCharter checks an encoded charter. No bytes give the charter with which a federation starts.
func OpenCharter(federation peer.ID, encoded []byte) (*Charter, error) {
	amendments, err := decodeAmendments(encoded)
	if err != nil {
		return nil, err
	}
	return replay(federation, amendments)
}

func decodeAmendments(encoded []byte) ([]amendment, error) {
	if len(encoded) == 0 {
		return nil, nil
	} else if len(encoded) > MaxCharterBytes {
		return nil, fmt.Errorf("the charter has %d bytes, and the limit is %d", len(encoded), MaxCharterBytes)
	}
	return wire.Unmarshal[[]amendment](encoded)
}

func firstCharter(federation peer.ID) *Charter {
	return &Charter{
		federation: federation, founder: federation,
		leaders: map[peer.ID]peer.ID{federation: federation}, judgedUnder: map[digest]peer.ID{},
	}
}

func replay(federation peer.ID, amendments []amendment) (c *Charter, err error) {
	c = firstCharter(federation)
	for i, a := range amendments {
		if c, err = c.amended(a); err != nil {
			return nil, fmt.Errorf("amendment %d of the charter is invalid: %w", i+1, err)
		}
	}
	return c, nil
}

// amended checks that those who have signed an amendment had the right, and applies it.
func (c *Charter) amended(a amendment) (*Charter, error) {
	body, err := wire.Unmarshal[amendmentBody](a.Body)
	if err != nil {
		return nil, err
	}
	next, err := c.applied(a, &body)
	if err != nil {
		return nil, err
	}
	byFounder, seats := c.count(a)
	share := 1
	switch {
	case c.quorum != nil && len(seats) >= c.quorum.Needed:
		next.anchored, next.overruled = len(next.amendments), len(next.amendments)
	case byFounder && c.isFoundersOwn(&body, next):
		share = 2
	default:
		return nil, errTooFewVotes
	}
	if len(next.amendments) > maxAmendments/share || len(next.Bytes()) > MaxCharterBytes/share {
		return nil, errors.New("the charter has no room for another amendment; found a new federation")
	}
	return next, nil
}

// isFoundersOwn reports whether the founder needs no quorum for an amendment. It may oust only its own key, for its next one.
func (c *Charter) isFoundersOwn(body *amendmentBody, next *Charter) bool {
	isNewKey := next.founder != c.founder && next.FounderSite() == c.FounderSite()
	oustsOther := slices.ContainsFunc(body.Ousted, func(o ousting) bool { return peer.ID(o.Key) != c.founder || !isNewKey })
	return !oustsOther && (body.Quorum == nil || c.quorum == nil)
}

// applied returns the charter as an amendment would leave it, whoever has signed that.
func (c *Charter) applied(a amendment, body *amendmentBody) (*Charter, error) {
	if peer.ID(body.Federation) != c.federation || !bytes.Equal(body.Previous, c.Digest()) || len(a.Votes) > maxSeats {
		return nil, errors.New("it belongs to another charter")
	}
	next := *c
	next.amendments, next.ousted = append(slices.Clone(c.amendments), a), slices.Concat(c.ousted, body.Ousted)
	next.leaders, next.judgedUnder = maps.Clone(c.leaders), maps.Clone(c.judgedUnder)
	for _, o := range body.Ousted {
		if _, known := next.leaders[peer.ID(o.Key)]; !known {
			next.leaders[peer.ID(o.Key)] = peer.ID(o.Site)
		}
	}
	for _, id := range body.Settled {
		if _, settled := next.judgedUnder[id]; !settled {
			next.judgedUnder[id] = c.founder
		}
	}
	if q := body.Quorum; q != nil {
		if len(q.Seats) > maxSeats || q.Needed > len(q.Seats) || 2*q.Needed <= len(q.Seats) {
			return nil, fmt.Errorf("a quorum has 1 to %d inviters, of which more than half must be needed", maxSeats)
		}
		next.quorum, next.anchored = q, len(next.amendments)
	}
	if body.Founder != nil {
		founder, err := body.Founder.Verify(c.federation)
		if err != nil {
			return nil, err
		} else if !founder.Admin {
			return nil,
				fmt.Errorf("%s may not invite, so it cannot be the founder; choose a site that was invited with --admin", founder.Name)
		}
		next.founder, next.founderChain, next.leaders[founder.ID] = founder.ID, body.Founder, founder.Site()
	}
	return &next, nil
}

// count reports whether the founder has signed an amendment, and which of the quorum's seats have.
func (c *Charter) count(a amendment) (byFounder bool, seats []int) {
	for _, v := range a.Votes {
		voter, err := v.Voter.Lineage(c.federation)
		if err != nil || !(signed.Statement{Body: a.Body, Signature: v.Signature}).IsBy(voter.Member().ID, amendmentDomain) {
			continue
		}
		byFounder = byFounder || voter.Member().ID == c.founder
		if seat := c.seatOf(voter); seat >= 0 && !slices.Contains(seats, seat) {
			seats = append(seats, seat)
		}
	}
	return byFounder, seats
}

// seatOf returns -1 for a site that is not in the quorum.
func (c *Charter) seatOf(l Lineage) int {
	if c.quorum == nil {
		return -1
	}
	return slices.IndexFunc(c.quorum.Seats, func(key string) bool {
		return peer.ID(key) == l.Member().ID || l.Replaces(peer.ID(key))
	})
}

// YieldsTo reports whether a site that has this charter takes another in its place.
func (c *Charter) YieldsTo(other *Charter) bool {
	shared := 0
	for shared < min(len(c.amendments), len(other.amendments)) &&
		bytes.Equal(c.amendments[shared].Body, other.amendments[shared].Body) {
		shared++
	}
	// The same words may have been signed by the founder here, and by the quorum there.
	if other.overruled > c.overruled && shared >= c.anchored {
		return true
	}
	return shared == len(c.amendments) && len(other.amendments) > shared && other.overruled >= c.overruled
}

// Conflicts reports whether two charters differ, and neither prevails. Only a founder that has signed two amendments in the same
// place causes that, or a quorum that has.
func (c *Charter) Conflicts(other *Charter) bool {
	return !bytes.Equal(c.Digest(), other.Digest()) && !c.YieldsTo(other) && !other.YieldsTo(c)
}

// ChangesQuorum reports whether a charter has another quorum than an earlier one.
func (c *Charter) ChangesQuorum(earlier *Charter) bool {
	return !reflect.DeepEqual(c.quorum, earlier.quorum)
}

// Bytes returns what OpenCharter reads.
func (c *Charter) Bytes() []byte {
	if len(c.amendments) == 0 {
		return nil
	}
	return wire.Marshal(c.amendments)
}

// Digest is equal at sites that hold the same charter, and empty if that has no amendment.
func (c *Charter) Digest() []byte {
	if len(c.amendments) == 0 {
		return nil
	}
	sum := sha256.Sum256(c.amendments[len(c.amendments)-1].Body)
	return sum[:]
}

// FounderSite returns the site that has the founder's role.
func (c *Charter) FounderSite() peer.ID { return c.leaders[c.founder] }

// HasLed reports whether a site has the founder's role, or has had it.
func (c *Charter) HasLed(site peer.ID) bool {
	for _, leader := range c.leaders {
		if leader == site {
			return true
		}
	}
	return false
}

func (c *Charter) hasLedWith(key peer.ID) bool { return c.leaders[key] != "" }

// Quorum returns how many inviters the quorum has, and how many of them must sign. Both are 0 until one is fixed.
func (c *Charter) Quorum() (seats, needed int) {
	if c.quorum == nil {
		return 0, 0
	}
	return len(c.quorum.Seats), c.quorum.Needed
}

// InQuorum reports whether a lineage's site has a seat in the quorum.
func (c *Charter) InQuorum(l Lineage) bool { return c.seatOf(l) >= 0 }
