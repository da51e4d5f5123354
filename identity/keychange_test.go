package identity

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"forage/internal/signed"
	"forage/internal/wire"
)

// realm is a federation whose sites all know the same.
type realm struct {
	testing.TB
	founder *Credentials
	known   *Revocations
	// all has every key that has ever been certified.
	all []*Credentials
}

func newRealm(t testing.TB) *realm {
	r := &realm{TB: t}
	r.founder = ok(r, Found)(ok0(r, GenerateKey), "founder")
	r.known, r.all = NoRevocations(r.founder.Federation), []*Credentials{r.founder}
	return r
}

func ok0[T any](r *realm, do func() (T, error)) T {
	r.Helper()
	value, err := do()
	r.check(err)
	return value
}

func ok[A, B, T any](r *realm, do func(A, B) (T, error)) func(A, B) T {
	return func(a A, b B) T {
		r.Helper()
		return ok0(r, func() (T, error) { return do(a, b) })
	}
}

func (r *realm) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *realm) line(c *Credentials) Lineage { return ok0(r, c.Chain.open) }

func (r *realm) invite(by *Credentials, name string, admin bool) *Credentials {
	key := ok0(r, GenerateKey)
	id, _ := peer.IDFromPrivateKey(key)
	chain, err := by.Issue(Member{ID: id, Name: name, Admin: admin})
	r.check(err)
	r.all = append(r.all, ok(r, NewCredentials)(key, chain))
	return r.all[len(r.all)-1]
}

func (r *realm) members() (lines []Lineage) {
	for _, c := range r.all {
		if r.known.Check(r.line(c)) == nil {
			lines = append(lines, r.line(c))
		}
	}
	return lines
}

func (r *realm) inviteesOf(c *Credentials) []Lineage {
	return slices.DeleteFunc(r.members(), func(l Lineage) bool { return l.Inviter().ID != c.ID })
}

// reissue returns a site's next credentials, and does not put the revocation of its present ones into force.
func (r *realm) reissue(issuer, site *Credentials) (*Credentials, Revocation) {
	key := ok0(r, GenerateKey)
	request, err := site.RequestKey(key)
	r.check(err)
	chain, revocation, err := issuer.Reissue(r.line(site), request, r.inviteesOf(site), r.known)
	r.check(err)
	r.all = append(r.all, ok(r, NewCredentials)(key, chain))
	return r.all[len(r.all)-1], revocation
}

func (r *realm) rotate(issuer, site *Credentials) *Credentials {
	keep := r.inviteesOf(site)
	next, revocation := r.reissue(issuer, site)
	r.known, _ = r.known.With([]Revocation{revocation})
	if issuer == site {
		r.enact(ok(r, r.known.ProposeHandover)(next.Chain, keep), site)
	}
	return next
}

func (r *realm) revoke(by, site *Credentials) {
	r.Helper()
	revocation, err := by.Revoke(r.line(site), nil, r.known)
	r.check(err)
	r.known, _ = r.known.With([]Revocation{revocation})
}

// forceRevocation signs a revocation whatever the signer's rights are.
func (r *realm) forceRevocation(by, site *Credentials) {
	statement, err := signed.New(by.Key, revocationDomain, revocationBody{Issuer: by.Chain, Site: string(site.ID)})
	r.check(err)
	r.known, _ = r.known.With([]Revocation{wire.Marshal(statement)})
}

func (r *realm) expectMembers(want ...*Credentials) {
	r.Helper()
	for i, c := range r.all {
		if err := r.known.Check(r.line(c)); (err == nil) != slices.Contains(want, c) {
			r.Errorf("key %d, of %s: %v", i, c.Name, err)
		}
	}
}

func TestANewKeyKeepsTheSitesIDItsInviteesAndItsRights(t *testing.T) {
	r := newRealm(t)
	first := r.invite(r.founder, "lab", true)
	child, inviter := r.invite(first, "child", false), r.invite(first, "inviter", true)
	second := r.rotate(r.founder, first)
	third := r.rotate(r.founder, second)
	r.expectMembers(r.founder, third, child, inviter)
	if third.Site() != first.ID || third.Name != "lab" || !third.Admin || !r.line(third).Replaces(second.ID) ||
		r.line(second).Replaces(third.ID) {
		t.Errorf("the third key is %+v", third.Member)
	}
}

func TestARetiredKeyCanDoNothing(t *testing.T) {
	r := newRealm(t)
	old := r.invite(r.founder, "lab", true)
	child, inviter := r.invite(old, "child", false), r.invite(old, "inviter", true)
	present := r.rotate(r.founder, old)
	r.invite(old, "stranger", false)
	r.forceRevocation(old, child)
	r.forceRevocation(old, old)
	r.expectMembers(r.founder, present, child, inviter)
	r.revoke(present, inviter)
	r.expectMembers(r.founder, present, child)
}

func TestAnInviterElsewhereGainsNoRightsFromARetiredKey(t *testing.T) {
	r := newRealm(t)
	rogue, above := r.invite(r.founder, "rogue", true), r.invite(r.founder, "above", true)
	old := r.invite(above, "lab", true)
	victim := r.invite(old, "victim", true)
	r.rotate(above, old)
	key := ok0(r, GenerateKey)
	request, _ := old.RequestKey(key)
	asked, _ := wire.Unmarshal[keyRequest](request)
	chain, err := rogue.issue(certificate{
		Site: asked.Change.To, Name: "lab", Admin: true, First: string(old.ID),
		Changes: []keyChange{asked.Change},
	})
	r.check(err)
	r.forceRevocation(ok(r, NewCredentials)(key, chain), victim)
	r.check(r.known.Check(r.line(victim)))
}

func TestNoInviterCanGiveASitesIDAwayAndNoSiteCanClaimAnothersKey(t *testing.T) {
	r := newRealm(t)
	victim, thief := r.invite(r.founder, "victim", false), r.invite(r.founder, "thief", false)
	key := ok0(r, GenerateKey)
	request, _ := thief.RequestKey(key)
	asked, _ := wire.Unmarshal[keyRequest](request)
	for _, changes := range [][]keyChange{nil, {asked.Change}} {
		if _, err := r.founder.issue(certificate{
			Site: asked.Change.To, Name: "victim", First: string(victim.ID),
			Changes: changes,
		}); err == nil {
			t.Errorf("a certificate with %d changes took the victim's ID", len(changes))
		}
	}
	claim, _ := signed.New(thief.Key, keyChangeDomain, keyChangeBody{string(thief.Federation), string(thief.ID), string(victim.ID)})
	request = wire.Marshal(keyRequest{keyChange{string(victim.ID), claim.Signature}, claim.Signature})
	if _, _, err := r.founder.Reissue(r.line(thief), request, nil, r.known); err == nil {
		t.Error("a site took a key that it does not hold")
	}
}

func TestAnInviterCannotCertifyItsOwnNextKey(t *testing.T) {
	r := newRealm(t)
	lab := r.invite(r.founder, "lab", true)
	r.reissue(lab, lab)
	r.reissue(r.founder, r.founder)
	r.expectMembers(r.founder, lab)
}

func TestASiteThatItsInviterHasLeftIsMarkedAsAdopted(t *testing.T) {
	r := newRealm(t)
	inviter := r.invite(r.founder, "inviter", true)
	site, direct := r.invite(inviter, "site", false), r.invite(r.founder, "direct", false)
	adopted := r.rotate(r.founder, site)
	if !r.line(adopted).IsAdopted() || !r.line(r.rotate(r.founder, adopted)).IsAdopted() ||
		r.line(r.rotate(r.founder, direct)).IsAdopted() {
		t.Error("a new key has changed who invited a site")
	}
}

func TestAKeyCanBeReplacedAsOftenAsIsPromised(t *testing.T) {
	r := newRealm(t)
	site := r.invite(r.founder, "lab", true)
	for range maxKeyChanges {
		site = r.rotate(r.founder, site)
	}
	r.invite(site, "child", false)
	request, _ := site.RequestKey(ok0(r, GenerateKey))
	if _, _, err := r.founder.Reissue(r.line(site), request, nil, r.known); err == nil ||
		!strings.Contains(err.Error(), "join again") {
		t.Error(err)
	}
}

func TestAReplacementOfTheFilesThatWasCutShortIsFinished(t *testing.T) {
	r, dir := newRealm(t), t.TempDir()
	site := r.invite(r.founder, "lab", false)
	r.check(site.Save(dir))
	key, err := NextKey(dir)
	if again, _ := NextKey(dir); err != nil || !again.Equals(key) {
		t.Fatal("the next key has changed:", err)
	}
	request, _ := site.RequestKey(key)
	chain, _, err := r.founder.Reissue(r.line(site), request, nil, r.known)
	r.check(err)
	path := filepath.Join(dir, ChainFile)
	old, _ := os.ReadFile(path)
	r.check(ok(r, NewCredentials)(key, chain).Replace(dir))
	r.check(errors.Join(os.Rename(path, path+nextSuffix), os.WriteFile(path, old, 0o600)))
	for range 2 {
		if loaded, err := Load(dir); err != nil || !loaded.Key.Equals(key) {
			t.Fatal(err)
		}
	}
	if _, err := os.Stat(path + nextSuffix); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}
