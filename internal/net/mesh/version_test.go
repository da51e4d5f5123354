package mesh_test

import (
	"errors"
	"testing"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

func TestSitesOfDifferentProtocolsEachSaySoOnce(t *testing.T) {
	t.Parallel()
	older := founder(t).start()
	newer := member(t, "newer", older)
	newer.mesh.SetVersion(mesh.Version + 1)
	newer.start()
	const toOlder = "newer runs a newer Forage (protocol 2, and this one speaks 1); upgrade Forage here"
	const toNewer = "founder runs an older Forage"
	for range 5 {
		if newer.mesh.Host().Connect(t.Context(), older.addrInfo()) == nil ||
			older.mesh.Host().Connect(t.Context(), newer.addrInfo()) == nil {
			t.Fatal("they connected")
		}
	}
	if a, b := older.logged(toOlder), newer.logged(toNewer); a != 1 || b != 1 {
		t.Errorf("they said so %d and %d times", a, b)
	}
	// Once the versions agree, nothing else is needed.
	must(t, newer.mesh.Close())
	awaitAllConnected(t, older, open(t, newer.Credentials, "", newer.book).start())
}

func TestJoinNamesAnIssuerOfAnotherProtocol(t *testing.T) {
	t.Parallel()
	for version, want := range map[uint]string{mesh.Version + 1: "runs a newer Forage", mesh.Version - 1: "runs an older Forage"} {
		issuer := founder(t)
		issuer.mesh.SetVersion(version)
		_, err := mesh.Join(t.Context(), meshtest.Key(t), issuer.start().invite(t, false), "b", nil)
		wantError(t, err, want)
		if !errors.Is(err, mesh.ErrVersion) || len(issuer.mesh.Members()) != 1 || issuer.logged("the newcomer runs") != 1 {
			t.Errorf("got %v, and the members are %v", err, issuer.mesh.Members())
		}
	}
}
