package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"forage/internal/net/mesh"
	"forage/internal/net/mesh/meshtest"
)

func TestAddrs(t *testing.T) {
	for listen, want := range map[string]string{
		"":               "[]",
		"127.0.0.1:7400": "[/ip4/127.0.0.1/tcp/7400]",
		"[::1]:7400":     "[/ip6/::1/tcp/7400]",
		"localhost:7400": "[/dns/localhost/tcp/7400 /ip4/127.0.0.1/tcp/7400]",
	} {
		if got, err := mesh.Addrs(listen); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v", listen, got, err)
		}
	}
	for _, listen := range []string{"0.0.0.0:7400", ":7400"} {
		got, err := mesh.Addrs(listen)
		if err != nil || slices.ContainsFunc(got, manet.IsIPUnspecified) ||
			!strings.HasSuffix(fmt.Sprint(got), "/ip4/127.0.0.1/tcp/7400]") {
			t.Errorf("%q: got %v, %v", listen, got, err)
		}
	}
	for _, listen := range []string{"7400", "localhost", "127.0.0.1:http", "127.0.0.1:70000", "127.0.0.1:0"} {
		_, err := mesh.Addrs(listen)
		wantError(t, err, "--listen HOST:PORT")
	}
}

func TestAPortInUseIsNamed(t *testing.T) {
	a := founder(t)
	_, err := mesh.New(mesh.Options{Credentials: a.Credentials, Listen: meshtest.Listen(t, a.mesh), Book: a.book})
	wantError(t, err, "the port is in use")
}

func TestTheHostAnnouncesWhatTheMeshDoes(t *testing.T) {
	a := open(t, meshtest.Found(t, "a"), "localhost:0", knowing(t))
	got, want := multiaddr.Unique(a.mesh.Host().Addrs()), multiaddr.Unique(a.mesh.Addrs())
	if len(want) != 2 || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
