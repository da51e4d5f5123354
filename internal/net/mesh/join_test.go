package mesh_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

func TestANewcomerFindsTheRestWithoutItsIssuer(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	b := member(t, "b", a).start()
	awaitAllConnected(t, a, b)

	welcome, err := mesh.Join(t.Context(), meshtest.Key(t), a.invite(t, true), "c", nil)
	must(t, err)
	if got := welcome.Credentials; got.Name != "c" || !got.Admin || got.Federation != a.ID {
		t.Fatalf("joined as %+v", got.Member)
	}
	if _, ok := a.book.Addrs(welcome.Credentials.ID); !ok {
		t.Error("the issuer does not remember the newcomer")
	}
	must(t, a.mesh.Close())

	book := new(meshtest.Book)
	must(t, welcome.Remember(book))
	c := open(t, welcome.Credentials, meshtest.AnyPort, book).start()
	awaitAllConnected(t, b, c)

	welcome, err = mesh.Join(t.Context(), meshtest.Key(t), c.invite(t, false), "d", nil)
	must(t, err)
	if got := welcome.Credentials; got.Admin || got.Federation != a.ID || len(welcome.Sites) != 3 {
		t.Errorf("joined as %+v, knowing %d sites", got.Member, len(welcome.Sites))
	}
}

func TestJoinRefusals(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	key, invitation := meshtest.Key(t), a.invite(t, false)
	refused := func(invitation *identity.Invitation, name string, want error) {
		t.Helper()
		if _, err := mesh.Join(t.Context(), meshtest.Key(t), invitation, name, nil); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}

	// None of these spends the invitation.
	refused(invitation, "Founder", mesh.ErrNameTaken)
	_, err := mesh.Join(t.Context(), key, invitation, "no good", nil)
	wantError(t, err, "--name")
	a.book.Fail(errors.New("disk full"))
	_, err = mesh.Join(t.Context(), key, invitation, "b", nil)
	wantError(t, err, "cannot write to its store")
	a.book.Fail(nil)

	for range 2 {
		_, err = mesh.Join(t.Context(), key, invitation, "b", nil)
		must(t, err)
	}
	_, err = mesh.Join(t.Context(), key, invitation, "c", nil)
	wantError(t, err, "already joined as b")
	refused(invitation, "c", mesh.ErrUsed)
	refused(a.invite(t, false), "b", mesh.ErrNameTaken)

	expired, err := a.Invite(a.mesh.Addrs(), time.Now().Add(-time.Minute), false)
	must(t, err)
	refused(expired, "c", identity.ErrExpired)
	foreign, err := meshtest.Found(t, "other").Invite(a.mesh.Addrs(), time.Now().Add(time.Hour), false)
	must(t, err)
	refused(foreign, "c", identity.ErrWrongIssuer)
}

func TestOnlyOneOfManyRedeemsAnInvitation(t *testing.T) {
	t.Parallel()
	a := founder(t).start()
	invitation := a.invite(t, false)
	var joined atomic.Int32
	var all sync.WaitGroup
	for i := range 6 {
		key := meshtest.Key(t)
		all.Go(func() {
			if _, err := mesh.Join(t.Context(), key, invitation, fmt.Sprint("site", i), nil); err == nil {
				joined.Add(1)
			} else if !errors.Is(err, mesh.ErrUsed) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if joined.Load() != 1 || len(a.mesh.Members()) != 2 {
		t.Errorf("%d joined, and the members are %v", joined.Load(), a.mesh.Members())
	}
}

func TestJoinNamesAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	a := founder(t)
	invitation, listen := a.invite(t, false), meshtest.Listen(t, a.mesh)
	must(t, a.mesh.Close())
	ctx, cancel := context.WithTimeout(t.Context(), 450*time.Millisecond)
	defer cancel()
	_, err := mesh.Join(ctx, meshtest.Key(t), invitation, "b", nil)
	wantError(t, err, listen)
	if !errors.Is(err, mesh.ErrUnreachable) {
		t.Errorf("%v does not match ErrUnreachable", err)
	}
	wantError(t, err, "forage serve")
}
