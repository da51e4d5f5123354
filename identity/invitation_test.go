package identity

import (
	"errors"
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/multiformats/go-multiaddr"

	"forage/internal/signed"
	"forage/internal/wire"
)

var (
	someAddrs = []multiaddr.Multiaddr{multiaddr.StringCast("/ip4/127.0.0.1/tcp/7400")}
	someTime  = time.Unix(2_000_000_000, 0)
)

func TestAnInvitationSurvivesBeingCopied(t *testing.T) {
	founder := found("founder")
	for _, issuer := range []*Credentials{founder, issue(founder, "admin", true)} {
		invitation := must(issuer.Invite(someAddrs, someTime, true))
		token := invitation.String()
		if !regexp.MustCompile(`^[a-z][\w-]{1,270}$`).MatchString(token) {
			t.Errorf("%q is not one short word", token)
		}
		got := must(issuer.CheckInvitation(" "+token[:70]+"\r\n"+token[70:]+"\n", someTime))
		if !reflect.DeepEqual(got, invitation) || got.Federation != founder.ID || got.Issuer.ID != issuer.ID ||
			!got.Admin || !got.Expires.Equal(someTime) || !got.Issuer.Addrs[0].Equal(someAddrs[0]) {
			t.Errorf("got %#v", got)
		}
		if must(issuer.Invite(someAddrs, someTime, true)).Nonce == got.Nonce {
			t.Error("two invitations share a nonce")
		}
	}
}

func TestEveryCutAndTypoIsNamed(t *testing.T) {
	token := must(found("founder").Invite(someAddrs, someTime, false)).String()
	for i := len(tokenPrefix); i < len(token); i++ {
		typo := []byte(token)
		typo[i] ^= 1
		for _, bad := range []string{token[:i], string(typo)} {
			_, err := ParseInvitation(bad)
			wantError(t, err, "truncated or mistyped")
		}
	}
}

func TestInvitationRefusals(t *testing.T) {
	founder := found("founder")
	admin := issue(founder, "admin", true)
	token := must(founder.Invite(someAddrs, someTime, false)).String()

	envelope := must(wire.Unmarshal[signed.Statement](must(decodeToken(token))))
	body := must(wire.Unmarshal[invitationBody](envelope.Body))
	body.Admin = true
	envelope.Body = wire.Marshal(body)
	promoted := encodeToken(wire.Marshal(envelope))

	for name, test := range map[string]struct {
		at    *Credentials
		token string
		now   time.Time
		want  error
	}{
		"not one":      {founder, "hello", someTime, errMalformed},
		"altered":      {founder, promoted, someTime, errMalformed},
		"expired":      {founder, token, someTime.Add(time.Second), ErrExpired},
		"other member": {admin, token, someTime, ErrWrongIssuer},
		"foreign":      {found("other"), token, someTime, ErrWrongIssuer},
		"founded anew": {
			must(Found(admin.Key, "admin")), must(admin.Invite(someAddrs, someTime, false)).String(), someTime, ErrWrongIssuer,
		},
	} {
		if _, err := test.at.CheckInvitation(test.token, test.now); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}

	_, err := issue(founder, "member", false).Invite(someAddrs, someTime, false)
	wantError(t, err, "no right to invite")
	_, err = founder.Invite(nil, someTime, false)
	wantError(t, err, "does not listen")
}

func FuzzInvitation(f *testing.F) {
	token := must(found("founder").Invite(someAddrs, someTime, false)).String()
	f.Add([]byte(token))
	f.Add(must(decodeToken(token)))
	f.Fuzz(func(t *testing.T, data []byte) {
		// The second form gets past the checksum.
		for _, token := range []string{string(data), encodeToken(data[:len(data):len(data)])} {
			if _, err := ParseInvitation(token); err != nil && !errors.Is(err, errMalformed) {
				t.Errorf("%v does not match errMalformed", err)
			}
		}
	})
}
