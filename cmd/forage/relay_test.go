package main

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/lab/netns"
	"forage/internal/tests/e2e"
)

// relayedSize is how much data the scripts send through a relay. Only the slowest tier sends a gigabyte, and
// not under the race detector, which would make that take minutes.
func relayedSize() string {
	if e2e.SlowWanted() && !e2e.RaceDetector() {
		return "1G"
	}
	return "16M"
}

// Each script gets four namespaces. It runs forage in one by setting $ENTER to $IN0, $IN1, $IN2 or
// $IN3, at the address $HOST0 and so on. The last two drop all that they did not ask for.
func TestOutboundOnlySitesInNamespaces(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	files, err := filepath.Glob("testdata/namespaces/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	e2e.Scripts{Files: files, Prefix: []string{"$ENTER"}, Setup: func(env *testscript.Env) error {
		network, err := netns.New(t.Context(), 4)
		if err != nil {
			return err
		}
		env.Defer(network.Close)
		for i := range 4 {
			env.Setenv("IN"+strconv.Itoa(i), strings.Join(network.Prefix(i), " "))
			env.Setenv("HOST"+strconv.Itoa(i), netns.Address(i))
		}
		env.Setenv("PEER_ENV", "ENTER")
		env.Setenv("SIZE", relayedSize())
		return cmp.Or(network.DropInbound(t.Context(), 2), network.DropInbound(t.Context(), 3))
	}}.Run(t)
}
