package mesh_test

import (
	"errors"
	"testing"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

// stolenKeyChain is what a dishonest inviter can make once it has a member's key: a chain for a new key with that site's ID.
func stolenKeyChain(t *testing.T, inviter, victim *identity.Credentials) identity.Chain {
	request, err := victim.RequestKey(meshtest.Key(t))
	must(t, err)
	lineage, err := victim.Chain.Lineage(victim.Federation)
	must(t, err)
	charter, err := identity.OpenCharter(victim.Federation, nil)
	must(t, err)
	chain, _, err := inviter.Reissue(lineage, request, nil, charter.NoRevocations())
	must(t, err)
	return chain
}

func TestARetiredKeyCannotNameASecondSuccessor(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b, witness := member(t, "b", a).start(), member(t, "witness", a).start()
	await(t, "all have met the founder", func() bool { return len(a.mesh.Members()) == 3 && b.mesh.Connected(a.ID) })
	next, err := b.mesh.ReplaceKey(t.Context(), meshtest.Key(t))
	must(t, err)
	await(t, "the witness knows the new key", func() bool { return witness.mesh.KeyOf(b.ID) == next.ID })

	_, err = witness.mesh.Admit(stolenKeyChain(t, a.Credentials, b.Credentials))
	wantError(t, err, "another key has already taken")
	if _, err := witness.mesh.Admit(b.Chain); err == nil || witness.mesh.KeyOf(b.ID) != next.ID {
		t.Fatalf("the old key is taken with %v, and the present one is %s", err, witness.mesh.KeyOf(b.ID))
	}

	// The loser of such a race is told what has happened.
	must(t, b.mesh.Close())
	thief := open(t, b.Credentials, "", knowing(t, a)).start()
	await(t, "the old key is told", func() bool { return thief.mesh.Membership() != nil })
	_, err = thief.mesh.ReplaceKey(t.Context(), meshtest.Key(t))
	wantError(t, err, "someone else has already replaced this site's key")
}

// A member that was offline gets the charter first, and the revocations that name its colleagues' new keys only afterwards.
func TestTheFoundersNewKeyRemovesNoSiteWhoseOwnNewKeyIsNotYetKnown(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b, witness := member(t, "b", a).start(), member(t, "witness", a).start()
	awaitAllConnected(t, a, b)
	awaitAllConnected(t, a, witness)
	next, err := b.mesh.ReplaceKey(t.Context(), meshtest.Key(t))
	must(t, err)
	_, err = a.mesh.ReplaceKey(t.Context(), meshtest.Key(t))
	must(t, err)

	old, err := b.Chain.Lineage(b.Federation)
	must(t, err)
	if err := a.mesh.Charter().NoRevocations().Check(old); err != nil {
		t.Errorf("under the charter alone: %v", err)
	}
	await(t, "the witness knows both new keys", func() bool {
		return witness.mesh.KeyOf(a.ID) != a.ID && witness.mesh.KeyOf(b.ID) == next.ID
	})
	for _, s := range [...]*mesh.Mesh{a.mesh, witness.mesh} {
		_, err = s.Admit(b.Chain)
		wantError(t, err, "has replaced that key")
	}
}

func TestAKeyStaysIfItsReplacementCannotBeStored(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b, next := member(t, "b", a).start(), meshtest.Key(t)
	awaitAllConnected(t, a, b)
	a.book.Fail(errors.New("disk full"))
	_, err := b.mesh.ReplaceKey(t.Context(), next)
	wantError(t, err, "disk full")
	if a.mesh.Excluded(b.ID) || b.mesh.Membership() != nil {
		t.Fatal("b has lost its key")
	}
	a.book.Fail(nil)
	_, err = b.mesh.ReplaceKey(t.Context(), next)
	must(t, err)
}

func TestARevokedSiteGetsNoNewKey(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := member(t, "b", a).start()
	awaitAllConnected(t, a, b)
	_, err := a.mesh.Revoke(t.Context(), mesh.Order{Site: "b"})
	must(t, err)
	if _, err := b.mesh.ReplaceKey(t.Context(), meshtest.Key(t)); err == nil || len(a.mesh.Members()) != 1 {
		t.Fatalf("got %v, and the members are %v", err, a.mesh.Members())
	}
}
