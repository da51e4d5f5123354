package runas

import "testing"

func TestPlacement(t *testing.T) {
	personal, shared := Accounts{Peer: "peer", Guest: "guest"}, Accounts{Peer: "peer", Guest: "guest", Shared: true}
	root := Runner{User: "root", Root: true}
	for name, c := range map[string]struct{ got, want Placement }{
		"its owner's worker":         {shared.Place(Runner{User: "ann"}, "ann", true, 2), Placement{}},
		"root's worker":              {personal.Place(root, "ann", true, 1), Placement{Account: "ann"}},
		"another user's worker":      {personal.Place(Runner{User: "peer"}, "ann", true, 1), Placement{Confined: true}},
		"a guest of the peer's name": {personal.Place(Runner{User: "peer"}, "peer", false, 2), Placement{Confined: true}},
		"a guest called root":        {shared.Place(root, "root", false, 2), Placement{Account: "guest", Confined: true}},
		"a guest on one node":        {shared.Place(Runner{User: "guest"}, "ann", false, 1), Placement{Confined: true, Apart: true}},
		"a guest on two":             {shared.Place(Runner{User: "guest"}, "ann", false, 2), Placement{Apart: true}},
		"a guest account that is the peer's": {
			Accounts{Peer: "peer", Guest: "peer", Shared: true}.Place(Runner{User: "peer"}, "ann", false, 2), Placement{Confined: true},
		},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, c.got, c.want)
		}
	}
}

func TestASiteLendsOnlyIfItCanKeepGuestsFromItsOwnFiles(t *testing.T) {
	for name, c := range map[string]struct {
		accounts          Accounts
		mayConfine, lends bool
	}{
		"a personal site with a sandbox":  {Accounts{Peer: "ann", Guest: "nobody"}, true, true},
		"a personal site without one":     {Accounts{Peer: "ann", Guest: "nobody"}, false, false},
		"root":                            {Accounts{Peer: "root", Root: true, Guest: "nobody"}, false, true},
		"a shared site":                   {Accounts{Peer: "peer", Guest: "guest", Shared: true}, false, true},
		"a shared site that is its guest": {Accounts{Peer: "peer", Guest: "peer", Shared: true}, false, false},
	} {
		if reason := c.accounts.Closed(c.mayConfine); (reason == "") != c.lends {
			t.Errorf("%s: the reason is %q", name, reason)
		}
	}
}
