package main

import (
	"strings"
	"testing"

	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestSquaresComeFromAnotherSite(t *testing.T) {
	net := peers.Up(t, testnet.Plan{Name: "home"}, testnet.Plan{Name: "lender", Cores: 2})
	var out strings.Builder
	if err := squares(t.Context(), sitedir.Dir(net.Sites[0].Dir).Socket(), &out); err != nil {
		t.Fatal(err)
	}
	if want := "1 from lender\n4 from lender\n9 from lender\nsquares succeeded\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}
