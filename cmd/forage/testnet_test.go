package main

import (
	"testing"

	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

func TestAPlanWithAPrefixKeepsItsOtherChoices(t *testing.T) {
	t.Parallel()
	prefix := []string{"env"}
	net := peers.Up(t, testnet.Plan{Name: "open", Prefix: prefix, Host: "127.0.0.1"},
		testnet.Plan{Name: "closed", Prefix: prefix, Host: "127.0.0.1", NoListen: true})
	if settings, err := config.Load(sitedir.Dir(net.Sites[1].Dir).Config()); err != nil || settings.Listen != "" {
		t.Errorf("a site with NoListen listens at %q: %v", net.Sites[1].Listen, err)
	}
}
