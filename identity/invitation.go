package identity

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"forage/internal/signed"
	"forage/internal/wire"
)

const (
	invitationDomain signed.Domain = "forage invitation 1\x00"

	// The prefix carries the version, and keeps a token from starting with '-' like a flag.
	tokenPrefix    = "forage1_"
	maxTokenLength = 4 << 10
	nonceBytes     = 12
)

var errMalformed = errors.New("the invitation is not valid")

// The reasons why CheckInvitation refuses an invitation that is well formed.
var (
	ErrExpired     = errors.New("the invitation has expired; ask the admin who sent it to run `forage invite` again")
	ErrWrongIssuer = errors.New("the site at the invitation's address did not issue it, and may have been set up anew since; " +
		"ask its admin to run `forage invite` again")
)

var tokenEncoding = base64.RawURLEncoding.Strict()

// Invitation lets one key join. Its issuer signs it, and keeps track of its Nonce.
type Invitation struct {
	Federation peer.ID
	Issuer     peer.AddrInfo
	Expires    time.Time
	// Admin gives the newcomer the right to invite.
	Admin bool
	// Nonce tells invitations apart. The issuer records which key redeemed it.
	Nonce string

	token string
}

type invitationBody struct {
	Issuer string `cbor:"1,keyasint"`
	// Federation is left out by the founder, which shortens the token by a quarter.
	Federation string   `cbor:"2,keyasint,omitempty"`
	Addrs      [][]byte `cbor:"3,keyasint"`
	Expires    int64    `cbor:"4,keyasint"`
	Admin      bool     `cbor:"5,keyasint,omitempty"`
	Nonce      []byte   `cbor:"6,keyasint"`
}

// Invite returns an invitation that this site will redeem at addrs until expires.
func (c *Credentials) Invite(addrs []multiaddr.Multiaddr, expires time.Time, admin bool) (*Invitation, error) {
	if _, err := c.extensible(admin); err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, errors.New("this site does not listen, so a newcomer could not reach it; " +
			"set a listen address in config.toml, or run `forage invite` at a site that has one")
	}
	body := invitationBody{Issuer: string(c.ID), Expires: expires.Unix(), Admin: admin, Nonce: make([]byte, nonceBytes)}
	_, _ = rand.Read(body.Nonce) // never fails
	if c.Federation != c.ID {
		body.Federation = string(c.Federation)
	}
	for _, addr := range addrs {
		body.Addrs = append(body.Addrs, addr.Bytes())
	}
	envelope, err := signed.New(c.Key, invitationDomain, body)
	if err != nil {
		return nil, err
	}
	return ParseInvitation(encodeToken(wire.Marshal(envelope)))
}

// String returns the token: one word that is safe in a shell. Whoever has it can join.
func (i *Invitation) String() string { return i.token }

// ParseInvitation reads a token and checks that the issuer it names signed it. White space is
// ignored, since mail programs wrap long lines.
func ParseInvitation(token string) (*Invitation, error) {
	token = strings.Join(strings.Fields(token), "")
	payload, err := decodeToken(token)
	if err != nil {
		return nil, err
	}
	invitation, ok := openInvitation(payload)
	if !ok {
		return nil, fmt.Errorf("%w: it was altered after it was issued; ask the admin who sent it to run `forage invite` again",
			errMalformed)
	}
	invitation.token = token
	return invitation, nil
}

func openInvitation(payload []byte) (*Invitation, bool) {
	envelope, err := wire.Unmarshal[signed.Statement](payload)
	if err != nil {
		return nil, false
	}
	body, err := wire.Unmarshal[invitationBody](envelope.Body)
	if err != nil || len(body.Addrs) == 0 || len(body.Nonce) != nonceBytes {
		return nil, false
	}
	invitation := &Invitation{
		Federation: peer.ID(body.Federation),
		Issuer:     peer.AddrInfo{ID: peer.ID(body.Issuer)},
		Expires:    time.Unix(body.Expires, 0),
		Admin:      body.Admin,
		Nonce:      hex.EncodeToString(body.Nonce),
	}
	if invitation.Federation == "" {
		invitation.Federation = invitation.Issuer.ID
	}
	for _, encoded := range body.Addrs {
		addr, err := multiaddr.NewMultiaddrBytes(encoded)
		if err != nil {
			return nil, false
		}
		invitation.Issuer.Addrs = append(invitation.Issuer.Addrs, addr)
	}
	return invitation, isSiteID(invitation.Federation) && envelope.IsBy(invitation.Issuer.ID, invitationDomain)
}

// CheckInvitation returns the invitation in a token, if this site issued it and it has not expired. It does not
// check whether the invitation has been used, which only the site's store knows.
func (c *Credentials) CheckInvitation(token string, now time.Time) (*Invitation, error) {
	invitation, err := ParseInvitation(token)
	switch {
	case err != nil:
		return nil, err
	case invitation.Issuer.ID != c.ID || invitation.Federation != c.Federation:
		return nil, ErrWrongIssuer
	case now.After(invitation.Expires):
		return nil, ErrExpired
	}
	return invitation, nil
}

// encodeToken adds a checksum, so that a token that was mistyped or cut short can be told from one that was
// forged.
func encodeToken(payload []byte) string {
	return tokenPrefix + tokenEncoding.EncodeToString(binary.BigEndian.AppendUint32(payload, crc32.ChecksumIEEE(payload)))
}

func decodeToken(token string) ([]byte, error) {
	text, ok := strings.CutPrefix(token, tokenPrefix)
	var version uint
	_, err := fmt.Sscanf(token, "forage%d", &version)
	if err == nil && version > 1 && strings.HasPrefix(token, fmt.Sprintf("forage%d_", version)) {
		return nil, fmt.Errorf("%w here: a newer Forage issued it; upgrade Forage, and run `forage join` again", errMalformed)
	}
	if !ok || len(token) > maxTokenLength {
		return nil, fmt.Errorf("%w: an invitation is one word that starts with %q; "+
			"copy it from the output of `forage invite` at a member site", errMalformed, tokenPrefix)
	}
	data, err := tokenEncoding.DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil, fmt.Errorf("%w: it is truncated or mistyped; copy the whole line that `forage invite` printed", errMalformed)
	}
	return data[:end], nil
}
