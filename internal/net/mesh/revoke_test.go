package mesh_test

import (
	"errors"
	"testing"
	"time"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

func TestARevokedSiteIsCutOffAndToldOnItsReturn(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b, online, offline := member(t, "b", a).start(), member(t, "online", a).start(), member(t, "offline", a).start()
	await(t, "all have met the founder", func() bool { return len(a.mesh.Members()) == 4 })
	online.reach(t, a, "hello")
	_, err := b.mesh.Admit(online.Chain)
	must(t, err)
	must(t, offline.mesh.Close())
	for _, name := range []string{"online", "offline"} {
		_, err := a.mesh.Revoke(t.Context(), mesh.Order{Site: name})
		must(t, err)
	}
	await(t, "the connection has closed", func() bool { return !a.mesh.Connected(online.ID) && online.mesh.Membership() != nil })
	await(t, "b has stored both", func() bool {
		stored, _ := b.book.Revocations()
		return len(stored) == 2 && b.mesh.Excluded(online.ID)
	})

	back := open(t, offline.Credentials, "", knowing(t, b)).start()
	await(t, "the site is told", func() bool { return back.logged("the site offline was revoked by founder") > 0 })
	if len(b.seen(back.ID)) > 0 {
		t.Errorf("b saw %v of a revoked site", b.seen(back.ID))
	}
	if _, err := mesh.Join(t.Context(), offline.Key, a.invite(t, false), "offline", nil); !errors.Is(err, mesh.ErrKeyRevoked) {
		t.Errorf("joining with the revoked key gave %v", err)
	}
}

func TestASiteThatLeftUnheardTellsTheFirstMemberThatReturns(t *testing.T) {
	t.Parallel()
	a := founder(t)
	b := member(t, "b", a)
	if outcome, err := b.mesh.Revoke(t.Context(), mesh.Order{}); err != nil || outcome.Told != 0 {
		t.Fatalf("got %+v, %v", outcome, err)
	}
	b.mesh.SetRedial(64, 10*time.Millisecond)
	a.start()
	b.start()
	await(t, "a has cut b off", func() bool { return a.mesh.Excluded(b.ID) && !a.mesh.Connected(b.ID) })
}

func TestARevocationThatCannotBeStoredChangesNothing(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := meshtest.Issue(t, a.Credentials, "b")
	_, err := a.mesh.Admit(b.Chain)
	must(t, err)
	a.book.Fail(errors.New("disk full"))
	_, err = a.mesh.Revoke(t.Context(), mesh.Order{Site: b.ID.String()})
	wantError(t, err, "disk full")
	if a.mesh.Excluded(b.ID) {
		t.Error("b is revoked")
	}
}
