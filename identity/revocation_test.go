package identity

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"forage/internal/signed"
	"forage/internal/wire"
)

func lineage(c *Credentials) Lineage { return must(c.Chain.Lineage(c.Federation)) }

func revoke(by, site *Credentials, known []Revocation, keep ...*Credentials) Revocation {
	var kept []Lineage
	for _, invitee := range keep {
		kept = append(kept, lineage(invitee))
	}
	set, _ := NoRevocations(by.Federation).With(known)
	return must(by.Revoke(lineage(site), kept, set))
}

// wantMembers checks who is left, in whatever order and batches the revocations arrive.
func wantMembers(t *testing.T, revocations []Revocation, in, out []*Credentials) {
	t.Helper()
	whole, _ := NoRevocations(in[0].Federation).With(revocations)
	for range 10 {
		set := NoRevocations(in[0].Federation)
		for _, i := range rand.Perm(len(revocations)) {
			set, _ = set.With(revocations[i : i+1])
		}
		mine, _ := set.With(whole.All())
		theirs, _ := whole.With(set.All())
		if !bytes.Equal(mine.Digest(), whole.Digest()) || !bytes.Equal(theirs.Digest(), whole.Digest()) {
			t.Fatal("two sites still differ after an exchange")
		}
	}
	for _, site := range slices.Concat(in, out) {
		if err := whole.Check(lineage(site)); (err == nil) != slices.Contains(in, site) {
			t.Errorf("%s: got %v", site.Name, err)
		}
	}
}

func TestWhoMayRevokeWhom(t *testing.T) {
	founder := found("founder")
	left, right, plain := issue(founder, "left", true), issue(founder, "right", true), issue(founder, "plain", false)
	deep := issue(left, "deep", true)
	for _, c := range []struct {
		by, site *Credentials
		refusal  string
	}{
		{founder, deep, ""},
		{left, deep, ""},
		{right, plain, ""},
		{plain, plain, ""},
		{founder, founder, ""},
		{right, deep, "run `forage revoke` at left"},
		{deep, left, "at founder"},
		{left, founder, "founded"},
		{plain, left, "no right"},
	} {
		none := NoRevocations(founder.ID)
		if _, err := c.by.Revoke(lineage(c.site), nil, none); c.refusal != "" {
			wantError(t, err, c.refusal)
		}
		// The receiver decides, whatever the issuer's own program allows.
		body := revocationBody{Issuer: c.by.Chain, Site: string(c.site.ID)}
		set, _ := none.With([]Revocation{wire.Marshal(must(signed.New(c.by.Key, revocationDomain, body)))})
		if err := set.Check(lineage(c.site)); (err != nil) != (c.refusal == "") {
			t.Errorf("%s revoking %s: got %v", c.by.Name, c.site.Name, err)
		}
	}
}

func TestARevokedInviterCanDoNothingMore(t *testing.T) {
	founder := found("founder")
	admin, earlier, later := issue(founder, "admin", true), issue(founder, "earlier", false), issue(founder, "later", false)
	kept, dropped := issue(admin, "kept", true), issue(admin, "dropped", false)
	before := revoke(admin, earlier, nil)
	promoted := must(NewCredentials(kept.Key, must(admin.Issue(Member{ID: kept.ID, Name: "renamed", Admin: true}))))
	wantMembers(t,
		[]Revocation{before, revoke(founder, admin, []Revocation{before}, kept), revoke(admin, later, nil), revoke(admin, admin, nil)},
		[]*Credentials{founder, kept, later, issue(kept, "grandchild", false)},
		[]*Credentials{admin, earlier, dropped, promoted, issue(admin, "new", false)})
}

func TestASiteThatLeftCannotKeepMore(t *testing.T) {
	founder := found("founder")
	kept, late := issue(founder, "kept", false), issue(founder, "late", false)
	wantMembers(t,
		[]Revocation{revoke(founder, founder, nil, kept), revoke(founder, founder, nil, kept, late), revoke(founder, kept, nil)},
		[]*Credentials{kept}, []*Credentials{founder, late})

	flood := []Revocation{revoke(founder, founder, nil, kept)}
	for range 100 {
		flood = append(flood, revoke(founder, founder, nil, late, issue(founder, "filler", false)))
	}
	if set, _ := NoRevocations(founder.ID).With(flood); len(set.All()) != maxLeavings || set.Check(lineage(late)) == nil {
		t.Errorf("of a flood of leavings, %d are held, and the late invitee gets %v", len(set.All()), set.Check(lineage(late)))
	}
}

func FuzzRevocation(f *testing.F) {
	founder := must(Found(fixedKey('f'), "founder"))
	good := revoke(founder, founder, nil)
	stranger := must(Found(fixedKey('s'), "stranger"))
	f.Add([]byte(good))
	f.Add([]byte(revoke(stranger, stranger, nil)))
	forged := revocationBody{Issuer: founder.Chain, Site: string(stranger.ID)}
	f.Add(wire.Marshal(must(signed.New(stranger.Key, revocationDomain, forged))))
	want, _ := NoRevocations(founder.ID).With([]Revocation{good})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		set, news := NoRevocations(founder.ID).With([]Revocation{encoded})
		if len(news) > 0 && !bytes.Equal(set.Digest(), want.Digest()) {
			t.Errorf("accepted %x", encoded)
		}
	})
}
