package mesh

import (
	"errors"
	"testing"
	"time"

	"github.com/multiformats/go-multiaddr"

	"forage/identity"
)

// emptyBook holds no site, and can take none.
type emptyBook struct{ Book }

func (emptyBook) Sites(func(string, []byte, []string)) error { return nil }

func (emptyBook) Charter() ([]byte, error) { return nil, nil }

func (emptyBook) Revocations() ([][]byte, error) { return nil, nil }

func TestJoinAttemptsPastTheLimitAreRefusedAndOtherAddressesAreNot(t *testing.T) {
	t.Parallel()
	founder := must(identity.Found(fixedKey("f"), "founder"))
	m := must(New(Options{Credentials: founder, Listen: "127.0.0.1:0", Book: emptyBook{}}))
	defer m.Close()
	m.Start(nil)
	expired := must(founder.Invite(m.Addrs(), time.Now().Add(-time.Minute), false))
	h, key := must(newHost(fixedKey("n"), nil)), fixedKey("n")
	defer h.Close()
	for attempts := 0; ; attempts++ {
		// A stranger's connection is cut after a few seconds, and the attempt with it.
		answer, err := askToJoin(t.Context(), h, expired, "b")
		if err == nil {
			_, err = answer.welcome(key, expired, "b")
		}
		if refused := errors.Is(err, ErrTooManyJoins); refused && attempts >= 128 {
			break
		} else if refused || attempts > 1000 {
			t.Fatalf("after %d attempts: %v", attempts, err)
		}
	}
	if !m.mayJoin(multiaddr.StringCast("/ip4/127.0.0.2/tcp/1")) {
		t.Error("one address has used up the others' attempts")
	}
}
