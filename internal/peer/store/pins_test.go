package store

import (
	"fmt"
	"testing"

	"forage/job"
)

func TestANameMovesAndSharesEndWithTheLastPin(t *testing.T) {
	s, _ := create(t)
	expect := func(want string, shared bool) {
		t.Helper()
		pins, err := s.Pins(t.Context(), "ann")
		must(t, err)
		got := ""
		for _, p := range pins {
			got += fmt.Sprintf("%s=%s ", p.Name, p.CID)
		}
		if by, _ := s.Sharers(t.Context(), "north", "bob", "one"); got != want || (len(by) > 0) != shared {
			t.Errorf("pins %q and shared %v, want %q and %v", got, by, want, shared)
		}
	}
	pin := func(name, cid string) { must(t, s.AddPin(Pin{File: job.File{CID: cid}, Owner: "ann", Name: name})) }
	pin("", "one")
	pin("a", "one")
	pin("b", "one")
	must(t, s.AddShare("eve", Grant{CID: "one", Site: AllSites}))
	expect("a=one b=one ", false)
	must(t, s.AddShare("ann", Grant{CID: "one", Site: "north"}))
	pin("a", "two")
	expect("a=two b=one ", true)
	pin("b", "two")
	must(t, s.RemovePins("ann", "two", "a"))
	expect("b=two =one ", true)
	must(t, s.RemovePins("ann", "one", ""))
	expect("b=two ", false)
}
