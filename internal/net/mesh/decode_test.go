package mesh

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"forage/identity"
	"forage/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixedKey gives the processes of a fuzz run the same keys.
func fixedKey(seed string) crypto.PrivKey {
	key, _, err := crypto.GenerateEd25519Key(strings.NewReader(strings.Repeat(seed, 32)))
	return must(key, err)
}

func TestLoopbackAddressesOfAnotherMachineAreDropped(t *testing.T) {
	here, there := multiaddr.StringCast("/ip4/192.0.2.1/tcp/1"), multiaddr.StringCast("/ip4/192.0.2.2/tcp/1")
	announced := []string{"/ip4/192.0.2.2/tcp/7400", "/ip4/127.0.0.1/tcp/7400", "/unknown/1"}
	if got := seenFrom(here, there, parseAddrs(announced)); len(got) != 1 {
		t.Errorf("from another machine: kept %v", got)
	}
	if got := seenFrom(there, there, parseAddrs(announced)); len(got) != 2 {
		t.Errorf("from this machine: kept %v", got)
	}
}

func FuzzHello(f *testing.F) {
	founder := must(identity.Found(fixedKey("f"), "founder"))
	f.Add(wire.Marshal(hello{Chain: founder.Chain, Addrs: []string{"/ip4/127.0.0.1/tcp/1", "/dns/localhost/tcp/2"}, Run: 1}))
	f.Fuzz(func(t *testing.T, data []byte) {
		theirs, _ := wire.Unmarshal[hello](data)
		loopback := multiaddr.StringCast("/ip4/127.0.0.1/tcp/1")
		if addrs := formatAddrs(seenFrom(loopback, nil, parseAddrs(theirs.Addrs))); len(addrs) > maxAddrs {
			t.Errorf("kept %d addresses", len(addrs))
		}
		if member, err := theirs.Chain.Verify(founder.ID); err == nil && member != founder.Member {
			t.Errorf("admitted %+v", member)
		}
	})
}

func FuzzJoin(f *testing.F) {
	founder, key := must(identity.Found(fixedKey("f"), "founder")), fixedKey("n")
	invitation := must(founder.Invite(must(Addrs("127.0.0.1:1")), time.Now().Add(time.Hour), false))
	newcomer := identity.Member{ID: must(peer.IDFromPrivateKey(key)), Name: "new"}
	f.Add(wire.Marshal(joinRequest{Invitation: invitation.String(), Name: "new"}))
	sites := []introduction{{Chain: founder.Chain}}
	f.Add(wire.Marshal(joinAnswer{Version: protocolVersion, Chain: must(founder.Issue(newcomer)), Sites: sites}))
	f.Add(wire.Marshal(joinAnswer{Version: protocolVersion, Reason: "\x1b[2J"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		request, _ := wire.Unmarshal[joinRequest](data)
		if got, err := founder.CheckInvitation(request.Invitation, time.Now()); err == nil && got.Admin {
			t.Error("accepted an invitation that was never issued")
		}
		answer, _ := wire.Unmarshal[joinAnswer](data)
		if welcome, err := answer.welcome(key, invitation, "new"); err == nil && welcome.Credentials.Member != newcomer {
			t.Errorf("joined as %+v", welcome.Credentials.Member)
		} else if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("%q is not fit for a terminal", err)
		}
	})
}

func FuzzSignOfLife(f *testing.F) {
	founder := must(identity.Found(fixedKey("f"), "founder"))
	for rival := range uint64(3) {
		f.Add(wire.Marshal(duplicate{Sign: must((&Mesh{self: founder, run: 1}).signLife(rival))}), rival)
	}
	f.Fuzz(func(t *testing.T, data []byte, rival uint64) {
		refusal, _ := wire.Unmarshal[duplicate](data)
		if l, ok := openLife(refusal.Sign, founder.Member, rival); ok && (l.Run != 1 || rival != 0 && rival != 2) {
			t.Errorf("accepted %+v against the run %d", l, rival)
		}
	})
}

func FuzzReadBatch(f *testing.F) {
	f.Add([]byte{1, 7, 1, 8, 2, 24})
	f.Fuzz(func(t *testing.T, data []byte) {
		for reader := bufio.NewReader(bytes.NewReader(data)); ; {
			batch, err := readBatch[int](reader)
			if err != nil {
				return
			}
			if len(batch) == 0 {
				t.Fatal("an empty batch")
			}
		}
	})
}
