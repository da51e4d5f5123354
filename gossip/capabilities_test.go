package gossip

import (
	"crypto/sha256"
	"testing"

	"forage/identity"
	"forage/internal/net/mesh/meshtest"
	"forage/internal/wire"
	"forage/job"
	"forage/scheduling"
)

func capable(seq uint64, ofSite, ofKind job.Capabilities) *scheduling.Summary {
	s := summary(seq, 8)
	s.Capabilities, s.Kinds[0].Capabilities = ofSite, ofKind
	return s
}

func TestCapabilitiesAreHeardChangedAndRemembered(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, never)
	a, b := sites[0], sites[1]
	for i, ofSite := range []job.Capabilities{"gangs,streams", "streams"} {
		seq := uint64(i + 2)
		must(t, a.gossip.Publish(capable(seq, ofSite, "fuse")))
		b.gossip.pull(a.ID)
		heard := b.awaitSeq(t, a.Credentials, seq)
		profiles := b.remembered(a.ID)
		restored, err := b.gossip.Restore(profiles[len(profiles)-1])
		must(t, err)
		for _, got := range []*scheduling.Summary{heard.Summary, restored} {
			if got.Capabilities != ofSite || got.Kinds[0].Capabilities != "fuse" {
				t.Errorf("got %+v, want the capabilities %q and fuse", got, ofSite)
			}
		}
	}
}

func TestANeighbourCannotChangeASitesCapabilities(t *testing.T) {
	t.Parallel()
	sites := federation(t, 2, never)
	victim := meshtest.Issue(t, sites[0].Credentials, "victim")
	r, _ := made(t, victim, victim.Chain, capable(2, "", ""))
	for _, claim := range []*scheduling.Summary{capable(2, "mounts", ""), capable(2, "", "mounts")} {
		_, changed := made(t, victim, victim.Chain, claim)
		offer(t, sites[1], sites[0], r, changed)
	}
	if heard := sites[0].heardOf(victim.ID); len(heard) > 0 {
		t.Errorf("heard %+v", heard[0].Summary)
	}
}

// A field of a later version is to this peer what capabilities are to a peer that does not know them.
func TestAProfileWithUnknownFieldsIsRelayedIntact(t *testing.T) {
	t.Parallel()
	hub := founder(t, never).start(t, 1)
	later, s := meshtest.Issue(t, hub.Credentials, "later"), capable(2, "unheard-of", "fuse")
	encoded := wire.Marshal(struct {
		profileBody
		Unknown string `cbor:"99,keyasint"`
	}{profileBody{Chain: later.Chain, Kinds: s.Kinds, Capabilities: s.Capabilities}, "unknown"})
	r, err := signRecord(later, s.Load, sha256.Sum256(encoded), 0)
	must(t, err)
	p, err := hub.gossip.openProfile(r, encoded)
	must(t, err)
	hub.gossip.accept(r, p, 0)
	if got := hub.add(t, "far", "").start(t, 1).awaitSeq(t, later, 2); got.Capabilities != "unheard-of" {
		t.Errorf("heard %+v", got.Summary)
	}
}

func TestAPeerThatKnowsNoCapabilitiesReadsTheRestOfAProfile(t *testing.T) {
	t.Parallel()
	type olderKind struct {
		Name string `cbor:"1,keyasint"`
	}
	type olderBody struct {
		Chain identity.Chain `cbor:"1,keyasint"`
		Kinds []olderKind    `cbor:"2,keyasint"`
	}
	p, err := founder(t, never).gossip.ownProfile(capable(1, "streams", "fuse"))
	must(t, err)
	body, err := wire.Unmarshal[olderBody](p.encoded)
	if err != nil || len(body.Chain) == 0 || len(body.Kinds) != 1 || body.Kinds[0].Name != "local" {
		t.Errorf("read %+v, %v", body, err)
	}
}
