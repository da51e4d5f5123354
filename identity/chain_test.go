package identity

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func found(name string) *Credentials { return must(Found(must(GenerateKey()), name)) }

func issue(issuer *Credentials, name string, admin bool) *Credentials {
	key := must(GenerateKey())
	chain := must(issuer.Issue(Member{ID: must(peer.IDFromPrivateKey(key)), Name: name, Admin: admin}))
	return must(NewCredentials(key, chain))
}

// extend adds a certificate without any of Issue's checks.
func extend(chain Chain, key crypto.PrivKey, d signed.Domain, cert certificate) Chain {
	return wire.Marshal(append(must(wire.Unmarshal[[]signed.Statement](chain)), must(signed.New(key, d, cert))))
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func TestChainsVerifyDownFromTheFounder(t *testing.T) {
	founder := found("cern")
	admin := issue(founder, "RAL", true)
	member := issue(admin, "lab-7.b_2", false)
	for _, site := range []*Credentials{founder, admin, member} {
		if got, err := site.Chain.Verify(founder.ID); err != nil || got != site.Member || site.Federation != founder.ID {
			t.Errorf("%s: got %+v, %v", site.Name, got, err)
		}
	}
	if !founder.Admin || !admin.Admin || member.Admin {
		t.Error("the right to invite is not as it was issued")
	}
	if _, err := member.Chain.Verify(found("other").ID); !errors.Is(err, errForeign) {
		t.Errorf("in another federation: got %v", err)
	}
	if _, err := member.Issue(found("x").Member); !errors.Is(err, errNotAdmin) {
		t.Errorf("issuing without the right: got %v", err)
	}
}

func TestBadChainsAreRefused(t *testing.T) {
	founder, stranger := found("founder"), found("stranger")
	member := issue(founder, "member", false)
	good := certificate{Federation: string(founder.ID), Site: string(stranger.ID), Name: "new"}
	changed := func(change func(*certificate)) Chain {
		cert := good
		change(&cert)
		return extend(founder.Chain, founder.Key, certificateDomain, cert)
	}
	otherKind, _, _ := crypto.GenerateSecp256k1Key(rand.Reader)
	for name, test := range map[string]struct {
		chain Chain
		want  string
	}{
		"nothing":         {nil, "unreadable"},
		"empty":           {wire.Marshal([]signed.Statement{}), "0 certificates"},
		"huge":            {make(Chain, maxChainBytes+1), "limit"},
		"too deep":        {wire.Marshal(make([]signed.Statement, maxDepth+1)), "9 certificates"},
		"no founder":      {wire.Marshal(must(member.Chain.links())[1:]), "did not sign"},
		"self-made":       {extend(founder.Chain, stranger.Key, certificateDomain, good), "did not sign"},
		"other domain":    {extend(founder.Chain, founder.Key, invitationDomain, good), "did not sign"},
		"not by an admin": {extend(member.Chain, member.Key, certificateDomain, good), "no right to invite"},
		"moved":           {changed(func(c *certificate) { c.Federation = string(stranger.ID) }), "another federation"},
		"repeated key":    {changed(func(c *certificate) { c.Site = string(founder.ID) }), "already in the chain"},
		"bad name":        {changed(func(c *certificate) { c.Name = "a\x1b[2J" }), "contains"},
		"no key":          {changed(func(c *certificate) { c.Site = "" }), "no Ed25519 key"},
		"other kind of ID": {
			changed(func(c *certificate) { c.Site = string(must(peer.IDFromPrivateKey(otherKind))) }), "no Ed25519 key",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := test.chain.Verify(founder.ID)
			wantError(t, err, test.want)
		})
	}
}

func TestNoByteOfAChainCanBeChanged(t *testing.T) {
	founder := found("founder")
	member := issue(founder, "member", false)
	for i := range member.Chain {
		chain := slices.Clone(member.Chain)
		chain[i] ^= 1
		if got, err := chain.Verify(founder.ID); err == nil {
			t.Errorf("with byte %d changed, the chain proves %+v", i, got)
		}
	}
}

func TestTheDeepestAdminCanStillInvite(t *testing.T) {
	site := found(strings.Repeat("f", maxNameLength))
	for i := range maxDepth - 2 {
		site = issue(site, fmt.Sprintf("%0*d", maxNameLength, i), true)
	}
	issue(site, "last", false)
	_, err := site.Invite(someAddrs, time.Now(), true)
	wantError(t, err, "leave out --admin")
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "7", "Uni-Bonn_2.hpc", strings.Repeat("a", maxNameLength)} {
		if err := CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", "a b", "me@site", "a/b", "zürich", "-x", "..", "a\n", strings.Repeat("a", maxNameLength+1)} {
		wantError(t, CheckName(name), "--name")
	}
}

func FuzzChain(f *testing.F) {
	// Fuzzing runs in several processes, which must agree on the keys.
	founder, member := must(Found(fixedKey('f'), "founder")), Member{ID: must(peer.IDFromPrivateKey(fixedKey('m'))), Name: "member"}
	f.Add([]byte(must(founder.Issue(member))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := Chain(data).Verify(founder.ID); err == nil && got != member && got != founder.Member {
			t.Errorf("a made-up chain proves %+v", got)
		}
	})
}

func fixedKey(seed rune) crypto.PrivKey {
	key, _, err := crypto.GenerateEd25519Key(strings.NewReader(strings.Repeat(string(seed), 32)))
	return must(key, err)
}
